"""Levels of blocks on a kernel of points: survey each block, retire its cheap directions, and join its sibling."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mmfcli.active.interface import Step
from mmfcli.factors import packing
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Array, Ints
from mmfcli.unformed.blocks.batches import (
    Outcome,
    blocks_of_halves,
    blocks_of_points,
    by_batch,
    element_at,
    gathered,
    in_batches,
    joined,
    retire_chosen,
    survey_blocks,
)
from mmfcli.unformed.blocks.block import Block, Survey
from mmfcli.unformed.blocks.cloud import Cloud
from mmfcli.unformed.blocks.core import PEAK_OVER_STORED, formed
from mmfcli.unformed.blocks.definite import made_semidefinite
from mmfcli.unformed.blocks.goals import SKELETON_SHARE, Account, Goal, negligible
from mmfcli.unformed.blocks.sparse_core import ENTRY_BYTES, Forest, Tier, large_entries, settle
from mmfcli.unformed.blocks.spectra import Plan, Spectra
from mmfcli.unformed.reduction import Reduction

# The first level's blocks have at most this many points. Benchmark: points.
FIRST_BLOCK = 64
# Past this many points they have half as many, which halves the memory.
MANY_POINTS = 300_000
# Each level takes about this share of the time of the one before.
LEVEL_TIME = 0.7
# In a sparse core, each block sends this many rows to its parent, for as long as skeletons of this many points
# describe them. At each level, those may add the third share to the squared error. Benchmark: points.
RISING_ROWS = 12
LARGEST_SKELETON = 256
SETTLING_SHARE = 0.001


class TooLarge(Exception):
    """The goal leaves a core that memory cannot hold, but a relative error of `reachable` would not."""

    def __init__(self, rows: int, reachable: float) -> None:
        self.rows = rows
        self.reachable = reachable


@dataclass
class Climb:
    """The levels so far, from the finest blocks up, and the blocks that they leave."""

    cloud: Cloud
    count: int = 0
    blocks: list[Block] = field(default_factory=list)  # that many, in a list that only compiled code reads
    steps: list[Step] = field(default_factory=list)
    discards: list[float] = field(default_factory=list)
    worst_skeleton_error: float = 0.0

    def __post_init__(self) -> None:
        self.diagonal = np.zeros(self.cloud.n)
        self.is_active = np.ones(self.cloud.n, bool)
        self.account = Account(0, self.cloud.n, 0.0, 0.0, 0, 0.0)

    def reach(self, goal: Goal, to_beat: float, tell: Callable[[float], None]) -> bool:
        """Add levels up to the goal's last, or until the relative error would pass `to_beat`. Returns which."""
        is_last = False
        while not is_last:
            self._ascend()
            surveys = self._surveys()
            spectra = Spectra(self.cloud, surveys)
            if not self.account.levels:
                self.account = self.account._replace(squared_norm=spectra.squared_norm)
            plan, is_last = goal.decide(spectra, self.account)
            if self.account.discarded + plan.discarded > to_beat**2 * self.account.squared_norm:
                return False
            if is_last and goal.keeps_whole_core:
                _require_small_core(spectra, plan, self.account)
            skeleton_price = negligible(plan, self.account) if is_last else SKELETON_SHARE * plan.price
            chosen = spectra.chosen(plan)
            outcomes = in_batches(retire_chosen, self.count, surveys, chosen, plan.compact, skeleton_price)
            self._take(gathered(outcomes), plan.discarded)
            self.account = self.account._replace(skeleton_price=max(skeleton_price, self.account.skeleton_price))
            del surveys
            tell(1 - LEVEL_TIME**self.account.levels)
        return True

    def _ascend(self) -> None:
        """To the first blocks, or to those that the present ones are halves of."""
        if self.count:
            self.count //= 2
            self.blocks = in_batches(blocks_of_halves, self.count, self.cloud, self.blocks)
        else:
            size = FIRST_BLOCK // 2 if self.cloud.n > MANY_POINTS else FIRST_BLOCK
            self.count = 1 << ((self.cloud.n - 1) // size).bit_length()
            self.blocks = in_batches(blocks_of_points, self.count, self.cloud, self.count)

    def _surveys(self) -> list[Survey]:
        return in_batches(survey_blocks, self.count, self.cloud, self.blocks)

    def _take(self, outcome: Outcome, discarded: float) -> None:
        rotations = Rotations(*outcome.rotations)
        retired = outcome.retired
        self.diagonal[retired] = outcome.diagonal
        self.is_active[retired] = False
        self.blocks = outcome.blocks
        self.worst_skeleton_error = max(self.worst_skeleton_error, outcome.skeleton_errors.max())
        discarded += 2 * outcome.skeleton_errors.sum()
        if len(retired) or len(rotations):
            self.steps.append(Step(rotations, retired))
            self.discards.append(discarded)
        self.account = self.account._replace(
            levels=self.account.levels + 1,
            rows=self.account.rows - len(retired),
            discarded=self.account.discarded + discarded,
            rotation_bytes=self.account.rotation_bytes + packing.listed_bytes(self.cloud.n, rotations),
        )

    def with_whole_core(self) -> Reduction:
        """Which is semidefinite."""
        smallest = self.account.skeleton_price
        blocks = [element_at(self.blocks, b) for b in range(self.count)]
        core = formed(self.cloud, blocks, self._places_in_core(), smallest)
        return self._with(made_semidefinite(core, max(smallest, self.worst_skeleton_error), self.cloud.n))

    def with_sparse_core(self, allowance: float, most_bytes: float) -> Reduction:
        """Climb on without retiring any row, and keep only the large entries."""
        stop = 2 * self.count
        skeleton_allowance = SETTLING_SHARE * max(allowance, self.account.discarded)
        tiers_by_level = []
        while True:
            tiers, is_top = self._settle(skeleton_allowance / self.count)
            tiers_by_level.append(tiers)
            if is_top:
                break
            self._ascend()
        forest = Forest(joined(reversed(tiers_by_level)), self.count, stop)
        most_entries = (most_bytes - self.account.rotation_bytes) / ENTRY_BYTES
        core, dropped = large_entries(self.cloud, forest, self._places_in_core(), allowance, most_entries)
        self.discards[-1] += dropped
        return self._with(core)

    def _settle(self, skeleton_price: float) -> tuple[list[Tier], bool]:
        """Also whether all rows settle: at the root, or where no small skeleton would describe those that rise."""
        surveys = self._surveys()
        for rising in (RISING_ROWS, 0) if self.count > 1 else (0,):
            batches = by_batch(settle, self.count, surveys, rising, skeleton_price, LARGEST_SKELETON)
            outcomes, tiers = zip(*batches, strict=True)
            outcome = gathered(joined(outcomes))
            if outcome.skeleton_errors.mean() <= 2 * skeleton_price:
                break
        self._take(outcome, 0.0)
        return joined(tiers), not rising

    def _places_in_core(self) -> Ints:
        return np.cumsum(self.is_active, dtype=np.int32) - 1

    def _with(self, core: Array) -> Reduction:
        rows = np.flatnonzero(self.is_active)
        return Reduction(self.steps, self.discards, self.diagonal, rows, core, self.account.squared_norm)


def _require_small_core(spectra: Spectra, plan: Plan, account: Account) -> None:
    smallest = negligible(plan, account)

    def fits(plan: Plan) -> bool:
        return memory.fits(PEAK_OVER_STORED * spectra.core_bytes(plan, smallest))

    if not fits(plan):
        discarded = account.discarded + spectra.cheapest(fits).discarded
        raise TooLarge(plan.rows, (discarded / account.squared_norm) ** 0.5)
