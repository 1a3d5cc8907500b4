"""The searches that pick one rotation a level: Jacobi MMF and treelets."""

import numpy as np

from mmfcli.active.dense import ENTRIES_AT_ONCE
from mmfcli.active.interface import Step
from mmfcli.active.sequential import SequentialActive, as_reflector, reflector_of, retire_from_gram
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import TINY, Array, Floats, Index, Ints, offsets, strips
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.lanes import LANES
from mmfcli.runtime.threads import each, split
from mmfcli.search.interface import Quota, Search
from mmfcli.search.pair_angle import EXACT, half_angle, pair_angle
from mmfcli.search.supports.dependence import null_vector
from mmfcli.search.supports.growth import Blocks
from mmfcli.search.supports.in_groups import SLACK
from mmfcli.search.supports.thorough import best_wavelet

# These take cubic time, on a dense copy.
LARGEST_SEQUENTIAL = 10_000
# The rows whose supports are grown afresh at each level are this over the rows that are active, rounded up to whole
# lanes. Benchmark: methods.
REGROWN = 2048
# Downdates of the Gram matrix cancel, so it is rebuilt once only this share of its trace is left.
STALE_GRAM = 1e-4
GRAM_STRIP = 256
# A bound is loosened by this share, which keeps rounding from making the winner depend on the threads.
BOUND_MARGIN = 1e-12
# A variance counts as at least this share of the largest.
LEAST_VARIANCE = 1e-15


class SequentialSearch(Search[SequentialActive]):
    one_at_a_time = True

    def activate(self, a: Array) -> SequentialActive:
        return SequentialActive(a.copy() if isinstance(a, np.ndarray) else a.toarray(), a.shape[0])


class Treelets(SequentialSearch):
    """Decorrelate the two most correlated rows, and retire the one with the smaller variance."""

    def propose(self, active: SequentialActive, quota: Quota) -> Step:
        variances = abs(active.diagonal)
        scale = 1 / np.sqrt(np.maximum(variances, LEAST_VARIANCE * variances.max() + TINY ** (1 / 3)))
        _, i, j = min(split(most_correlated, _triangle(active.live), active.array, scale))
        values, vectors = np.linalg.eigh(active.array[np.ix_([i, j], [i, j])])
        return _pair_step(i, j, *vectors[:, abs(values).argmin()])


