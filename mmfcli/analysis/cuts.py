"""Scoring partitions of a graph, cutting a tree by score, and refining a cut down the levels.

A partition's score is a sum over its clusters, each known by its inner weight (both directions of
every edge) and its volume, with the graph's whole volume as the unit.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.engine.arrays import Floats, Index, Ints, members
from mmfcli.engine.compiled import inline, kernel
from mmfcli.engine.smooth import Tree

MODULARITY = -1.0
# Each level that is refined has this many times the nodes of the next.
COARSER = 2.5


@inline
def score(inner: float, volume: float, floor: float) -> float:
    """Modularity, if `floor` is negative; otherwise the score for a given number of clusters.

    That is each cluster's modularity over a power of its volume. The power 1, which is normalized cut,
    gives a dangling scrap the score of a community, and the power 0 pulls all clusters to one size. A
    volume below `floor` is penalized besides.
    """
    if floor < 0:
        return inner - volume * volume
    penalty = 1.5 * sqrt(sqrt(floor)) * (1 - volume / floor) if volume < floor else 0.0
    root = sqrt(abs(volume) + 1e-15)
    return (inner - volume * volume) / (root * sqrt(root)) - penalty


class Level(NamedTuple):
    """A graph of clusters. Row i's edges lie at `indptr[i] : indptr[i + 1]`."""

    indptr: Ints
    indices: Ints
    data: Floats
    inner: Floats
    volumes: Floats

    @classmethod
    def of(cls, weights: sp.csr_array) -> "Level":
        unit = weights.data.sum() or 1.0
        arrays = weights.indptr.astype(np.int64), weights.indices.view(Index), weights.data / unit
        return cls(*arrays, np.zeros(weights.shape[0]), weights.sum(axis=1) / unit)

    def contracted(self, labels: Ints) -> "Level":
        return Level(*contract(*self, labels, *members(labels)))

    def total(self, labels: Ints, floor: float) -> float:
        clusters = self.contracted(labels)
        return total_score(clusters.inner, clusters.volumes, floor)


def compacted(labels: Ints) -> Ints:
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def clusters_after(tree: Tree, merged: np.ndarray) -> Ints:
    """The labels that result from the merges marked in `merged`."""
    return compacted(follow_merges(tree.pairs, merged))


def subtree_figures(tree: Tree) -> tuple[Ints, Floats, Floats]:
    """Each merge's two children, and the inner weight and volume of all 2n − 1 nodes, leaves first."""
    unit = tree.degrees.sum() or 1.0
    return add_up(tree.pairs, tree.weights / unit, tree.degrees / unit)


def best_cut(tree: Tree) -> Ints:
    """The cut of greatest modularity."""
    return clusters_after(tree, merges_of_best_cut(*subtree_figures(tree)))


