"""The facts about a matrix that decide what can be done with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import hypot
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import norm

from mmfcli.matrices.conversion import MatrixLike, as_matrix, loaded
from mmfcli.matrices.graphs import components_of
from mmfcli.matrices.in_memory import InMemory, SparseMatrix
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.symmetry import Gap, widest_gap
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import workers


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


def describe(a: MatrixLike, *, threads: int | None = None, progress: Progress | None = None) -> Description:
    """The size, range, symmetry and components of any real matrix. Entries that are not finite are counted.

    Args:
        a: the matrix, in any form that `as_matrix` takes.
        threads: by default all cores.
        progress: called with what is being done and the share of it that is finished.

    >>> describe([[0, 1], [0, 0]]).symmetry
    'only one triangle is stored'
    """
    with workers(threads):
        matrix = as_matrix(a)
        if isinstance(matrix, Kernel) or matrix.is_worth_loading:
            matrix = loaded(matrix)
        found = _of_entries(matrix, progress or silent)
        if matrix.shape[0] != matrix.shape[1]:
            found.symmetric = False
            found.symmetry = "not square"
        elif isinstance(matrix, InMemory) and not found.non_finite:
            _add_structure(matrix, found)
    return found


def _of_entries(matrix: Matrix, progress: Progress) -> Description:
    found = Description("sparse" if matrix.is_sparse else "dense", matrix.dtype.name)
    for values in _stored_values(matrix, progress):
        values = values.astype(np.float64, copy=False).ravel(order="K")
        found.nonzeros += int(np.count_nonzero(values))
        found.non_finite += values.size - int(np.isfinite(values).sum())
        found.smallest = min(found.smallest, values.min(initial=np.inf))
        found.largest = max(found.largest, values.max(initial=-np.inf))
        found.norm = hypot(found.norm, norm(values, check_finite=False))
    found.density = found.nonzeros / (matrix.shape[0] * matrix.shape[1])
    if found.density < 1:
        found.smallest = min(found.smallest, 0.0)
        found.largest = max(found.largest, 0.0)
    return found


def _stored_values(matrix: Matrix, progress: Progress) -> Iterator[NDArray[Any]]:
    if isinstance(matrix, SparseMatrix):
        yield matrix.array.data
        return
    for rows, block in matrix.strips():
        yield block
        progress("Measuring", rows.stop / matrix.n)


def _add_structure(matrix: InMemory, found: Description) -> None:
    identical = matrix.scan.identical
    gap = Gap() if identical else widest_gap(matrix.values)
    found.symmetric = gap.is_rounding(matrix.precision)
    if found.symmetric:
        found.symmetry = "symmetric up to rounding" if gap.size else "symmetric"
    else:
        found.symmetry = "only one triangle is stored" if gap.one_triangle else f"not symmetric (by {gap.size:.2g})"
    found.diagonal_error = matrix.diagonal_error
    if isinstance(matrix, SparseMatrix):
        sizes = np.bincount(components_of(matrix.array, directed=not identical))
        found.components = len(sizes)
        found.isolated = int((sizes == 1).sum())
