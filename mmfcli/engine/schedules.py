"""How many rows each level retires, and when to stop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, log

import numpy as np

from mmfcli.active.interface import Quota
from mmfcli.engine.level_loop import Run, Stop

# Costs are read from Gram matrices, where this share of a row's energy is rounding.
ROUNDING = 1e-13
# Once a level adds less than this share of the error, care in choosing rows no longer pays.
HASTE = 0.01
# A level with fewer entries takes a few milliseconds, which is worth spending on a lower error.
QUICK = 1_000_000
# A level that retires less than this share of the rows is not worth its time, if the tolerance is the cause.
CRUMBS = 0.01


@dataclass
class TowardsCore:
    """Head for `core` rows within a squared error, in `levels` levels or as many as serve best.

    `pace` is the share of the rows that a level may retire; 0 means a single row. Levels shrink
    near the core, where it matters most which rows stay; with `careful`, also where they are quick.
    """

    core: int
    energy: float
    pace: float
    allowance: float = np.inf
    levels: int | None = None
    careful: bool = False
    _asked: Quota | None = field(default=None, init=False)
    _entries: float = field(default=np.inf, init=False)

    def quota(self, run: Run) -> Quota | Stop:
        n, left = run.size, self.allowance - run.lost
        if n <= self.core:
            return Stop.CORE
        if len(run.steps) == self.levels:
            return Stop.TOL if self._fell_short(run) else Stop.LEVELS
        negligible = ROUNDING * self.energy / n
        if self.pace == 0:
            return Quota(1, 1, left)
        if self.levels:
            self._asked = self._spread(n, self.levels - len(run.steps), left)
            return self._asked
        if self._fell_short(run) and only_crumbs_left(run, left):
            return Stop.TOL
        slow = run.active.entries > QUICK
        if slow and n > 4 * self.core and run.steps and run.discards[-1] < HASTE * run.lost:
            least = most = int(max(self.pace, 0.45) * n)
        else:
            pace = self.pace if slow or not self.careful else 0.75 * self.pace
            most = int(min(pace * n, max(0.4 * (n - self.core), 0.05 * n)))
            # Where merging removes hardly any entries, every level is as slow as the first.
            least = int((0.7 if slow and run.active.entries > 0.93 * self._entries else 0.45) * most)
        most, self._entries = max(1, min(most, n - self.core)), run.active.entries
        last = self.careful and most == n - self.core
        self._asked = Quota(most if last else max(1, min(least, most - 1)), most, left, negligible)
        return self._asked

    def _fell_short(self, run: Run) -> bool:
        """Whether the last level retired fewer rows than it was asked to."""
        return self._asked is not None and len(run.steps[-1].retired) < self._asked.least

    def _spread(self, n: int, levels: int, left: float) -> Quota:
        """Shrink by the same factor at each level, leaving a row and some allowance for each later one."""
        spare = n - self.core
        count = round(n - n * (self.core / n) ** (1 / levels))
        count = max(1, min(count, spare - levels + 1, n // 2), min(n // 2, n - (self.core << min(levels - 1, 40))))
        return Quota(count, count, left / levels, whole=left * count / spare)

    def finished(self, run: Run) -> float:
        if self.pace == 0:
            goal = max(self.core, run.n - (self.levels or run.n))
            share = (run.n**2 - run.size**2) / (run.n**2 - goal**2)
        elif self.levels:
            share = 1 - (1 - len(run.steps) / self.levels) ** 2
        else:
            share = 1 - (1 - log(run.n / run.size) / log(run.n / self.core)) ** 2
        return min(1.0, max(share, run.lost / self.allowance if self.allowance else 0))


@dataclass
class FixedSizes:
    """Leave `sizes[l]` rows after level l."""

    sizes: Sequence[int]
    allowance: float = np.inf

    def quota(self, run: Run) -> Quota | Stop:
        if len(run.steps) == len(self.sizes):
            return Stop.SIZES
        count = run.size - self.sizes[len(run.steps)]
        return Quota(count, count)

    def finished(self, run: Run) -> float:
        return len(run.steps) / len(self.sizes)


def only_crumbs_left(run: Run, left: float) -> bool:
    """Whether the last level retired few rows, and the squared error `left` buys as few at their price.

    A level may also be small because it took only the rows that were free.
    """
    few = CRUMBS * run.size
    retired = len(run.steps[-1].retired)
    return retired < int(few) and left < few * run.discards[-1] / retired


def default_core(n: int) -> int:
    """A dense core of this size takes about as much room as one pair rotation a row."""
    return ceil(n**0.5)
