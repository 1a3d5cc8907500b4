"""What the first levels leave to the rest of the engine."""

from dataclasses import dataclass

import numpy as np

from mmfcli.active.interface import Step
from mmfcli.factors import packing
from mmfcli.runtime.arrays import Array, Floats, Ints

# Gram matrices show no smaller relative error than this.
LEAST_TOL = 2e-7


@dataclass(frozen=True)
class Reduction:
    """Some levels, and the matrix of the rows that they leave. Errors are squared, and as the search saw them."""

    steps: list[Step]
    discards: list[float]
    diagonal: Floats  # of H, in the rows that have retired
    rows: Ints  # rising
    core: Array
    squared_norm: float

    @property
    def rotation_bytes(self) -> int:
        n = len(self.diagonal)
        order = max((int(step.rotations.sizes.max(initial=0)) for step in self.steps), default=0)
        support = sum(len(step.rotations.support) for step in self.steps)
        count = sum(len(step.rotations) for step in self.steps)
        values = sum(len(step.rotations.values) for step in self.steps)
        return int(packing.rotation_bytes(n, order, support=support, count=count, values=values))

    @property
    def stored_bytes(self) -> int:
        """Of the rotations and the core."""
        entries = self.core.size if isinstance(self.core, np.ndarray) else self.core.nnz
        return self.rotation_bytes + packing.core_bytes(len(self.rows), entries)
