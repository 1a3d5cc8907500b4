"""The level loop: ask a search for a step, apply it, and keep account of the error."""

from collections.abc import Callable
from enum import StrEnum
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from mmfcli.active.dense import DenseActive
from mmfcli.active.interface import Active, Quota, Step
from mmfcli.active.sparse import SparseActive
from mmfcli.coarsening.haar import MergeTree
from mmfcli.factors import packing as storage
from mmfcli.runtime.arrays import Index, Ints, Matrix

# Told what is being done, and the share of it that is finished.
Progress = Callable[[str, float], None]


class Stop(StrEnum):
    """Why a run ended."""

    CORE = "core"
    TOL = "tol"
    LEVELS = "levels"
    SIZES = "sizes"
    BUDGET = "budget"
    FILE_SIZE = "file size"  # further levels would not make the file smaller


class Search(Protocol):
    def __call__(self, run: "Run", quota: Quota) -> Step: ...


class Schedule(Protocol):
    allowance: float  # the squared error that the whole run may reach

    def quota(self, run: "Run") -> Quota | Stop:
        """What the next level should do, or why there is none."""

    def finished(self, run: "Run") -> float: ...


def activate(matrix: Matrix) -> Active:
    return SparseActive.of(matrix) if sp.issparse(matrix) else DenseActive(matrix)


class Run:
    """A factorization in the making. `steps` name rows as the input does, and so does `rows`."""

    def __init__(self, active: Active) -> None:
        self.active = active
        self.n = len(active.diagonal)
        self.rows: Ints = np.arange(self.n, dtype=Index)
        self.diagonal = active.diagonal.copy()
        self.steps: list[Step] = []
        self.discards: list[float] = []
        self.lost = 0.0
        self.rotation_bytes = 0
        self.stopped_by: Stop | None = None
        self.tree: MergeTree | None = None

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def core_bytes(self) -> int:
        return storage.core_bytes(self.size, self.active.entries)

    @property
    def stored_bytes(self) -> int:
        """At least the size of the factor file, were the run to stop here."""
        return storage.fixed_bytes(self.n, len(self.steps)) + self.rotation_bytes + self.core_bytes

    def complete(self, search: Search, plan: Schedule, progress: Callable[[float], None] | None = None) -> "Run":
        while isinstance(quota := plan.quota(self), Quota):
            if not self._level(search, quota, plan.allowance):
                self.stopped_by = Stop.TOL
                return self
            if progress:
                progress(plan.finished(self))
        self.stopped_by = quota
        return self

    def _level(self, search: Search, quota: Quota, allowance: float) -> bool:
        """Add a level, unless the allowance pays for no row."""
        while True:
            step = search(self, quota)
            if len(step.retired):
                outcome = self.active.advance(step, allowance - self.lost)
                if outcome:
                    break
            if len(step.retired) > 1:  # searches estimate costs, and only the step itself tells the truth
                quota = Quota(1, len(step.retired) // 2, quota.allowance, quota.negligible)
            elif not len(step.retired) and quota.allowance < allowance - self.lost:
                quota = Quota(1, 1, allowance - self.lost, quota.negligible)
            else:
                return False
        step = step.renamed(self.rows)
        self.diagonal[step.retired] = outcome.wavelet_diagonal
        self.steps.append(step)
        self.discards.append(outcome.discarded)
        self.lost += outcome.discarded
        self.rotation_bytes += storage.listed_bytes(self.n, step.rotations)
        self.active, self.rows = outcome.active, self.rows[outcome.kept]
        return True

    def localized(self, step: Step) -> Step:
        """A step that names rows as the input does, renamed to their places among the active rows."""
        places = np.empty(self.n, Index)
        places[self.rows] = np.arange(self.size, dtype=Index)
        return step.renamed(places)
