"""Retiring rows one by one within each of many neighbourhoods, of which each lane works through one at a time."""

from typing import NamedTuple

import numpy as np

from mmfcli.active.sequential import as_reflector, reflect_to_end, retire_from_gram
from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.lanes import LANES
from mmfcli.search.supports.dependence import null_vector
from mmfcli.search.supports.growth import ONE, Blocks, Supports, empty_supports, grow, read_wavelet, start
from mmfcli.search.supports.polishing import settle

# A pivot is taken if its fresh cost is within this factor of the lowest promise. Benchmark: orders.
SLACK = 1.1
# This share of a support's rows shows its pivot's promise. Benchmark: orders.
TRIAL_SHARE = 0.625


class Offered(NamedTuple):
    """The wavelets that the neighbourhoods offer, one a line. A line that is not used has an infinite cost."""

    rows: Ints
    values: Floats
    sizes: Ints
    costs: Floats


class Progress(NamedTuple):
    """Of each neighbourhood."""

    names: Ints  # of its live rows, in the matrix
    promises: Floats  # the cost of the last wavelet that grew from each of them
    first_line: Ints  # of those in `Offered` that are its own
    next_line: Ints
    last_line: Ints  # one past


class Wavelet(NamedTuple):
    """The unit vector `v[:size]` on `rows[:size]`, where the size is passed beside it."""

    rows: Ints
    v: Floats
    scratch: Floats


@compiled
def retire_within(blocks: Blocks, progress: Progress, draws: Floats, offered: Offered) -> None:
    """Fill in each neighbourhood's lines. Pivots are the most promising rows, or random, given a draw for each line."""
    count, width = progress.names.shape
    order = offered.rows.shape[1]
    is_random = len(draws) > 0
    supports = empty_supports(order, width)
    wavelet = Wavelet(np.empty(order, np.int64), np.empty(order), np.empty((order + 1, width)))
    for block in range(count):
        _retire_dependent_rows(blocks, block, wavelet, progress, offered)
    if not is_random:
        _try_every_pivot(blocks, supports, progress, np.int64(np.ceil(TRIAL_SHARE * order)))

    working = np.arange(LANES)  # each lane's neighbourhood; past the last one, the lane is idle
    pivots = np.zeros(LANES, np.int64)
    while True:
        earliest = _move_on(working, progress)
        if earliest >= count:
            return
        for lane in range(LANES):
            block = working[lane] if working[lane] < count else earliest
            if is_random:
                pivots[lane] = int(draws[progress.next_line[block]] * blocks.live[block])
            else:
                pivots[lane] = _most_promising(progress.promises, block, blocks.live[block])
            start(blocks, supports, lane, block, pivots[lane])
        costs, slots = grow(blocks, supports, order)
        settled = settle(supports.a, supports.g, supports.v, slots, ONE, supports.factor)
        for lane in range(LANES):
            block = working[lane]
            if block >= count:
                continue
            progress.promises[block, pivots[lane]] = costs[lane]
            least = progress.promises[block, _most_promising(progress.promises, block, blocks.live[block])]
            if is_random or not costs[lane] > SLACK * least:
                size = read_wavelet(supports, lane, slots, wavelet.rows, wavelet.v)
                _retire(blocks, block, wavelet, size, pivots[lane], settled[lane], progress, offered)


@subroutine
def _move_on(working: Ints, progress: Progress) -> int:
    """Give each lane that is done the next neighbourhood that no lane has had. Return the earliest of all."""
    earliest = latest = working[0]
    for block in working:
        latest = max(latest, block)
    for lane in range(LANES):
        while working[lane] < len(progress.names) and _is_done(progress, working[lane]):
            latest += 1
            working[lane] = latest
        earliest = working[lane] if lane == 0 else min(earliest, working[lane])
    return earliest


@subroutine
def _is_done(progress: Progress, block: Int) -> bool:
    return progress.next_line[block] == progress.last_line[block]


@subroutine
def _most_promising(promises: Floats, block: Int, live: Int) -> int:
    best = 0
    least = np.inf
    for i in range(live):
        best = i if promises[block, i] < least else best
        least = min(least, promises[block, i])
    return best


@subroutine
def _try_every_pivot(blocks: Blocks, supports: Supports, progress: Progress, most: Int) -> None:
    """Fill in the promises, from supports of `most` rows."""
    for block in range(len(blocks.live)):
        if _is_done(progress, block):
            continue
        live = blocks.live[block]
        for first in range(0, live, LANES):
            for lane in range(LANES):
                start(blocks, supports, lane, block, min(first + lane, live - 1))
            costs, _ = grow(blocks, supports, most)
            for lane in range(min(LANES, live - first)):
                progress.promises[block, first + lane] = costs[lane]


@subroutine
def _retire_dependent_rows(blocks: Blocks, block: Int, wavelet: Wavelet, progress: Progress, offered: Offered) -> None:
    while not _is_done(progress, block):
        cost, size = null_vector(blocks.g[block], blocks.live[block], wavelet.rows, wavelet.v, wavelet.scratch)
        if size == 0:
            return
        _retire(blocks, block, wavelet, size, wavelet.rows[0], cost, progress, offered)


@subroutine
def _retire(
    blocks: Blocks,
    block: Int,
    wavelet: Wavelet,
    size: Int,
    pivot: Int,
    cost: float,
    progress: Progress,
    offered: Offered,
) -> None:
    """Offer the wavelet, and take it out of its block. A rotation needs those before it, so costs never fall."""
    rows, v, scratch = wavelet
    names, promises, first_line, next_line, _ = progress
    as_reflector(rows, v, size)
    line = next_line[block]
    next_line[block] += 1
    for p in range(size):
        offered.rows[line, p] = names[block, rows[p]]
    for p in range(1, size):
        offered.values[line, p - 1] = v[p]
    offered.sizes[line] = size
    earlier_cost = 0.0 if line == first_line[block] else float(offered.costs[line - 1])
    offered.costs[line] = max(2 * cost, earlier_cost)

    live = blocks.live[block]
    reflect_to_end(blocks.a[block], live, rows, v, size, scratch[0])
    retire_from_gram(blocks.g[block], blocks.a[block], live, rows, v, size, scratch[0])
    retiring, last = rows[0], live - 1
    blocks.live[block] = last
    promises[block, pivot] = promises[block, retiring]  # the pivot takes over from it
    promises[block, retiring] = promises[block, last]
    names[block, retiring] = names[block, last]
    blocks.prices[block, retiring] = blocks.prices[block, last]
    blocks.prices[block, last] = 0.0
