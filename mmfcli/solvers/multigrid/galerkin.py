"""The next grid's matrix, `R A P`, without forming either partial product."""

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import LARGEST_INDEX, Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split_evenly
from mmfcli.solvers.algebra.sparse import Sparse, add_row

# The next grid may have this many times the entries of A. Benchmark: solve.
MOST_FILL = 1.5
# The size of a product is estimated from one of its rows in this many: a prime, so as to follow no grid's pattern.
SAMPLE_STEP = 53
# A product takes as long as reading A's entries this many times. Benchmark: solve.
PRODUCT_COST = 2


def triple_product(down: Sparse, a: Sparse, up: Sparse) -> sp.csr_array:
    """With its indices unsorted."""
    if not down.n:
        return sp.csr_array((0, 0))
    rows = np.arange(down.n, dtype=Index)
    cost = 1 + PRODUCT_COST * a.matrix.nnz // down.n
    shares = split_evenly(lambda first, last: _pieces(rows[first:last], down, a, up), down.n, cost)
    pieces = [piece for share in shares for piece in share]
    return pieces[0] if len(pieces) == 1 else sp.vstack(pieces, format="csr")


def fills_in(down: Sparse, a: Sparse, up: Sparse) -> bool:
    """Whether the product would have too many entries, as it does for a graph without locality."""
    sample = np.arange(0, down.n, SAMPLE_STEP, dtype=Index)
    entries = sum(piece.nnz for piece in _pieces(sample, down, a, up)) * down.n / len(sample)
    return entries > MOST_FILL * a.matrix.nnz


def _pieces(rows: Ints, down: Sparse, a: Sparse, up: Sparse) -> list[sp.csr_array]:
    """These rows of the product. Its size is not known beforehand, so each piece holds as many as fit."""
    width = up.matrix.shape[1]
    capacity = min(2 * a.matrix.nnz * len(rows) // down.n + 2 * width, LARGEST_INDEX)
    pieces = []
    while len(rows):
        indptr = np.zeros(len(rows) + 1, np.int32)
        indices = np.empty(capacity, Index)
        data = np.empty(capacity)
        count = product_rows(rows, down.rows, a.rows, up.rows, width, indptr, indices, data)
        entries = indptr[count]
        arrays = data[:entries], indices[:entries].view(np.int32), indptr[: count + 1]
        pieces.append(sp.csr_array(arrays, (count, width)))
        rows = rows[count:]
    return pieces


@compiled
def product_rows(
    rows: Ints, down: SparseRows, a: SparseRows, up: SparseRows, width: int, indptr: Ints, indices: Ints, data: Floats
) -> int:
    """Fill in the CSR arrays while a full row would fit, and return how many rows that was."""
    fine_sums = np.zeros(len(a.begin))
    is_fine_listed = np.zeros(len(a.begin), np.bool_)
    fine_columns = np.empty(len(a.begin) + 1, np.uint32)
    sums = np.zeros(width)
    is_listed = np.zeros(width, np.bool_)
    end = np.uint64(0)
    for done, row in enumerate(rows):
        if end + width >= len(indices):
            return done
        count = np.uint64(0)
        for p in range(down.begin[row], down.end[row]):
            count = add_row(a, down.indices[p], down.data[p], fine_sums, is_fine_listed, fine_columns, count)
        start = end
        for place in range(count):
            i = fine_columns[place]
            end = add_row(up, i, fine_sums[i], sums, is_listed, indices, end)
            fine_sums[i] = 0.0
            is_fine_listed[i] = False
        for p in range(start, end):
            data[p] = sums[indices[p]]
            sums[indices[p]] = 0.0
            is_listed[indices[p]] = False
        indptr[done + 1] = end
    return len(rows)
