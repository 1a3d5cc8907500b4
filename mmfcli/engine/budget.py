"""The least error within a budget of bytes."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mmfcli.active.interface import Active, Step
from mmfcli.engine.choice import BLOCK_ORDER, leaves_order_open, search_for
from mmfcli.engine.level_loop import Run, Schedule, Stop
from mmfcli.errors import OptionError, option
from mmfcli.factors import packing
from mmfcli.matrices.in_memory import InMemory
from mmfcli.options import Options
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Array, Floats, Index, Ints
from mmfcli.runtime.progress import Progress
from mmfcli.search.interface import Quota, Search

LARGEST_BLOCK = 1024
# Bytes are set aside for the figures of this many further levels.
LEVELS_TO_COME = 30
# A squared error below this share of the matrix's is rounding, which no further attempt can improve on.
EXACT = 1e-28

# The figures from here on choose what is tried. Benchmark: budget.
# A level retires at least one row in this many, and rotations that would serve fewer than the second are given up.
SMALLEST_LEVEL = 200
SMALLEST_ROTATED_LEVEL = 50
# A level whose rotations do not fit is tried again with this share of the rows that their price allows.
RETRY_SHARE = 0.8
# After the first level, the rows of a narrow kernel have less in common, and at most this share should retire.
SLOW_PACE = 0.55
# With a fixed number of levels there is none to spare, so an attempt may aim at these shares of the core's bytes.
AIMS = (1.0, 0.9, 0.6)
# A rotation's indices take this many values' bytes a row.
INDEX_VALUES = 0.6
# From these many values a row, it is worth trying blocks on a dense matrix, and orders 4 and 8 on a sparse one.
VALUES_FOR_BLOCKS = 2.4
VALUES_FOR_ORDER_4 = 10
VALUES_FOR_ORDER_8 = 20
# Blocks that keep one row in this many take as many times fewer values a row than their order.
BLOCK_SHRINKAGE = 4
# The shares of a row's values that the first level's blocks spend, in the attempts on a dense matrix.
USUAL_SPEND = 0.6
GENEROUS_SPEND = 0.75
FAIRLY_GENEROUS_SPEND = 0.72
THRIFTY_SPEND = 0.4


class RotationsWithin(Search[Active]):
    """Another search, while its rotations fit in `share` of the budget. Then the lightest rows retire as they are."""

    def __init__(self, inner: Search[Any], n: int, budget: int, share: float) -> None:
        self.inner = inner
        self.order = inner.order
        self.pace = inner.pace
        self.one_at_a_time = inner.one_at_a_time
        self.in_blocks = inner.in_blocks
        self.fill = inner.fill
        self._n = n
        self._budget = budget
        self._share = share
        self._rotating = share > 0
        self._levels = 0
        self._spent = 0

    def activate(self, a: Array) -> Active:
        return self.inner.activate(a)

    def propose(self, active: Active, quota: Quota) -> Step:
        last_level = self._n - 1 if self.one_at_a_time else self._levels + LEVELS_TO_COME
        left = self._share * (self._budget - packing.fixed_bytes(self._n, last_level)) - self._spent
        while self._rotating and left > 0:
            step = self.inner.propose(active, quota)
            price = packing.listed_bytes(self._n, step.rotations)
            if price <= left:
                return step
            count = int(RETRY_SHARE * len(step.retired) * left / price)
            if count < max(1, active.size // SMALLEST_ROTATED_LEVEL):
                break
            quota = Quota(count, count)
        self._rotating = False
        self.fill = 0
        lightest = quota.cheapest(2 * active.squared_norms(), enough=quota.most)
        return Step(Rotations.none(), lightest.astype(Index), pairs=True)

    def accept(self, step: Step) -> None:
        self._levels += 1
        self._spent += packing.listed_bytes(self._n, step.rotations)
        if self._rotating:
            self.inner.accept(step)

    def prices(self, size: int, counts: Ints) -> Floats:
        """About the bytes of rotations that retire these many of `size` rows."""
        if not self._rotating:
            return np.zeros(len(counts))
        order = min(self.order, size)
        if not self.in_blocks:
            each = packing.rotation_bytes(self._n, order, support=order, count=1, values=order - 1)
            return np.multiply(counts, each, dtype=np.float64)
        staying = size - counts
        reflections = np.minimum(counts, staying)
        values = order * counts * staying / size
        return packing.rotation_bytes(self._n, order, support=size, count=reflections, values=values)


@dataclass
class WithinBudget(Schedule):
    """Shrink the core until the file fits, or until the squared error passes `to_beat`.

    Levels after the first retire at most `later_pace` of the rows, and all head for `aim` of the core's bytes.
    """

    budget: int
    search: RotationsWithin
    to_beat: float
    levels: int | None
    later_pace: float
    aim: float
    allowance: float = np.inf

    def quota(self, run: Run) -> Quota | Stop:
        n = run.size
        if run.stored_bytes <= self.budget or n == 1 or run.lost > self.to_beat:
            return Stop.BUDGET
        if len(run.steps) == self.levels:
            return Stop.LEVELS
        if self.search.one_at_a_time:
            return Quota(1, 1)
        count = self._fewest_that_fit(run)
        pace = min(self.search.pace, self.later_pace) if run.steps else self.search.pace
        if self.levels:
            count = int(np.ceil(n - n * (1 - count / n) ** (1 / (self.levels - len(run.steps)))))
            pace = max(pace, 0.5)
        count = max(1, min(max(count, n // SMALLEST_LEVEL), int(pace * n)))
        return Quota(count if self.search.in_blocks or self.levels else (count + 1) // 2, count)

    def _fewest_that_fit(self, run: Run) -> int:
        """The fewest rows after whose retirement the file is expected to fit."""
        counts = np.arange(1, run.size)
        core = run.core_bytes * (1 - counts / run.size) ** 2 / self.aim
        others = run.stored_bytes - run.core_bytes + packing.LEVEL_BYTES
        fitting = others + core + self.search.prices(run.size, counts) <= self.budget
        return int(counts[fitting.argmax()]) if fitting.any() else run.size - 1


@dataclass
class _Attempts:
    """Runs within one budget, and the best of them that fits."""

    matrix: InMemory
    options: Options
    budget: int
    progress: Progress
    best: tuple[Run, Search[Any]] | None = None

    @property
    def least_bytes(self) -> int:
        """Of a file with no rotation and no core."""
        n = self.matrix.n
        return packing.fixed_bytes(n, n - 1 if self.options.sequential else 2 * LEVELS_TO_COME)

    def improves(self, order: int, share: float = 1.0, later_pace: float = 1.0) -> bool:
        """Try a run, and return whether it is the best so far."""
        to_beat = self.best[0].lost if self.best else np.inf
        if to_beat <= EXACT * self.matrix.squared_norm:
            return False
        for aim in AIMS if self.options.levels else AIMS[:1]:
            inner = search_for(self.matrix, self.options, order, not self.matrix.is_sparse or order >= BLOCK_ORDER)
            search = RotationsWithin(inner, self.matrix.n, self.budget, share)
            run = Run(search.activate(self.matrix.values), search)
            self._require_enough(min(run.stored_bytes, self.least_bytes))
            schedule = WithinBudget(self.budget, search, to_beat, self.options.levels, later_pace, aim)
            run.complete(schedule, partial(self.progress, f"Trying order {order}"))
            if run.lost >= to_beat:
                return False
            if run.stored_bytes <= self.budget:
                self.best = (run, inner)
                return True
        return False

    def _require_enough(self, needed: int) -> None:
        if needed > self.budget:
            least = needed + (self.options.budget or self.budget) - self.budget
            raise OptionError(
                f"{option('budget')} must be at least {least} ({memory.in_words(least)}) to hold the diagonal"
            )


def least_error(matrix: InMemory, options: Options, budget: int, progress: Progress) -> tuple[Run, Search[Any]]:
    """Try a few orders. Returns the best run that fits, and the search that found its rotations."""
    attempts = _Attempts(matrix, options, budget, progress)
    values_per_row = (budget - attempts.least_bytes) / (8 * matrix.n) - INDEX_VALUES
    if options.order or not leaves_order_open(options):
        _try_one_order(attempts, options.order or 2)
    elif not matrix.is_sparse and values_per_row >= VALUES_FOR_BLOCKS:
        _try_blocks(attempts, values_per_row)
    else:
        _try_low_orders(attempts, values_per_row)
    if attempts.best is None:
        attempts.improves(options.order or 2, share=0.0)
    if attempts.best is None:
        raise OptionError(
            f"the matrix does not fit {option('budget')} after {option('levels', options.levels)}; "
            f"raise either, or leave out {option('levels')}"
        )
    return attempts.best


def _try_one_order(attempts: _Attempts, order: int) -> None:
    attempts.improves(order)
    if attempts.matrix.is_sparse:
        attempts.improves(order, share=0.5)
    else:
        attempts.improves(order, later_pace=SLOW_PACE)


def _try_low_orders(attempts: _Attempts, values_per_row: float) -> None:
    attempts.improves(2)
    if values_per_row >= VALUES_FOR_ORDER_4 and attempts.improves(8 if values_per_row >= VALUES_FOR_ORDER_8 else 4):
        return
    attempts.improves(2, share=0.5)
    attempts.improves(2, share=0.0)


def _try_blocks(attempts: _Attempts, values_per_row: float) -> None:
    n = attempts.matrix.n
    shrinkage: float = BLOCK_SHRINKAGE
    if attempts.options.levels:  # levels that are spread keep more rows, so their blocks must be smaller
        core = min(n, (n * values_per_row / 2) ** 0.5)
        shrinkage = min(shrinkage, (n / core) ** (1 / attempts.options.levels))

    def improves(spend: float, later_pace: float) -> bool:
        order = max(3, int(min(shrinkage * spend * values_per_row, LARGEST_BLOCK, n)))
        return attempts.improves(order, later_pace=later_pace)

    improves(USUAL_SPEND, SLOW_PACE)
    if improves(GENEROUS_SPEND, 1.0):
        improves(1.0, 1.0)  # spending it all on rotations equals a low-rank approximation
    elif not improves(FAIRLY_GENEROUS_SPEND, SLOW_PACE):
        improves(THRIFTY_SPEND, SLOW_PACE)
