"""The search for a level of k-point rotations with grown supports, which may overlap in sequence."""

import numpy as np

from mmfcli.active.interface import Searchable, Step
from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Array, Index
from mmfcli.runtime.threads import run_each
from mmfcli.search.greedy_pairs import GreedyPairs
from mmfcli.search.interface import GroupSearch, Quota
from mmfcli.search.neighbourhoods import neighbourhoods
from mmfcli.search.supports.growth import Blocks
from mmfcli.search.supports.in_groups import Offered, Progress, retire_within

# A neighbourhood has this many times the rows of a support. Benchmark: orders.
NEIGHBOURHOOD = 2
# Entries that a rotation adds slow down every later level, so they have a price. As many as the whole matrix's work,
# in which a row counts as the second figure of entries, cost the first figure times the squared error. A level
# expects to add to that error the third share of its lightest rows' squared norms. Benchmark: orders.
FILL_PRICE = 16
ENTRIES_PER_ROW = 1500
EXPECTED_LOSS = 0.2


class GrownSupports(GroupSearch):
    """Retire rows one by one within neighbourhoods, then keep the cheapest of all."""

    spare_share = 0.05
    haste = 0.1  # Benchmark: orders.

    def __init__(self, order: int, fill: int, shuffle: np.random.Generator | None) -> None:
        super().__init__(order, NEIGHBOURHOOD * order, fill, shuffle)

    def activate(self, a: Array) -> Searchable:
        active = super().activate(a)
        self._work = active.entries + ENTRIES_PER_ROW * active.size
        return active

    def propose_within(self, active: Searchable, quota: Quota, width: int) -> Step:
        if width == 2:
            return GreedyPairs(self.shuffle).propose(active, quota)
        n = active.size
        order = min(self.order, width)
        groups = neighbourhoods(active, width, self.shuffle)
        price = self._price_of_an_entry(active, quota)
        draws = self.shuffle.random(n) if self.shuffle else np.empty(0)
        offered = Offered(np.empty((n, order), Index), np.empty((n, order - 1)), np.zeros(n, Index), np.full(n, np.inf))
        first_lines = groups.bounds[:-1]
        last_lines = first_lines + np.ceil(self.offered_share(quota, n) * groups.sizes).astype(np.int64)

        def grow(numbered: tuple[int, Groups]) -> None:
            first, batch = numbered
            own = slice(first, first + len(batch))
            inner, gram, spreads = active.blocks(batch)
            names = np.zeros(spreads.shape, Index)
            names[batch.filled(batch.width)] = batch.members
            progress = Progress(
                names, np.zeros(names.shape), first_lines[own], first_lines[own].copy(), last_lines[own]
            )
            retire_within(Blocks(inner, gram, price * spreads, batch.sizes.copy()), progress, draws, offered)

        run_each(grow, groups.batches())
        chosen = np.sort(self.cheapest(offered.costs, quota, groups))
        rotations = Rotations.of_rows(offered.rows[chosen], offered.values[chosen], offered.sizes[chosen])
        return Step(rotations, offered.rows[chosen, 0])

    def _price_of_an_entry(self, active: Searchable, quota: Quota) -> float:
        if active.is_full:
            return 0.0
        lightest = np.partition(active.squared_norms(), quota.most - 1)[: quota.most]
        expected = min(EXPECTED_LOSS * lightest.sum(), quota.allowance)
        return FILL_PRICE * (quota.lost + expected) / self._work
