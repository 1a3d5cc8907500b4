"""What a search is, and what a level asks of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from mmfcli.active.dense import DenseActive
from mmfcli.active.interface import Active, Searchable, Step
from mmfcli.active.sparse import SparseActive
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Array, Floats, Ints

Storage = TypeVar("Storage", bound=Active)

# A level is asked for at least this share of the most rows that it may retire. Benchmark: orders.
REQUIRED_SHARE = 0.45


@dataclass(frozen=True)
class Quota:
    """What a level asks of a search: between `least` and `most` rows, within a squared error.

    The limit on the error is `allowance`, or `allowance_for_most` if that pays for all `most` rows. A cost
    below `negligible` is rounding. Earlier levels have `lost` a squared error, by which a search may weigh its effort.
    """

    least: int
    most: int
    allowance: float = np.inf
    negligible: float = 0.0
    allowance_for_most: float = 0.0
    lost: float = 0.0

    def affordable(self, costs: Floats) -> int:
        """How many of these retirements to take, from the first on."""
        total = np.cumsum(costs[: self.most])
        if len(total) == self.most and total[-1] <= self.allowance_for_most:
            return self.most
        return int(np.searchsorted(total, self.allowance, side="right"))

    def cheapest(self, costs: Floats, enough: int) -> Ints:
        """Which retirements to take. If `enough` are free, the rest wait: more may become free."""
        possible = int(np.count_nonzero(costs < np.inf))
        ranked = np.argsort(costs, kind="stable")[: min(self.most, possible)]
        count = self.affordable(costs[ranked])
        free = int(np.count_nonzero(costs <= self.negligible))
        if self.least < self.most and free >= max(enough, 1):
            count = min(count, free)
        return ranked[:count]


class Search(ABC, Generic[Storage]):
    """A way of finding rotations. One is chosen for a run, and proposes each of its levels.

    Its costs may be estimates: the level loop measures what a step discards, and may ask again for fewer rows.
    """

    order = 2  # the most rows in one rotation
    pace = 0.4  # the largest share of the rows that a level should retire. Benchmark: orders.
    haste = 0.01  # once the rows left would add less than this share to the error, they retire in few levels
    one_at_a_time = False  # whether a level is a single rotation
    in_blocks = False  # whether the rotations of a group share their rows
    fill = 0  # the most entries that a level may leave in a sparse matrix, if it can add any

    @abstractmethod
    def activate(self, a: Array) -> Storage:
        """The matrix, stored as this search reads it. `a` is left alone."""

    @abstractmethod
    def propose(self, active: Storage, quota: Quota) -> Step:
        """A step within the quota, or as near to it as can be. It changes nothing."""

    def accept(self, step: Step) -> None:
        """Told of each step that was taken, which is the one last proposed."""
        return


class ParallelSearch(Search[Searchable]):
    """A search for many rotations a level. With `shuffle`, it starts from rows drawn at random."""

    def __init__(self, shuffle: np.random.Generator | None = None) -> None:
        self.shuffle = shuffle

    def activate(self, a: Array) -> Searchable:
        return DenseActive(a) if isinstance(a, np.ndarray) else SparseActive.of(a)


class GroupSearch(ParallelSearch):
    """A search that mixes the rows within groups, which in a sparse matrix adds entries.

    It narrows its groups, from `widest` rows down to two, until a step leaves no more than `fill`.
    """

    # Groups widen again while the matrix has less than this share of the limit, and narrow twice as fast
    # when a step would pass it this many times. Benchmark: orders.
    WIDEN_BELOW = 1 / 4
    FAR_PAST = 8
    # So that there is a choice, each group offers this many times its part of the quota, and a further
    # `spare_share` of its rows. Benchmark: orders.
    OVERSUPPLY = 1.25
    spare_share = 0.0
    # A level takes only the rows that are free if there is one for every so many groups. Benchmark: orders.
    GROUPS_PER_FREE_ROW = 2

    def __init__(self, order: int, widest: int, fill: int, shuffle: np.random.Generator | None) -> None:
        super().__init__(shuffle)
        self.order = order
        self.widest = widest
        self.fill = fill
        self._width = widest

    @abstractmethod
    def propose_within(self, active: Searchable, quota: Quota, width: int) -> Step:
        """As `propose`, in groups of at most `width` rows."""

    def propose(self, active: Searchable, quota: Quota) -> Step:
        if active.is_full:
            return self.propose_within(active, quota, self.widest)
        if active.entries < self.WIDEN_BELOW * self.fill:
            self._width = min(self.widest, 2 * self._width)
        while True:
            step = self.propose_within(active, quota, self._width)
            entries = active.entries_after(step)
            if entries <= self.fill or self._width == 2:
                return step
            self._width = max(2, self._width // (4 if entries > self.FAR_PAST * self.fill else 2))

    def offered_share(self, quota: Quota, n: int) -> float:
        return min(1.0, self.spare_share + self.OVERSUPPLY * quota.most / n)

    def cheapest(self, costs: Floats, quota: Quota, groups: Groups) -> Ints:
        return quota.cheapest(costs, len(groups) // self.GROUPS_PER_FREE_ROW)