def best_cut_into(tree: Tree, count: int, floor: float) -> Ints:
    """The best cut into `count` clusters, among the top of the tree."""
    n = len(tree.degrees)
    leaves = max(count, min(n, 16 * count + 256, 50_000_000 // count))
    return clusters_after(tree, merges_of_best_cut_into(*subtree_figures(tree), count, leaves, floor))


def refined(graph: Level, tree: Tree, labels: Ints, floor: float, rng: np.random.Generator) -> Ints:
    """Move subtrees between clusters while the score rises: large ones first, single nodes last.

    The clusters must come from cutting the tree. Under modularity their number may change.
    """
    n = len(labels)
    inside = labels[tree.pairs[:, 0]] == labels[tree.pairs[:, 1]]
    rank, count = np.cumsum(inside), int(labels.max()) + 1
    nodes: Ints = np.arange(n)
    levels, maps = [graph], []
    while (size := len(levels[-1].volumes)) > count:
        coarse = clusters_after(tree, inside & (rank <= n - int(size / COARSER)))
        maps.append(np.empty(size, np.int64))
        maps[-1][nodes], nodes = coarse, coarse
        levels.append(levels[-1].contracted(maps[-1]))
    current: Ints = np.empty(len(levels[-1].volumes), np.int64)
    current[nodes] = labels
    while levels:
        move_nodes(*levels.pop(), current, rng.permutation(len(current)), floor)
        current = compacted(current)[maps.pop()] if maps else compacted(current)
    return current


@kernel
def total_score(inner: Floats, volumes: Floats, floor: float) -> float:
    total = 0.0
    for c in range(len(inner)):
        total += score(inner[c], volumes[c], floor)
    return total


@kernel
def follow_merges(pairs: Ints, merged: np.ndarray) -> Ints:
    labels = np.arange(len(pairs) + 1)
    for m in range(len(pairs) - 1, -1, -1):
        if merged[m]:
            labels[pairs[m, 0]] = labels[pairs[m, 1]]
    return labels


@kernel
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


@kernel
def merges_of_best_cut(children: Ints, inner: Floats, volumes: Floats) -> np.ndarray:
    n = len(children) + 1
    best, merged = np.empty(2 * n - 1), np.zeros(2 * n - 1, np.bool_)
    for node in range(2 * n - 1):
        best[node] = score(inner[node], volumes[node], MODULARITY)
        if node >= n:
            apart = best[children[node - n, 0]] + best[children[node - n, 1]]
            merged[node], best[node] = best[node] > apart + 1e-15, max(best[node], apart)
    for node in range(2 * n - 2, n - 1, -1):
        for side in range(2):
            merged[children[node - n, side]] |= merged[node]
    return merged[n:]


@kernel
def merges_of_best_cut_into(
    children: Ints, inner: Floats, volumes: Floats, count: int, leaves: int, floor: float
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
        best[start[node]] = score(inner[node], volumes[node], floor)
        if node >= top:
            a, b = children[node - n, 0], children[node - n, 1]
            for p in range(most[a]):
                for q in range(min(most[b], most[node] - p - 1)):
                    at, total = start[node] + p + q + 1, best[start[a] + p] + best[start[b] + q]
                    if total > best[at]:
                        best[at], left[at] = total, p + 1
            whole = a if volumes[b] < volumes[a] else b
            for p in range(1, most[whole] if volumes[a + b - whole] < floor else 0):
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


@kernel
def contract(
    indptr: Ints, indices: Ints, data: Floats, inner: Floats, volumes: Floats, labels: Ints, order: Ints, bounds: Ints
) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    count = len(bounds) - 1
    new_indptr, new_indices, new_data = np.zeros(count + 1, np.int64), np.empty_like(indices), np.empty_like(data)
    new_inner, new_volumes, slots, at = np.zeros(count), np.zeros(count), np.full(count, -1, np.int32), 0
    for c in range(count):
        for i in order[bounds[c] : bounds[c + 1]]:
            new_inner[c] += inner[i]
            new_volumes[c] += volumes[i]
            for p in range(indptr[i], indptr[i + 1]):
                other = labels[indices[p]]
                if other == c:
                    new_inner[c] += data[p]
                elif slots[other] >= new_indptr[c]:
                    new_data[slots[other]] += data[p]
                else:
                    slots[other], new_indices[at], new_data[at] = at, other, data[p]
                    at += 1
        new_indptr[c + 1] = at
    return new_indptr, new_indices[:at], new_data[:at], new_inner, new_volumes


@kernel
def move_nodes(
    indptr: Ints, indices: Ints, data: Floats, inner: Floats, volumes: Floats, labels: Ints, queue: Ints, floor: float
) -> None:
    """Move each node in the queue to its best cluster, and queue its neighbours again if it moved."""
    n, fresh = len(labels), 0
    held, volume, sizes, ties = np.zeros(2 * n), np.zeros(2 * n), np.zeros(2 * n, np.int64), np.zeros(2 * n)
    for i in range(n):
        own, fresh = labels[i], max(fresh, labels[i] + 1)
        held[own], volume[own], sizes[own] = held[own] + inner[i], volume[own] + volumes[i], sizes[own] + 1
        for p in range(indptr[i], indptr[i + 1]):
            held[own] += data[p] * (labels[indices[p]] == own)
    waiting, near, head, length = np.ones(n, np.bool_), np.empty(n + 1, np.int64), 0, n
    for _ in range(20 * n):
        if length == 0:
            break
        i, head, length = queue[head], (head + 1) % n, length - 1
        own, waiting[i], found = labels[i], False, 0
        if floor >= 0 and sizes[own] == 1:
            continue
        for p in range(indptr[i], indptr[i + 1]):
            other = labels[indices[p]]
            near[found] = other
            found += ties[other] == 0
            ties[other] += data[p] + 1e-300
        if floor < 0 and fresh < 2 * n:
            near[found] = fresh
            found += 1
        held[own], volume[own] = held[own] - inner[i] - 2 * ties[own], volume[own] - volumes[i]
        best, top = own, -np.inf
        for at in range(-1, found):
            c = own if at < 0 else near[at]
            gain = score(held[c] + inner[i] + 2 * ties[c], volume[c] + volumes[i], floor) - score(
                held[c], volume[c], floor
            )
            if gain > top + 1e-14:
                best, top = c, gain
        held[best], volume[best] = held[best] + inner[i] + 2 * ties[best], volume[best] + volumes[i]
        for at in range(found):
            ties[near[at]] = 0.0
        if best != own:
            labels[i], sizes[own], sizes[best], fresh = best, sizes[own] - 1, sizes[best] + 1, fresh + (best == fresh)
            for j in indices[indptr[i] : indptr[i + 1]]:
                if not waiting[j] and labels[j] != best:
                    queue[(head + length) % n], waiting[j] = j, True
                    length += 1
