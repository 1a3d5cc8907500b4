"""Refining a cut of a tree, by moving subtrees between clusters."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.clustering.cuts import Criterion, clusters_after, compacted, score
from mmfcli.coarsening.haar import MergeTree
from mmfcli.runtime.arrays import Floats, Index, Ints, members
from mmfcli.runtime.jit import compiled

# Each level that is refined has this many times the nodes of the next.
COARSER = 2.5


class ClusterGraph(NamedTuple):
    """A graph of clusters. Row i's edges lie at `indptr[i] : indptr[i + 1]`."""

    indptr: Ints
    indices: Ints
    data: Floats
    inner: Floats
    volumes: Floats

    @classmethod
    def of(cls, weights: sp.csr_array) -> "ClusterGraph":
        unit = weights.data.sum() or 1.0
        arrays = weights.indptr.astype(np.int64), weights.indices.view(Index), weights.data / unit
        return cls(*arrays, np.zeros(weights.shape[0]), weights.sum(axis=1) / unit)

    def contracted(self, labels: Ints) -> "ClusterGraph":
        return ClusterGraph(*contract(*self, labels, *members(labels)))

    def figures(self, labels: Ints) -> tuple[Floats, Floats]:
        """Each cluster's inner weight and volume."""
        clusters = self.contracted(labels)
        return clusters.inner, clusters.volumes

    def total(self, labels: Ints, criterion: Criterion) -> float:
        clusters = self.contracted(labels)
        return total_score(clusters.inner, clusters.volumes, criterion)


def refined(graph: ClusterGraph, tree: MergeTree, labels: Ints, criterion: Criterion, rng: np.random.Generator) -> Ints:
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
        move_nodes(*levels.pop(), current, rng.permutation(len(current)), criterion)
        current = compacted(current)[maps.pop()] if maps else compacted(current)
    return current


@compiled
def total_score(inner: Floats, volumes: Floats, criterion: Criterion) -> float:
    total = 0.0
    for c in range(len(inner)):
        total += score(inner[c], volumes[c], criterion)
    return total


@compiled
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


@compiled
def move_nodes(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    inner: Floats,
    volumes: Floats,
    labels: Ints,
    queue: Ints,
    criterion: Criterion,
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
        if criterion.fixed_count and sizes[own] == 1:
            continue
        for p in range(indptr[i], indptr[i + 1]):
            other = labels[indices[p]]
            near[found] = other
            found += ties[other] == 0
            ties[other] += data[p] + 1e-300
        if not criterion.fixed_count and fresh < 2 * n:
            near[found] = fresh
            found += 1
        held[own], volume[own] = held[own] - inner[i] - 2 * ties[own], volume[own] - volumes[i]
        best, top = own, -np.inf
        for at in range(-1, found):
            c = own if at < 0 else near[at]
            gain = score(held[c] + inner[i] + 2 * ties[c], volume[c] + volumes[i], criterion) - score(
                held[c], volume[c], criterion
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
