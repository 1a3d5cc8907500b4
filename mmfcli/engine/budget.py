"""Runs in which bytes matter: the least error within a budget, and the fewest bytes within an error."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mmfcli.active.interface import Quota, Step
from mmfcli.engine.error_objective import BLOCK_ORDER, DENSE_ORDER, Searcher, retire_unrotated, start
from mmfcli.engine.level_loop import Progress, Run, Schedule, Stop
from mmfcli.engine.schedules import TowardsCore
from mmfcli.engine.smooth_objective import SmoothPairs, searcher_for
from mmfcli.errors import OptionError
from mmfcli.factors import packing as storage
from mmfcli.matrices.in_memory import Intake
from mmfcli.options import Options
from mmfcli.runtime import memory

LARGEST_BLOCK = 1024
# After the first level, the rows of a narrow kernel have less in common, and fewer should retire at once.
GENTLE = 0.55
# Past this share of the squared error allowed, it is the tolerance that keeps the file from shrinking.
SPENT = 0.9


@dataclass
class WithinBudget:
    """Both a plan and a search: shrink the core until the file fits.

    Rotations may take `share` of the room; past that, rows retire unrotated. `rival` is the
    error to beat, at which the attempt is given up. Levels after the first retire at most `later_pace` of
    the rows, and all head for `aim` of the core's room.
    """

    budget: int
    searcher: Searcher | SmoothPairs
    share: float
    rival: float
    levels: int | None
    later_pace: float
    aim: float
    allowance: float = np.inf
    _rotating: bool = field(default=True, init=False)

    def quota(self, run: Run) -> Quota | Stop:
        if run.stored_bytes <= self.budget or run.size == 1 or run.lost > self.rival:
            return Stop.BUDGET
        if len(run.steps) == self.levels:
            return Stop.LEVELS
        n, pace = run.size, min(self.searcher.pace, self.later_pace if run.steps else 1)
        if pace == 0:
            return Quota(1, 1)
        counts = np.arange(1, n)
        core = run.core_bytes * (1 - counts / n) ** 2 / self.aim
        fitting = run.stored_bytes - run.core_bytes + core + self._price(run, counts) + 12 <= self.budget
        count = int(counts[fitting.argmax()]) if fitting.any() else n - 1
        if self.levels:
            count = int(np.ceil(n - n * (1 - count / n) ** (1 / (self.levels - len(run.steps)))))
        count = max(1, min(max(count, n // 200), int((max(pace, 0.5) if self.levels else pace) * n)))
        return Quota(count if self.searcher.blocks or self.levels else (count + 1) // 2, count)

    def _price(self, run: Run, counts: np.ndarray) -> np.ndarray:
        """About the bytes of rotations that retire this many rows."""
        order = min(self.searcher.order, run.size) if self._rotating and self.share else 0
        if not self.searcher.blocks or not order:
            return counts * (order and storage.rotation_bytes(run.n, order, 1, order - 1, order))
        stay = run.size - counts
        price = storage.rotation_bytes(run.n, run.size, 0, 0, order)
        return (
            price
            + storage.rotation_bytes(run.n, 0, 1, 0, order) * np.minimum(counts, stay)
            + (8.0 * order * counts * stay / run.size)
        )

    def __call__(self, run: Run, quota: Quota) -> Step:
        last_level = run.n - 1 if self.searcher.pace == 0 else len(run.steps) + 30
        room = self.share * (self.budget - storage.fixed_bytes(run.n, last_level)) - run.rotation_bytes
        while self._rotating and room > 0:
            step = self.searcher(run, quota)
            price = storage.listed_bytes(run.n, step.rotations)
            if price <= room:
                return step
            count = int(0.8 * len(step.retired) * room / price)
            if count < max(1, run.size // 50):
                break
            quota = Quota(count, count)
        self._rotating = False
        return retire_unrotated(run, quota)

    def finished(self, run: Run) -> float:
        return 1 - (run.size / run.n) ** 2


def least_error(intake: Intake, options: Options, budget: int, progress: Progress) -> tuple[Run, int]:
    """Try a few orders, and return the best run that fits, with its order."""
    n, best = intake.n, None
    floor = storage.fixed_bytes(n, n - 1 if options.sequential else 60)

    def attempt(order: int, share: float = 1.0, later_pace: float = 1.0) -> bool:
        """Whether this run is the best so far. With -L there is no level to spare, so it may aim lower."""
        nonlocal best
        if best is not None and best[0].lost <= 1e-28 * intake.energy:
            return False
        for aim in (1.0, 0.9, 0.6) if options.levels else (1.0,):
            searcher = searcher_for(intake, options, order, compact=intake.dense or order >= BLOCK_ORDER)
            rival, run = np.inf if best is None else best[0].lost, start(intake, options, order)
            if run.stored_bytes > budget and floor > budget:
                least = min(run.stored_bytes, floor) + (options.budget or budget) - budget
                raise OptionError(f"--budget must be at least {least} ({memory.in_words(least)}) to hold the diagonal")
            plan = WithinBudget(budget, searcher, share, rival, options.levels, later_pace, aim)
            if run.complete(plan, plan, _stage(progress, order)).lost >= rival:
                break
            if run.stored_bytes <= budget:
                best, run.tree = (run, order), searcher.tree(run)
                return True
        return False

    per_row = (budget - floor) / (8 * n) - 0.6  # the values that each row's rotations can have
    if options.order or options.sequential or options.search == "exact" or options.objective == "smooth":
        attempt(options.order or 2)
        attempt(options.order or 2, *((1.0, GENTLE) if intake.dense else (0.5,)))
    elif intake.dense and per_row >= 2.4:
        # Blocks that keep a quarter of their rows take a quarter of their order in values a row. Levels
        # that are spread by -L keep more rows, so their blocks must be smaller.
        stretch = min(4, (n / min(n, (n * per_row / 2) ** 0.5)) ** (1 / options.levels)) if options.levels else 4

        def blocks(spent: float, later_pace: float) -> bool:
            return attempt(max(3, int(min(stretch * spent * per_row, LARGEST_BLOCK, n))), 1.0, later_pace)

        blocks(0.6, GENTLE)
        if blocks(0.75, 1.0):
            blocks(1.0, 1.0)  # spending it all on rotations equals a low-rank approximation
        elif not blocks(0.72, GENTLE):
            blocks(0.4, GENTLE)
    else:
        attempt(2)
        if not (per_row >= 10 and attempt(8 if per_row >= 20 else 4)):
            attempt(2, 0.5)
            attempt(2, 0.0)
    if best is None:
        attempt(options.order or 2, 0.0)
    if best is None:
        raise OptionError(f"the matrix does not fit --budget after -L {options.levels}; raise either, or leave out -L")
    return best


@dataclass
class WhileShrinking:
    """A plan that gives each level a share of the error left, for as long as levels make the file smaller."""

    allowance: float
    _bytes: float = field(default=np.inf, init=False)

    def quota(self, run: Run) -> Quota | Stop:
        before, self._bytes = self._bytes, run.stored_bytes
        if run.size == 1:
            return Stop.CORE
        if self._bytes > 0.998 * before:
            return Stop.TOL if run.lost > SPENT * self.allowance else Stop.FILE_SIZE
        return Quota(1, max(1, int(0.92 * run.size)), 0.35 * (self.allowance - run.lost))

    def finished(self, run: Run) -> float:
        return 1 - (run.size / run.n) ** 2


def fewest_bytes(intake: Intake, options: Options, allowance: float, progress: Progress) -> tuple[Run, int]:
    """For a dense matrix: double or halve the order of compact blocks while the file shrinks."""

    def attempt(order: int) -> Run:
        searcher = Searcher(options, order, 0, compact=True)
        plan: Schedule = (
            TowardsCore(1, intake.energy, searcher.pace, allowance, options.levels)
            if options.levels
            else WhileShrinking(allowance)
        )
        return start(intake, options, order).complete(searcher, plan, _stage(progress, order))

    order = DENSE_ORDER
    best = attempt(order)
    factor = 2 if best.core_bytes > best.rotation_bytes / 2 else 0.5
    while 2 <= order * factor <= min(LARGEST_BLOCK, intake.n):
        run = attempt(int(order * factor))
        if run.stored_bytes >= best.stored_bytes:
            break
        best, order = run, int(order * factor)
    return best, order


def _stage(progress: Progress, order: int) -> Callable[[float], None]:
    return lambda share: progress(f"Trying order {order}", share)
