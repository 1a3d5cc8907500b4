"""Levels of blocks on a kernel of points: survey each block, retire its cheap directions, and join its sibling."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mmfcli.active.interface import Step
from mmfcli.factors import packing
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Array, Ints, strips
from mmfcli.runtime.threads import each, each_of_many
from mmfcli.unformed.block import Block, Retirement, Survey, aligned, retire
from mmfcli.unformed.cloud import Cloud
from mmfcli.unformed.core import PEAK_OVER_STORED, SPARSE_ENTRY_BYTES, formed, largest_entries, made_semidefinite
from mmfcli.unformed.goals import SKELETON_SHARE, Account, Goal, negligible
from mmfcli.unformed.reduction import Reduction
from mmfcli.unformed.spectra import Plan, Spectra

# The first level's blocks have at most this many points. Benchmark: points.
FIRST_BLOCK = 64
# Past this many points they have half as many, which halves the memory.
MANY_POINTS = 300_000
# Each level takes about this share of the time of the one before.
LEVEL_TIME = 0.7
# A core is permuted this many rows at a time, which stay in cache.
PERMUTED_ROWS = 16


class TooLarge(Exception):
    """The goal leaves a core that memory cannot hold, but a relative error of `reachable` would not."""

    def __init__(self, rows: int, reachable: float) -> None:
        self.rows = rows
        self.reachable = reachable


@dataclass
class Climb:
    """The levels so far, from the finest blocks up, and the blocks that they leave."""

    cloud: Cloud
    blocks: list[Block] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    discards: list[float] = field(default_factory=list)
    worst_skeleton_error: float = 0.0

    def __post_init__(self) -> None:
        self.diagonal = np.zeros(self.cloud.n)
        self.account = Account(0, self.cloud.n, 0.0, 0.0, 0, 0.0)

    def reach(self, goal: Goal, to_beat: float, tell: Callable[[float], None]) -> bool:
        """Add levels up to the goal's last, or until the relative error would pass `to_beat`. Returns which."""
        is_last = False
        while not is_last:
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
            self._take(
                each_of_many(partial(_retire, surveys, plan, skeleton_price), range(len(surveys))), plan.discarded
            )
            self.account = self.account._replace(skeleton_price=max(skeleton_price, self.account.skeleton_price))
            del surveys
            tell(1 - LEVEL_TIME**self.account.levels)
        return True

    def _surveys(self) -> list[Survey]:
        cloud = self.cloud
        if self.blocks:
            return each_of_many(partial(_survey_halves, cloud, self.blocks), range(len(self.blocks) // 2))
        size = FIRST_BLOCK // 2 if cloud.n > MANY_POINTS else FIRST_BLOCK
        count = 1 << ((cloud.n - 1) // size).bit_length()
        return each_of_many(lambda node: Survey.of(cloud, Block.of_points(cloud, node)), range(count, 2 * count))

    def _take(self, outcomes: list[Retirement], discarded: float) -> None:
        rotations = Rotations.joined([outcome.rotations for outcome in outcomes])
        retired = np.concatenate([outcome.retired for outcome in outcomes])
        self.diagonal[retired] = np.concatenate([outcome.diagonal for outcome in outcomes])
        self.blocks = [outcome.block for outcome in outcomes]
        skeleton_errors = [outcome.skeleton_error for outcome in outcomes]
        self.worst_skeleton_error = max(self.worst_skeleton_error, *skeleton_errors)
        discarded += 2 * sum(skeleton_errors)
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
        core = formed(self.cloud, self.blocks, smallest)
        return self._with(made_semidefinite(core, max(smallest, self.worst_skeleton_error), self.cloud.n))

    def with_sparse_core(self, allowance: float, most_bytes: float) -> Reduction:
        """Turn each block to its own directions, most of which are faint, and keep only the large entries."""
        self._take(each_of_many(lambda block: aligned(Survey.of(self.cloud, block)), self.blocks), 0.0)
        most_entries = (most_bytes - self.account.rotation_bytes) / SPARSE_ENTRY_BYTES
        core, dropped = largest_entries(self.cloud, self.blocks, self.account.skeleton_price, allowance, most_entries)
        self.discards[-1] += dropped
        return self._with(core)

    def _with(self, core: Array) -> Reduction:
        rows = np.concatenate([block.rows for block in self.blocks])
        rising = np.argsort(rows)
        core = _permuted(core, rising)
        return Reduction(self.steps, self.discards, self.diagonal, rows[rising], core, self.account.squared_norm)


def _permuted(core: Array, sequence: Ints) -> Array:
    if not isinstance(core, np.ndarray):
        return core[sequence][:, sequence]
    permuted = np.empty_like(core)
    each(lambda rows: core[sequence[rows]].take(sequence, 1, permuted[rows], "clip"), strips(len(core), PERMUTED_ROWS))
    return permuted


def _survey_halves(cloud: Cloud, halves: list[Block], block: int) -> Survey:
    return Survey.of(cloud, Block.of_halves(cloud, halves[2 * block], halves[2 * block + 1]))


def _retire(surveys: list[Survey], plan: Plan, skeleton_price: float, block: int) -> Retirement:
    survey = surveys[block]
    return retire(survey, plan.chosen[block, : len(survey.costs)], bool(plan.compact[block]), skeleton_price)


def _require_small_core(spectra: Spectra, plan: Plan, account: Account) -> None:
    smallest = negligible(plan, account)

    def fits(plan: Plan) -> bool:
        return memory.fits(PEAK_OVER_STORED * spectra.core_bytes(plan, smallest))

    if not fits(plan):
        discarded = account.discarded + spectra.cheapest(fits).discarded
        raise TooLarge(plan.rows, (discarded / account.squared_norm) ** 0.5)
