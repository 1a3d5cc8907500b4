"""Points, halved again and again along their principal axes."""

from typing import NamedTuple

import numpy as np

from mmfcli.runtime.arrays import TINY, Floats, Int, Ints
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.threads import split_evenly

# The finest nodes have at most this many points.
FINEST = 4
# A node's principal axis is found on about this many of its points, in this many power iterations.
AXIS_SAMPLE = 64
AXIS_ITERATIONS = 3


class PointTree(NamedTuple):
    """Node 1 is the root, and node v has the halves 2v and 2v + 1. Each is a run of `points`, within a ball."""

    points: Floats
    rows: Ints  # each point's row in the matrix
    firsts: Ints
    lasts: Ints
    centres: Floats
    radii: Floats

    @property
    def depth(self) -> int:
        """Of the finest nodes."""
        return len(self.radii).bit_length() - 2


def tree_of(coordinates: Floats, finest: int = FINEST, in_boxes: bool = False) -> PointTree:
    """With `in_boxes`, a node is halved along its widest coordinate instead."""
    n, dimensions = coordinates.shape
    depth = ((n - 1) // finest).bit_length()
    nodes = 2 << depth
    firsts, lasts = np.zeros((2, nodes), np.int64)
    lasts[1] = n
    tree = PointTree(coordinates.copy(), np.arange(n), firsts, lasts, np.empty((nodes, dimensions)), np.zeros(nodes))
    for level in range(depth + 1):
        split_evenly(divide, 1 << level, dimensions * (n >> level), 1 << level, level < depth, in_boxes, tree)
    return tree


@compiled
def divide(first: int, last: int, offset: int, halves: bool, in_boxes: bool, tree: PointTree) -> None:
    """Find the balls of these nodes of one level, and with `halves` sort their points into two."""
    for node in range(offset + first, offset + last):
        start, stop = tree.firsts[node], tree.lasts[node]
        points = tree.points[start:stop]
        centre = tree.centres[node]
        centre[:] = 0
        for i in range(len(points)):
            for k in range(len(centre)):
                centre[k] += points[i, k] / len(points)
        farthest = 0
        for i in range(len(points)):
            square = squared_distance(points, i, tree.centres, node)
            if square > tree.radii[node]:
                tree.radii[node] = square
                farthest = i
        tree.radii[node] = np.sqrt(tree.radii[node])
        if halves:
            middle = (start + stop) // 2
            tree.firsts[2 * node], tree.lasts[2 * node] = start, middle
            tree.firsts[2 * node + 1], tree.lasts[2 * node + 1] = middle, stop
            places = along_widest_side(points) if in_boxes else along_principal_axis(points, centre, farthest)
            bring_lowest_first(places, points, tree.rows[start:stop], middle - start)


@inline
def squared_distance(left: Floats, i: Int, right: Floats, j: Int) -> float:
    square = 0.0
    for k in range(left.shape[1]):
        square += (left[i, k] - right[j, k]) ** 2
    return square


@compiled
def along_principal_axis(points: Floats, centre: Floats, farthest: int) -> Floats:
    """Each point's place along it."""
    dimensions = len(centre)
    axis = np.empty(dimensions)
    image = np.empty(dimensions)
    for k in range(dimensions):
        axis[k] = points[farthest, k] - centre[k]
    for _ in range(AXIS_ITERATIONS):
        image[:] = 0
        for i in range(0, len(points), 1 + len(points) // AXIS_SAMPLE):
            place = 0.0
            for k in range(dimensions):
                place += (points[i, k] - centre[k]) * axis[k]
            for k in range(dimensions):
                image[k] += (points[i, k] - centre[k]) * place
        largest = TINY
        for k in range(dimensions):
            largest = max(largest, abs(image[k]))
        for k in range(dimensions):
            axis[k] = image[k] / largest
    places = np.zeros(len(points))
    for i in range(len(points)):
        for k in range(dimensions):
            places[i] += (points[i, k] - centre[k]) * axis[k]
    return places


@compiled
def along_widest_side(points: Floats) -> Floats:
    lows, highs = bounds_of(points)
    return points[:, np.argmax(highs - lows)].copy()


@compiled
def bounds_of(points: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest of each coordinate."""
    lows = np.full(points.shape[1], np.inf)
    highs = -lows
    for i in range(len(points)):
        for k in range(points.shape[1]):
            lows[k] = min(lows[k], points[i, k])
            highs[k] = max(highs[k], points[i, k])
    return lows, highs


@compiled
def bring_lowest_first(places: Floats, points: Floats, rows: Ints, count: Int) -> None:
    """Hoare's selection, which moves the points and their rows along with their places."""
    low, high = 0, len(places) - 1
    while low < high:
        pivot = places[count]
        i, j = low, high
        while i <= j:
            while places[i] < pivot:
                i += 1
            while places[j] > pivot:
                j -= 1
            if i <= j:
                places[i], places[j] = places[j], places[i]
                rows[i], rows[j] = rows[j], rows[i]
                for k in range(points.shape[1]):
                    points[i, k], points[j, k] = points[j, k], points[i, k]
                i += 1
                j -= 1
        if j < count:
            low = i
        if count < i:
            high = j


@compiled
def near_nodes(tree: PointTree, node: Int, reach: float) -> Ints:
    """The later nodes of its level that may have a point within `reach` of one of its own, rising."""
    found = [np.int64(0) for _ in range(0)]
    waiting = [np.int64(1)]
    while waiting:
        other = waiting.pop()
        if tree.lasts[other] <= tree.lasts[node] or gap(tree, node, other) > reach:
            continue
        if other < node:
            waiting.append(2 * other + 1)
            waiting.append(2 * other)
        elif come_within(tree, node, other, reach):
            found.append(other)
    return np.array(found, np.int64)


@inline
def gap(tree: PointTree, first: Int, second: Int) -> float:
    """Between two nodes' balls."""
    return np.sqrt(squared_distance(tree.centres, first, tree.centres, second)) - tree.radii[first] - tree.radii[second]


@compiled
def come_within(tree: PointTree, first: Int, second: Int, reach: float) -> bool:
    """Whether any of the two nodes' finest balls do."""
    waiting = [(np.int64(first), np.int64(second))]
    while waiting:
        one, other = waiting.pop()
        between = gap(tree, one, other)
        if between > reach:
            continue
        if 2 * one >= len(tree.radii) or between + 2 * (tree.radii[one] + tree.radii[other]) <= reach:
            return True
        for half in range(2):
            waiting.append((2 * one + half, 2 * other))
            waiting.append((2 * one + half, 2 * other + 1))
    return False
