"""An incomplete factorization `Uᵀ D U` that exists for every definite matrix, by Ajiz-Jennings compensation.

A small entry is dropped, and its size is added to the diagonal of its row and of its column. So the factors' product
is never less than the matrix.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from mmfcli.runtime import memory
from mmfcli.runtime.arrays import LARGEST_INDEX, Floats, Int, Ints
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.lanes import as_numbers
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import Sparse, add_row, row_times, subtract_column

# An entry is dropped below this share of its diagonal entries' geometric mean, or if its row has the second figure
# already. Benchmark: elasticity.
DROPPED = 0.007
LONGEST_ROW = 100
# A pivot below this share of its diagonal entry may be a zero, but for rounding.
LEAST_PIVOT = 1e-9

NO_ROW = -1


class IncompleteCholesky(NamedTuple):
    """U without its unit diagonal, and the inverse of D."""

    upper: SparseRows
    inverse: Floats

    def solve(self, b: Floats) -> Floats:
        x = columns.copy_of(b)
        substitute(self.upper, self.inverse, x)
        return x


def incomplete_cholesky(a: Sparse) -> IncompleteCholesky | None:
    """None if a pivot shows that the matrix is not definite, or if the factors might not fit in memory."""
    capacity = LONGEST_ROW * a.n
    if capacity > LARGEST_INDEX or not memory.fits(12 * capacity):
        return None
    upper = SparseRows.empty(a.n, capacity)
    pivots = a.sums.diagonal.copy()
    if not factor(a.rows, upper, pivots):
        return None
    return IncompleteCholesky(upper, 1 / pivots)


@compiled
def factor(a: SparseRows, upper: SparseRows, pivots: Floats) -> bool:
    """Fill in U, row by row, and turn A's diagonal into D. Returns whether all of D is positive.

    Row i needs the earlier rows that have an entry in column i. So each waits in the list of its next column.
    """
    n = len(pivots)
    diagonal = pivots.copy()
    first_waiting = np.full(n, NO_ROW)
    next_waiting = np.full(n, NO_ROW)
    unused = SparseRows(np.empty(n, np.uint32), upper.end, upper.indices, upper.data)  # right of the current column
    sums = np.zeros(n)
    is_listed = np.zeros(n, np.bool_)
    listed = np.empty(n + 1, np.uint32)
    at = 0
    for i in range(n):
        count = add_row(a, i, 1.0, sums, is_listed, listed, np.uint64(0))
        while first_waiting[i] != NO_ROW:
            k = first_waiting[i]
            first_waiting[i] = next_waiting[k]
            entry = upper.data[unused.begin[k]]
            unused.begin[k] += 1
            count = add_row(unused, k, -entry * pivots[k], sums, is_listed, listed, count)
            _wait(unused, k, first_waiting, next_waiting)

        pivot = pivots[i]
        start = at
        for j in listed[:count]:
            if j > i:
                if not min(pivot, pivots[j]) > 0:
                    return False
                share = abs(sums[j]) / sqrt(pivot * pivots[j])
                if share >= DROPPED and at - start < LONGEST_ROW:
                    _insert(upper, start, at, j, sums[j])
                    at += 1
                else:
                    pivots[i] += share * pivot
                    pivots[j] += share * pivots[j]
            sums[j] = 0.0
            is_listed[j] = False
        if not pivot > LEAST_PIVOT * diagonal[i]:
            return False
        for p in range(start, at):
            pivots[upper.indices[p]] -= upper.data[p] ** 2 / pivots[i]
            upper.data[p] /= pivots[i]
        upper.begin[i] = unused.begin[i] = start
        upper.end[i] = at
        _wait(unused, i, first_waiting, next_waiting)
    return True


@subroutine
def _wait(unused: SparseRows, k: Int, first_waiting: Ints, next_waiting: Ints) -> None:
    if unused.begin[k] < unused.end[k]:
        column = unused.indices[unused.begin[k]]
        next_waiting[k] = first_waiting[column]
        first_waiting[column] = k


@subroutine
def _insert(rows: SparseRows, start: int, end: int, column: Int, value: float) -> None:
    """Among the entries from `start` to `end`, which are sorted by column."""
    place = end
    while place > start and rows.indices[place - 1] > column:
        rows.indices[place] = rows.indices[place - 1]
        rows.data[place] = rows.data[place - 1]
        place -= 1
    rows.indices[place] = column
    rows.data[place] = value


@compiled
def substitute(upper: SparseRows, inverse: Floats, x: Floats) -> None:
    """Overwrite x with `(Uᵀ D U)⁻¹ x`."""
    xs = as_numbers(x)
    for i in range(len(xs)):
        subtract_column(upper, i, xs[i], xs)
    for i in range(len(xs) - 1, -1, -1):
        xs[i] = xs[i] * inverse[i] - row_times(upper, i, xs)
