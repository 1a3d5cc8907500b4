"""Boxes of points, and the Chebyshev grids that stand in for them from afar (Wilson, Vaughn and Krasny 2021)."""

from math import ceil, log10
from typing import NamedTuple

import numpy as np

from mmfcli.matrices.kernels.functions import Radial
from mmfcli.matrices.kernels.point_tree import bounds_of, tree_of
from mmfcli.runtime.arrays import TINY, Floats, Int, Ints, offsets
from mmfcli.runtime.jit import compiled, inline

# The figures here are measured by the benchmark `products`.
# A leaf has at most the first number of points where grids serve, and otherwise the second.
SMALL_LEAF = 160
LARGE_LEAF = 640
# A grid's side has this many points more than the digits that are asked for.
SPARE_ORDER = 1
# A box gets a grid if it has this many times as many points.
WORTH_A_GRID = 1.3
# Widths and gaps are tabulated from 2^LEAST_OCTAVE bandwidths, over this many octaves, in this many steps each.
LEAST_OCTAVE = -22
OCTAVES = 29
STEPS = 4


class Boxes(NamedTuple):
    """The nodes of a tree. Their *sites* are the points, in the tree's sequence, and then the points of the grids."""

    sites: Floats
    rows: Ints  # of each point, as it was given
    points: Ints  # a node's first site and the one after its last
    grids: Ints  # the same for its grid; or for its points, if it has none
    lows: Floats
    highs: Floats
    abscissas: Floats  # of every grid's sides, from −1 to 1


def order_for(accuracy: float) -> int:
    return ceil(-log10(accuracy)) + SPARE_ORDER


def boxes_of(coordinates: Floats, order: int) -> Boxes:
    n, dimensions = coordinates.shape
    grid_size = min(order**dimensions, n)
    tree = tree_of(coordinates, SMALL_LEAF if WORTH_A_GRID * grid_size < n else LARGE_LEAF, in_boxes=True)
    points = np.column_stack([tree.firsts, tree.lasts])
    has_grid = tree.lasts - tree.firsts > WORTH_A_GRID * grid_size
    bounds = n + offsets(has_grid * grid_size)
    grids = np.where(has_grid[:, None], np.column_stack([bounds[:-1], bounds[1:]]), points)
    sites = np.empty((bounds[-1], dimensions))
    sites[:n] = tree.points
    lows, highs = np.zeros((2, len(points), dimensions))
    boxes = Boxes(sites, tree.rows, points, grids, lows, highs, _abscissas(order))
    lay_out(boxes)
    return boxes


def _abscissas(order: int) -> Floats:
    return np.cos(np.pi * (np.arange(order) + 0.5) / order)


@inline
def has_grid(boxes: Boxes, node: Int) -> bool:
    return boxes.grids[node, 0] != boxes.points[node, 0]


@inline
def is_leaf(boxes: Boxes, node: Int) -> bool:
    return 2 * node >= len(boxes.points)


@compiled
def lay_out(boxes: Boxes) -> None:
    """Fill in the boxes' corners and their grids. A grid's last coordinate varies fastest."""
    order = len(boxes.abscissas)
    for node in range(1, len(boxes.points)):
        lows, highs = bounds_of(boxes.sites[boxes.points[node, 0] : boxes.points[node, 1]])
        boxes.lows[node] = lows
        boxes.highs[node] = highs
        if has_grid(boxes, node):
            for site in range(boxes.grids[node, 0], boxes.grids[node, 1]):
                digits = site - boxes.grids[node, 0]
                for k in range(len(lows) - 1, -1, -1):
                    share = (1 + boxes.abscissas[digits % order]) / 2
                    boxes.sites[site, k] = lows[k] + share * (highs[k] - lows[k])
                    digits //= order


@compiled
def interpolate_level(first: int, last: int, offset: int, boxes: Boxes, values: Floats, upwards: bool) -> None:
    """For these nodes of one level: gather each grid's values from those below it, or else add them to those."""
    for node in range(offset + first, offset + last):
        if not has_grid(boxes, node):
            continue
        grid = values[boxes.grids[node, 0] : boxes.grids[node, 1]]
        for half in range(1 if is_leaf(boxes, node) else 2):
            start, stop = boxes.points[node] if is_leaf(boxes, node) else boxes.grids[2 * node + half]
            for part in range(start, stop, SMALL_LEAF):
                end = min(part + SMALL_LEAF, stop)
                weights = grid_weights(boxes, node, boxes.sites[part:end])
                if upwards:
                    grid += weights @ values[part:end]
                else:
                    values[part:end] += weights.T @ grid


@compiled
def grid_weights(boxes: Boxes, node: Int, sites: Floats) -> Floats:
    """Each column interpolates from a node's grid to one of these sites."""
    weights = np.ones((1, len(sites)))
    for k in range(sites.shape[1]):
        low = boxes.lows[node, k]
        side = lagrange(boxes.abscissas, (sites[:, k] - low) * (2 / max(boxes.highs[node, k] - low, TINY)) - 1)
        finer = np.empty((len(weights) * len(side), len(sites)))
        for i in range(len(weights)):
            for j in range(len(side)):
                for site in range(len(sites)):
                    finer[i * len(side) + j, site] = weights[i, site] * side[j, site]
        weights = finer
    return weights


@compiled
def lagrange(abscissas: Floats, x: Floats) -> Floats:
    """Lagrange's polynomials on Chebyshev's points, one a line, at each x. Products need no care where x is one."""
    order = len(abscissas)
    values = np.empty((order, len(x)))
    before = np.ones(len(x))
    after = np.ones(len(x))
    for j in range(order):
        scale = (-1) ** j * np.sqrt(1 - abscissas[j] ** 2) * 2.0 ** (order - 1) / order
        for i in range(len(x)):
            values[j, i] = scale * before[i]
            before[i] *= x[i] - abscissas[j]
    for j in range(order - 1, -1, -1):
        for i in range(len(x)):
            values[j, i] *= after[i]
            after[i] *= x[i] - abscissas[j]
    return values


def widest_boxes(function: Radial, order: int, accuracy: float) -> Floats:
    """At each tabulated gap, the widest box whose grid gives the kernel to this accuracy. The first gap is zero.

    It is tried on a line of the box, for points that lie beside its middle, beside its end, and beyond its end.
    """
    lengths = function.bandwidth * 2.0 ** (LEAST_OCTAVE + np.arange(OCTAVES * STEPS) / STEPS)
    gaps = np.append(0, lengths[1:])[:, None, None]
    abscissas = _abscissas(order)
    trials = np.cos(np.pi * np.arange(order + 1) / order)  # where the error is largest
    along = lengths[:, None] * (1 + np.append(abscissas, trials)) / 2
    weights = np.vstack([lagrange(abscissas, trials), -np.eye(len(trials))])
    errors = np.zeros((len(gaps), len(lengths)))
    for squares in ((along - lengths[:, None] / 2) ** 2 + gaps**2, along**2 + gaps**2, (along + gaps) ** 2):
        errors = np.maximum(errors, abs(function.of_squares(squares) @ weights).max(axis=2))
    errors = np.maximum.accumulate(errors[::-1], axis=0)[::-1]  # a box has points farther away too
    fitting = np.logical_and.accumulate(errors <= accuracy, axis=1).sum(axis=1)
    return np.append(0, lengths)[fitting]


@inline
def place_in_table(gap: float, bandwidth: float) -> int:
    """Of the largest tabulated gap that is no larger."""
    steps = STEPS * (np.log2(gap / bandwidth + TINY) - LEAST_OCTAVE)
    return int(min(max(steps, 0), OCTAVES * STEPS - 1))
