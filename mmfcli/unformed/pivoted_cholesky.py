"""Randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber 2022).

`K = L Lᵀ + R`, and R is semidefinite. Its diagonal is known for every row, and pivots are drawn in
proportion to it, so a direction that weighs much in R cannot hide, as it can from a uniform sample.
"""

import numpy as np

from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_finite_sample, safe_exponent, scaled
from mmfcli.runtime.arrays import Floats, squared_rows


class PartialCholesky:
    """`rows` is Lᵀ, for K divided by `2^exponent`. A residual below `rounding` times its row's diagonal is none."""

    def __init__(self, kernel: Matrix, rounding: float, capacity: int) -> None:
        diagonal = np.maximum(kernel.diagonal(), 0)
        require_finite_sample(diagonal)
        self.kernel = kernel
        self.rounding = rounding
        self.exponent = safe_exponent(diagonal)
        self.diagonal = np.ldexp(diagonal, -self.exponent)
        self.left = self.diagonal.copy()  # R's diagonal
        self._rows = np.empty((capacity, kernel.n))
        self._count = 0

    @property
    def rows(self) -> Floats:
        return self._rows[: self._count]

    def reserve(self, count: int) -> None:
        """Make way for this many more rows."""
        rows = np.empty((self._count + count, self.kernel.n))
        rows[: self._count] = self.rows
        self._rows = rows

    def extend(self, draws: int, rng: np.random.Generator) -> float:
        """Add the columns of so many draws. Returns their estimate of `‖K‖² − ‖L Lᵀ‖²` for L as it was."""
        cumulative = np.cumsum(self.left)
        drawn = np.searchsorted(cumulative, rng.random(draws) * cumulative[-1], side="right")
        pivots, repeats = np.unique(drawn, return_counts=True)
        residual = scaled(self.kernel.rows(pivots), -self.exponent)
        approximated = self.rows[:, pivots].T @ self.rows
        missed = (squared_rows(residual) - squared_rows(approximated)) * cumulative[-1] / self.left[pivots]
        residual -= approximated

        scale = self.diagonal[pivots] ** -0.5
        values, vectors = np.linalg.eigh(residual[:, pivots] * scale * scale[:, None])
        kept = values > self.rounding / 2
        fresh = (vectors[:, kept] / np.sqrt(values[kept])).T * scale @ residual
        self._rows[self._count : self._count + len(fresh)] = fresh
        self._count += len(fresh)
        self.left -= squared_rows(fresh.T)
        self.left[pivots] = 0
        self.left[self.left <= self.rounding * self.diagonal] = 0
        return float(missed @ repeats) / draws
