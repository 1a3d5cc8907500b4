"""What one level would retire, cost and leave at any price, which is the most that a wavelet may discard."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmfcli.factors import packing
from mmfcli.runtime.arrays import TINY, Flags, Ints
from mmfcli.unformed.block import ROUNDING, Survey
from mmfcli.unformed.cloud import Cloud
from mmfcli.unformed.core import near_blocks

# Wavelets are stored one by one, in more bytes, if that leaves under this share of the rows that would stay otherwise.
WORTH_SEPARATING = 0.75
# A price is found in this many bisections of its logarithm.
BISECTIONS = 14
# The entries of a core are counted for this many of its blocks.
COUNTED_BLOCKS = 64


class Plan(NamedTuple):
    """Faint directions need only be spanned, which is `compact`. A lone point's is not faint, but cheap on its own."""

    price: float
    chosen: Flags  # one line a block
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
        self.sizes = np.array([len(survey.costs) for survey in surveys])
        filled = np.arange(self.sizes.max()) < self.sizes[:, None]
        self._spanned = np.full(filled.shape, np.inf)
        self._spanned[filled] = 2 * np.concatenate([survey.squared_norms for survey in surveys])
        self._separate = np.full(filled.shape, np.inf)
        self._separate[filled] = np.concatenate([survey.costs for survey in surveys])
        self.squared_norm = float(self._spanned[filled].sum()) / 2
        self.highest_price = 2 * float(self._spanned[filled].max(initial=TINY))
        self.lowest_price = ROUNDING * self.highest_price
        strongest = np.where(filled, self._spanned, -1).max(axis=1).argmax()
        self._spanned[strongest, self.sizes[strongest] - 1] = np.inf  # a core has one row at least
        self._separate[strongest, self.sizes[strongest] - 1] = np.inf
        self._neighbours: dict[float, dict[int, Ints]] = {}

    def at(self, price: float) -> Plan:
        is_faint = self._spanned <= price
        is_cheap = self._separate <= price
        staying_if_compact = self.sizes - is_faint.sum(axis=1)
        staying_otherwise = self.sizes - is_cheap.sum(axis=1)
        compact = staying_otherwise >= WORTH_SEPARATING * staying_if_compact
        staying = np.where(compact, staying_if_compact, staying_otherwise)
        chosen = np.where(compact[:, None], is_faint, is_cheap)
        discarded = np.where(compact[:, None], self._spanned, self._separate).sum(where=chosen)

        retired = self.sizes - staying
        reflections = np.where(compact, np.minimum(retired, staying), retired)
        values = retired * staying + np.where(compact, 0, retired * (retired - 1) // 2)
        support = int(self.sizes[reflections > 0].sum())
        stored = packing.rotation_bytes(
            self.cloud.n, self.cloud.n, support=support, count=float(reflections.sum()), values=float(values.sum())
        )
        return Plan(price, chosen, compact, staying, float(discarded), int(stored))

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
