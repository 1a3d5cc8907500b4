"""The searches of the smooth objective. They pick rotations on a diffusion operator; H stays that of A."""

from abc import abstractmethod

import numpy as np
import scipy.sparse as sp

from mmfcli.active.interface import Searchable, Step
from mmfcli.active.sparse import SparseActive
from mmfcli.coarsening.affinity import affinity_of
from mmfcli.coarsening.haar import DiffusionCoarsening
from mmfcli.coarsening.matching import haar_values
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.matrices.graphs import rescaled
from mmfcli.matrices.in_memory import InMemory
from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import TINY, Floats
from mmfcli.search._block_bases import Bases, spectral_bases
from mmfcli.search.blocks import Blocks, by_size
from mmfcli.search.interface import ParallelSearch, Quota
from mmfcli.search.neighbourhoods import neighbourhoods

# What the smooth vector costs to retire, where any other direction costs at most 1.
PENALTY = 1e7


class SmoothSearch(ParallelSearch):
    """A search on the graph that the matrix stands for, which keeps the graph's smooth vector active."""

    haste = 0.0  # coarse levels add little error, but matter no less

    def __init__(self, matrix: InMemory, rng: np.random.Generator) -> None:
        super().__init__()
        self.affinity = affinity_of(matrix, rng)
        self.smooth = self.affinity.smooth.copy()  # over the active rows

    @abstractmethod
    def tree(self) -> MergeTree:
        """The graph's hierarchy, up to the root. This ends the search."""


class SmoothPairs(SmoothSearch):
    """Haar rotations along the merges of a `DiffusionCoarsening`."""

    def __init__(self, matrix: InMemory, seed: int) -> None:
        rng = np.random.default_rng(seed)
        super().__init__(matrix, rng)
        self._coarsening = DiffusionCoarsening(self.affinity.weights, rng)

    def propose(self, active: Searchable, quota: Quota) -> Step:
        self._proposed = self._coarsening.propose(quota)
        by_row = np.argsort(self._proposed.pairs[:, 0])
        pairs = self._proposed.pairs[by_row]
        values = haar_values(self.smooth[pairs[:, 0]], self.smooth[pairs[:, 1]], self._proposed.entries[by_row])
        return Step(Rotations.of_pairs(pairs, values), pairs[:, 0].copy(), pairs=True)

    def accept(self, step: Step) -> None:
        retiring, staying = self._proposed.pairs.T
        self.smooth[staying] = np.hypot(self.smooth[retiring], self.smooth[staying])
        self.smooth = self.smooth[self._coarsening.merge(self._proposed)]

    def tree(self) -> MergeTree:
        """The run's merges, and those that would follow them."""
        return self._coarsening.tree()


class SmoothBlocks(SmoothSearch):
    """Blocks that retire the directions of which diffusion leaves least.

    Several rows of each block stay, so the hierarchy is a mixture of trees.
    """

    in_blocks = True

    def __init__(self, matrix: InMemory, seed: int, order: int, fill: int) -> None:
        super().__init__(matrix, np.random.default_rng(seed))
        self.order = order
        self._seed = seed
        self._blocks = _RoughestDirections(order, fill)
        loads = abs(self.affinity.weights).sum(axis=1) / self.smooth**2
        time_step = 1 / (2 * loads.max() or 1)
        spreading = rescaled(self.affinity.weights, 1 / self.smooth, time_step)
        self._operator: Searchable = SparseActive.of(sp.csr_array(spreading + sp.diags_array(1 - time_step * loads)))

    def propose(self, active: Searchable, quota: Quota) -> Step:
        self._operator = self._operator.repacked(self._blocks.fill)
        self._blocks.smooth = self.smooth
        return self._blocks.propose(self._operator, Quota(quota.most, quota.most))

    def accept(self, step: Step) -> None:
        self._operator, kept = self._operator.after(step)
        step.rotations.apply(self.smooth)
        self.smooth = self.smooth[kept]

    def tree(self) -> MergeTree:
        return DiffusionCoarsening(self.affinity.weights, np.random.default_rng(self._seed)).tree()


class _RoughestDirections(Blocks):
    """On a diffusion operator N: the cost of a direction v is `vᵀNv`, and far more if it meets the smooth vector."""

    smooth: Floats

    def propose_within(self, active: Searchable, quota: Quota, width: int) -> Step:
        def price(batch: Groups) -> Bases:
            inner = active.blocks(batch).inner
            smooth = np.zeros(inner.shape[:2])
            smooth[batch.filled(batch.width)] = self.smooth[batch.members]
            smooth *= np.sqrt(PENALTY * batch.sizes / (np.square(smooth).sum(axis=1) + TINY))[:, None]
            return by_size(batch, np.zeros_like(inner), inner + smooth[:, :, None] * smooth[:, None, :], spectral_bases)

        return self.retire_cheapest(neighbourhoods(active, width, None), price, quota)
