"""Growing the supports of wavelets row by row, one wavelet in each lane.

A support is a list of *slots*. A lane that finds no row worth adding leaves its slot empty, with zeros in A, G and v.
"""

from typing import NamedTuple

import numpy as np

from mmfcli.runtime.arrays import TINY, Floats, Int, Ints
from mmfcli.runtime.jit import inline, subroutine
from mmfcli.runtime.lanes import LANES, LaneArray, Lanes, any_lane, by_lane, in_lanes, where, zero_lanes
from mmfcli.search.pair_angle import ESTIMATE, best_angle, half_angle
from mmfcli.search.supports.polishing import polish, wavelet_cost

# A row joins a support only if it saves more than this share, which is rounding.
WORTHWHILE = 1e-6
# A NumPy integer, since Numba compiles a callee afresh for each literal.
ONE = np.int64(1)
# The root of x² + y² is about the larger plus this share of the smaller.
HYPOTENUSE = 0.4
EMPTY = -1
# The lines of `Supports.lines`. A row's bar is infinite if it cannot join, and otherwise zero.
DIAGONAL, SQUARED_NORM, PRICE, BAR = range(4)


class Blocks(NamedTuple):
    """Stacks of A and G, of which only the first `live` rows and columns count, and the price of spreading each row."""

    a: Floats
    g: Floats
    prices: Floats
    live: Ints


class Supports(NamedTuple):
    """The wavelets in the making. Each lane works in the block `owners[lane]`."""

    owners: Ints
    lines: LaneArray  # over that block's rows
    rows: LaneArray  # the row in each slot
    v: LaneArray
    a_rows: LaneArray  # each slot's whole row
    g_rows: LaneArray
    a: LaneArray  # between the slots, below the diagonal and on it
    g: LaneArray
    factor: LaneArray  # scratch


@inline
def empty_supports(order: Int, width: Int) -> Supports:
    """For supports of this order, in blocks of up to this many rows."""
    return Supports(
        np.zeros(LANES, np.int64),
        zero_lanes((BAR + ONE, width)),
        zero_lanes((order,)),
        zero_lanes((order,)),
        zero_lanes((order, width)),
        zero_lanes((order, width)),
        zero_lanes((order, order)),
        zero_lanes((order, order)),
        zero_lanes((order + 1, order)),
    )


@subroutine
def start(blocks: Blocks, supports: Supports, lane: Int, block: Int, pivot: Int) -> None:
    """Let a lane's next wavelet grow from this row of this block."""
    a, g, prices, live = blocks
    lines = by_lane(supports.lines)
    supports.owners[lane] = block
    by_lane(supports.rows)[0, lane] = pivot
    for j in range(lines.shape[1]):
        lines[DIAGONAL, j, lane] = a[block, j, j]
        lines[SQUARED_NORM, j, lane] = g[block, j, j] - a[block, j, j] ** 2
        lines[PRICE, j, lane] = prices[block, j]
        lines[BAR, j, lane] = 0.0 if j < live[block] else np.inf


@subroutine
def grow(blocks: Blocks, supports: Supports, most: Int) -> tuple[Lanes, Int]:
    """From each lane's pivot, fill up to `most` slots. Return the costs, and how many slots any lane uses."""
    _, _, _, v, _, _, a, g, factor = supports
    v[0] = 1.0
    size = ONE
    fetch(blocks, supports, size - 1, size)
    cost, s = wavelet_cost(a, g, v, size)
    while size < most and choose_partners(supports, size, size, cost, s):
        size += 1
        fetch(blocks, supports, size - 1, size)
        cost, s = wavelet_cost(a, g, v, size)
        if size > 2:
            polish(a, g, v, size, s, ONE, factor)
            cost, s = wavelet_cost(a, g, v, size)
    return cost, size


@subroutine
def choose_partners(supports: Supports, slot: Int, size: Int, cost: Lanes, s: Lanes) -> bool:
    """Put each wavelet's best partner into the slot, and turn v towards it. Return whether any lane found one.

    Mixing rows of a sparse matrix spreads each one's entries to the others. From a third row on, that has a price.
    """
    _, lines, rows, v, _, _, _, _, _ = supports
    spreading = size if size > 1 else 0
    partner, entry, gram, diagonal, squared_norm, price = _likeliest_partners(supports, size, cost, s, spreading)
    square = entry * entry
    product = gram - entry * (s + diagonal)
    found, cos2, sin2 = best_angle(s - diagonal, entry, cost - square, squared_norm - square, product, ESTIMATE)
    if spreading:
        found += spreading * price + _price_of_slots(lines)
    joins = (found < (1 - WORTHWHILE) * cost) & (partner > EMPTY)
    cos, sin = half_angle(where(joins, cos2, 1.0), where(joins, sin2, 0.0))
    for p in range(size):
        v[p] *= cos
    rows[slot] = where(joins, partner, EMPTY)
    v[slot] = sin
    return any_lane(joins)


