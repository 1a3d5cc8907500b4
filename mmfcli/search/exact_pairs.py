"""The exact search for a level of pairs: a minimum-weight matching on all pair costs."""

import numpy as np

from mmfcli.active.interface import Quota, Searchable, Step
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.search.greedy_pairs import rotate_pairs
from mmfcli.search.pair_angle import pair_angle

# Matching takes cubic time, and cannot be interrupted.
LARGEST_MATCHING = 600


def match_exactly(active: Searchable, quota: Quota) -> Step:
    n = len(active.diagonal)
    (a,), (gram,) = active.blocks(Groups.labelled(np.zeros(n, Index)))
    energy, products = active.survey(1).energy, gram - a * np.add.outer(active.diagonal, active.diagonal)
    costs = 2 * pair_costs(active.diagonal, energy, a, products)
    pairs = cheapest_matching(costs, min(quota.most, n // 2))
    pairs = pairs[np.argsort(costs[tuple(pairs.T)], kind="stable")]
    i, j = pairs[: quota.affordable(costs[tuple(pairs.T)])].T.copy()
    return rotate_pairs(i, j, active.diagonal, energy, np.tile(np.arange(n, dtype=Index), (n, 1)), a, products)


def cheapest_matching(costs: Floats, count: int) -> Ints:
    """The `count` disjoint pairs of least total cost.

    One spare node for each row left out, free to match with any row, makes it a perfect matching.
    """
    import rustworkx

    n = len(costs)
    i, j = np.triu_indices(n, 1)
    # No pair of the best matching costs more than a whole other matching does, which sets the scale.
    ceiling = max(2 * float(np.sort(costs.diagonal(1)[::2])[:count].sum()), 1e-300)
    weights = 2**61 - np.round(np.minimum(costs[i, j], ceiling) / ceiling * 2**60).astype(np.int64)
    graph: rustworkx.PyGraph[None, int] = rustworkx.PyGraph()
    graph.add_nodes_from([None] * (2 * n - 2 * count))
    graph.add_edges_from(list(zip(i.tolist(), j.tolist(), weights.tolist(), strict=True)))
    # Spare s needs only rows s to s + 2·count: the rows left out, in order, always fit those windows.
    graph.add_edges_from([(n + s, row, 1) for s in range(n - 2 * count) for row in range(s, s + 2 * count + 1)])
    matched = rustworkx.max_weight_matching(graph, max_cardinality=True, weight_fn=int)
    return np.array(sorted(sorted(pair) for pair in matched if max(pair) < n))


@compiled
def pair_costs(diagonal: Floats, energy: Floats, entries: Floats, products: Floats) -> Floats:
    costs = np.zeros(entries.shape)
    for i in range(len(costs)):
        for j in range(i):
            costs[i, j] = costs[j, i] = pair_angle(diagonal, energy, i, j, entries[i, j], products[i, j], 200)[0]
    return costs
