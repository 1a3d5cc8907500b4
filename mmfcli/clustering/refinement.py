"""Refining a cut of a tree, by moving subtrees between clusters."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.clustering.cuts import Criterion, Weights, clusters_after, score
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.runtime.arrays import TINY, Floats, Index, Ints, compacted, members
from mmfcli.runtime.jit import compiled

# Each graph that is refined has this many times the nodes of the next, and each of its nodes is visited at most
# this many times on average. Benchmarks: labelled, cluster.
COARSER = 2.5
MOST_VISITS = 20
# A move must gain more than this, which is rounding.
LEAST_GAIN = 1e-14


class ClusterGraph(NamedTuple):
    """A graph whose nodes may be clusters. Node i's edges lie at `indptr[i] : indptr[i + 1]`."""

    indptr: Ints
    indices: Ints
    data: Floats
    inner: Floats
    volumes: Floats

    @classmethod
    def of(cls, weights: sp.csr_array) -> "ClusterGraph":
        unit = weights.data.sum() or 1.0
        indptr = weights.indptr.astype(np.int64)
        volumes = weights.sum(axis=1) / unit
        return cls(indptr, weights.indices.view(Index), weights.data / unit, np.zeros(len(volumes)), volumes)

    def contracted(self, labels: Ints) -> "ClusterGraph":
        return contract(self, labels, *members(labels))

    def weights_of(self, labels: Ints) -> Weights:
        clusters = self.contracted(labels)
        return Weights(clusters.inner, clusters.volumes)

    def score_of(self, labels: Ints, criterion: Criterion) -> float:
        return total_score(self.weights_of(labels), criterion)


def refined(graph: ClusterGraph, tree: MergeTree, labels: Ints, criterion: Criterion, rng: np.random.Generator) -> Ints:
    """Move subtrees between clusters while the score rises: large ones first, single nodes last.

    The clusters must come from cutting the tree. Their number may change, unless the criterion fixes it.
    """
    n = len(labels)
    count = int(labels.max()) + 1
    inside = labels[tree.pairs[:, 0]] == labels[tree.pairs[:, 1]]
    merges_so_far = np.cumsum(inside)
    graphs = [graph]
    parents = []  # of each graph's nodes in the next
    in_coarsest: Ints = np.arange(n)
    while (size := len(graphs[-1].volumes)) > count:
        coarser = clusters_after(tree, inside & (merges_so_far <= n - int(size / COARSER)))
        parents.append(np.empty(size, np.int64))
        parents[-1][in_coarsest] = coarser
        in_coarsest = coarser
        graphs.append(graphs[-1].contracted(parents[-1]))
    current: Ints = np.empty(size, np.int64)
    current[in_coarsest] = labels
    while graphs:
        move_nodes(graphs.pop(), current, rng.permutation(len(current)), criterion)
        current = compacted(current)
        if parents:
            current = current[parents.pop()]
    return current


@compiled
def total_score(weights: Weights, criterion: Criterion) -> float:
    """The sum over the clusters."""
    total = 0.0
    for c in range(len(weights.inner)):
        total += score(weights.inner[c], weights.volumes[c], criterion)
    return total


@compiled
def contract(graph: ClusterGraph, labels: Ints, by_label: Ints, bounds: Ints) -> ClusterGraph:
    """The graph of the clusters, whose nodes are listed at `by_label[bounds[c] : bounds[c + 1]]`."""
    indptr, indices, data, inner, volumes = graph
    count = len(bounds) - 1
    new_indptr = np.zeros(count + 1, np.int64)
    new_indices = np.empty_like(indices)
    new_data = np.empty_like(data)
    new_inner = np.zeros(count)
    new_volumes = np.zeros(count)
    slots = np.full(count, -1, np.int32)  # where the latest edge to each cluster is
    at = 0
    for c in range(count):
        for i in by_label[bounds[c] : bounds[c + 1]]:
            new_inner[c] += inner[i]
            new_volumes[c] += volumes[i]
            for p in range(indptr[i], indptr[i + 1]):
                other = labels[indices[p]]
                if other == c:
                    new_inner[c] += data[p]
                elif slots[other] >= new_indptr[c]:
                    new_data[slots[other]] += data[p]
                else:
                    slots[other] = at
                    new_indices[at] = other
                    new_data[at] = data[p]
                    at += 1
        new_indptr[c + 1] = at
    return ClusterGraph(new_indptr, new_indices[:at], new_data[:at], new_inner, new_volumes)


@compiled
def move_nodes(graph: ClusterGraph, labels: Ints, queue: Ints, criterion: Criterion) -> None:
    """Move each node in the queue to its best cluster, and queue its neighbours again if it moved."""
    indptr, indices, data, inner, volumes = graph
    n = len(labels)
    most_clusters = 2 * n
    cluster_inner = np.zeros(most_clusters)
    cluster_volumes = np.zeros(most_clusters)
    sizes = np.zeros(most_clusters, np.int64)
    next_empty = 0
    for node in range(n):
        current = labels[node]
        next_empty = max(next_empty, current + 1)
        cluster_inner[current] += inner[node]
        cluster_volumes[current] += volumes[node]
        sizes[current] += 1
        for p in range(indptr[node], indptr[node + 1]):
            cluster_inner[current] += data[p] if labels[indices[p]] == current else 0.0

    ties = np.zeros(most_clusters)  # of the node in hand to each cluster
    near = np.empty(n + 2, np.int64)  # the clusters that it may go to, its own first
    queued = np.ones(n, np.bool_)
    head = 0
    length = n
    for _ in range(MOST_VISITS * n):
        if length == 0:
            break
        node = queue[head]
        head = (head + 1) % n
        length -= 1
        queued[node] = False
        current = labels[node]
        if criterion.fixed_count and sizes[current] == 1:  # a given count forbids emptying a cluster
            continue

        near[0] = current
        found = 1
        for p in range(indptr[node], indptr[node + 1]):
            other = labels[indices[p]]
            near[found] = other
            found += ties[other] == 0
            ties[other] += data[p] + TINY
        if not criterion.fixed_count and next_empty < most_clusters:
            near[found] = next_empty
            found += 1

        cluster_inner[current] -= inner[node] + 2 * ties[current]
        cluster_volumes[current] -= volumes[node]
        best = current
        best_gain = -np.inf
        for c in near[:found]:
            joined = score(cluster_inner[c] + inner[node] + 2 * ties[c], cluster_volumes[c] + volumes[node], criterion)
            gain = joined - score(cluster_inner[c], cluster_volumes[c], criterion)
            if gain > best_gain + LEAST_GAIN:
                best = c
                best_gain = gain
        cluster_inner[best] += inner[node] + 2 * ties[best]
        cluster_volumes[best] += volumes[node]
        for c in near[:found]:
            ties[c] = 0.0
        if best == current:
            continue

        labels[node] = best
        sizes[current] -= 1
        sizes[best] += 1
        if best == next_empty:
            next_empty += 1
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            if not queued[neighbour] and labels[neighbour] != best:
                queue[(head + length) % n] = neighbour
                queued[neighbour] = True
                length += 1
