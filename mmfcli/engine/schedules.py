"""The schedules that head for a core. Those in which bytes matter are in `budget.py`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, log

import numpy as np

from mmfcli.engine.level_loop import Run, Schedule, Stop
from mmfcli.search.interface import REQUIRED_SHARE, Quota

# Costs are read from Gram matrices, where this share of a row's squared norm is rounding.
ROUNDING = 1e-13
# A level that retires less than this share of the rows is not worth its time, if the tolerance is the cause.
CRUMBS = 0.01

# The figures from here on trade time against error. Benchmarks: orders, scale.
# A level on fewer entries takes a few milliseconds, which is worth spending on a lower error.
EXPENSIVE_LEVEL = 1_000_000
# Levels shrink near the core, where it matters most which rows stay. They retire at most the first share of the
# rows still to retire, but may always retire the second share of all, or the last rows would take many levels.
MOST_OF_DISTANCE = 0.4
FEWEST_OF_ROWS = 0.1
# Once the rows still to retire would add little to the error, care in choosing them no longer pays. Little is the
# search's `haste`, or before an expensive level the first share. Levels then retire at least the second share.
EXPENSIVE_HASTE = 0.05
HURRIED_PACE = 0.45
# Where a level keeps over the first share of the entries, every level is as slow as the first, and must
# retire the second share of its most.
STALLED_SHARE = 0.93
REQUIRED_IF_STALLED = 0.9


def default_core(n: int) -> int:
    """A dense core of this size takes about as many bytes as one pair rotation a row."""
    return ceil(n**0.5)


@dataclass
class TowardsCore(Schedule):
    """Head for `core` rows within a squared error, in as many levels as serve best."""

    core: int
    allowance: float
    squared_norm: float  # of the matrix
    _asked: Quota | None = field(default=None, init=False)
    _previous_entries: float = field(default=np.inf, init=False)

    def quota(self, run: Run) -> Quota | Stop:
        left = self.allowance - run.lost
        if run.size <= self.core:
            return Stop.CORE
        if _fell_short(run, self._asked) and _only_crumbs_left(run, left):
            return Stop.TOL
        least, most = self._rows_to_retire(run)
        distance = run.size - self.core
        most = max(1, min(most, distance))
        if run.search.order == 2 and most == distance:
            least = most
        else:
            least = max(1, min(least, most - 1))
        self._previous_entries = run.active.entries
        self._asked = Quota(least, most, left, negligible=ROUNDING * self.squared_norm / run.size, lost=run.lost)
        return self._asked

    def _rows_to_retire(self, run: Run) -> tuple[int, int]:
        """The least and the most."""
        n = run.size
        pace = run.search.pace
        expensive = run.active.entries > EXPENSIVE_LEVEL
        haste = max(run.search.haste, EXPENSIVE_HASTE) if expensive else run.search.haste
        if self._error_to_come(run) < haste * run.lost:
            count = min(int(max(pace, HURRIED_PACE) * n), n - self.core)
            return count, count
        near_core_limit = max(MOST_OF_DISTANCE * (n - self.core), FEWEST_OF_ROWS * n)
        most = int(min(pace * n, near_core_limit))
        stalled = expensive and run.active.entries > STALLED_SHARE * self._previous_entries
        return int((REQUIRED_IF_STALLED if stalled else REQUIRED_SHARE) * most), most

    def _error_to_come(self, run: Run) -> float:
        """At the price a row of the dearer of the last two levels. Levels of free rows foretell nothing."""
        if run.lost <= ROUNDING * self.squared_norm or _fell_short(run, self._asked):
            return np.inf
        recent = zip(run.discards[-2:], run.steps[-2:], strict=True)
        return max(discarded / len(step.retired) for discarded, step in recent) * (run.size - self.core)

    def finished(self, run: Run) -> float:
        halvings = log(run.n / run.size) / log(run.n / self.core)
        return _or_spent(1 - (1 - halvings) ** 2, run, self.allowance)


@dataclass
class OverLevels(Schedule):
    """Shrink by the same factor at each of `levels` levels, leaving a row and some allowance for each later one."""

    core: int
    allowance: float
    levels: int
    _asked: Quota | None = field(default=None, init=False)

    def quota(self, run: Run) -> Quota | Stop:
        n = run.size
        levels_left = self.levels - len(run.steps)
        if n <= self.core:
            return Stop.CORE
        if levels_left == 0:
            return Stop.TOL if _fell_short(run, self._asked) else Stop.LEVELS
        distance = n - self.core
        even = round(n - n * (self.core / n) ** (1 / levels_left))
        needed = n - self.core * 2 ** min(levels_left - 1, n.bit_length())  # as later levels can only halve
        count = max(1, min(even, distance - levels_left + 1, n // 2), min(needed, n // 2))
        left = self.allowance - run.lost
        self._asked = Quota(count, count, left / levels_left, allowance_for_most=left * count / distance)
        return self._asked

    def finished(self, run: Run) -> float:
        return _or_spent(1 - (1 - len(run.steps) / self.levels) ** 2, run, self.allowance)


@dataclass
class RowByRow(Schedule):
    """One row a level, down to `core` rows, in at most `levels` levels."""

    core: int
    allowance: float
    levels: int | None

    def quota(self, run: Run) -> Quota | Stop:
        if run.size <= self.core:
            return Stop.CORE
        if len(run.steps) == self.levels:
            return Stop.LEVELS
        return Quota(1, 1, self.allowance - run.lost)

    def finished(self, run: Run) -> float:
        goal = max(self.core, run.n - (self.levels or run.n))
        return _or_spent((run.n**2 - run.size**2) / (run.n**2 - goal**2), run, self.allowance)


@dataclass
class FixedSizes(Schedule):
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


def _fell_short(run: Run, asked: Quota | None) -> bool:
    """Whether the last level retired fewer rows than it was asked to."""
    return asked is not None and len(run.steps[-1].retired) < asked.least


def _only_crumbs_left(run: Run, left: float) -> bool:
    """Whether the last level retired few rows, and the squared error `left` buys as few at their price.

    A level may also be small because it took only the rows that were free.
    """
    few = CRUMBS * run.size
    retired = len(run.steps[-1].retired)
    return retired < int(few) and left < few * run.discards[-1] / retired


def _or_spent(share: float, run: Run, allowance: float) -> float:
    """That share of the work, or the share of the allowance that is spent if it is greater."""
    spent = run.lost / allowance if allowance else 0
    return min(1.0, max(share, spent))
