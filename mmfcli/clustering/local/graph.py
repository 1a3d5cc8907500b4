"""Graphs whose nodes may be clusters."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.clustering.cuts import Criterion, Weights, score
from mmfcli.runtime.arrays import TINY, Floats, Index, Ints, offsets
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.sorting import members
from mmfcli.runtime.threads import split

# A node's edges are fetched this many nodes ahead. Benchmark: cluster.
NODES_AHEAD = 4


class ClusterGraph(NamedTuple):
    """Node i's edges lie at `begin[i] : end[i]`. All volumes add up to 1."""

    begin: Ints
    end: Ints
    indices: Ints
    data: Floats
    inner: Floats
    volumes: Floats

    @classmethod
    def of(cls, weights: sp.csr_array) -> "ClusterGraph":
        """It shares no memory with the weights."""
        data = weights.data / (weights.data.sum() or 1.0)
        volumes = sp.csr_array((data, weights.indices, weights.indptr), weights.shape) @ np.ones(weights.shape[0])
        bounds = weights.indptr.astype(np.uint64)
        return cls(bounds[:-1], bounds[1:], weights.indices.astype(Index), data, np.zeros(len(volumes)), volumes)

    @property
    def n(self) -> int:
        return len(self.volumes)

    def as_matrix(self) -> sp.csr_array:
        """Of a graph that `of` made."""
        bounds = np.append(self.begin, self.end[-1]).astype(np.int32)
        return sp.csr_array((self.data, self.indices.view(np.int32), bounds), (self.n, self.n))

    def contracted(self, labels: Ints) -> "ClusterGraph":
        """The graph of the clusters, whose labels count from 0 with no gap."""
        groups = self.grouped(labels)
        count = len(groups.bounds) - 1
        begin, end = np.empty((2, count), np.uint64)
        entries = int(groups.work[-1])
        coarse = ClusterGraph(begin, end, np.empty(entries, Index), np.empty(entries), np.zeros(count), np.zeros(count))
        split(contract, groups.work, self, groups, coarse)
        return coarse

    def grouped(self, labels: Ints) -> "Groups":
        labels = labels.astype(Index, copy=False)
        work = offsets(np.bincount(labels, self.end - self.begin).astype(np.int64))
        return Groups(labels, *members(labels), work)

    def weights_of(self, labels: Ints) -> Weights:
        clusters = self.contracted(labels)
        return Weights(clusters.inner, clusters.volumes)

    def score_of(self, labels: Ints, criterion: Criterion) -> float:
        return total_score(self.weights_of(labels), criterion)


class Groups(NamedTuple):
    """Cluster c has the nodes `members[bounds[c] : bounds[c + 1]]`, and they have `work[c + 1] − work[c]` edges."""

    labels: Ints
    members: Ints
    bounds: Ints
    work: Ints


@compiled
def total_score(weights: Weights, criterion: Criterion) -> float:
    """The sum over the clusters."""
    total = 0.0
    for c in range(len(weights.inner)):
        total += score(weights.inner[c], weights.volumes[c], criterion)
    return total


@compiled
def contract(first: int, last: int, graph: ClusterGraph, groups: Groups, coarse: ClusterGraph) -> None:
    """Fill in these clusters' edges, from where those of all earlier clusters would end at the latest."""
    begin, end, indices, data, inner, volumes = graph
    labels, members, bounds, work = groups
    count = len(bounds) - 1
    ties = np.zeros(count)
    near = np.empty(count + 1, Index)
    at = work[first]
    for c in range(first, last):
        found = 0
        for place in range(bounds[c], bounds[c + 1]):
            ahead = begin[members[min(place + NODES_AHEAD, len(members) - 1)]]
            prefetch(indices, ahead)
            prefetch(data, ahead)
            node = members[place]
            coarse.inner[c] += inner[node]
            coarse.volumes[c] += volumes[node]
            for p in range(begin[node], end[node]):
                other = labels[indices[p]]
                near[found] = other
                found += ties[other] == 0
                ties[other] += max(data[p], TINY)
        coarse.begin[c] = at
        for other in near[:found]:
            if other == c:
                coarse.inner[c] += ties[other]
            else:
                coarse.indices[at] = other
                coarse.data[at] = ties[other]
                at += 1
            ties[other] = 0.0
        coarse.end[c] = at
