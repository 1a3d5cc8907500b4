"""Dividing a graph, or only its tree, into clusters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mmfcli.clustering import cuts
from mmfcli.clustering.cuts import Weights
from mmfcli.clustering.hierarchy import tree_around, with_sharp_top
from mmfcli.clustering.local.graph import ClusterGraph
from mmfcli.clustering.local.leiden import leiden
from mmfcli.clustering.local.refinement import refined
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


def communities_of(
    graph: ClusterGraph, resolution: float, rng: np.random.Generator, tell: Callable[[float], None]
) -> Ints:
    """As many clusters as give the greatest modularity."""
    criterion = cuts.MODULARITY._replace(resolution=resolution)
    if len(graph.data) > SMALL:
        return leiden(graph, criterion, rng, tell)
    found = [leiden(graph, criterion, rng, tell) for _ in range(ATTEMPTS)]
    return max(found, key=lambda labels: graph.score_of(labels, criterion))


def divided(graph: ClusterGraph, count: int, rng: np.random.Generator, tell: Callable[[float], None]) -> Partition:
    """Into `count` clusters."""
    weights = graph.as_matrix()

    def search(kept: Flags, count: int) -> tuple[Ints, Weights]:
        part = graph if kept.all() else ClusterGraph.of(weights[kept][:, kept])
        labels = _searched(part, count, rng, tell)
        return labels, part.weights_of(labels)

    return around_scraps(components_of(weights), graph.volumes, count, search)


def _searched(graph: ClusterGraph, count: int, rng: np.random.Generator, tell: Callable[[float], None]) -> Ints:
    """Build a tree, cut it, refine the cut; then again with a tree that respects the refined clusters.

    The first attempt's tree is built around the graph's communities, and any other's freely.
    """
    weights = graph.as_matrix()
    criterion = balanced(count)
    free_attempts = ATTEMPTS if weights.nnz <= SMALL else 0
    cycles = CYCLES if weights.nnz <= MEDIUM else 1
    communities = leiden(graph, cuts.MODULARITY, rng, lambda share: None)
    first_trees = [tree_around(graph, communities, rng)]
    first_trees += [DiffusionCoarsening(weights, rng).tree() for _ in range(free_attempts)]
    found: list[Ints] = []
    for first_tree in first_trees:
        for cycle in range(cycles):
            tell((1 + len(found)) / (1 + len(first_trees) * cycles))
            tree = DiffusionCoarsening(weights, rng, found[-1]).tree() if cycle else first_tree
            found.append(refined(graph, tree, cuts.best_cut_into(tree, count, criterion), criterion, rng))
    best = max(found, key=lambda labels: graph.score_of(labels, criterion))
    first_trees[0] = with_sharp_top(first_trees[0], graph, communities)
    if sharper := far_sharper_cut(best, first_trees, graph.weights_of):
        return refined(graph, *sharper, rng)
    return best


def partition_tree(tree: MergeTree, count: int | None, resolution: float) -> Partition:
    """Into `count` clusters, or by modularity. Without the graph, the cut cannot be refined."""
    if count is None:
        return Partition(cuts.best_cut(tree, resolution))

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
