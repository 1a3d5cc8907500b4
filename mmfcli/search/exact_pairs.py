"""The exact search for a level of pairs: a minimum-weight matching on all pair costs."""

import numpy as np

from mmfcli.active.interface import Searchable, Step
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import TINY, Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.search.greedy_pairs import rotate_pairs
from mmfcli.search.interface import ParallelSearch, Quota
from mmfcli.search.pair_angle import EXACT, pair_angle
from mmfcli.search.partners import Candidates

# Matching takes cubic time, and cannot be interrupted.
LARGEST_MATCHING = 600
# The matching works on integers, which hold the costs to this many bits.
COST_BITS = 60


class ExactPairs(ParallelSearch):
    """Every row is a candidate partner for every other."""

    def propose(self, active: Searchable, quota: Quota) -> Step:
        n = active.size
        (a,), (gram,), _ = active.blocks(Groups.labelled(np.zeros(n, Index)))
        products = gram - a * np.add.outer(active.diagonal, active.diagonal)
        everyone = np.tile(np.arange(n, dtype=Index), (n, 1))
        candidates = Candidates(active.diagonal, active.squared_norms(), everyone, a, products)
        costs = pair_costs(candidates)
        pairs = cheapest_matching(costs, min(quota.most, n // 2))
        pairs = pairs[np.argsort(costs[tuple(pairs.T)], kind="stable")]
        rows, partners = pairs[: quota.affordable(costs[tuple(pairs.T)])].T.copy()
        return rotate_pairs(rows, partners, candidates)


def cheapest_matching(costs: Floats, count: int) -> Ints:
    """The `count` disjoint pairs of least total cost.

    One spare node for each row left out, free to match with any row, makes it a perfect matching.
    """
    import rustworkx

    n = len(costs)
    i, j = np.triu_indices(n, 1)
    # No pair of the best matching costs more than all of another matching does, which sets the scale.
    ceiling = max(2 * float(np.sort(costs.diagonal(1)[::2])[:count].sum()), TINY)
    rounded = np.round(np.minimum(costs[i, j], ceiling) / ceiling * 2**COST_BITS).astype(np.int64)
    weights = 2 ** (COST_BITS + 1) - rounded
    graph: rustworkx.PyGraph[None, int] = rustworkx.PyGraph()
    graph.add_nodes_from([None] * (2 * n - 2 * count))
    graph.add_edges_from(list(zip(i.tolist(), j.tolist(), weights.tolist(), strict=True)))
    # Spare s needs only rows s to s + 2·count: the rows left out, taken in turn, always fit those windows.
    graph.add_edges_from([(n + s, row, 1) for s in range(n - 2 * count) for row in range(s, s + 2 * count + 1)])
    matched = rustworkx.max_weight_matching(graph, max_cardinality=True, weight_fn=int)
    return np.array(sorted(sorted(pair) for pair in matched if max(pair) < n))


@compiled
def pair_costs(candidates: Candidates) -> Floats:
    """What each pair discards at its best angle."""
    diagonal, squared_norms, _, entries, products = candidates
    costs = np.zeros(entries.shape)
    for i in range(len(costs)):
        for j in range(i):
            half = pair_angle(diagonal, squared_norms, i, j, entries[i, j], products[i, j], EXACT)[0]
            costs[i, j] = costs[j, i] = 2 * half
    return costs