class Jacobi(SequentialSearch):
    """The best pair, or the cheapest grown support; with `shuffle`, the best for a random row.

    It keeps the Gram matrix of the active rows up to date, and the cost that each row last promised.
    """

    def __init__(self, order: int, shuffle: np.random.Generator | None) -> None:
        self.order = order
        self.shuffle = shuffle

    def activate(self, a: Array) -> SequentialActive:
        active = super().activate(a)
        self._array = active.array
        self._gram = np.zeros(a.shape)
        self._promises = np.zeros(active.live)
        self._fresh_trace = np.inf
        return active

    def propose(self, active: SequentialActive, quota: Quota) -> Step:
        self._refresh_gram(active.live)
        pivot = int(self.shuffle.integers(active.live)) if self.shuffle else None
        if self.order > 2:
            return self._grown(active.live, pivot)
        diagonal = active.diagonal.copy()
        squared_norms = self._gram.diagonal()[: active.live] - diagonal**2
        matrices = (active.array, self._gram)
        if pivot is None:
            found = min(split(best_pair, _triangle(active.live), matrices, diagonal, squared_norms, False))
        else:
            found = best_pair(pivot, pivot + 1, matrices, diagonal, squared_norms, True)
        return _pair_step(*found[1:])

    def accept(self, step: Step) -> None:
        rows, v = reflector_of(step)
        live = len(self._promises)
        retire_from_gram(self._gram, self._array, live, rows, v, len(rows), np.empty(live))
        self._promises[rows[0]] = self._promises[-1]
        self._promises = self._promises[:-1]

    def _grown(self, live: int, pivot: int | None) -> Step:
        rows, v = np.empty(self.order, np.int64), np.empty(self.order)
        _, size = null_vector(self._gram, live, rows, v, np.empty((self.order + 1, live)))
        if size:
            as_reflector(rows, v, size)
            return _step(rows[:size], v[:size])
        blocks = Blocks(self._array[None], self._gram[None], np.zeros((1, live)), np.array([live]))
        promises = self._promises
        regrown = LANES * (1 + REGROWN // live // LANES)
        for _ in range(live):  # promises go stale, so the best are tried afresh until one holds
            pivots = np.argsort(promises, kind="stable")[:regrown] if pivot is None else np.array([pivot])
            best, size = best_wavelet(blocks, pivots, promises, rows, v)
            if pivot is not None or promises[best] <= SLACK * promises.min():
                break
        as_reflector(rows, v, size)
        promises[best] = promises[rows[0]]  # the pivot takes over from the row that is about to retire
        return _step(rows[:size], v[:size])

    def _refresh_gram(self, live: int) -> None:
        if self._gram.diagonal()[:live].sum() >= STALE_GRAM * self._fresh_trace:
            return
        a = self._array[:live, :live]

        def fill(rows: slice) -> None:
            self._gram[rows, :live] = a[rows] @ a.T

        each(fill, strips(live, GRAM_STRIP))
        self._fresh_trace = self._gram.diagonal()[:live].sum()


def _triangle(n: int) -> Ints:
    """The offsets of the work in each row of a lower triangle."""
    return offsets(np.arange(n) // ENTRIES_AT_ONCE)


def _pair_step(i: int, j: int, cos: float, sin: float) -> Step:
    rows = np.array([i, j])
    v = np.array([cos, sin])
    as_reflector(rows, v, 2)
    return _step(rows, v)


def _step(rows: Ints, v: Floats) -> Step:
    rotations = Rotations.of_rows(rows[None], v[None, 1:], np.array([len(rows)]))
    return Step(rotations, rows[:1].astype(Index))


@compiled
def best_pair(
    first: int, last: int, matrices: tuple[Floats, Floats], diagonal: Floats, squared_norms: Floats, any_column: bool
) -> tuple[float, int, int, float, float]:
    """The cost, rows and wavelet of the cheapest pair (i, j) with j < i, or with any j.

    A pair costs at least the lower eigenvalue of its Gram matrix outside the pair. That bound needs
    no square root to test, and rules out nearly every pair.
    """
    a, g = matrices
    best = np.inf
    found = (first, 0, 1.0, 0.0)
    for i in range(first, last):
        stop = len(diagonal) if any_column else i
        hopeful = 0
        for j in range(stop):
            hopeful += may_beat(a[i, j], g[i, j], diagonal[i] + diagonal[j], squared_norms[i], squared_norms[j], best)
        if hopeful == 0:
            continue
        for j in range(stop):
            trace = diagonal[i] + diagonal[j]
            if j != i and may_beat(a[i, j], g[i, j], trace, squared_norms[i], squared_norms[j], best):
                product = g[i, j] - a[i, j] * trace
                cost, cos2, sin2 = pair_angle(diagonal, squared_norms, i, j, a[i, j], product, EXACT)
                if cost < best:
                    cos, sin = half_angle(cos2, sin2)
                    best = cost
                    found = (i, j, cos, sin)
        if best == 0:
            break
    return best, found[0], found[1], found[2], found[3]


@inline
def may_beat(entry: float, gram: float, trace: float, square_i: float, square_j: float, best: float) -> bool:
    bar = best + BOUND_MARGIN * (abs(square_i) + abs(square_j)) + entry * entry
    return (square_i <= bar) | ((square_i - bar) * (square_j - bar) <= (gram - entry * trace) ** 2)


@compiled
def most_correlated(first: int, last: int, a: Floats, scale: Floats) -> tuple[float, int, int]:
    """The pair with j < i of largest |a_ij| scale_i scale_j, after that value negated."""
    best = -1.0
    found = (first, 0)
    for i in range(first, last):
        larger = 0
        for j in range(i):
            larger += abs(a[i, j]) * scale[j] * scale[i] > best
        if larger == 0:
            continue
        for j in range(i):
            if abs(a[i, j]) * scale[j] * scale[i] > best:
                best = abs(a[i, j]) * scale[j] * scale[i]
                found = (i, j)
    return -best, found[0], found[1]
