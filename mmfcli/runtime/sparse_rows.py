"""Rows of a sparse matrix as compiled code takes them, and SciPy's sparse product on all cores."""

from typing import NamedTuple, Self, TypeVar

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Floats, Index, Int, Ints, offsets
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.threads import split

Factor = TypeVar("Factor", Floats, sp.csr_array)

# A product with fewer entries in its left factor is not worth cutting into strips.
SMALL_PRODUCT = 100_000


class SparseRows(NamedTuple):
    """Row i's entries lie, in any order, at `begin[i] : end[i]` of `indices` and `data`.

    Gaps between rows let threads write their share of the rows without counting it first.
    """

    begin: Ints
    end: Ints
    indices: Ints
    data: Floats

    @classmethod
    def empty(cls, n: int, capacity: int) -> Self:
        return cls(np.empty(n, Index), np.empty(n, Index), np.empty(capacity, Index), np.empty(capacity))

    @classmethod
    def of(cls, a: sp.csr_array) -> Self:
        """A view of the matrix's own entries."""
        indptr, indices = (x.view(Index) if x.dtype == np.int32 else x.astype(Index) for x in (a.indptr, a.indices))
        return cls(indptr[:-1], indptr[1:], indices, a.data)

    def without_gaps(self, spare: int = 0) -> "SparseRows":
        """A copy with all of its free capacity, `spare` entries, at the end."""
        bounds = offsets(self.end - self.begin)
        capacity = int(bounds[-1]) + spare
        packed = SparseRows(bounds[:-1].copy(), bounds[1:].copy(), np.empty(capacity, Index), np.empty(capacity))
        split(copy_rows, bounds, self, packed)
        return packed

    def to_csr(self) -> sp.csr_array:
        """As a square matrix, with its indices unsorted."""
        packed = self.without_gaps()
        return _square_matrix(np.append(0, packed.end), packed.indices, packed.data)

    def mirrored(self, diagonal: Floats) -> sp.csr_array:
        """The symmetric matrix with this diagonal and these rows' lower triangle: sorted, and with no zero stored."""
        return _square_matrix(*mirror_lower(self, diagonal))


def _square_matrix(bounds: Ints, indices: Ints, data: Floats) -> sp.csr_array:
    n = len(bounds) - 1
    indptr = bounds.astype(np.int32 if len(data) < 2**31 else np.int64)
    return sp.csr_array((data, indices.view(np.int32), indptr), shape=(n, n))


@compiled
def mirror_lower(rows: SparseRows, diagonal: Floats) -> tuple[Ints, Ints, Floats]:
    """Dealing entries to their columns, row by row, sorts them. Twice gives the upper triangle, then the lower."""
    begin, end, indices, data = rows
    n = len(diagonal)
    below = np.zeros(n, np.int64)
    above = np.zeros(n, np.int64)
    for i in range(n):
        for p in range(begin[i], end[i]):
            counts = (indices[p] < i) & (data[p] != 0)
            below[i] += counts
            above[indices[p]] += counts
    bounds = np.zeros(n + 1, np.int64)
    for i in range(n):
        bounds[i + 1] = bounds[i] + below[i] + (diagonal[i] != 0) + above[i]
    new_indices = np.empty(bounds[n], np.uint32)
    new_data = np.empty(bounds[n])
    cursors = np.empty(n, np.uint64)
    for i in range(n):
        cursors[i] = bounds[i] + below[i]
        if diagonal[i] != 0:
            _append(new_indices, new_data, cursors, i, i, diagonal[i])
        for p in range(begin[i], end[i]):
            if indices[p] < i and data[p] != 0:
                _append(new_indices, new_data, cursors, indices[p], i, data[p])
    for i in range(n):
        cursors[i] = bounds[i]
    for i in range(n):
        for p in range(bounds[i + 1] - above[i], bounds[i + 1]):
            _append(new_indices, new_data, cursors, new_indices[p], i, new_data[p])
    return bounds, new_indices, new_data


@subroutine
def _append(indices: Ints, data: Floats, cursors: Ints, row: Int, column: Int, value: float) -> None:
    indices[cursors[row]] = column
    data[cursors[row]] = value
    cursors[row] += np.uint64(1)


@compiled
def copy_rows(first: int, last: int, source: SparseRows, target: SparseRows) -> None:
    begin, end, indices, data = source
    new_begin, _, new_indices, new_data = target
    for i in range(first, last):
        at = np.uint64(new_begin[i])
        for p in range(begin[i], end[i]):
            new_indices[at] = indices[p]
            new_data[at] = data[p]
            at += np.uint64(1)


def sparse_product(a: sp.csr_array, b: Factor) -> Factor:
    """`a @ b`. SciPy's product uses one core, so a large one is cut into strips of rows."""
    if a.nnz < SMALL_PRODUCT or b.ndim == 1:
        return a @ b

    def strip(first: int, last: int) -> Factor:
        entries = slice(a.indptr[first], a.indptr[last])
        indptr = a.indptr[first : last + 1] - entries.start
        return sp.csr_array((a.data[entries], a.indices[entries], indptr), (last - first, a.shape[1])) @ b

    if isinstance(b, np.ndarray):
        b = np.ascontiguousarray(b)
        return np.vstack(split(strip, a.indptr))
    return sp.vstack(split(strip, a.indptr), format="csr")


@compiled
def distances_between(rows: SparseRows, others: SparseRows) -> Floats:
    """The squared distances between rows with sorted indices, by walking along two of them at once."""
    begin, end, indices, data = rows
    other_begin, other_end, other_indices, other_data = others
    squares = np.empty((len(begin), len(other_begin)))
    for i in range(len(begin)):
        for j in range(len(other_begin)):
            p = np.int64(begin[i])
            q = np.int64(other_begin[j])
            total = 0.0
            while p < end[i] or q < other_end[j]:
                in_row = p < end[i] and (q == other_end[j] or indices[p] <= other_indices[q])
                in_other = q < other_end[j] and (p == end[i] or other_indices[q] <= indices[p])
                difference = (data[p] if in_row else 0.0) - (other_data[q] if in_other else 0.0)
                total += difference * difference
                p += in_row
                q += in_other
            squares[i, j] = total
    return squares
