"""The search for a level of k-point rotations with grown supports, which may overlap in sequence."""

from typing import NamedTuple

import numpy as np

from mmfcli.active.interface import Searchable, Step
from mmfcli.active.sequential import reflect_to_end, retire_from_gram
from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each
from mmfcli.search._support_growth import UNKNOWN, Block, next_wavelet, workspace
from mmfcli.search.greedy_pairs import GreedyPairs
from mmfcli.search.interface import GroupSearch, Quota
from mmfcli.search.neighbours import neighbourhoods

# A neighbourhood has this many times the rows of a support. Benchmark: orders.
NEIGHBOURHOOD = 2


class Offered(NamedTuple):
    """The wavelets that the neighbourhoods offer, one a line. A line that is not used has an infinite cost."""

    rows: Ints
    values: Floats
    sizes: Ints
    costs: Floats


class GrownSupports(GroupSearch):
    """Retire rows one by one within neighbourhoods, then keep the cheapest of all."""

    spare_share = 0.05

    def __init__(self, order: int, fill: int, shuffle: np.random.Generator | None) -> None:
        super().__init__(order, NEIGHBOURHOOD * order, fill, shuffle)

    def propose_within(self, active: Searchable, quota: Quota, width: int) -> Step:
        if width == 2:
            return GreedyPairs(self.shuffle).propose(active, quota)
        n = active.size
        order = min(self.order, width)
        groups = neighbourhoods(active, width, self.shuffle)
        share = self.offered_share(quota, n)
        draws = self.shuffle.random(n) if self.shuffle else None
        offered = Offered(np.empty((n, order), Index), np.empty((n, order - 1)), np.zeros(n, Index), np.full(n, np.inf))

        def grow(numbered: tuple[int, Groups]) -> None:
            first, batch = numbered
            bounds = groups.bounds[first : first + len(batch) + 1]
            retire_within(active.blocks(batch), groups.members, bounds, share, draws, offered)

        each(grow, groups.batches())
        chosen = np.sort(self.cheapest(offered.costs, quota, groups))
        rotations = Rotations.of_rows(offered.rows[chosen], offered.values[chosen], offered.sizes[chosen])
        return Step(rotations, offered.rows[chosen, 0])


@compiled
def retire_within(
    blocks: tuple[Floats, Floats], members: Ints, bounds: Ints, share: float, draws: Floats | None, offered: Offered
) -> None:
    """Offer this share of each group's rows. A rotation needs those before it, so costs never fall."""
    inner, gram = blocks
    width = inner.shape[1]
    wavelet, scratch = workspace(offered.rows.shape[1], width)
    rows, v = wavelet
    known = np.empty(width)
    names = np.empty(width, np.uint32)
    shift = np.empty(width)
    for group in range(len(inner)):
        a, g = inner[group], gram[group]
        live = bounds[group + 1] - bounds[group]
        for i in range(live):
            names[i] = members[bounds[group] + i]
            known[i] = UNKNOWN
        ceiling = 0.0
        for at in range(bounds[group], bounds[group] + int(np.ceil(share * live))):
            if draws is None:
                cost, size = next_wavelet(Block(a, g, live), wavelet, known, False, scratch, None)
            else:
                cost, size = next_wavelet(Block(a, g, live), wavelet, known, False, scratch, draws[at])
            reflect_to_end(a, live, rows, v, size, shift)
            retire_from_gram(g, a, live, rows, v, size, shift)
            for p in range(size):
                offered.rows[at, p] = names[rows[p]]
            for p in range(1, size):
                offered.values[at, p - 1] = v[p]
            ceiling = max(ceiling, 2 * cost)
            offered.sizes[at] = size
            offered.costs[at] = ceiling
            live -= 1
            names[rows[0]] = names[live]
            known[rows[0]] = known[live]
