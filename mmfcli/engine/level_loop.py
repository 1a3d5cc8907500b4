"""The level loop: ask a search for a step, apply it, and keep account of the error."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from mmfcli.active.interface import Active, Step
from mmfcli.factors import packing
from mmfcli.runtime.arrays import Index, Ints
from mmfcli.runtime.threads import put, take
from mmfcli.search.interface import Quota, Search


class Stop(StrEnum):
    """Why a run ended."""

    CORE = "core"
    TOL = "tol"
    LEVELS = "levels"
    SIZES = "sizes"
    BUDGET = "budget"
    FILE_SIZE = "file size"  # further levels would not make the file smaller


class Schedule(ABC):
    """How many rows each level retires, and when to stop."""

    allowance: float  # the squared error that the run may reach

    @abstractmethod
    def quota(self, run: "Run") -> Quota | Stop:
        """What the next level should do, or why there is none."""

    def finished(self, run: "Run") -> float:
        """The share of the work that is done. By default, work goes by the square of the rows."""
        return 1 - (run.size / run.n) ** 2


class Run:
    """A factorization in the making. `steps` name rows as the input does, and so does `rows`."""

    def __init__(self, active: Active, search: Search[Any]) -> None:
        self.active = active
        self.search = search
        self.n = active.size
        self.rows: Ints = np.arange(self.n, dtype=Index)
        self.first_diagonal = active.diagonal.copy()
        self.diagonal = np.empty(self.n)  # of H, in the rows that have retired
        self.steps: list[Step] = []
        self.discards: list[float] = []  # the squared error that each level added
        self.lost = 0.0  # their sum
        self.rotation_bytes = 0
        self.stopped_by: Stop | None = None

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def core_bytes(self) -> int:
        return packing.core_bytes(self.size, self.active.entries)

    @property
    def stored_bytes(self) -> int:
        """At least the size of the factor file, were the run to stop here."""
        return packing.fixed_bytes(self.n, len(self.steps)) + self.rotation_bytes + self.core_bytes

    def complete(self, schedule: Schedule, tell: Callable[[float], None]) -> None:
        while isinstance(quota := schedule.quota(self), Quota):
            if not self._add_level(quota, schedule.allowance - self.lost):
                self.stopped_by = Stop.TOL
                return
            tell(schedule.finished(self))
        self.stopped_by = quota

    def replay(self, steps: Sequence[Step]) -> None:
        """Take steps that were chosen already, and that name rows as the input does."""
        for step in steps:
            places = np.empty(self.n, Index)
            places[self.rows] = np.arange(self.size, dtype=Index)
            self._take(step.renamed(places), np.inf)

    def _add_level(self, quota: Quota, allowance: float) -> bool:
        """Add a level, unless the allowance pays for no row."""
        self.active = self.active.repacked(self.search.fill)
        while True:
            step = self.search.propose(self.active, quota)
            count = len(step.retired)
            if count and self._take(step, allowance):
                self.search.accept(step)
                return True
            if count > 1:  # searches estimate costs, and only the step itself tells the truth
                quota = replace(quota, least=1, most=count // 2, allowance_for_most=0.0)
            elif count == 0 and quota.allowance < allowance:  # the level's own share was too little
                quota = replace(quota, least=1, most=1, allowance=allowance, allowance_for_most=0.0)
            else:
                return False

    def _take(self, step: Step, allowance: float) -> bool:
        """Apply a step, unless it would discard more than the allowance."""
        outcome = self.active.advance(step, allowance)
        if outcome is None:
            return False
        step = step.renamed(self.rows)
        put(self.diagonal, step.retired, outcome.wavelet_diagonal)
        self.steps.append(step)
        self.discards.append(outcome.discarded)
        self.lost += outcome.discarded
        self.rotation_bytes += packing.listed_bytes(self.n, step.rotations)
        self.active = outcome.active
        self.rows = take(self.rows, outcome.kept)
        return True
