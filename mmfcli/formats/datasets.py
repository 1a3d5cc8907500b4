"""Picking one matrix from a file that holds several, and giving it the ids that are stored beside it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError, option
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.matrix import Matrix
from mmfcli.runtime.arrays import Ids

# An error lists at most this many of a file's datasets.
LISTED = 20
# SuiteSparse keeps right-hand sides and coordinates beside this matrix.
SUITESPARSE_NAMES = ("Problem.A", "Problem/A")
# What our own NPZ and HDF5 files hold.
OUR_NAMES = frozenset(["matrix", "nodes", "columns"])


class Dataset(NamedTuple):
    shape: tuple[int, ...]
    load: Callable[[], Matrix]


def matrix_or_column(array: Any) -> Matrix:
    """Of a NumPy or SciPy array with one dimension or two."""
    matrix = in_memory(array.reshape(-1, 1) if array.ndim == 1 else array)
    matrix.is_vector = array.ndim == 1
    return matrix


def ids_of_array(array: NDArray[Any]) -> Ids | None:
    """Of a list of integers or of text."""
    if array.ndim != 1 or array.dtype.kind not in "iuUSO":
        return None
    if array.dtype.kind in "iu":
        return array.astype(np.int64)
    names = array.tolist()
    return np.array([name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in names], object)


def with_ids(matrix: Matrix, rows: Ids | None, columns: Ids | None) -> Matrix:
    """Those of the right length. The columns of a square matrix have its rows' ids unless they have their own."""
    if rows is not None and len(rows) == matrix.n:
        matrix.nodes = rows
    if columns is None and matrix.column_ids is None:
        columns = matrix.nodes
    if columns is not None and len(columns) == matrix.shape[1]:
        matrix.column_ids = columns
    return matrix


def choose(datasets: Mapping[str, Dataset], wanted: str | None) -> Matrix:
    """Load the dataset that is named, or the only matrix. Vectors count only where there is no matrix."""
    usable = {name: shape for name, (shape, _) in datasets.items() if len(shape) in (1, 2) and 0 not in shape}
    matrices = [name for name, shape in usable.items() if len(shape) == 2 and min(shape) > 1]
    vectors = [name for name, shape in usable.items() if max(shape) > 1]
    candidates = matrices or vectors or list(usable)
    if wanted is None:
        found = [name for name in SUITESPARSE_NAMES if name in datasets] or candidates
    else:
        spellings = (wanted, wanted.strip("/"), wanted.replace(".", "/"), wanted.replace("/", "."))
        found = [name for name in spellings if name in datasets][:1]
    if len(found) == 1:
        matrix = datasets[found[0]].load()
        matrix.about["dataset"] = found[0]
        return matrix

    listing = _listing(datasets, sorted(usable, key=lambda name: name not in matrices) or list(datasets))
    if not candidates:
        raise MMFError(f"it holds no matrix of numbers, only {listing}" if listing else "it holds no matrix of numbers")
    if wanted is not None:
        raise MMFError(f"it has no matrix named {wanted!r}; it holds {listing}")
    raise MMFError(f"it holds several matrices; pick one with {option('dataset')}: {listing}")


def _listing(datasets: Mapping[str, Dataset], names: list[str]) -> str:
    shown = (f"{name} ({' × '.join(map(str, datasets[name].shape)) or 'a number'})" for name in names[:LISTED])
    listing = ", ".join(shown)
    return f"{listing} and {len(names) - LISTED} more" if len(names) > LISTED else listing
