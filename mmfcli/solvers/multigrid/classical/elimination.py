"""Eliminating rows with few entries exactly, as a direct solver would. That needs no relaxation."""

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Flags, Floats, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.solvers.algebra.sparse import Sparse

# A row of at most this many entries can be eliminated. That is worth a grid if it removes this share of the rows.
# Benchmark: solve.
MOST_ENTRIES = 7
LEAST_ELIMINATED = 0.2
# Rows of at most this many entries go first, since the next matrix is smaller for each of them.
FILLS_NOTHING = 3
# The rest of such a row adds up to at most this many times its diagonal entry. A smaller pivot would magnify rounding
# until a singular matrix's zeros could not be told.
MOST_GROWTH = 1.5


def rows_to_keep(a: Sparse) -> Flags | None:
    """All but some short rows of which no two are neighbours; None if those are too few."""
    kept = all_but_short_rows(a.rows, a.sums.absolute > (1 + MOST_GROWTH) * a.sums.diagonal)
    return kept if np.count_nonzero(kept) <= (1 - LEAST_ELIMINATED) * a.n else None


def exact_prolongation(a: Sparse, inverse: Floats, kept: Flags) -> sp.csr_array:
    """It solves each eliminated row's equation, for a right-hand side of zero."""
    count = np.count_nonzero(kept)
    indptr = np.zeros(a.n + 1, np.int32)
    capacity = count + (a.n - count) * MOST_ENTRIES + 1
    indices = np.empty(capacity, np.int32)
    data = np.empty(capacity)
    solve_short_rows(a.rows, inverse, kept, np.cumsum(kept, dtype=np.int32) - 1, indptr, indices, data)
    return sp.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), (a.n, count))


@compiled
def all_but_short_rows(a: SparseRows, is_barred: Flags) -> Flags:
    """The neighbours of each row that goes are barred too."""
    begin, end, indices, _ = a
    kept = np.ones(len(begin), np.bool_)
    for most_entries in (FILLS_NOTHING, MOST_ENTRIES):
        for i in range(len(begin)):
            if end[i] - begin[i] <= most_entries and not is_barred[i]:
                kept[i] = False
                for p in range(begin[i], end[i]):
                    is_barred[indices[p]] = True
    return kept


@compiled
def solve_short_rows(
    a: SparseRows, inverse: Floats, kept: Flags, numbers: Ints, indptr: Ints, indices: Ints, data: Floats
) -> None:
    """Fill in the CSR arrays, in which a kept row's column has its `numbers`."""
    at = np.uint64(0)
    for i in range(len(kept)):
        if kept[i]:
            indices[at] = numbers[i]
            data[at] = 1.0
            at += np.uint64(1)
        else:
            for p in range(a.begin[i], a.end[i]):
                indices[at] = numbers[a.indices[p]]
                data[at] = -a.data[p] * inverse[i]
                at += np.uint64(kept[a.indices[p]])
        indptr[i + 1] = at
