"""The modularity that chance alone gives: that of a random graph with the same degrees and weights."""

import numpy as np
import scipy.sparse as sp

from mmfcli.clustering.local.graph import ClusterGraph
from mmfcli.clustering.partitioning import communities_of, divided
from mmfcli.runtime.arrays import Floats, Ints

# The figures here are measured by the benchmark `labelled`.
# The random graph has a sample of the nodes: at most this many, and no more than have the second figure of edges.
# Its modularity hardly depends on its size.
SAMPLED_NODES = 5000
SAMPLED_EDGES = 300_000
# Ends of edges are paired within this many classes of weight.
WEIGHT_CLASSES = 8
# Random graphs are drawn until they have this many edges in all, or are this many.
ENOUGH_EDGES = 3000
MOST_GRAPHS = 10


def by_chance(graph: ClusterGraph, count: int | None, resolution: float, seed: int) -> float:
    """The most that the same search finds in some random graphs."""
    if not len(graph.data):
        return 0.0
    rng = np.random.default_rng(seed)
    weights = graph.as_matrix()
    found = []
    for _ in range(min(-(-ENOUGH_EDGES // weights.nnz), MOST_GRAPHS)):
        shuffled = ClusterGraph.of(_rewired(weights, rng))
        if count:
            labels = divided(shuffled, min(count, shuffled.n), rng, lambda share: None).labels
        else:
            labels = communities_of(shuffled, resolution, rng, lambda share: None)
        found.append(float(shuffled.weights_of(labels).modularities.sum()))
    return max(found)


def _rewired(weights: sp.csr_array, rng: np.random.Generator) -> sp.csr_array:
    """The configuration model: cut the edges in half, and join the halves at random."""
    degrees = np.diff(weights.indptr)
    linked = np.flatnonzero(degrees)
    size = min(SAMPLED_NODES, max(SAMPLED_EDGES * len(linked) // weights.nnz, 2))
    ends = weights[rng.permutation(linked)[:size]].tocoo()
    sequence = np.lexsort((rng.random(ends.nnz), _classes(ends.data)))
    first, second = sequence[: ends.nnz // 2 * 2].reshape(-1, 2).T
    is_loop = ends.row[first] == ends.row[second]
    first, second = first[~is_loop], second[~is_loop]
    values = (ends.data[first] + ends.data[second]) / 2
    one_way = sp.csr_array((values, (ends.row[first], ends.row[second])), (ends.shape[0],) * 2)
    return sp.csr_array(one_way + one_way.T)


def _classes(values: Floats) -> Ints:
    return np.searchsorted(np.quantile(values, np.arange(1, WEIGHT_CLASSES) / WEIGHT_CLASSES), values)
