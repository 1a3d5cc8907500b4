"""Scoring partitions of a graph, and cutting a tree by score.

A partition's score is a sum over its clusters, each known by its inner weight (both directions of
every edge) and its volume, with the graph's whole volume as the unit.
"""

from typing import NamedTuple

import numpy as np

from mmfcli.coarsening.haar import MergeTree
from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.jit import compiled, inline


class Criterion(NamedTuple):
    """A cluster's score is its modularity over its volume to the `power`, less a penalty if it is far below `scrap`.

    The power 1, which is normalized cut, gives a dangling scrap the score of a community, and the power 0
    pulls all clusters to one size.
    """

    power: float
    scrap: float
    fixed_count: bool


MODULARITY = Criterion(power=0.0, scrap=0.0, fixed_count=False)
# These three were set by `make bench ARGS=labelled`: the power for a given number of clusters, the share of a
# scrap's volume below which a cluster is penalized, and the most that the penalty takes.
BALANCED_POWER = 0.8
PENALIZED_SHARE = 0.4
PENALTY = 1.5


@inline
def score(inner: float, volume: float, criterion: Criterion) -> float:
    modularity = inner - volume * volume
    if criterion.power == 0:
        return modularity
    least = PENALIZED_SHARE * criterion.scrap
    penalty = PENALTY * least ** (1 - criterion.power) * (1 - volume / least) if volume < least else 0.0
    return modularity / (abs(volume) + 1e-15) ** criterion.power - penalty


def compacted(labels: Ints) -> Ints:
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def clusters_after(tree: MergeTree, merged: np.ndarray) -> Ints:
    """The labels that result from the merges marked in `merged`."""
    return compacted(follow_merges(tree.pairs, merged))


def subtree_figures(tree: MergeTree) -> tuple[Ints, Floats, Floats]:
    """Each merge's two children, and the inner weight and volume of all 2n − 1 nodes, leaves first."""
    unit = tree.degrees.sum() or 1.0
    return add_up(tree.pairs, tree.weights / unit, tree.degrees / unit)


def best_cut(tree: MergeTree) -> Ints:
    """The cut of greatest modularity."""
    return clusters_after(tree, merges_of_best_cut(*subtree_figures(tree)))


def best_cut_into(tree: MergeTree, count: int, criterion: Criterion) -> Ints:
    """The best cut into `count` clusters, among the top of the tree."""
    n = len(tree.degrees)
    leaves = max(count, min(n, 16 * count + 256, 50_000_000 // count))
    return clusters_after(tree, merges_of_best_cut_into(*subtree_figures(tree), count, leaves, criterion))


@compiled
def follow_merges(pairs: Ints, merged: np.ndarray) -> Ints:
    labels = np.arange(len(pairs) + 1)
    for m in range(len(pairs) - 1, -1, -1):
        if merged[m]:
            labels[pairs[m, 0]] = labels[pairs[m, 1]]
    return labels


@compiled
def add_up(pairs: Ints, weights: Floats, degrees: Floats) -> tuple[Ints, Floats, Floats]:
    n = len(degrees)
    children, names = np.empty((n - 1, 2), np.int64), np.arange(n)
    inner, volumes = np.zeros(2 * n - 1), np.zeros(2 * n - 1)
    for i in range(n):
        volumes[i] = degrees[i]
    for m in range(n - 1):
        a, b = names[pairs[m, 0]], names[pairs[m, 1]]
        children[m, 0], children[m, 1], names[pairs[m, 1]] = a, b, n + m
        inner[n + m], volumes[n + m] = inner[a] + inner[b] + 2 * weights[m], volumes[a] + volumes[b]
    return children, inner, volumes


@compiled
def merges_of_best_cut(children: Ints, inner: Floats, volumes: Floats) -> np.ndarray:
    n = len(children) + 1
    best, merged = np.empty(2 * n - 1), np.zeros(2 * n - 1, np.bool_)
    for node in range(2 * n - 1):
        best[node] = inner[node] - volumes[node] ** 2
        if node >= n:
            apart = best[children[node - n, 0]] + best[children[node - n, 1]]
            merged[node], best[node] = best[node] > apart + 1e-15, max(best[node], apart)
    for node in range(2 * n - 2, n - 1, -1):
        for side in range(2):
            merged[children[node - n, side]] |= merged[node]
    return merged[n:]


@compiled
def merges_of_best_cut_into(
    children: Ints, inner: Floats, volumes: Floats, count: int, leaves: int, criterion: Criterion
) -> np.ndarray:
    """A knapsack over the last `leaves − 1` merges: `best[start[v] + k − 1]` scores node v in k clusters."""
    n = len(children) + 1
    top = 2 * n - leaves
    most, start = np.ones(2 * n - 1, np.int64), np.arange(2 * n)
    for node in range(top, 2 * n - 1):
        most[node] = min(count, most[children[node - n, 0]] + most[children[node - n, 1]])
        start[node + 1] = start[node] + most[node]
    best, left = np.full(start[-1], -np.inf), np.zeros(start[-1], np.int32)
    for node in range(2 * n - 1):
        best[start[node]] = score(inner[node], volumes[node], criterion)
        if node >= top:
            a, b = children[node - n, 0], children[node - n, 1]
            for p in range(most[a]):
                for q in range(min(most[b], most[node] - p - 1)):
                    at, total = start[node] + p + q + 1, best[start[a] + p] + best[start[b] + q]
                    if total > best[at]:
                        best[at], left[at] = total, p + 1
            whole = a if volumes[b] < volumes[a] else b
            for p in range(1, most[whole] if volumes[a + b - whole] < criterion.scrap else 0):
                if best[start[whole] + p] > best[start[node] + p]:  # a scrap clings to its sibling
                    best[start[node] + p], left[start[node] + p] = best[start[whole] + p], (p + 1) * (whole == a)
    parts, merged = np.ones(2 * n - 1, np.int64), np.ones(n - 1, np.bool_)
    parts[-1] = count
    for node in range(2 * n - 2, top - 1, -1):
        if parts[node] > 1:
            first = left[start[node] + parts[node] - 1]
            parts[children[node - n, 0]], parts[children[node - n, 1]] = first, parts[node] - first
            merged[node - n] = first == 0 or first == parts[node]
    return merged