@subroutine
def _likeliest_partners(supports: Supports, size: Int, cost: Lanes, s: Lanes, spreading: Int) -> tuple[Lanes, ...]:
    """Each lane's row j, with `(Av)_j`, `(Gv)_j`, and its diagonal entry, squared norm and price.

    Turning v by θ towards row j changes the cost by about `2 slope θ + rise θ²`. Taking that at its word favours
    rows with a large entry, and those lead to better supports than the best pairs do.
    """
    _, lines, _, v, a_rows, g_rows, _, _, _ = supports
    most = in_lanes(-np.inf)
    partner = in_lanes(EMPTY)
    entry = gram = diagonal = squared_norm = price = in_lanes(0.0)
    for j in range(lines.shape[1]):
        av = gv = in_lanes(0.0)
        for p in range(size):
            av += v[p] * a_rows[p, j]
            gv += v[p] * g_rows[p, j]
        gap = lines[DIAGONAL, j] - s
        slope = gv - 2 * s * av
        rise = lines[SQUARED_NORM, j] + gap * gap - 4 * av * av - cost
        gain = _depth(slope, rise) - spreading * lines[PRICE, j] - lines[BAR, j]
        is_better = gain > most
        most = where(is_better, gain, most)
        partner = where(is_better, j, partner)
        entry = where(is_better, av, entry)
        gram = where(is_better, gv, gram)
        diagonal = where(is_better, lines[DIAGONAL, j], diagonal)
        squared_norm = where(is_better, lines[SQUARED_NORM, j], squared_norm)
        price = where(is_better, lines[PRICE, j], price)
    return partner, entry, gram, diagonal, squared_norm, price


@subroutine
def _depth(slope: Lanes, rise: Lanes) -> Lanes:
    """About how far the lower eigenvalue of [[0, slope], [slope, rise]] is below zero, without a square root."""
    larger = max(abs(rise), 2 * abs(slope))
    smaller = min(abs(rise), 2 * abs(slope))
    root = larger + HYPOTENUSE * smaller
    return 2 * slope * (slope / (abs(rise) + root + TINY)) + max(-rise, 0.0)


@subroutine
def _price_of_slots(lines: LaneArray) -> Lanes:
    """Of the rows in the slots, together."""
    total = in_lanes(0.0)
    for j in range(lines.shape[1]):
        total += where(lines[BAR, j] > 0, lines[PRICE, j], 0.0)
    return total


@subroutine
def fetch(blocks: Blocks, supports: Supports, slot: Int, size: Int) -> None:
    """Copy what the blocks hold of the rows in this slot, and bar those from joining again."""
    rows, lines = by_lane(supports.rows), by_lane(supports.lines)
    a_rows, g_rows = by_lane(supports.a_rows), by_lane(supports.g_rows)
    a, g = by_lane(supports.a), by_lane(supports.g)
    block_a, block_g = blocks.a, blocks.g
    width = lines.shape[1]
    for lane in range(LANES):
        block = np.uint64(supports.owners[lane])
        present = rows[slot, lane] != EMPTY
        i = np.uint64(max(rows[slot, lane], 0))
        if present:
            lines[BAR, i, lane] = np.inf
        for j in range(width):
            a_rows[slot, j, lane] = block_a[block, i, j]
            g_rows[slot, j, lane] = block_g[block, i, j]
        for p in range(size):
            other = np.uint64(max(rows[p, lane], 0))
            a[max(slot, p), min(slot, p), lane] = block_a[block, i, other]
            g[max(slot, p), min(slot, p), lane] = block_g[block, i, other]
    for p in range(size):
        both = (supports.rows[slot] > EMPTY) & (supports.rows[p] > EMPTY)
        at = (max(slot, p), min(slot, p))
        supports.a[at] = where(both, supports.a[at], 0.0)
        supports.g[at] = where(both, supports.g[at], 0.0)


@subroutine
def read_wavelet(supports: Supports, lane: Int, size: Int, rows: Ints, v: Floats) -> int:
    """Copy one lane's rows and unit vector, without the empty slots. Return how many rows it has."""
    count = 0
    for p in range(size):
        rows[count] = supports.rows[p][lane]
        v[count] = supports.v[p][lane]
        count += rows[count] != EMPTY
    return count
