"""Growing the support of one rotation, row by row, on dense copies of A and G = A Aᵀ.

Costs here are half of what retiring a wavelet discards.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from mmfcli.active.sequential import as_reflector
from mmfcli.runtime.arrays import TINY, Floats, Int, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.search.pair_angle import ESTIMATE, best_angle, half_angle

# A pivot is taken if its fresh cost is within this factor of the lowest remembered one. Benchmark: orders.
SLACK = 1.2
# A row joins a support only if it saves more than this share, which is rounding.
WORTHWHILE = 1e-6
# An exchange must save this share, and is not tried for a row that holds this much of the wavelet.
# Benchmark: methods.
EXCHANGE_GAIN = 0.01
DOMINANT = 0.9
# Settling ends when a round saves less than this share, over the square of the rounds allowed.
SETTLED = 1e-2
# These shares of G's diagonal are rounding: as a ridge for Cholesky, and as what is left of a dependent row.
RIDGE = 1e-15
DEPENDENT = 1e-14
# Counts of rounds and steps. They are NumPy integers, since Numba compiles a callee afresh for each literal.
ONE = np.int64(1)
SETTLING_STEPS = np.int64(3)
NULL_VECTOR_STEPS = np.int64(4)
QUICK_ROUNDS = np.int64(6)
THOROUGH_ROUNDS = np.int64(200)
UNKNOWN = -1.0
# The first lines of `Scratch.lines`.
DIAGONAL, SQUARED_NORMS, A_TIMES_V, G_TIMES_V, COSTS, COSINES, SINES = range(7)


class Block(NamedTuple):
    """A and G, of which only the first `live` rows and columns count."""

    a: Floats
    g: Floats
    live: Int


class Wavelet(NamedTuple):
    """The unit vector `v[:size]` on `rows[:size]`, where the size is passed beside it."""

    rows: Ints
    v: Floats


class Scratch(NamedTuple):
    lines: Floats  # each as long as the block is wide
    square: Floats  # as wide as a support, with one line more


@compiled
def workspace(order: int, width: int) -> tuple[Wavelet, Scratch]:
    """For supports of this order among this many rows."""
    wavelet = Wavelet(np.empty(order, np.int64), np.empty(order))
    return wavelet, Scratch(np.empty((max(SINES, order) + 1, width)), np.empty((order + 1, order)))


@compiled
def wavelet_cost(block: Block, wavelet: Wavelet, size: Int) -> tuple[float, float]:
    """`vᵀGv − s²`, and `s = vᵀAv`."""
    a, g, _ = block
    rows, v = wavelet
    image = s = 0.0
    for p in range(size):
        for q in range(size):
            image += v[p] * v[q] * g[rows[p], rows[q]]
            s += v[p] * v[q] * a[rows[p], rows[q]]
    return max(0.0, image - s * s), s


@compiled
def polish(block: Block, wavelet: Wavelet, size: Int, s: float, steps: Int, factor: Floats) -> None:
    """Move v towards the lowest eigenvector of (A − s)² on its rows, by inverse iteration.

    This never raises the cost, since the cost of v is the least `‖(A − s) v‖²` over all s. Where G is
    nothing but rounding it may be indefinite, and if the iteration then breaks down, v stays as it was.
    """
    a, g, _ = block
    rows, v = wavelet
    backup = len(factor) - 1
    ridge = sqrt(TINY)
    for p in range(size):
        ridge += RIDGE * (abs(g[rows[p], rows[p]]) + s * s)
        factor[backup, p] = v[p]
    for p in range(size):  # a Cholesky factor, with the reciprocals of its diagonal
        for q in range(p + 1):
            value = g[rows[p], rows[q]] - 2 * s * a[rows[p], rows[q]]
            for t in range(q):
                value -= factor[p, t] * factor[q, t]
            if q < p:
                factor[p, q] = value * factor[q, q]
            else:
                factor[p, q] = 1 / sqrt(max(value + s * s + ridge, ridge))
    for _ in range(steps):
        for p in range(size):
            value = v[p] * ridge
            for t in range(p):
                value -= factor[p, t] * v[t]
            v[p] = value * factor[p, p]
        squared_length = 0.0
        for p in range(size - 1, -1, -1):
            value = v[p]
            for t in range(p + 1, size):
                value -= factor[t, p] * v[t]
            v[p] = value * factor[p, p]
            squared_length += v[p] * v[p]
        if not TINY < squared_length < np.inf:
            for p in range(size):
                v[p] = factor[backup, p]
            return
        scale = 1 / sqrt(squared_length)
        for p in range(size):
            v[p] *= scale


@compiled
def settle(block: Block, wavelet: Wavelet, size: Int, rounds: Int, factor: Floats) -> float:
    """Alternate between s and v until the cost stops falling, and return it."""
    cost, s = wavelet_cost(block, wavelet, size)
    for _ in range(rounds):
        before = cost
        polish(block, wavelet, size, s, SETTLING_STEPS, factor)
        cost, s = wavelet_cost(block, wavelet, size)
        if before - cost <= cost * SETTLED / rounds**2:
            break
    return cost


@compiled
def grow_support(
    block: Block, wavelet: Wavelet, size: Int, most: Int, banned: Int, scratch: Scratch
) -> tuple[float, int]:
    """Add rows but `banned`, up to `most`, each the wavelet's best partner. Return the cost and the size."""
    a, g, live = block
    rows, v = wavelet
    lines, factor = scratch
    diagonal, squared_norms = lines[DIAGONAL], lines[SQUARED_NORMS]
    av, gv = lines[A_TIMES_V], lines[G_TIMES_V]
    costs, cosines, sines = lines[COSTS], lines[COSINES], lines[SINES]
    cost, s = wavelet_cost(block, wavelet, size)
    while size < min(most, live):
        for j in range(live):
            av[j] = gv[j] = 0.0
        for p in range(size):
            i = rows[p]
            share = v[p]
            for j in range(live):
                av[j] += share * a[i, j]
                gv[j] += share * g[i, j]
        for j in range(live):
            square = av[j] * av[j]
            product = gv[j] - av[j] * (s + diagonal[j])
            costs[j], cosines[j], sines[j] = best_angle(
                s - diagonal[j], av[j], cost - square, squared_norms[j] - square, product, ESTIMATE
            )
        for p in range(size):
            costs[rows[p]] = np.inf
        costs[banned] = np.inf
        best = 0
        for j in range(live):
            best = j if costs[j] < costs[best] else best
        if not costs[best] < (1 - WORTHWHILE) * cost:
            break
        cos, sin = half_angle(cosines[best], sines[best])
        for p in range(size):
            v[p] *= cos
        rows[size] = best
        v[size] = sin
        size += 1
        cost, s = wavelet_cost(block, wavelet, size)
        if size > 2:
            polish(block, wavelet, size, s, ONE, factor)
            cost, s = wavelet_cost(block, wavelet, size)
    return cost, size


