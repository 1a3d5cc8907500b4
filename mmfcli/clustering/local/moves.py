"""Moving nodes between clusters while the score rises.

On a large graph the nodes come in random batches. All of a batch choose at once, on all cores, and then move in
turn if they still gain by it. Batches do not depend on the threads, and so neither does the result.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mmfcli.clustering.cuts import Criterion, score
from mmfcli.clustering.local.graph import NODES_AHEAD, ClusterGraph
from mmfcli.runtime.arrays import TINY, Flags, Floats, Index, Int, Ints
from mmfcli.runtime.jit import compiled, inline, prefetch
from mmfcli.runtime.threads import each, thread_count

# The figures here are measured by the benchmarks `cluster` and `labelled`.
# There are this many batches. They are worth the threads while the waiting nodes have this many edges.
BATCHES = 16
PARALLEL_EDGES = 300_000
# There are at most this many rounds over the nodes.
MOST_ROUNDS = 20
# A move must gain more than this, which is rounding.
LEAST_GAIN = 1e-14


class Clusters(NamedTuple):
    """Each node's cluster, and whether it waits for a visit; each cluster's nodes, volume and inner weight."""

    labels: Ints
    waiting: Flags
    sizes: Ints
    volumes: Floats
    inner: Floats  # only a criterion with a power reads it


class Choices(NamedTuple):
    """For each node of a batch: the cluster that it would join, and its ties to that and to its own."""

    targets: Ints
    ties: Floats


def moved(graph: ClusterGraph, labels: Ints, criterion: Criterion, rng: np.random.Generator, enough: float = 0) -> Ints:
    """Visit each node, and again after a neighbour has moved, until a round gains no more than `enough`.

    Labels are below the number of nodes, and those that come back may have gaps.
    """
    n = graph.n
    inner = np.zeros(n)
    if criterion.power:
        inner[: labels.max() + 1] = graph.weights_of(labels).inner
    volumes = np.bincount(labels, graph.volumes, n).astype(np.float64, copy=False)
    clusters = Clusters(labels.astype(Index), np.ones(n, bool), np.bincount(labels, minlength=n), volumes, inner)
    batches = graph.grouped(rng.integers(BATCHES, size=n, dtype=Index))
    edges = graph.end - graph.begin
    scratch = np.zeros((thread_count(), n))
    choices = Choices(np.empty(n, Index), np.empty((n, 2)))
    for _ in range(MOST_ROUNDS):
        if criterion.power or edges @ clusters.waiting < PARALLEL_EDGES:
            gained = visit(graph, batches.members, clusters, criterion, scratch[0], choices, True)
        else:
            parts = (batches.members[start:stop] for start, stop in pairwise(batches.bounds))
            gained = sum(_move_batch(graph, part, clusters, criterion, scratch, choices) for part in parts)
        if gained <= enough:
            break
    return clusters.labels


def _move_batch(
    graph: ClusterGraph, batch: Ints, clusters: Clusters, criterion: Criterion, scratch: Floats, choices: Choices
) -> float:
    nodes = batch[clusters.waiting[batch]]
    clusters.waiting[nodes] = False

    def choose(thread: int) -> None:
        own = slice(thread * len(nodes) // len(scratch), (thread + 1) * len(nodes) // len(scratch))
        own_choices = Choices(choices.targets[own], choices.ties[own])
        visit(graph, nodes[own], clusters, criterion, scratch[thread], own_choices, False)

    each(choose, range(len(scratch)))
    return move_as_chosen(graph, nodes, clusters, criterion, choices)


@inline
def gain_of(
    inner: float, volume: float, tie: float, own_inner: float, own_volume: float, criterion: Criterion
) -> float:
    """Of a node that joins a cluster with this inner weight and volume, but for what is the same for all clusters."""
    if criterion.power == 0:
        return 2 * (tie - criterion.resolution * volume * own_volume)
    return score(inner + own_inner + 2 * tie, volume + own_volume, criterion) - score(inner, volume, criterion)


@compiled
def visit(
    graph: ClusterGraph,
    nodes: Ints,
    clusters: Clusters,
    criterion: Criterion,
    ties: Floats,
    choices: Choices,
    at_once: bool,
) -> float:
    """Find each node's best cluster. Either move the waiting ones `at_once` and return the gain, or note all choices.

    `ties` is scratch, and all zeros.
    """
    begin, end, indices, data, own_inner, own_volumes = graph
    labels, waiting, sizes, volumes, inner = clusters
    near = np.empty(len(labels) + 1, Index)  # the clusters that the node in hand has ties to
    gained = 0.0
    spare = 0  # where the search for an empty cluster goes on
    for place in range(len(nodes)):
        node = nodes[place]
        current = labels[node]
        if at_once:
            if not waiting[node] or (criterion.fixed_count and sizes[current] == 1):
                continue
            waiting[node] = False
        ahead = begin[nodes[min(place + NODES_AHEAD, len(nodes) - 1)]]
        prefetch(indices, ahead)
        prefetch(data, ahead)
        found = 0
        for p in range(begin[node], end[node]):
            other = labels[indices[p]]
            near[found] = other
            found += ties[other] == 0
            ties[other] += max(data[p], TINY)

        volume = own_volumes[node]
        own_tie = ties[current]
        inner_without = inner[current] - own_inner[node] - 2 * own_tie
        staying = gain_of(inner_without, volumes[current] - volume, own_tie, own_inner[node], volume, criterion)
        best = current
        best_gain = staying + LEAST_GAIN
        best_tie = own_tie
        for i in range(found):
            c = near[i]
            gain = gain_of(inner[c], volumes[c], ties[c], own_inner[node], volume, criterion)
            if gain > best_gain and c != current:
                best = c
                best_gain = gain
                best_tie = ties[c]
            ties[c] = 0.0
        if at_once and best_gain < 0 and sizes[current] > 1 and not criterion.fixed_count:  # better off alone
            while sizes[spare]:
                spare = (spare + 1) % len(sizes)
            best = Index(spare)
            best_gain = best_tie = 0.0

        if not at_once:
            choices.targets[place] = best
            choices.ties[place, 0] = best_tie
            choices.ties[place, 1] = own_tie
        if best == current:
            continue
        for p in range(begin[node], end[node]):
            if labels[indices[p]] != best:
                waiting[indices[p]] = True
        if at_once:
            gained += best_gain - staying
            inner[current] = inner_without
            inner[best] += own_inner[node] + 2 * best_tie
            transfer(node, best, volume, labels, sizes, volumes)
    return gained


@inline
def transfer(node: Int, target: Int, volume: float, labels: Ints, sizes: Ints, volumes: Floats) -> None:
    sizes[labels[node]] -= 1
    volumes[labels[node]] -= volume
    labels[node] = target
    sizes[target] += 1
    volumes[target] += volume


@compiled
def move_as_chosen(
    graph: ClusterGraph, nodes: Ints, clusters: Clusters, criterion: Criterion, choices: Choices
) -> float:
    """By modularity. A node whose choice no longer gains, after the moves before it, waits for another visit."""
    labels, waiting, sizes, volumes, _ = clusters
    gained = 0.0
    for place, node in enumerate(nodes):
        current = labels[node]
        target = choices.targets[place]
        if target == current:
            continue
        volume = graph.volumes[node]
        gain = gain_of(0.0, volumes[target], choices.ties[place, 0], 0.0, volume, criterion)
        gain -= gain_of(0.0, volumes[current] - volume, choices.ties[place, 1], 0.0, volume, criterion)
        if gain > LEAST_GAIN and sizes[target]:
            gained += gain
            transfer(node, target, volume, labels, sizes, volumes)
        else:
            waiting[node] = True
    return gained
