"""Scoring partitions of a graph, and cutting a tree by score.

A partition's score is a sum over its clusters, each known by its inner weight (both directions of
every edge) and its volume, with the volume of all of the graph as the unit.
"""

from typing import NamedTuple

import numpy as np

from mmfcli.factors.merge_tree import MergeTree
from mmfcli.runtime.arrays import Flags, Floats, Ints, compacted
from mmfcli.runtime.jit import compiled, inline

# For a given number of clusters: the power of the volume, the share of a scrap's volume below which a cluster is
# penalized, and the most that the penalty takes. Benchmark: labelled.
BALANCED_POWER = 0.8
PENALIZED_SHARE = 0.4
PENALTY = 1.5
# A cut into a given number of clusters is sought among this many subtrees for each, and this many more, but
# in a table of no more than the third figure. Benchmark: labelled.
SUBTREES_PER_CLUSTER = 16
SPARE_SUBTREES = 256
LARGEST_TABLE = 50_000_000
# A score or a volume below this is rounding.
ROUNDING = 1e-15


class Criterion(NamedTuple):
    """A cluster's score is its modularity over its volume to the `power`, less a penalty if it is far below `scrap`.

    The power 1, which is normalized cut, gives a dangling scrap the score of a community, and the power 0
    pulls all clusters to one size.
    """

    power: float
    scrap: float
    fixed_count: bool
    resolution: float = 1.0


MODULARITY = Criterion(power=0.0, scrap=0.0, fixed_count=False)


class Weights(NamedTuple):
    """Of each cluster."""

    inner: Floats
    volumes: Floats

    @property
    def modularities(self) -> Floats:
        return self.inner - self.volumes**2


class Subtrees(NamedTuple):
    """Each merge's two children, and the inner weight and volume of all 2n − 1 nodes of a tree, leaves first."""

    children: Ints
    inner: Floats
    volumes: Floats


@inline
def score(inner: float, volume: float, criterion: Criterion) -> float:
    modularity = inner - criterion.resolution * volume * volume
    if criterion.power == 0:
        return modularity
    least = PENALIZED_SHARE * criterion.scrap
    penalty = PENALTY * least ** (1 - criterion.power) * (1 - volume / least) if volume < least else 0.0
    return modularity / (abs(volume) + ROUNDING) ** criterion.power - penalty


def clusters_after(tree: MergeTree, merged: Flags) -> Ints:
    """The labels that result from the merges marked in `merged`."""
    return compacted(follow_merges(tree.pairs, merged))


def subtrees_of(tree: MergeTree) -> Subtrees:
    unit = tree.degrees.sum() or 1.0
    return add_up(tree.pairs, tree.weights / unit, tree.degrees / unit)


def weights_in_tree(tree: MergeTree, labels: Ints) -> Weights:
    """Every edge lies under exactly one merge, so the tree alone gives the weights of clusters that are subtrees."""
    unit = tree.degrees.sum() or 1.0
    first, second = labels[tree.pairs.T]
    inside = first == second
    inner = 2 * np.bincount(first[inside], tree.weights[inside], labels.max() + 1)
    return Weights(inner / unit, np.bincount(labels, tree.degrees) / unit)


def best_cut(tree: MergeTree, resolution: float) -> Ints:
    """The cut of greatest modularity."""
    return clusters_after(tree, merges_of_best_cut(subtrees_of(tree), resolution))


