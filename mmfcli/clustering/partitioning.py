"""Dividing a graph, or only its tree, into clusters."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from mmfcli.clustering import cuts
from mmfcli.clustering.cuts import Weights
from mmfcli.clustering.refinement import ClusterGraph, refined
from mmfcli.clustering.small_parts import (
    Partition,
    around_scraps,
    balanced,
    far_sharper_cut,
    inside_components,
    pruned,
)
from mmfcli.coarsening.haar import DiffusionCoarsening
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.matrices.graphs import components_of
from mmfcli.runtime.arrays import Flags, Ints

# A graph of up to the first count of entries is quick enough for this many attempts, and one of up to the
# second for this many cycles in each. Benchmarks: labelled, cluster.
SMALL, ATTEMPTS = 100_000, 4
MEDIUM, CYCLES = 400_000, 2
# Building the tree takes this share of a cycle's time.
TREE_SHARE = 0.6


def partition_graph(
    weights: sp.csr_array, count: int | None, rng: np.random.Generator, tell: Callable[[float], None]
) -> Partition:
    """Into `count` clusters, or as many as give the greatest modularity."""
    if count is None:
        return Partition(_searched(weights, None, rng, tell))

    def search(kept: Flags, count: int) -> tuple[Ints, Weights]:
        part = weights if kept.all() else weights[kept][:, kept]
        labels = _searched(part, count, rng, tell)
        return labels, ClusterGraph.of(part).weights_of(labels)

    return around_scraps(components_of(weights), weights.sum(axis=1), count, search)


def _searched(
    weights: sp.csr_array, count: int | None, rng: np.random.Generator, tell: Callable[[float], None]
) -> Ints:
    """Build a tree, cut it, refine the cut; then again with a tree that respects the refined clusters."""
    graph = ClusterGraph.of(weights)
    criterion = balanced(count) if count else cuts.MODULARITY
    attempts = ATTEMPTS if weights.nnz <= SMALL else 1
    cycles = CYCLES if weights.nnz <= MEDIUM else 1
    found = []
    free_trees = []
    for attempt in range(attempts):
        labels = None
        for cycle in range(cycles):
            tree = DiffusionCoarsening(weights, rng, labels).tree()
            if labels is None:
                free_trees.append(tree)
            tell((attempt * cycles + cycle + TREE_SHARE) / (attempts * cycles))
            cut = cuts.best_cut_into(tree, count, criterion) if count else cuts.best_cut(tree)
            labels = refined(graph, tree, cut, criterion, rng)
            found.append(labels)
    best = found[-1] if attempts == 1 else max(found, key=lambda labels: graph.score_of(labels, criterion))
    if count and (sharper := far_sharper_cut(best, free_trees, graph.weights_of)):
        return refined(graph, *sharper, rng)
    return best


def partition_tree(tree: MergeTree, count: int | None) -> Partition:
    """As `partition_graph`. Without the graph, the cut cannot be refined."""
    if count is None:
        return Partition(cuts.best_cut(tree))

    def search(kept: Flags, count: int) -> tuple[Ints, Weights]:
        part = pruned(tree, kept)
        weights_of = partial(cuts.weights_in_tree, part)
        labels = cuts.best_cut_into(part, count, balanced(count))
        if sharper := far_sharper_cut(labels, [part], weights_of):
            labels = sharper.labels
        return labels, weights_of(labels)

    return around_scraps(components_in(tree), tree.degrees, count, search)


def components_in(tree: MergeTree) -> Ints:
    return cuts.clusters_after(tree, inside_components(tree))
