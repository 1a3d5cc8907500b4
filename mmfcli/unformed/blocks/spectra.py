"""What one level would retire, cost and leave at any price, which is the most that a wavelet may discard."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmfcli.factors import packing
from mmfcli.runtime.arrays import TINY, Flags, Floats, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.unformed.blocks.batches import spectra_of
from mmfcli.unformed.blocks.block import Survey
from mmfcli.unformed.blocks.cloud import Cloud
from mmfcli.unformed.blocks.core import near_blocks
from mmfcli.unformed.blocks.skeletons import ROUNDING

# Wavelets are stored one by one, in more bytes, if that leaves under this share of the rows that would stay otherwise.
WORTH_SEPARATING = 0.75
# A price is found in this many bisections of its logarithm.
BISECTIONS = 14
# The entries of a core are counted for this many of its blocks.
COUNTED_BLOCKS = 64


class Plan(NamedTuple):
    """Faint directions need only be spanned, which is `compact`. A lone point's is not faint, but cheap on its own."""

    price: float
    compact: Flags
    staying: Ints
    discarded: float
    rotation_bytes: int

    @property
    def rows(self) -> int:
        return int(self.staying.sum())


class Spectra:
    def __init__(self, cloud: Cloud, surveys: list[Survey]) -> None:
        self.cloud = cloud
        self.sizes, squared_norms, self._separate = spectra_of(surveys)
        self._spanned = 2 * squared_norms
        finite_norms = np.where(squared_norms < np.inf, squared_norms, -1)
        self.squared_norm = float(finite_norms.sum(where=finite_norms > 0))
        self.highest_price = 4 * float(finite_norms.max(initial=TINY))
        self.lowest_price = ROUNDING * self.highest_price
        strongest = finite_norms.argmax() // finite_norms.shape[1]
        self._spanned[strongest, self.sizes[strongest] - 1] = np.inf  # a core has one row at least
        self._separate[strongest, self.sizes[strongest] - 1] = np.inf
        self._neighbours: dict[float, dict[int, Ints]] = {}

    def chosen(self, plan: Plan) -> Flags:
        """The directions that retire, one line a block."""
        return np.where(plan.compact[:, None], self._spanned, self._separate) <= plan.price

    def at(self, price: float) -> Plan:
        faint, spanned_costs = tally(self._spanned, price)
        cheap, separate_costs = tally(self._separate, price)
        compact = self.sizes - cheap >= WORTH_SEPARATING * (self.sizes - faint)
        staying = self.sizes - np.where(compact, faint, cheap)
        discarded = np.where(compact, spanned_costs, separate_costs).sum()

        retired = self.sizes - staying
        reflections = np.where(compact, np.minimum(retired, staying), retired)
        values = retired * staying + np.where(compact, 0, retired * (retired - 1) // 2)
        support = int(self.sizes[reflections > 0].sum())
        stored = packing.rotation_bytes(
            self.cloud.n, self.cloud.n, support=support, count=float(reflections.sum()), values=float(values.sum())
        )
        return Plan(price, compact, staying, float(discarded), int(stored))

    def cheapest(self, is_enough: Callable[[Plan], bool]) -> Plan:
        """The plan of the lowest price that is enough; failing that, of the highest."""
        return self.at(self._boundary(is_enough)[1])

    def within(self, allowance: float) -> Plan:
        """The plan of the highest price that discards no more than this; failing that, of the lowest."""
        return self.at(self._boundary(lambda plan: plan.discarded > allowance)[0])

    def _boundary(self, holds: Callable[[Plan], bool]) -> tuple[float, float]:
        """Prices just below and above where it starts to hold."""
        low, high = self.lowest_price, self.highest_price
        for _ in range(BISECTIONS):
            middle = low**0.5 * high**0.5
            if holds(self.at(middle)):
                high = middle
            else:
                low = middle
        return low, high

    def core_bytes(self, plan: Plan, negligible: float) -> int:
        """About those of the rows that stay, without the blocks whose squared norm is below `negligible`."""
        count = len(self.sizes)
        if negligible not in self._neighbours:
            counted = range(0, count, 1 + count // COUNTED_BLOCKS)
            self._neighbours[negligible] = {b: near_blocks(self.cloud, count, b, negligible) for b in counted}
        neighbours = self._neighbours[negligible]
        rows = plan.staying
        entries = sum(int(rows[b]) * int(rows[b] + 2 * rows[later].sum()) for b, later in neighbours.items())
        return packing.core_bytes(plan.rows, entries * count // len(neighbours))


@compiled
def tally(costs: Floats, price: float) -> tuple[Ints, Floats]:
    """For each line, how many costs are at most the price, and their sum."""
    counts = np.empty(len(costs), np.int64)
    sums = np.empty(len(costs))
    for line in range(len(costs)):
        count = 0
        total = 0.0
        for i in range(costs.shape[1]):
            if costs[line, i] <= price:
                count += 1
                total += costs[line, i]
        counts[line] = count
        sums[line] = total
    return counts, sums
