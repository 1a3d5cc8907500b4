"""The price of each level, and which level is the last."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import log2
from typing import NamedTuple

import numpy as np

from mmfcli.unformed.blocks.cloud import CHEAP_DIMENSIONS
from mmfcli.unformed.blocks.spectra import Plan, Spectra

# The figures here trade time against error. Benchmark: points.
# A skeleton, or a block of the core that is left out, may add this share of a wavelet's price to the error.
SKELETON_SHARE = 0.003
# The last level leaves blocks of about this many rows. In many dimensions larger ones cost much and gain nothing.
LAST_BLOCK = 80
LAST_BLOCK_IN_MANY_DIMENSIONS = 45
# No level leaves fewer blocks than this.
FEWEST_BLOCKS = 4
# Within an error, levels go on until the blocks have this many rows.
LARGEST_BLOCK = 150
# The rows of a sparse core start to settle when the blocks have this many.
SETTLING_BLOCK = 40
# A level before the last spends this share of the squared error that is left. It is the last if the file
# would be more than the second share of its size after the level before.
ERROR_SHARE = 0.25
HARDLY_SMALLER = 0.9
# It spends at most the first share of the bytes that are left, and plans to leave the second for the core.
ROTATION_SHARE = 0.35
CORE_SHARE = 0.8
# The first level goes this many levels' way towards the rows that are wanted.
FIRST_STRIDE = 4


class Account(NamedTuple):
    """Of the levels so far."""

    levels: int
    rows: int
    squared_norm: float
    discarded: float
    rotation_bytes: int
    skeleton_price: float  # of the latest


class Decision(NamedTuple):
    plan: Plan
    is_last: bool


class Goal(ABC):
    keeps_whole_core = True

    @abstractmethod
    def decide(self, spectra: Spectra, account: Account) -> Decision: ...


def negligible(plan: Plan, account: Account) -> float:
    """The squared norm that each block of the core may lose, were this the last level."""
    return account.skeleton_price or SKELETON_SHARE * plan.price


def _towards(rows: float, spectra: Spectra, account: Account) -> Decision:
    """Shrink by the same factor at each level, so that the last leaves about these rows in blocks of a good size."""
    blocks = len(spectra.sizes)
    has_few_dimensions = spectra.cloud.tree.points.shape[1] <= CHEAP_DIMENSIONS
    last_block = LAST_BLOCK if has_few_dimensions else LAST_BLOCK_IN_MANY_DIMENSIONS
    later_levels = round(log2(blocks / max(rows / last_block, FEWEST_BLOCKS)))
    if later_levels <= 0 or account.rows <= rows:
        return Decision(spectra.cheapest(lambda plan: plan.rows <= rows), True)
    stride = 1 if account.levels else FIRST_STRIDE
    wanted = account.rows * (rows / account.rows) ** (stride / (stride + later_levels))
    return Decision(spectra.cheapest(lambda plan: plan.rows <= wanted), False)


@dataclass
class WithinError(Goal):
    """Few bytes, for at most this relative error."""

    tol: float
    _previous_bytes: float = field(default=np.inf, init=False)

    def left(self, account: Account) -> float:
        return self.tol**2 * account.squared_norm - account.discarded

    def decide(self, spectra: Spectra, account: Account) -> Decision:
        thrifty = spectra.within(ERROR_SHARE * self.left(account))
        final = spectra.within(self.left(account))
        core_bytes = spectra.core_bytes(final, negligible(thrifty, account))
        final_bytes = account.rotation_bytes + final.rotation_bytes + core_bytes
        blocks = len(spectra.sizes)
        is_last = final_bytes > HARDLY_SMALLER * self._previous_bytes or thrifty.rows > LARGEST_BLOCK * blocks
        is_last |= blocks <= FEWEST_BLOCKS
        self._previous_bytes = final_bytes
        return Decision(final if is_last else thrifty, is_last)


@dataclass
class TowardsRows(Goal):
    """Little error in about these many rows, unless `limit` stops it sooner."""

    rows: int
    limit: WithinError

    def decide(self, spectra: Spectra, account: Account) -> Decision:
        wanted = _towards(self.rows, spectra, account)
        if wanted.plan.discarded <= ERROR_SHARE * self.limit.left(account):
            return wanted
        return self.limit.decide(spectra, account)


@dataclass
class BeforeSparseCore(Goal):
    """Levels for a part of a relative error, or towards these many rows, until the blocks are large."""

    tol: float | None
    rows: float = 0
    keeps_whole_core = False

    def decide(self, spectra: Spectra, account: Account) -> Decision:
        if self.tol is None:
            return _towards(self.rows, spectra, account)
        plan = spectra.within(ERROR_SHARE * (self.tol**2 * account.squared_norm - account.discarded))
        blocks = len(spectra.sizes)
        return Decision(plan, plan.rows > SETTLING_BLOCK * blocks or blocks <= FEWEST_BLOCKS)


@dataclass
class WithinBytes(Goal):
    """Little error, in at most these bytes for the rotations and the core."""

    budget: int

    def decide(self, spectra: Spectra, account: Account) -> Decision:
        left = self.budget - account.rotation_bytes
        plan, is_last = _towards((CORE_SHARE * left / 4) ** 0.5, spectra, account)
        if plan.rotation_bytes > ROTATION_SHARE * left:
            lowest = plan.price
            plan = spectra.cheapest(lambda plan: plan.price >= lowest and plan.rotation_bytes <= ROTATION_SHARE * left)
        smallest = negligible(plan, account)

        def fits(plan: Plan) -> bool:
            return plan.rotation_bytes + spectra.core_bytes(plan, smallest) <= left

        return Decision(spectra.cheapest(fits), True) if is_last or fits(plan) else Decision(plan, False)
