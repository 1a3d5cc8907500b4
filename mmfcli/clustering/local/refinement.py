"""Refining a cut of a tree, by moving subtrees between clusters."""

import numpy as np

from mmfcli.clustering.cuts import Criterion, clusters_after
from mmfcli.clustering.local.graph import ClusterGraph
from mmfcli.clustering.local.moves import moved
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.runtime.arrays import Ints

# Each graph that is refined has this many times the nodes of the next. Benchmarks: labelled, cluster.
COARSER = 2.5


def refined(graph: ClusterGraph, tree: MergeTree, labels: Ints, criterion: Criterion, rng: np.random.Generator) -> Ints:
    """Move subtrees between clusters while the score rises: large ones first, single nodes last.

    The clusters must come from cutting the tree, and the criterion must fix their number.
    """
    n = len(labels)
    count = int(labels.max()) + 1
    inside = labels[tree.pairs[:, 0]] == labels[tree.pairs[:, 1]]
    merges_so_far = np.cumsum(inside)
    graphs = [graph]
    parents = []  # of each graph's nodes in the next
    in_coarsest: Ints = np.arange(n)
    while (size := graphs[-1].n) > count:
        coarser = clusters_after(tree, inside & (merges_so_far <= n - int(size / COARSER)))
        parents.append(np.empty(size, np.int64))
        parents[-1][in_coarsest] = coarser
        in_coarsest = coarser
        graphs.append(graphs[-1].contracted(parents[-1]))
    current: Ints = np.empty(size, np.int64)
    current[in_coarsest] = labels
    while graphs:
        current = moved(graphs.pop(), current, criterion, rng)
        if parents:
            current = current[parents.pop()]
    return current
