"""The modularity that chance alone gives: that of a random graph with the same degrees and weights."""

import numpy as np
import scipy.sparse as sp

from mmfcli.clustering.local.graph import ClusterGraph
from mmfcli.clustering.partitioning import communities_of, divided
from mmfcli.runtime.arrays import Ints
from mmfcli.runtime.jit import compiled

# The figures here are measured by the benchmark `labelled`.
# A graph of more nodes than this is stood in for by a sample of them, whose modularity by chance is about the same.
# The sample has at most the second figure of edges.
SAMPLED_NODES = 5000
SAMPLED_EDGES = 2_000_000
# Each edge is offered this many swaps.
SWAPS = 4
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
    """With no loop and no repeated edge, and the weights dealt out anew."""
    n = weights.shape[0]
    edges: Ints
    if n <= SAMPLED_NODES:
        edges = np.column_stack(sp.triu(weights, 1).coords).astype(np.int64)
        swap_ends(edges, n, rng.integers(2 * len(edges), size=(SWAPS, len(edges))))
    else:
        n, edges = _of_sampled_degrees(np.diff(weights.indptr), rng)
    one_way = sp.csr_array((rng.choice(weights.data, len(edges)), tuple(edges.T)), (n, n))
    return sp.csr_array(one_way + one_way.T)


def _of_sampled_degrees(degrees: Ints, rng: np.random.Generator) -> tuple[int, Ints]:
    """The configuration model: halves of edges, joined at random."""
    degrees = rng.permutation(degrees[degrees > 0])[:SAMPLED_NODES]
    n = max(int(np.searchsorted(np.cumsum(degrees), 2 * SAMPLED_EDGES)), 2)
    halves = rng.permutation(np.repeat(np.arange(n), degrees[:n]))
    first, second = np.sort(halves[: len(halves) // 2 * 2].reshape(-1, 2)).T
    return n, np.column_stack(np.divmod(np.unique((first * n + second)[first != second]), n))


@compiled
def swap_ends(edges: Ints, n: int, partners: Ints) -> None:
    """Turn the edges a–b and c–d into a–d and c–b, where those are new. A partner is an edge, and which end is c."""
    is_taken = np.eye(n, dtype=np.bool_)
    for a, b in edges:
        is_taken[a, b] = is_taken[b, a] = True
    for offers in partners:
        for edge, offer in enumerate(offers):
            other, end = divmod(offer, 2)
            a, b = edges[edge]
            c, d = edges[other, end], edges[other, 1 - end]
            if is_taken[a, d] or is_taken[c, b]:
                continue
            is_taken[a, b] = is_taken[b, a] = is_taken[c, d] = is_taken[d, c] = False
            is_taken[a, d] = is_taken[d, a] = is_taken[c, b] = is_taken[b, c] = True
            edges[edge, 1] = d
            edges[other, 1 - end] = b
