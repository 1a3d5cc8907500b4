"""The product of a radial kernel with vectors. In few dimensions it takes near-linear time."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmfcli.matrices.kernels.formulas import dense_distances, evaluate
from mmfcli.matrices.kernels.functions import Radial
from mmfcli.matrices.kernels.proxies import (
    Boxes,
    boxes_of,
    has_grid,
    interpolate_level,
    is_leaf,
    order_for,
    place_in_table,
    widest_boxes,
)
from mmfcli.runtime.arrays import Floats, Int, Ints, offsets, strips
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.threads import GRAIN, each, split_evenly

# The most accurate that grids can be, for entries of at most 1.
FULL_ACCURACY = 2e-14
# The work is cut into shares of about this many entries, but at least the second figure and at most the third.
# They do not depend on the threads, and so neither do the sums.
SHARE_ENTRIES = 10**8
FEWEST_SHARES = 32
MOST_SHARES = 256
# Columns are taken so many at a time as have this many values, but no fewer than the second figure.
MOST_VALUES = 3 * 10**6
FEWEST_COLUMNS = 8
# Entries are computed in tiles of this many rows and columns, which stay in cache. Benchmark: products.
TILE_ROWS = 32
TILE_COLUMNS = 320


class Share(NamedTuple):
    """Some pairs of runs of sites, and the sites that they add to."""

    pairs: Ints  # the targets' first site and the one after their last, and the same for the sources
    slots: Ints  # where each pair's targets and sources start among `sites`; −1 for sources that get nothing
    sites: Ints


class Product:
    """`K(targets, sources) @ x`, with each entry within about `accuracy`. With no targets, K is exactly symmetric."""

    def __init__(self, function: Radial, sources: Floats, targets: Floats | None = None, accuracy: float = 0) -> None:
        accuracy = max(accuracy, FULL_ACCURACY)
        order = order_for(accuracy)
        self.function = function
        self.is_symmetric = targets is None
        self.sources = boxes_of(sources, order)
        self.targets = self.sources if targets is None else boxes_of(targets, order)
        has_grids = len(self.sources.sites) > len(sources) or len(self.targets.sites) > len(self.targets.rows)
        widest = widest_boxes(function, order, accuracy) if has_grids else np.empty(0)
        reach = function.falloff().reach(accuracy)
        pairs = interactions(self.targets, self.sources, self.is_symmetric, widest, function.bandwidth, reach)
        entries = np.cumsum((pairs[:, 1] - pairs[:, 0]) * (pairs[:, 3] - pairs[:, 2]))
        self.entries = int(entries[-1]) if len(pairs) else 0
        count = np.clip(self.entries // SHARE_ENTRIES, min(FEWEST_SHARES, 1 + self.entries // GRAIN), MOST_SHARES)
        cuts = np.searchsorted(entries, self.entries * np.arange(1, count) / count)
        self._shares = [self._share_of(part) for part in np.split(pairs, cuts) if len(part)]

    def _share_of(self, pairs: Ints) -> Share:
        runs = pairs.reshape(-1, 2)
        gets_sums = np.column_stack([np.ones(len(pairs), bool), (pairs[:, 0] != pairs[:, 2]) & self.is_symmetric])
        limit = len(self.targets.sites) + 1
        keys, which = np.unique(runs[gets_sums.ravel()] @ [limit, 1], return_inverse=True)
        firsts, lasts = np.divmod(keys, limit)
        starts = offsets(lasts - firsts)
        slots = np.full(gets_sums.shape, -1)
        slots[gets_sums] = starts[which]
        sites = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lasts - firsts)
        return Share(pairs, slots, sites.astype(np.uint32))

    @cached_property
    def _rough_sites(self) -> Floats:
        return self.sources.sites.astype(np.float32)

    def __call__(self, x: Floats, rough: bool = False, squared: bool = False) -> Floats:
        """For a vector or columns. `rough` sums the entries of a symmetric K in single precision, which is quicker.
        `squared` takes the square of each entry."""
        width = max(MOST_VALUES // len(self.sources.sites), FEWEST_COLUMNS)
        if x.ndim == 2 and x.shape[1] > width:
            return np.hstack([self(x[:, columns], rough, squared) for columns in strips(x.shape[1], width)])
        charges = np.zeros((len(self.sources.sites), *x.shape[1:]))
        charges[: len(x)] = x[self.sources.rows]
        _interpolate(self.sources, charges, upwards=True)
        targets, sources = (self._rough_sites,) * 2 if rough else (self.targets.sites, self.sources.sites)
        charges = charges.astype(sources.dtype, copy=False)
        formula = self.function.formula, self.function.rate, squared
        sums = np.zeros((len(targets), *x.shape[1:]))
        for first in range(0, len(self._shares), FEWEST_SHARES):
            shares = self._shares[first : first + FEWEST_SHARES]
            parts = each(lambda share: summed(share, formula, targets, sources, charges), shares)
            for share, part in zip(shares, parts, strict=True):
                add_at(share.sites, part.reshape(len(part), -1), sums.reshape(len(sums), -1))
        _interpolate(self.targets, sums, upwards=False)
        product = np.empty((len(self.targets.rows), *x.shape[1:]))
        product[self.targets.rows] = sums[: len(product)]
        return product


def _interpolate(boxes: Boxes, values: Floats, upwards: bool) -> None:
    if len(boxes.sites) == len(boxes.rows):
        return
    levels = range(len(boxes.points).bit_length() - 1)
    for level in reversed(levels) if upwards else levels:
        split_evenly(interpolate_level, 1 << level, GRAIN, 1 << level, boxes, values, upwards)


@compiled
def interactions(
    targets: Boxes, sources: Boxes, is_symmetric: bool, widest: Floats, bandwidth: float, reach: float
) -> Ints:
    """Pairs of runs of sites that cover the matrix, or its upper triangle, but for the points out of reach."""
    found = [(np.int64(0), np.int64(0), np.int64(0), np.int64(0)) for _ in range(0)]
    waiting = [(np.int64(1), np.int64(1))]
    while waiting:
        target, source = waiting.pop()
        gap = gap_between(targets, target, sources, source)
        if gap > reach:
            continue
        allowed = widest[place_in_table(gap, bandwidth)] if len(widest) else 0.0
        target_width = width_of(targets, target)
        source_width = width_of(sources, source)
        target_fits = has_grid(targets, target) and target_width <= allowed
        source_fits = has_grid(sources, source) and source_width <= allowed
        halves_target = not (target_fits or is_leaf(targets, target))
        halves_source = not (source_fits or is_leaf(sources, source))
        if not halves_target and not halves_source:
            rows = targets.grids[target] if target_fits else targets.points[target]
            columns = sources.grids[source] if source_fits else sources.points[source]
            found.append((rows[0], rows[1], columns[0], columns[1]))
        elif is_symmetric and target == source:
            waiting.append((2 * target + 1, 2 * source + 1))
            waiting.append((2 * target, 2 * source + 1))
            waiting.append((2 * target, 2 * source))
        elif halves_target and (not halves_source or target_width >= source_width):
            waiting.append((2 * target + 1, source))
            waiting.append((2 * target, source))
        else:
            waiting.append((target, 2 * source + 1))
            waiting.append((target, 2 * source))
    pairs = np.empty((len(found), 4), np.int64)
    for i, pair in enumerate(found):
        pairs[i, 0], pairs[i, 1], pairs[i, 2], pairs[i, 3] = pair
    return pairs


@inline
def gap_between(targets: Boxes, target: Int, sources: Boxes, source: Int) -> float:
    square = 0.0
    for k in range(targets.lows.shape[1]):
        above = targets.lows[target, k] - sources.highs[source, k]
        below = sources.lows[source, k] - targets.highs[target, k]
        square += max(above, below, 0.0) ** 2
    return np.sqrt(square)


@inline
def width_of(boxes: Boxes, node: Int) -> float:
    width = 0.0
    for k in range(boxes.lows.shape[1]):
        width = max(width, boxes.highs[node, k] - boxes.lows[node, k])
    return width


@compiled
def summed(share: Share, formula: tuple[int, float, bool], targets: Floats, sources: Floats, charges: Floats) -> Floats:
    """What a share adds to each of its sites."""
    sums = np.zeros((len(share.sites), *charges.shape[1:]))
    for pair in range(len(share.pairs)):
        top, bottom, left, right = share.pairs[pair]
        target_slot, source_slot = share.slots[pair]
        for column in range(left, right, TILE_COLUMNS):
            end = min(column + TILE_COLUMNS, right)
            by_dimension = sources[column:end].T.copy()
            for row in range(top, bottom, TILE_ROWS):
                stop = min(row + TILE_ROWS, bottom)
                tile = dense_distances(targets[row:stop], by_dimension)
                evaluate(formula[0], formula[1], tile.ravel())
                if formula[2]:
                    tile *= tile
                add_from(target_slot + row - top, tile @ charges[column:end], sums)
                if source_slot >= 0:
                    add_from(source_slot + column - left, tile.T @ charges[row:stop], sums)
    return sums


@compiled
def add_from(first: int, part: Floats, sums: Floats) -> None:
    line = sums[first:].ravel()
    for i, value in enumerate(part.ravel()):
        line[i] += value


@compiled
def add_at(sites: Ints, part: Floats, sums: Floats) -> None:
    for i, site in enumerate(sites):
        for column in range(part.shape[1]):
            sums[site, column] += part[i, column]
