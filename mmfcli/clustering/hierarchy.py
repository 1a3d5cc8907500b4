"""The tree around given clusters: Haar rotations merge the nodes within each, and then the clusters."""

from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

from mmfcli.clustering.local.graph import ClusterGraph
from mmfcli.coarsening.haar import DiffusionCoarsening
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.runtime.arrays import Floats, Index, Int, Ints
from mmfcli.runtime.jit import compiled

# The weight between clusters, and a volume, count as at least these.
LEAST_BETWEEN = 1e-9
LEAST_VOLUME = 1e-30


class Rule(NamedTuple):
    """Two clusters merge sooner the greater their tie, over the product of their volumes to the power `balance`.

    Any two are also tied by the share `background` of the mean tie.
    """

    balance: int
    background: float


# This favours light clusters, so the last merges are not of crumbs: tiny components merge early, and large ones last.
# Benchmark: labelled.
BALANCED = Rule(balance=2, background=0.15)
# This leaves the sharpest cut for last, however little it cuts off.
SHARP = Rule(balance=1, background=0.0)


def tree_around(graph: ClusterGraph, labels: Ints, rng: np.random.Generator) -> MergeTree:
    """For a graph of single nodes."""
    coarsening = DiffusionCoarsening(graph.as_matrix(), rng, labels)
    return _topped(graph, labels, *coarsening.merged_down_to(int(labels.max()) + 1), BALANCED)


def with_sharp_top(tree: MergeTree, graph: ClusterGraph, labels: Ints) -> MergeTree:
    """Of a tree around these clusters."""
    inside = slice(graph.n - int(labels.max()) - 1)
    return _topped(graph, labels, tree.pairs[inside], tree.weights[inside], SHARP)


def outline_around(graph: ClusterGraph, labels: Ints) -> MergeTree:
    """As `tree_around` above the clusters, and far quicker: within each, the nodes merge in any sequence."""
    groups = graph.grouped(labels)
    roots = groups.members[groups.bounds[:-1]]
    pairs = np.column_stack([np.arange(graph.n, dtype=Index), roots[labels]])
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return _topped(graph, labels, pairs, np.zeros(len(pairs)), BALANCED)


def _topped(graph: ClusterGraph, labels: Ints, pairs: Ints, weights: Floats, rule: Rule) -> MergeTree:
    """The merges within the clusters, and then those of the clusters."""
    coarse = graph.contracted(labels)
    between = max(1 - coarse.inner.sum(), LEAST_BETWEEN)
    clusters, ties = merge_greedily(coarse, rule._replace(background=rule.background * between))
    roots = np.delete(np.arange(graph.n, dtype=Index), pairs[:, 0])
    by_label = roots[np.argsort(labels[roots])]
    return MergeTree(np.concatenate([pairs, by_label[clusters]]), np.concatenate([weights, ties]), graph.volumes)


class Merged(NamedTuple):
    """The nodes of a graph, as merges have left them."""

    owners: Ints  # the node that each has merged into
    following: Ints  # a ring of the nodes with one owner
    volumes: Floats  # of each owner


@compiled
def merge_greedily(graph: ClusterGraph, rule: Rule) -> tuple[Ints, Floats]:
    """All nodes, the strongest pair first. Returns each merge's nodes, the one that stays last, and their tie.

    A merge never strengthens a pair, so an offer in the heap is only looked at again when it comes up.
    """
    n = len(graph.volumes)
    merged = Merged(np.arange(n), np.arange(n), np.maximum(graph.volumes, LEAST_VOLUME))
    owners, following, volumes = merged
    scratch = np.zeros(n)
    offers = [(-np.inf, node) for node in range(n)]
    lightest = [(volumes[node], node) for node in range(n)]
    heapify(lightest)
    pairs = np.empty((n - 1, 2), np.int64)
    ties = np.empty(n - 1)
    merges = 0
    while merges < n - 1:
        _, node = heappop(offers)
        if owners[node] != node:
            continue
        stranger = lightest_beside(node, lightest, merged)
        strength, partner, tie = best_partner(graph, merged, node, stranger, rule, scratch)
        if offers and -strength > offers[0][0]:
            heappush(offers, (-strength, node))
            continue
        leaving, staying = (node, partner) if volumes[node] < volumes[partner] else (partner, node)
        member = leaving
        while owners[member] == leaving:
            owners[member] = staying
            member = following[member]
        following[leaving], following[staying] = following[staying], following[leaving]
        volumes[staying] += volumes[leaving]
        heappush(lightest, (volumes[staying], staying))
        if staying == node:
            heappush(offers, (-strength, node))
        pairs[merges, 0], pairs[merges, 1] = leaving, staying
        ties[merges] = tie
        merges += 1
    return pairs, ties


@compiled
def lightest_beside(node: Int, heap: list[tuple[float, int]], merged: Merged) -> int:
    """Entries that are out of date leave the heap."""
    passed = [heap[0] for _ in range(0)]
    while True:
        volume, other = heap[0]
        is_current = merged.owners[other] == other and merged.volumes[other] == volume
        if is_current and other != node:
            break
        entry = heappop(heap)
        if is_current:
            passed.append(entry)
    for entry in passed:
        heappush(heap, entry)
    return other


@compiled
def best_partner(
    graph: ClusterGraph, merged: Merged, node: Int, stranger: Int, rule: Rule, ties: Floats
) -> tuple[float, int, float]:
    """Among a cluster's neighbours and one stranger: the pair's strength, the partner and their tie."""
    owners, following, volumes = merged
    near = [stranger]
    member = node
    while True:
        for p in range(graph.begin[member], graph.end[member]):
            other = owners[graph.indices[p]]
            if other != node:
                if ties[other] == 0 and other != stranger:
                    near.append(other)
                ties[other] += graph.data[p]
        member = following[member]
        if member == node:
            break
    best = (-1.0, stranger, 0.0)
    for other in near:
        product = volumes[node] * volumes[other]
        strength = (ties[other] + rule.background * product) / product**rule.balance
        if strength > best[0]:
            best = (strength, other, ties[other])
        ties[other] = 0.0
    return best
