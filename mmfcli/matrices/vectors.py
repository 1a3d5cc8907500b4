"""Values for a matrix's rows, given in the rows' sequence or by their ids."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.matrices.conversion import MatrixLike, as_ids, is_from
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_finite, require_real
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Ids, Ints, as_dense

# A pandas Series passes for this too.
VectorsLike: TypeAlias = MatrixLike | Mapping[Any, Any]


@dataclass(frozen=True, kw_only=True)
class ByNode:
    """A result with one value for each row of a matrix. `nodes` are the rows' ids, if they had any."""

    nodes: Ids | None = field(repr=False)

    def _by_node(self, values: NDArray[Any]) -> dict[Any, Any]:
        return dict(zip(ids_or_numbers(self.nodes, len(values)).tolist(), values.tolist(), strict=True))


def ids_or_numbers(nodes: Ids | None, n: int) -> Ids:
    """Rows without ids are numbered from 0."""
    return np.arange(n) if nodes is None else nodes


def real_vectors(x: VectorsLike, n: int, nodes: Ids | None = None) -> NDArray[Any]:
    """A vector or columns with one finite entry for each of n rows, in their own type.

    Values that have ids are matched to the rows by them.
    """
    values, ids = values_and_ids(x, nodes)
    require_real(values.dtype)
    if isinstance(x, Matrix) and values.shape == (1, n) and ids is None:  # a file with the vector on one line
        values = values[0] if x.about.get("format") == "table" else values.T
    if values.ndim not in (1, 2) or len(values) != n or not values.size:
        given = " × ".join(map(str, values.shape)) or "a number"
        raise MMFError(f"expected a vector or columns of {n:,} rows, not {given}")
    require_finite(values.reshape(n, -1))
    if ids is None:
        return values
    arranged = np.empty_like(values)
    arranged[rows_of(ids, nodes, n)] = values
    return arranged


def column_ids_of(given: Matrix, vectors: NDArray[Any]) -> Ids | None:
    """The names of the columns that `real_vectors` made, unless it made them of a row."""
    return given.column_ids if len(vectors) == given.n else None


def values_and_ids(x: VectorsLike, nodes: Ids | None) -> tuple[NDArray[Any], Ids | None]:
    """The values, and their ids if they are to be matched by them.

    The index of pandas data is not, if it only numbers the rows or the matrix has no ids.
    """
    if isinstance(x, Mapping):
        return np.array(list(x.values())), as_ids(x)
    if isinstance(x, Matrix):
        return x.toarray()[:, 0] if x.is_vector else x.toarray(), x.nodes
    if is_from("pandas", "Series", x) or is_from("pandas", "DataFrame", x):
        data: Any = x
        ids = as_ids(data.index.tolist())
        if nodes is None or (np.array_equal(ids, np.arange(len(ids))) and not np.isin(ids, nodes).all()):
            return data.to_numpy(), None
        return data.to_numpy(), ids
    if sp.issparse(x):
        sparse: Any = x
        memory.require(8 * prod(sparse.shape), "the vectors")
    return as_dense(x), None


def plainly_spelled(name: str) -> str:
    """Unicode has two spellings of é, and of a space. Ids that differ only so are one."""
    return unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ").strip()


def rows_of(ids: Ids, nodes: Ids | None, n: int) -> Ints:
    """The row of each id, which must be a distinct one of the matrix's. Ids are compared as text."""
    own = ids_or_numbers(nodes, n)
    if np.array_equal(ids, own):
        return np.arange(n)
    names = [str(node) for node in own.tolist()]
    # A spreadsheet's guard against formulas, which our own tables have too, is no part of an id.
    rows = {f"'{name}": row for row, name in enumerate(names) if name[:1] in "=+-@"}
    rows |= {plainly_spelled(name): row for row, name in enumerate(names) if not name.isascii()}
    rows |= {name: row for row, name in enumerate(names)}
    given = map(str, ids.tolist())
    found = np.array([rows[name] if name in rows else rows.get(plainly_spelled(name), -1) for name in given], np.int64)
    if (found < 0).any():
        counting = "; rows without ids count from 0" if nodes is None else ""
        raise MMFError(f"the matrix has no node {str(ids[np.argmax(found < 0)])!r}{counting}")
    repeats = np.bincount(found, minlength=n)
    if repeats.max() > 1:
        raise MMFError(f"the node {names[repeats.argmax()]!r} is listed more than once")
    return found
