"""Gauss-Seidel sweeps on all cores, in a sequence of the rows that does not depend on how many there are."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmfcli.runtime.arrays import Flags, Floats, Index, Ints
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.lanes import as_numbers
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split_evenly
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import STREAMING, Sparse, row_times, subtract_column

# A strip has at least this many rows. Benchmark: solve.
LOWEST_STRIP = 2048
# A Rayleigh quotient below this is negative by more than rounding.
NEGATIVE_QUOTIENT = -1e-8


class Indefinite(Exception):
    """A grid's matrix shows a negative eigenvalue."""


class Strips(NamedTuple):
    """The even runs of `height` rows in the sequence, or with a `parity` of 1 the odd ones."""

    sequence: Ints
    height: int
    parity: int


class Relaxation:
    """For a symmetric matrix, leaving out the rows whose `inverse` of the diagonal is zero.

    The rows are cut into strips that are twice as high as the band is wide. No two even strips then touch the same
    row, so they can be swept at once, and after them the odd ones.
    """

    def __init__(self, a: Sparse, inverse: Floats) -> None:
        self.a = a
        self.inverse = inverse
        self._height = max(2 * a.bandwidth, LOWEST_STRIP)
        self._sequence: Ints = np.arange(a.n, dtype=Index)

    def start_with(self, chosen: Flags) -> None:
        """From now on, these rows come before the others of their strip."""
        put_first(chosen, self._height, self._sequence)

    def from_zero(self, b: Floats) -> tuple[Floats, Floats]:
        """One forward sweep on `A x = b` from x = 0. Returns x and the residual."""
        x = columns.empty_like(b)
        residual = columns.copy_of(b)
        for parity in (0, 1):
            self._on_strips(sweep_from_zero, parity, residual, x)
        return x, residual

    def improve(self, x: Floats, b: Floats) -> None:
        """One backward sweep on x, in place."""
        for parity in (1, 0):
            self._on_strips(sweep_back, parity, b, x)

    def smooth(self, vector: Floats, masses: Floats) -> None:
        """Sweep on `A v = 0`, in place, and scale to a largest entry of 1. That brings out a negative eigenvalue."""
        self.improve(vector, np.zeros(len(vector)))
        largest = max(vector.max(), -vector.min()) or 1.0
        if not np.isfinite(largest):
            raise Indefinite
        vector /= largest
        if columns.dots(vector, self.a.times(vector)) < NEGATIVE_QUOTIENT * columns.dots(vector, masses * vector):
            raise Indefinite

    def _on_strips(self, sweep: Callable[..., None], parity: int, *vectors: Floats) -> None:
        count = len(range(parity * self._height, self.a.n, 2 * self._height))
        if count:
            cost = self.a.matrix.nnz // (2 * count * STREAMING)
            strips = Strips(self._sequence, self._height, parity)
            split_evenly(sweep, count, cost, strips, self.a.rows, self.inverse, *vectors)


@compiled
def put_first(chosen: Flags, height: int, sequence: Ints) -> None:
    """List each strip's chosen rows, and then its others."""
    for start in range(0, len(chosen), height):
        strip = chosen[start : start + height]
        early = late = start
        for is_chosen in strip:
            late += is_chosen
        for i in range(len(strip)):
            sequence[early if strip[i] else late] = start + i
            early += strip[i]
            late += not strip[i]


@inline
def _rows_of(strips: Strips, number: int) -> Ints:
    start = (2 * number + strips.parity) * strips.height
    return strips.sequence[start : start + strips.height]


@compiled
def sweep_from_zero(
    first: int, last: int, strips: Strips, a: SparseRows, inverse: Floats, residual: Floats, x: Floats
) -> None:
    """Each row sets its unknown, and takes its column's share out of the residual. By symmetry, that is its row."""
    residuals, xs = as_numbers(residual), as_numbers(x)
    for number in range(first, last):
        for i in _rows_of(strips, number):
            xs[i] = residuals[i] * inverse[i]
            subtract_column(a, i, xs[i], residuals)


@compiled
def sweep_back(first: int, last: int, strips: Strips, a: SparseRows, inverse: Floats, b: Floats, x: Floats) -> None:
    bs, xs = as_numbers(b), as_numbers(x)
    for number in range(first, last):
        for i in _rows_of(strips, number)[::-1]:
            xs[i] += (bs[i] - row_times(a, i, xs)) * inverse[i]
