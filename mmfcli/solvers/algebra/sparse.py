"""A sparse matrix that multiplies a vector, or `LANES` columns, on all cores."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Flags, Floats, Int, Ints
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.lanes import Number, Numbers, as_numbers, zero_like
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split
from mmfcli.solvers.algebra import columns

# A product reads entries this many times as fast as the work that `threads.GRAIN` is measured by. Benchmark: solve.
STREAMING = 8


class RowSums(NamedTuple):
    """Each row's diagonal entry, the sum of its entries, and that of their absolute values."""

    diagonal: Floats
    signed: Floats
    absolute: Floats


class Sparse:
    """`work` holds the offsets by which `split` shares the rows of a product among the threads."""

    def __init__(self, matrix: sp.csr_array) -> None:
        self.matrix = matrix
        self.rows = SparseRows.of(matrix)
        self.work: Ints = matrix.indptr // STREAMING
        self.n = matrix.shape[0]

    @cached_property
    def sums(self) -> RowSums:
        sums = RowSums(np.empty(self.n), np.empty(self.n), np.empty(self.n))
        split(sum_rows, self.work, self.rows, sums)
        return sums

    @cached_property
    def bandwidth(self) -> int:
        return max(split(farthest_entry, self.work, self.rows))

    @property
    def has_indefinite_diagonal(self) -> bool:
        """In a semidefinite matrix, only a row of zeros has no positive diagonal entry."""
        return bool(self.sums.absolute[self.sums.diagonal <= 0].any())

    def times(self, x: Floats) -> Floats:
        product = columns.empty_like(x, self.n)
        split(multiply_rows, self.work, self.rows, x, product, False)
        return product

    def absolute_times(self, x: Floats) -> Floats:
        return abs(self.matrix) @ x

    def add_product(self, x: Floats, total: Floats) -> None:
        split(multiply_rows, self.work, self.rows, x, total, True)


def selection_of(rows: Ints, n: int) -> Sparse:
    """The matrix that takes these entries from a vector of n."""
    one_a_row = np.arange(len(rows) + 1, dtype=np.int32)
    return Sparse(sp.csr_array((np.ones(len(rows)), rows.astype(np.int32), one_a_row), (len(rows), n)))


@subroutine
def row_times(rows: SparseRows, i: Int, x: Numbers) -> Number:
    total = zero_like(x)
    for p in range(rows.begin[i], rows.end[i]):
        total += rows.data[p] * x[rows.indices[p]]
    return total


@subroutine
def subtract_column(rows: SparseRows, i: Int, factor: Number, x: Numbers) -> None:
    """Subtract a multiple of the transpose's column i from x."""
    for p in range(rows.begin[i], rows.end[i]):
        x[rows.indices[p]] -= rows.data[p] * factor


@subroutine
def add_row(rows: SparseRows, i: Int, factor: float, sums: Floats, is_listed: Flags, listed: Ints, count: Int) -> Int:
    """Add a multiple of row i to the sums, list the columns that are new to them, and return the list's length.

    Every column is written, and only a new one kept, which spares a branch that would be mispredicted.
    """
    for p in range(rows.begin[i], rows.end[i]):
        j = rows.indices[p]
        sums[j] += factor * rows.data[p]
        listed[count] = j
        count += np.uint64(not is_listed[j])
        is_listed[j] = True
    return count


@compiled
def multiply_rows(first: int, last: int, rows: SparseRows, x: Floats, product: Floats, adding: bool) -> None:
    xs, products = as_numbers(x), as_numbers(product)
    for i in range(np.uint64(first), np.uint64(last)):
        total = row_times(rows, i, xs)
        products[i] = products[i] + total if adding else total


@compiled
def sum_rows(first: int, last: int, rows: SparseRows, sums: RowSums) -> None:
    for i in range(np.uint64(first), np.uint64(last)):
        diagonal = signed = absolute = 0.0
        for p in range(rows.begin[i], rows.end[i]):
            diagonal += rows.data[p] if rows.indices[p] == i else 0.0
            signed += rows.data[p]
            absolute += abs(rows.data[p])
        sums.diagonal[i] = diagonal
        sums.signed[i] = signed
        sums.absolute[i] = absolute


@compiled
def farthest_entry(first: int, last: int, a: SparseRows) -> int:
    """The greatest distance of these rows' entries from the diagonal."""
    begin, end, indices, _ = a
    widest: Int = 0
    for i in range(first, last):
        for p in range(begin[i], end[i]):
            widest = max(widest, abs(i - np.int64(indices[p])))
    return widest