@compiled
def exchange_rows(block: Block, wavelet: Wavelet, size: Int, scratch: Scratch) -> float:
    """Swap rows of the support for others while that lowers the cost, and return it."""
    rows, v = wavelet
    cost = settle(block, wavelet, size, QUICK_ROUNDS, scratch.square)
    trial = Wavelet(rows.copy(), v.copy())
    place = failures = 0
    while failures < size and size > 2:
        place = (place + 1) % size
        failures += 1
        if v[place] ** 2 > DOMINANT:
            continue
        for p in range(size - 1):
            source = p if p < place else p + 1
            trial.rows[p] = rows[source]
            trial.v[p] = v[source] / sqrt(1 - v[place] ** 2)
        settle(block, trial, size - 1, ONE, scratch.square)
        _, regrown = grow_support(block, trial, size - 1, size, rows[place], scratch)
        if regrown < size:
            continue
        trial_cost = settle(block, trial, size, QUICK_ROUNDS, scratch.square)
        if trial_cost < (1 - EXCHANGE_GAIN) * cost:
            cost = trial_cost
            failures = 0
            for p in range(size):
                rows[p] = trial.rows[p]
                v[p] = trial.v[p]
    return cost


@compiled
def dependent_rows(block: Block, rows: Ints, factor: Floats) -> int:
    """If the rank is below both `len(rows)` and the live rows, list that many rows and one more; else return 0.

    Such rows have a null vector, which is free to retire, and which greedy growth can miss. Pivoted
    Cholesky picks them well conditioned.
    """
    _, g, live = block
    left = factor[len(rows)]
    largest = 0.0
    for j in range(live):
        left[j] = g[j, j]
        largest = max(largest, g[j, j])
    for size in range(min(len(rows), live)):
        pivot = 0
        for j in range(live):
            pivot = j if left[j] > left[pivot] else pivot
        rows[size] = pivot
        if left[pivot] <= DEPENDENT * largest:
            return size + 1
        scale = 1 / sqrt(left[pivot])
        for j in range(live):
            factor[size, j] = g[pivot, j] * scale
        for t in range(size):
            share = factor[t, pivot] * scale
            for j in range(live):
                factor[size, j] -= share * factor[t, j]
        for j in range(live):
            left[j] -= factor[size, j] ** 2
        left[pivot] = -np.inf
    return 0


