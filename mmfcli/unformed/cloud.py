"""A radial kernel of points in a tree: its entries, and samples of its columns."""

from heapq import heappop, heappush

import numpy as np

from mmfcli.matrices.kernels.functions import FEW_DIMENSIONS, Points, Radial
from mmfcli.runtime.arrays import TINY, Floats, Int, Ints
from mmfcli.runtime.jit import compiled, inline
from mmfcli.unformed.point_tree import FINEST, PointTree, squared_distance, tree_of

# The kernel is tabulated at this many distances a bandwidth, up to this many bandwidths.
STEPS = 16
WIDEST = 48
# Entries below this are left out of samples.
NEGLIGIBLE = 1e-12

# A sample of columns comes from this many nodes, and this many more for each point whose row it is. Benchmark: points.
FEWEST_NODES = 24
NODES_PER_POINT = 0.75
# A node's claim on the sample goes by its angle, as seen from the rows' points, to this power.
ANGLE_POWER = 2
# A node of over this many bandwidths' radius, with entries above the second figure, may hide a lone point's one
# neighbour. Such nodes are halved first, and may add the third figure times as many nodes to the sample.
SPARSE_RADIUS = 1.5
NOTABLE = 1e-5
MOST_EXTRA = 4
URGENT = 1e9
# In more dimensions than this, nearly all nodes are that wide.
CHEAP_DIMENSIONS = 4


class Cloud:
    """Points are numbered as the tree has them. With `seeks_lone_pairs`, samples are larger where points are sparse."""

    def __init__(self, function: Radial, coordinates: Floats) -> None:
        self.function = function
        self.tree = tree_of(coordinates)
        self.n = len(coordinates)
        self.seeks_lone_pairs = coordinates.shape[1] <= CHEAP_DIMENSIONS
        self._points = Points.at(self.tree.points)
        self._falloff = function.of_squares((np.arange(STEPS * WIDEST + 1) / STEPS) ** 2)

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        if self._points.dimensions <= FEW_DIMENSIONS:
            return self.function.by_differences(self.tree.points.take(rows, 0), self.tree.points.take(columns, 0))
        return self.function.between(self._points[rows], self._points[columns])

    def reach(self, entry: float) -> float:
        """A distance past which all entries are below this one."""
        return self.function.bandwidth * np.count_nonzero(self._falloff > entry) / STEPS

    def outer_gram(self, node: int, rows: Ints) -> Floats:
        """An estimate of `K Kᵀ` for these rows of a node's points, and the columns of all points outside it."""
        count = FEWEST_NODES + int(NODES_PER_POINT * len(rows))
        most = (1 + MOST_EXTRA) * count if self.seeks_lone_pairs else count
        steps = STEPS / self.function.bandwidth
        columns, weights = sample_outside(self.tree, node, rows, (count, most), self._falloff, steps)
        if not len(columns):
            return np.zeros((len(rows), len(rows)))
        sample = self.entries(rows, columns)
        sample *= weights
        return sample @ sample.T


@compiled
def sample_outside(
    tree: PointTree, node: int, rows: Ints, counts: tuple[int, int], falloff: Floats, steps: float
) -> tuple[Ints, Floats]:
    """Points outside a node, and the square roots of how many each stands for.

    The rest of the tree is cut into a number of nodes between the `counts`, finely where the kernel varies most.
    """
    claims = [(0.0, np.int64(0)) for _ in range(0)]  # a heap, with the greatest claim first
    finest = [np.int64(0) for _ in range(0)]
    offered = [np.int64(0) for _ in range(0)]
    ancestor = np.int64(node)
    while ancestor > 1:
        offered.append(ancestor ^ 1)
        ancestor >>= 1
    count, most = counts
    while offered:
        for other in offered:
            claim = claim_of(tree, other, rows, falloff, steps)
            if claim >= 0 and 2 * other >= len(tree.radii):
                finest.append(other)
            elif claim >= 0:
                heappush(claims, (-claim, other))
        offered.clear()
        if claims and len(claims) + len(finest) < count:
            negative_claim, greatest = heappop(claims)
            if -negative_claim >= URGENT:
                count = min(count + 1, most)
            offered.append(2 * greatest)
            offered.append(2 * greatest + 1)

    chosen = finest + [other for _, other in claims]
    columns = np.empty(FINEST * len(chosen), np.int64)
    weights = np.empty(FINEST * len(chosen))
    at = 0
    for other in chosen:
        size = tree.lasts[other] - tree.firsts[other]
        draws = min(size, FINEST)
        for draw in range(draws):
            low, high = draw * size // draws, (draw + 1) * size // draws
            columns[at] = tree.firsts[other] + low + scrambled(node * len(tree.radii) + other + draw) % (high - low)
            weights[at] = np.sqrt(high - low)
            at += 1
    return columns[:at], weights[:at]


@inline
def claim_of(tree: PointTree, node: Int, rows: Ints, falloff: Floats, steps: float) -> float:
    """How much there is to gain by halving a node. Negative if the node can be left out."""
    nearest = np.inf
    for point in rows:
        nearest = min(nearest, squared_distance(tree.points, point, tree.centres, node))
    radius = tree.radii[node]
    gap = max(np.sqrt(nearest) - radius, 0.0)
    largest = falloff[int(min(gap * steps, len(falloff) - 1))]
    if largest < NEGLIGIBLE:
        return -1.0
    size = tree.lasts[node] - tree.firsts[node]
    claim = np.sqrt(size) * largest * (radius / (gap + radius + TINY)) ** ANGLE_POWER
    is_sparse = radius * steps > SPARSE_RADIUS * STEPS and largest > NOTABLE
    return URGENT * (1 + claim) if is_sparse else claim


@inline
def scrambled(key: Int) -> Int:
    """A number that looks random, by Fibonacci hashing."""
    return np.int64(np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33))