def best_cut_into(tree: MergeTree, count: int, criterion: Criterion) -> Ints:
    """The best cut into `count` clusters, among the top of the tree."""
    wanted = min(len(tree.degrees), SUBTREES_PER_CLUSTER * count + SPARE_SUBTREES, LARGEST_TABLE // count)
    return clusters_after(tree, merges_of_best_cut_into(subtrees_of(tree), count, max(count, wanted), criterion))


@compiled
def follow_merges(pairs: Ints, merged: Flags) -> Ints:
    """Label each node by the row that names its cluster, from the root down."""
    labels = np.arange(len(pairs) + 1)
    for m in range(len(pairs) - 1, -1, -1):
        if merged[m]:
            labels[pairs[m, 0]] = labels[pairs[m, 1]]
    return labels


@compiled
def add_up(pairs: Ints, weights: Floats, degrees: Floats) -> Subtrees:
    """From the leaves up."""
    n = len(degrees)
    children = np.empty((n - 1, 2), np.int64)
    inner = np.zeros(2 * n - 1)
    volumes = np.zeros(2 * n - 1)
    named = np.arange(n)  # the node of the tree that each row names
    for i in range(n):
        volumes[i] = degrees[i]
    for m in range(n - 1):
        a, b = named[pairs[m, 0]], named[pairs[m, 1]]
        children[m, 0], children[m, 1] = a, b
        named[pairs[m, 1]] = n + m
        inner[n + m] = inner[a] + inner[b] + 2 * weights[m]
        volumes[n + m] = volumes[a] + volumes[b]
    return Subtrees(children, inner, volumes)


@compiled
def merges_of_best_cut(subtrees: Subtrees, resolution: float) -> Flags:
    """Keep a subtree in one piece if that beats the best cuts of its two children."""
    children, inner, volumes = subtrees
    n = len(children) + 1
    best = inner - resolution * volumes * volumes
    merged = np.zeros(2 * n - 1, np.bool_)
    for node in range(n, 2 * n - 1):
        apart = best[children[node - n, 0]] + best[children[node - n, 1]]
        merged[node] = best[node] > apart + ROUNDING
        best[node] = max(best[node], apart)
    for node in range(2 * n - 2, n - 1, -1):
        for side in range(2):
            merged[children[node - n, side]] |= merged[node]
    return merged[n:]


@compiled
def merges_of_best_cut_into(subtrees: Subtrees, count: int, leaves: int, criterion: Criterion) -> Flags:
    """A knapsack over the last `leaves − 1` merges.

    `best[start[v] + k − 1]` scores node v in k clusters, of which `in_first[start[v] + k − 1]` are in its first child.
    """
    children, inner, volumes = subtrees
    n = len(children) + 1
    top = 2 * n - leaves
    most = np.ones(2 * n - 1, np.int64)
    start = np.arange(2 * n)
    for node in range(top, 2 * n - 1):
        most[node] = min(count, most[children[node - n, 0]] + most[children[node - n, 1]])
        start[node + 1] = start[node] + most[node]

    best = np.full(start[-1], -np.inf)
    in_first = np.zeros(start[-1], np.int32)
    for node in range(2 * n - 1):
        best[start[node]] = score(inner[node], volumes[node], criterion)
        if node < top:
            continue
        a, b = children[node - n, 0], children[node - n, 1]
        for p in range(most[a]):
            for q in range(min(most[b], most[node] - p - 1)):
                at = start[node] + p + q + 1
                total = best[start[a] + p] + best[start[b] + q]
                if total > best[at]:
                    best[at] = total
                    in_first[at] = p + 1
        larger, smaller = (a, b) if volumes[b] < volumes[a] else (b, a)
        if volumes[smaller] < criterion.scrap:  # a scrap may cling to its sibling, and count for nothing
            for p in range(1, most[larger]):
                if best[start[larger] + p] > best[start[node] + p]:
                    best[start[node] + p] = best[start[larger] + p]
                    in_first[start[node] + p] = p + 1 if larger == a else 0

    parts = np.ones(2 * n - 1, np.int64)
    parts[-1] = count
    merged = np.ones(n - 1, np.bool_)
    for node in range(2 * n - 2, top - 1, -1):
        if parts[node] > 1:
            first = in_first[start[node] + parts[node] - 1]
            parts[children[node - n, 0]] = first
            parts[children[node - n, 1]] = parts[node] - first
            merged[node - n] = first == 0 or first == parts[node]
    return merged