@compiled
def grow_from(
    block: Block, wavelet: Wavelet, pivot: Int, most: Int, thorough: bool, scratch: Scratch
) -> tuple[float, int]:
    """Grow a wavelet of at most `most` rows from one row. Return its cost and its size."""
    wavelet.rows[0] = pivot
    wavelet.v[0] = 1.0
    cost, size = grow_support(block, wavelet, ONE, most, pivot, scratch)
    if thorough:
        cost = exchange_rows(block, wavelet, size, scratch)
    return cost, size


@compiled
def next_wavelet(
    block: Block, wavelet: Wavelet, known: Floats, thorough: bool, scratch: Scratch, draw: float | None
) -> tuple[float, int]:
    """Grow a wavelet from the row that promises the least cost, or from the one that a random `draw` picks.

    `known` remembers each row's last cost, or is `UNKNOWN`. Returns the cost and the size, and leaves
    the wavelet's reflector in v.
    """
    a, g, live = block
    rows, v = wavelet
    order = len(rows)
    size = dependent_rows(block, rows, scratch.lines)
    if size:
        for p in range(size):
            v[p] = 1.0 if p == size - 1 else 0.0
        polish(block, wavelet, size, 0.0, NULL_VECTOR_STEPS, scratch.square)
        cost = wavelet_cost(block, wavelet, size)[0]
        as_reflector(rows, v, size)
        return cost, size

    for i in range(live):
        scratch.lines[DIAGONAL, i] = a[i, i]
        scratch.lines[SQUARED_NORMS, i] = g[i, i] - a[i, i] ** 2
    if draw is not None:
        pivot = np.int64(draw * live)
        known[pivot], size = grow_from(block, wavelet, pivot, order, thorough, scratch)
    else:
        trial_order = order if thorough else order // 2 + 1  # half a support shows a row's promise
        for i in range(live):
            if known[i] == UNKNOWN:
                known[i] = grow_from(block, wavelet, i, trial_order, thorough, scratch)[0]
        pivot = np.int64(0)
        for attempt in range(live):
            cheapest = np.int64(0)
            for i in range(live):
                cheapest = np.int64(i) if known[i] < known[cheapest] else cheapest
            if attempt > 0 and known[pivot] <= SLACK * known[cheapest]:
                break
            pivot = cheapest
            known[pivot], size = grow_from(block, wavelet, pivot, order, thorough, scratch)
    cost = settle(block, wavelet, size, THOROUGH_ROUNDS if thorough else QUICK_ROUNDS, scratch.square)
    as_reflector(rows, v, size)
    known[pivot] = known[rows[0]]  # the pivot takes over from the row that is about to retire
    return cost, size
