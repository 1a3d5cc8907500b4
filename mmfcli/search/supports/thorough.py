"""The best wavelet that grows from any of several pivots in one block, with its rows exchanged while that helps."""

from math import sqrt

import numpy as np

from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.lanes import LANES, LaneArray, Lanes, any_lane, by_lane, where, zero_lanes
from mmfcli.search.supports.growth import (
    BAR,
    EMPTY,
    ONE,
    Blocks,
    Supports,
    choose_partners,
    empty_supports,
    fetch,
    grow,
    read_wavelet,
    start,
)
from mmfcli.search.supports.polishing import settle, wavelet_cost

# An exchange must save this share, and is not tried for a row that holds this much of the wavelet.
# Benchmark: methods.
EXCHANGE_GAIN = 0.01
DOMINANT = 0.9
# Rounds of settling. They are NumPy integers, since Numba compiles a callee afresh for each literal.
QUICK_ROUNDS = np.int64(6)
THOROUGH_ROUNDS = np.int64(200)


@compiled
def best_wavelet(blocks: Blocks, pivots: Ints, promises: Floats, rows: Ints, v: Floats) -> tuple[int, int]:
    """Fill in the pivots' promises, and the rows and the unit vector of the cheapest. Return its pivot and its size."""
    order = len(rows)
    supports = empty_supports(order, blocks.live[0])
    before = zero_lanes((order,))
    best = size = 0
    for first in range(0, len(pivots), LANES):
        for lane in range(LANES):
            start(blocks, supports, lane, ONE - 1, pivots[min(first + lane, len(pivots) - 1)])
        _, slots = grow(blocks, supports, order)
        costs = _exchange_rows(blocks, supports, slots, before)
        for lane in range(min(LANES, len(pivots) - first)):
            promises[pivots[first + lane]] = costs[lane]
            if size == 0 or costs[lane] < promises[best]:
                best = pivots[first + lane]
                size = read_wavelet(supports, lane, slots, rows, v)
    a = np.empty((size, size))
    g = np.empty((size, size))
    for p in range(size):
        for q in range(size):
            a[p, q] = blocks.a[0, rows[p], rows[q]]
            g[p, q] = blocks.g[0, rows[p], rows[q]]
    settle(a, g, v, size, THOROUGH_ROUNDS, np.empty((size + 1, size)))
    return best, size


@subroutine
def _exchange_rows(blocks: Blocks, supports: Supports, size: Int, before: LaneArray) -> Lanes:
    """Go round the slots until no lane has gained in a whole round. Return the costs."""
    cost = settle(supports.a, supports.g, supports.v, size, QUICK_ROUNDS, supports.factor)
    slot = failures = 0
    while failures < size and size > 2:
        slot = (slot + 1) % size
        exchanged = _exchange_row(blocks, supports, slot, size, cost, before)
        failures = 0 if any_lane(exchanged < cost) else failures + 1
        cost = exchanged
    return cost


@subroutine
def _exchange_row(blocks: Blocks, supports: Supports, slot: Int, size: Int, cost: Lanes, before: LaneArray) -> Lanes:
    """Swap the slot's row for another, in the lanes where that lowers the cost. Return it. `before` is scratch."""
    _, lines, rows, v, _, _, a, g, factor = supports
    row = rows[slot]
    is_minor = v[slot] * v[slot] < DOMINANT
    scale = 1 / sqrt(where(is_minor, 1 - v[slot] * v[slot], 1.0))
    for p in range(size):
        before[p] = v[p]
        v[p] *= scale
    v[slot] = 0.0
    rows[slot] = EMPTY
    fetch(blocks, supports, slot, size)
    settle(a, g, v, size, ONE, factor)
    without, s = wavelet_cost(a, g, v, size)
    choose_partners(supports, slot, size, without, s)
    fetch(blocks, supports, slot, size)
    trial = settle(a, g, v, size, QUICK_ROUNDS, factor)

    is_better = is_minor & (trial < (1 - EXCHANGE_GAIN) * cost)
    leaving = where(is_better, row, rows[slot])
    for lane in range(LANES):
        if leaving[lane] != EMPTY:
            by_lane(lines)[BAR, int(leaving[lane]), lane] = 0.0
    rows[slot] = where(is_better, rows[slot], row)
    for p in range(size):
        v[p] = where(is_better, v[p], before[p])
    fetch(blocks, supports, slot, size)
    return where(is_better, trial, cost)
