"""The searches of the smooth objective. They pick rotations on a diffusion operator; H stays that of A."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.active.interface import Quota, Searchable, Step
from mmfcli.active.sparse import SparseActive
from mmfcli.coarsening.affinity import Affinity, affinity_of, rescaled
from mmfcli.coarsening.haar import PACE, Coarsening, MergeTree, haar_values
from mmfcli.engine.error_objective import Replay, Searcher, fill_limit
from mmfcli.engine.level_loop import Run
from mmfcli.matrices.in_memory import Intake
from mmfcli.options import Options
from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.search.blocks import retire_blocks

# What the smooth vector costs to retire, where any other direction costs at most 1.
PENALTY = 1e7


class SmoothPairs:
    """Haar rotations along the merges of a `Coarsening`, which keep the matrix's smooth vector active."""

    order, blocks, pace = 2, False, PACE

    def __init__(self, intake: Intake, options: Options) -> None:
        rng = np.random.default_rng(options.seed)
        self.affinity = affinity_of(intake, rng)
        self.coarsening, self.smooth = Coarsening.of_graph(self.affinity.weights, rng), self.affinity.smooth.copy()
        self.levels = 0
        self.proposed: tuple[Ints, Floats] | None = None

    def __call__(self, run: Run, quota: Quota) -> Step:
        self._catch_up(run)
        self.proposed = pairs, entries = self.coarsening.propose(quota)
        order = np.argsort(pairs[:, 0])
        rows = self.coarsening.rows[pairs[order]]
        values = haar_values(self.smooth[rows[:, 0]], self.smooth[rows[:, 1]], entries[order])
        return run.localized(Step(Rotations.of_pairs(rows, values), rows[:, 0], pairs=True))

    def _catch_up(self, run: Run) -> None:
        """Make the last proposal's merges, if the run took it."""
        if self.proposed and len(run.steps) > self.levels and len(run.steps[self.levels].rotations):
            i, j = self.coarsening.rows[self.proposed[0].T]
            self.smooth[j] = np.hypot(self.smooth[i], self.smooth[j])
            self.coarsening.merge(*self.proposed)
            self.levels += 1
        self.proposed = None

    def tree(self, run: Run) -> MergeTree:
        """The run's merges, and those that would follow them up to the root."""
        self._catch_up(run)
        return _of_affinity(self.coarsening.tree(), self.affinity)


class SmoothBlocks(Searcher):
    """Blocks that retire the directions of least energy under diffusion. Several rows of each stay, so
    the hierarchy is a mixture of trees."""

    def __init__(self, intake: Intake, options: Options, order: int) -> None:
        super().__init__(options, order, fill_limit(intake.nonzeros), compact=True)
        self.affinity = affinity_of(intake, np.random.default_rng(options.seed))
        weights, self.smooth = self.affinity.weights, self.affinity.smooth.copy()
        loads = abs(weights).sum(axis=1) / self.smooth**2
        step = 1 / (2 * loads.max() or 1)
        self.operator = Run(
            SparseActive.of(sp.csr_array(rescaled(weights, 1 / self.smooth, step) + sp.diags_array(1 - step * loads)))
        )

    @property
    def pace(self) -> float:
        return 0.4

    def __call__(self, run: Run, quota: Quota) -> Step:
        for step in run.steps[len(self.operator.steps) :]:
            step.rotations.apply(self.smooth)
        replay = Replay(run.steps)
        self.operator.complete(replay, replay)
        step = super().__call__(self.operator, Quota(quota.most, quota.most))
        return run.localized(step.renamed(self.operator.rows))

    def _propose(self, active: Searchable, quota: Quota, width: int) -> Step:
        return retire_blocks(_Energies(active, self.smooth[self.operator.rows]), quota, width, compact=False)

    def tree(self, run: Run) -> MergeTree:
        coarsening = Coarsening.of_graph(self.affinity.weights, np.random.default_rng(self.options.seed))
        return _of_affinity(coarsening.tree(), self.affinity)


def _of_affinity(tree: MergeTree, affinity: Affinity) -> MergeTree:
    return replace(tree, taken_as=affinity.taken_as, exact=affinity.exact)


@dataclass
class _Energies:
    """The operator, as the block search sees it: a direction's cost is its energy."""

    operator: Searchable
    smooth: Floats

    def __getattr__(self, name: str) -> Any:
        return getattr(self.operator, name)

    def blocks(self, groups: Groups) -> tuple[Floats, Floats]:
        inner, _ = self.operator.blocks(groups)
        smooth = np.zeros(inner.shape[:2])
        smooth[np.arange(inner.shape[1]) < groups.sizes[:, None]] = self.smooth[groups.members]
        smooth *= np.sqrt(PENALTY * groups.sizes / (np.square(smooth).sum(axis=1) + 1e-300))[:, None]
        return np.zeros_like(inner), inner + smooth[:, :, None] * smooth[:, None, :]


def searcher_for(intake: Intake, options: Options, order: int, compact: bool = False) -> Searcher | SmoothPairs:
    if options.objective == "error":
        return Searcher(options, order, fill_limit(intake.nonzeros), compact)
    return SmoothPairs(intake, options) if order == 2 else SmoothBlocks(intake, options, order)
