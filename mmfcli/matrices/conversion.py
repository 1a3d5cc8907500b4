"""From what a caller has to the matrix that a job needs."""

import re
import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from mmfcli.errors import MMFError
from mmfcli.matrices.in_memory import InMemory, in_memory
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.symmetry import make_symmetric
from mmfcli.matrices.validation import as_float64, real_array, require_square
from mmfcli.runtime.arrays import Array, Ids

# A NetworkX graph and a pandas DataFrame pass for this too.
MatrixLike: TypeAlias = Matrix | sp.sparray | sp.spmatrix | ArrayLike

# With this share of nonzeros a matrix is worked on as dense, however it was stored. Benchmark: orders.
DENSE = 0.25
PRINTED_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def as_matrix(a: MatrixLike) -> Matrix:
    """The `Matrix` that every function makes of its input.

    Args:
        a: a `Matrix`, such as `read`, `laplacian` and `Kernel` give; a NumPy array or nested lists; a SciPy
            sparse matrix; a NetworkX graph, whose nodes become the ids and whose edges may have a "weight";
            or a pandas DataFrame, whose index becomes the ids.
    """
    if isinstance(a, Matrix):
        return a if isinstance(a, InMemory) and a.is_checked else a.afresh()
    if is_from("networkx", "Graph", a):
        return _of_graph(a)
    if is_from("pandas", "DataFrame", a):
        return _of_frame(a)
    return in_memory(a)


def is_from(library: str, class_name: str, value: object) -> bool:
    """Whether the value is of an optional library's class. If it is, the library has been imported already."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], class_name))


def as_ids(labels: Iterable[Any]) -> Ids:
    """Integers if they all are, and otherwise the objects themselves."""
    labels = list(labels)
    if all(map(_is_int64, labels)):
        return np.array(labels, np.int64)
    return np.fromiter(labels, object, len(labels))


def ids_of_texts(names: list[str]) -> Ids:
    """Integers if printing them gives the same text, so that 007 and 7 stay apart; otherwise the text."""
    if all(map(PRINTED_INTEGER.fullmatch, names)):
        return np.array(list(map(int, names)), np.int64)
    return np.array(names, object)


def _is_int64(label: object) -> bool:
    return isinstance(label, int | np.integer) and not isinstance(label, bool) and abs(int(label)) < 2**63


def _of_graph(graph: Any) -> Matrix:
    if not len(graph):
        raise MMFError("the graph has no nodes")
    matrix = in_memory(sys.modules["networkx"].to_scipy_sparse_array(graph, dtype=float))
    matrix.nodes = matrix.column_ids = as_ids(graph)
    return matrix


def _of_frame(frame: Any) -> Matrix:
    """Columns that are labelled as the rows are go into the rows' sequence."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise MMFError(f"the column {name!r} holds {dtype}, not numbers; drop it, or make it the index")
    rows, columns = frame.index, frame.columns
    if len(rows) == len(columns) and rows.is_unique and rows.isin(columns).all():
        frame = frame[rows]
    is_float32 = all(dtype == np.float32 for dtype in frame.dtypes)
    matrix = in_memory(frame.to_numpy(np.float32 if is_float32 else np.float64, na_value=np.nan))
    matrix.nodes = as_ids(rows.tolist())
    matrix.column_ids = as_ids(frame.columns.tolist())
    return matrix


def loaded(matrix: Matrix) -> InMemory:
    return matrix if isinstance(matrix, InMemory) else in_memory(matrix.toarray()).described_as(matrix)


def ready_for_passes(matrix: Matrix) -> Matrix:
    """The matrix in memory as float64, where that makes several passes over it quicker."""
    return in_memory(as_float64(matrix.matrix)).described_as(matrix) if matrix.is_worth_loading else matrix


def square(a: MatrixLike) -> InMemory:
    """A square and finite matrix in memory, dense or sparse as suits its nonzeros."""
    matrix = as_matrix(a)
    require_square(matrix.shape)
    matrix = loaded(matrix)
    scan = matrix.scan
    return matrix.with_values(_stored_as_suits(matrix.values, scan.nonzeros), matrix.exponent, scan)


def symmetric(a: MatrixLike, symmetrize: bool = False) -> InMemory:
    """As `square`, and symmetric, in one pass if it is so to the last bits.

    A difference of rounding is averaged away. With `symmetrize`, any other is too, or a lone triangle is mirrored.
    """
    from mmfcli.matrices.fingerprint import scan

    given = as_matrix(a)
    require_square(given.shape)
    matrix = _transposed_if_by_column(loaded(given))
    found = matrix.scan
    values = matrix.values
    about = {"asymmetry": 0.0} | matrix.about if symmetrize else matrix.about
    if not found.symmetric:
        is_callers = isinstance(given, InMemory) and _may_share_memory(values, given.array)
        values, change = make_symmetric(values, matrix.precision, symmetrize, overwrite=not is_callers)
        found = scan(values)._replace(symmetric=True)
        if change:
            about = about | {"symmetrized": change.how, "asymmetry": change.asymmetry}
    matrix = matrix.with_values(_stored_as_suits(values, found.nonzeros), matrix.exponent, found)
    matrix.about = about
    return matrix


def _transposed_if_by_column(matrix: InMemory) -> InMemory:
    """That spares a copy in C order. Entries that are not finite are left to be named where the caller has them."""
    array = matrix.array
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous or not array.flags.f_contiguous:
        return matrix
    transposed = in_memory(array.T).described_as(matrix)
    try:
        _ = transposed.scan
    except MMFError:
        return matrix
    return transposed


def _may_share_memory(values: Array, given: Array) -> bool:
    return not isinstance(values, np.ndarray) or not isinstance(given, np.ndarray) or np.may_share_memory(values, given)


def _stored_as_suits(values: Array, nonzeros: int) -> Array:
    if nonzeros >= DENSE * values.shape[0] ** 2:
        return values if isinstance(values, np.ndarray) else values.toarray()
    return real_array(sp.csr_array(values)) if isinstance(values, np.ndarray) else values
