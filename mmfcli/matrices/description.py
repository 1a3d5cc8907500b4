"""The facts about a matrix that decide what can be done with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import hypot
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import norm

from mmfcli.matrices.fingerprint import scan
from mmfcli.matrices.graphs import components_of
from mmfcli.matrices.kernel_matrix import Kernel
from mmfcli.matrices.matrix import BLOCK, LazyMatrix
from mmfcli.matrices.symmetry import Asymmetry, asymmetry
from mmfcli.matrices.validation import as_float64, real_matrix, safe_exponent, scaled
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Matrix, strips


@dataclass
class Description:
    """A field is None where it does not apply, or where the matrix is too large to load."""

    storage: str
    dtype: str
    nonzeros: int = 0
    density: float = 0.0
    non_finite: int = 0
    smallest: float = np.inf
    largest: float = -np.inf
    norm: float = 0.0
    symmetric: bool | None = None
    symmetry: str | None = None
    diagonal_error: float | None = None
    components: int | None = None
    isolated: int | None = None


def describe(matrix: Matrix | LazyMatrix, progress: Callable[[float], None]) -> Description:
    rows, columns = matrix.shape
    if isinstance(matrix, Kernel) or (isinstance(matrix, LazyMatrix) and memory.fits(20 * rows * columns)):
        matrix = matrix.toarray()
    found = Description("sparse" if sp.issparse(matrix) else "dense", matrix.dtype.name)
    for values in _stored_values(matrix, progress):
        values = values.astype(np.float64, copy=False).ravel(order="K")
        found.nonzeros += int(np.count_nonzero(values))
        found.non_finite += values.size - int(np.isfinite(values).sum())
        found.smallest = min(found.smallest, values.min(initial=np.inf))
        found.largest = max(found.largest, values.max(initial=-np.inf))
        found.norm = hypot(found.norm, norm(values, check_finite=False))
    found.density = found.nonzeros / (rows * columns)
    if found.density < 1:
        found.smallest, found.largest = min(found.smallest, 0.0), max(found.largest, 0.0)
    if rows != columns:
        found.symmetric, found.symmetry = False, "not square"
    elif not found.non_finite and not isinstance(matrix, LazyMatrix):
        _describe_square(matrix, found)
    return found


def _stored_values(matrix: Matrix, progress: Callable[[float], None]) -> Iterator[NDArray[Any]]:
    if sp.issparse(matrix):
        yield matrix.data
        return
    for rows in strips(matrix.shape[0], BLOCK // matrix.shape[1]):
        yield matrix.block(rows, slice(None)) if isinstance(matrix, LazyMatrix) else matrix[rows]
        progress(rows.start / matrix.shape[0])


def _describe_square(matrix: Matrix, found: Description) -> None:
    a = as_float64(real_matrix(matrix))
    identical = scan(a).identical
    gap = Asymmetry(0.0, 0, 0, False) if identical else asymmetry(scaled(a, -safe_exponent(a)))
    found.symmetric = gap.is_rounding(matrix.dtype)
    if found.symmetric:
        found.symmetry = "symmetric up to rounding" if gap.size else "symmetric"
    else:
        found.symmetry = "only one triangle is stored" if gap.one_triangle else f"not symmetric (by {gap.size:.2g})"
    share = norm(a.diagonal()) / found.norm if found.norm else 1
    found.diagonal_error = float(np.sqrt(max(0, 1 - share**2)))
    if sp.issparse(a):
        sizes = np.bincount(components_of(a, symmetric=identical))
        found.components, found.isolated = len(sizes), int((sizes == 1).sum())
