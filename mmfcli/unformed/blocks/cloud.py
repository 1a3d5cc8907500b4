"""A radial kernel of points in a tree: its entries, and samples of its columns."""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from mmfcli.matrices.kernels.formulas import entries_among
from mmfcli.matrices.kernels.functions import Falloff, Radial
from mmfcli.matrices.kernels.point_tree import FINEST, PointTree, gap, squared_distance, tree_of
from mmfcli.runtime.arrays import TINY, Floats, Int, Ints
from mmfcli.runtime.jit import compiled, inline

# Entries below this are left out of samples.
NEGLIGIBLE = 1e-12

# A sample of columns comes from this many nodes, and this many more for each point whose row it is. Benchmark: points.
FEWEST_NODES = 24
NODES_PER_POINT = 0.75
# A node's claim on the sample goes by its angle, as seen from the rows' points, to this power.
ANGLE_POWER = 2
# Past this many radii of their node, its ball stands in for the rows' points.
DISTANT = 1.0
# A node of over this many bandwidths' radius is poorly sampled, and is halved first if it has notable entries. Such
# nodes may add the second figure times as many nodes to the sample.
WIDE_RADIUS = 1.5
MOST_EXTRA = 4
URGENT = 1e9
# Entries above the first figure are notable. Above the second, they may be those of a lone point's one neighbour.
NOTABLE = 0.03
NOTABLE_IF_LONE = 1e-5
# No point is lone where each group, a node this many levels above the finest, has at most this many bandwidths' radius.
GROUP_LEVELS = 2
CROWDED_RADIUS = 1.0
# In more dimensions than this, nearly all nodes are wide.
CHEAP_DIMENSIONS = 4


class Cloud(NamedTuple):
    """Points are numbered as the tree has them. With `halves_wide_nodes`, samples are larger and safer."""

    tree: PointTree
    formula: int
    bandwidth: float
    falloff: Falloff
    halves_wide_nodes: bool

    @classmethod
    def of(cls, function: Radial, coordinates: Floats) -> "Cloud":
        is_cheap = coordinates.shape[1] <= CHEAP_DIMENSIONS
        return cls(tree_of(coordinates), function.formula, function.bandwidth, function.falloff(), is_cheap)

    @property
    def n(self) -> int:
        return len(self.tree.points)


@compiled
def entries(cloud: Cloud, rows: Ints, columns: Ints) -> Floats:
    return entries_among(cloud.formula, cloud.bandwidth**-2, cloud.tree.points, rows, columns)


@compiled
def outer_gram(cloud: Cloud, node: int, rows: Ints) -> Floats:
    """An estimate of `K Kᵀ` for these rows of a node's points, and the columns of all points outside it."""
    columns, weights = sample_outside(cloud, node, rows)
    sample = entries(cloud, rows, columns)
    for i in range(len(rows)):
        for j in range(len(columns)):
            sample[i, j] *= weights[j]
    return sample @ sample.T


@compiled
def sample_outside(cloud: Cloud, node: int, rows: Ints) -> tuple[Ints, Floats]:
    """Points outside a node, and the square roots of how many each stands for.

    The rest of the tree is cut into a number of nodes, finely where the kernel varies most.
    """
    tree = cloud.tree
    count = FEWEST_NODES + int(NODES_PER_POINT * len(rows))
    most = (1 + MOST_EXTRA) * count
    is_crowded = widest_group(tree, node) <= CROWDED_RADIUS * cloud.bandwidth
    notable = NOTABLE if is_crowded else NOTABLE_IF_LONE
    if not cloud.halves_wide_nodes:
        notable = np.inf
    claims = [(0.0, np.int64(0)) for _ in range(0)]  # a heap, with the greatest claim first
    finest = [np.int64(0) for _ in range(0)]
    offered = [np.int64(0) for _ in range(0)]
    ancestor = np.int64(node)
    while ancestor > 1:
        offered.append(ancestor ^ 1)
        ancestor >>= 1
    while offered:
        for other in offered:
            claim = claim_of(cloud, other, gap_to_rows(tree, other, node, rows), notable)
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
def widest_group(tree: PointTree, node: Int) -> float:
    """The largest radius among the groups within a node."""
    first, last = node, node + 1
    while 2 * first << GROUP_LEVELS < len(tree.radii):
        first, last = 2 * first, 2 * last
    return tree.radii[first:last].max()


@compiled
def gap_to_rows(tree: PointTree, other: Int, node: Int, rows: Ints) -> float:
    """From another node's ball to the nearest of these points of a node."""
    between_balls = gap(tree, node, other)
    if between_balls > DISTANT * tree.radii[node]:
        return between_balls
    nearest = np.inf
    for point in rows:
        nearest = min(nearest, squared_distance(tree.points, point, tree.centres, other))
    return max(np.sqrt(nearest) - tree.radii[other], 0.0)


@compiled
def claim_of(cloud: Cloud, node: Int, gap: float, notable: float) -> float:
    """How much there is to gain by halving a node across this gap. Negative if the node can be left out."""
    tree = cloud.tree
    falloff, steps = cloud.falloff
    radius = tree.radii[node]
    largest = falloff[int(min(gap * steps, len(falloff) - 1))]
    if largest < NEGLIGIBLE:
        return -1.0
    size = tree.lasts[node] - tree.firsts[node]
    claim = np.sqrt(size) * largest * (radius / (gap + radius + TINY)) ** ANGLE_POWER
    is_urgent = radius > WIDE_RADIUS * cloud.bandwidth and largest > notable
    return URGENT * (1 + claim) if is_urgent else claim


@inline
def scrambled(key: Int) -> Int:
    """A number that looks random, by Fibonacci hashing."""
    return np.int64(np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33))
