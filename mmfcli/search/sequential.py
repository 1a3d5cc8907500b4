"""The searches that pick one rotation a level: Jacobi MMF and treelets."""

import numpy as np

from mmfcli.active.interface import Step
from mmfcli.active.sequential import SequentialActive, as_reflector
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Ints, offsets
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.threads import split
from mmfcli.search._support_growth import next_wavelet, scratch
from mmfcli.search.pair_angle import half_angle, pair_angle

# The rows tried afresh at each level, times the rows that are active.
REGROWN = 2048


def jacobi_step(active: SequentialActive, order: int, shuffle: np.random.Generator | None) -> Step:
    """The best pair, or the cheapest grown support; with `shuffle`, the best for a random row."""
    a, g, live = active.a, active.gram(), active.live
    pivot = int(shuffle.integers(live)) if shuffle else -1
    if order > 2:
        rows, v, lines, work = scratch(order, live)
        if not shuffle:  # remembered costs go stale, so the most promising rows are tried afresh
            active.known[np.argsort(active.known[:live], kind="stable")[: 2 + REGROWN // live]] = -1
        _, size = next_wavelet(a, g, live, pivot, active.known, True, rows, v, lines, work)
        return _step(rows[:size], v[:size])
    diagonal = active.diagonal.copy()
    energy = g.diagonal()[:live] - diagonal**2
    if shuffle:
        found = [best_pair(pivot, pivot + 1, a, g, diagonal, energy, True)]
    else:
        found = split(best_pair, offsets(np.arange(live) // 8), a, g, diagonal, energy, False)
    _, i, j, c, s = min(found)
    return _pair_step(i, j, c, s)


def treelet_step(active: SequentialActive) -> Step:
    """Decorrelate the two most correlated rows, and retire the one with the smaller variance."""
    a, live = active.a, active.live
    variances = abs(active.diagonal)
    scale = 1 / np.sqrt(np.maximum(variances, 1e-15 * variances.max() + 1e-100))
    _, i, j = min(split(most_correlated, offsets(np.arange(live) // 8), a, scale))
    values, vectors = np.linalg.eigh(a[np.ix_([i, j], [i, j])])
    return _pair_step(i, j, *vectors[:, abs(values).argmin()])


def _pair_step(i: int, j: int, c: float, s: float) -> Step:
    rows, v = np.array([i, j]), np.array([c, s])
    as_reflector(rows, v, 2)
    return _step(rows, v)


def _step(rows: Ints, v: Floats) -> Step:
    rotations = Rotations.of_rows(rows[None], v[None, 1:], np.array([len(rows)]))
    return Step(rotations, rows[:1].astype(Index))


@compiled
def best_pair(
    first: int, last: int, a: Floats, g: Floats, diagonal: Floats, energy: Floats, all_columns: bool
) -> tuple[float, int, int, float, float]:
    """The cost, rows and wavelet of the cheapest pair (i, j) with j < i, or with any j.

    A pair costs at least the lower eigenvalue of its Gram matrix outside the pair. That bound needs
    no square root to test, and rules out nearly every pair.
    """
    best, found = np.inf, (first, 0, 1.0, 0.0)
    for i in range(first, last):
        stop, hopeful = len(energy) if all_columns else i, 0
        for j in range(stop):
            hopeful += may_beat(a[i, j], g[i, j], diagonal[i] + diagonal[j], energy[i], energy[j], best)
        for j in range(stop if hopeful else 0):
            if j != i and may_beat(a[i, j], g[i, j], diagonal[i] + diagonal[j], energy[i], energy[j], best):
                product = g[i, j] - a[i, j] * (diagonal[i] + diagonal[j])
                cost, cos2, sin2 = pair_angle(diagonal, energy, i, j, a[i, j], product, 200)
                if cost < best:
                    c, s = half_angle(cos2, sin2)
                    best, found = cost, (i, j, c, s)
        if best == 0:
            break
    return best, found[0], found[1], found[2], found[3]


@inline
def may_beat(entry: float, gram: float, trace: float, energy_i: float, energy_j: float, best: float) -> bool:
    # The margin keeps rounding from making the winner depend on the order of the search.
    bar = best + 1e-12 * (abs(energy_i) + abs(energy_j)) + entry * entry
    return (energy_i <= bar) | ((energy_i - bar) * (energy_j - bar) <= (gram - entry * trace) ** 2)


@compiled
def most_correlated(first: int, last: int, a: Floats, scale: Floats) -> tuple[float, int, int]:
    """The pair with j < i of largest |a_ij| scale_i scale_j, after that value negated."""
    best, found = -1.0, (first, 0)
    for i in range(first, last):
        larger = 0
        for j in range(i):
            larger += abs(a[i, j]) * scale[j] * scale[i] > best
        for j in range(i if larger else 0):
            if abs(a[i, j]) * scale[j] * scale[i] > best:
                best, found = abs(a[i, j]) * scale[j] * scale[i], (i, j)
    return -best, found[0], found[1]
