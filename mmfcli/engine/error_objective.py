"""Which search proposes each level's rotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from mmfcli.active.dense import DenseActive
from mmfcli.active.interface import Quota, Searchable, Step
from mmfcli.active.sequential import SequentialActive
from mmfcli.active.sparse import SparseActive
from mmfcli.coarsening.haar import MergeTree
from mmfcli.engine.level_loop import Run, Stop, activate
from mmfcli.errors import MMFError
from mmfcli.matrices.in_memory import Intake
from mmfcli.options import Options
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Index
from mmfcli.search.blocks import retire_blocks
from mmfcli.search.exact_pairs import LARGEST_MATCHING, match_exactly
from mmfcli.search.greedy_pairs import match_pairs
from mmfcli.search.grown_supports import grow_supports
from mmfcli.search.sequential import jacobi_step, treelet_step

# Growing a support takes time in the fourth power of its order, so from here up rotations are blocks.
BLOCK_ORDER = 24
DENSE_ORDER = 32
LARGEST_SEQUENTIAL = 10_000


def default_order(intake: Intake, options: Options) -> int:
    """Blocks on a dense matrix cost no more time than pairs; on a sparse one they cause fill-in."""
    plain = options.method == "parallel" and options.search != "exact" and options.objective == "error"
    return DENSE_ORDER if plain and intake.dense and intake.n > 4 * DENSE_ORDER else 2


def fill_limit(nonzeros: int) -> int:
    """The most entries that rotations of more than two rows may leave in a sparse matrix."""
    return min(max(100_000, min(16 * nonzeros, 2 * nonzeros + 32_000_000)), 2**31 - 1)


def start(intake: Intake, options: Options, order: int) -> Run:
    """A run with no levels yet. Refuses what is past a limit or cannot fit."""
    n = intake.n
    if options.sequential:
        if n > LARGEST_SEQUENTIAL:
            limit = f"--method {options.method} takes at most {LARGEST_SEQUENTIAL:,} rows"
            raise MMFError(f"{limit}, and the matrix has {n:,}; use --method parallel")
        memory.require(24 * n * n, f"--method {options.method}", "use --method parallel")
        a = intake.matrix.copy() if isinstance(intake.matrix, np.ndarray) else intake.matrix.toarray()
        return Run(SequentialActive(a, gram=options.method == "jacobi"))
    if options.search == "exact" and n > LARGEST_MATCHING:
        raise MMFError(
            f"--search exact takes at most {LARGEST_MATCHING:,} rows, and the matrix has {n:,}; use --search greedy"
        )
    if intake.dense:
        matrices = (4 if order >= BLOCK_ORDER and not options.levels else 8) * n * n
    else:
        matrices = 24 * (intake.nonzeros if order == 2 else min(fill_limit(intake.nonzeros), n * n))
    memory.require(matrices + n * (200 + (order > 2) * 40 * order), "the factorization")
    return Run(activate(intake.matrix))


@dataclass
class Searcher:
    """The search that the options name, at one order."""

    options: Options
    order: int
    fill: int
    compact: bool = False

    def __post_init__(self) -> None:
        self.shuffle = np.random.default_rng(self.options.seed) if self.options.search == "random" else None
        self.blocks = self.order >= BLOCK_ORDER or (self.compact and self.order > 2)
        self.widest = self.width = self.order if self.blocks or self.order == 2 else 2 * self.order

    @property
    def pace(self) -> float:
        """The share of the rows that a level should retire at most; 0 for a single row."""
        if self.options.sequential:
            return 0
        return (0.75 if self.compact else 0.5) if self.blocks else 0.4

    def __call__(self, run: Run, quota: Quota) -> Step:
        if isinstance(run.active, SequentialActive):
            if self.options.method == "treelet":
                return treelet_step(run.active)
            return jacobi_step(run.active, self.order, self.shuffle)
        if self.options.search == "exact":
            return match_exactly(cast(Searchable, run.active), quota)
        if isinstance(run.active, SparseActive) and self.order > 2:
            if run.size**2 > min(1.5 * self.fill, 7 * run.active.entries):
                return self._within_fill(run.active, quota)
            # So full a matrix is quicker to work on as an array, which takes no more room than the limit.
            run.active = DenseActive(run.active.matrix(np.arange(run.size)).toarray(), ours=True)
        return self._propose(cast(Searchable, run.active), quota, self.widest)

    def tree(self, run: Run) -> MergeTree | None:
        """Only the smooth objective has one."""
        return None

    def _within_fill(self, active: SparseActive, quota: Quota) -> Step:
        """Narrow the groups until the fill-in fits. Pairs always do."""
        if 4 * active.entries < self.fill:
            self.width = min(self.widest, 2 * self.width)
        while True:
            step = self._propose(active, quota, self.width)
            if step.pairs or (entries := active.entries_after(step)) <= self.fill:
                return step
            self.width = max(2, self.width // (4 if entries > 8 * self.fill else 2))

    def _propose(self, active: Searchable, quota: Quota, width: int) -> Step:
        if width == 2:
            return match_pairs(active, quota, self.shuffle)
        if self.blocks:
            return retire_blocks(active, quota, width, self.compact, self.shuffle)
        return grow_supports(active, quota, min(self.order, width), width, self.shuffle)


def retire_unrotated(run: Run, quota: Quota) -> Step:
    """The lightest rows, as they are: the one step that takes no room."""
    active = run.active
    if isinstance(active, SequentialActive):
        active = DenseActive(active.matrix(np.arange(run.size)))
    lightest = np.argsort(cast(Searchable, active).survey(1).energy, kind="stable")[: quota.most]
    return Step(Rotations.none(), lightest.astype(Index), pairs=True)


@dataclass
class Replay:
    """Both a search and a plan: apply steps that were chosen already, on this matrix or another."""

    steps: Sequence[Step]
    allowance: float = np.inf

    def __call__(self, run: Run, quota: Quota) -> Step:
        return run.localized(self.steps[len(run.steps)])

    def quota(self, run: Run) -> Quota | Stop:
        if len(run.steps) == len(self.steps):
            return Stop.LEVELS
        return Quota(*[len(self.steps[len(run.steps)].retired)] * 2)

    def finished(self, run: Run) -> float:
        return len(run.steps) / len(self.steps)
