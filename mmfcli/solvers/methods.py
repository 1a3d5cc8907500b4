"""Choosing the Krylov method and the preconditioner for a system, and changing them when they fail."""

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats
from mmfcli.solvers import krylov
from mmfcli.solvers.multigrid import Multigrid
from mmfcli.solvers.null_space import Constants

# Below this share of `|p|ᵀ |A| |p|`, a negative `pᵀAp` is rounding in a null vector.
ROUNDED_CURVATURE = 1e-13
# The incomplete LU factors drop entries below this share, and have at most this many times A's entries.
# Benchmark: systems.
LU_DROP = 1e-6
LU_FILL = 30


def row_weights(a: sp.csr_array) -> Floats:
    """The weights that give each row's absolute values a sum of 1, unless they are all zero."""
    sums = sp.csr_array((abs(a.data), a.indices, a.indptr), a.shape) @ np.ones(a.shape[1])
    return 1 / np.where(sums > 0, sums, 1)


class SymmetricSolver:
    """Conjugate gradients, until the matrix shows a negative eigenvalue; then MINRES."""

    preconditioner = "multigrid"

    def __init__(self, a: sp.csr_array, times: krylov.Operator, constants: Constants | None) -> None:
        self.a = a
        self.times = times
        self.constants = constants
        self.multigrid = Multigrid(a)

    @property
    def method(self) -> str:
        return "cg" if self.multigrid.definite else "minres"

    def solve(self, b: Floats, done: krylov.Monitor) -> Floats:
        if self.multigrid.definite:
            try:
                return krylov.conjugate_gradients(self.times, self._precondition, b, done)
            except krylov.NotDefinite as found:
                p = found.direction
                if not p @ self.times(p) < -ROUNDED_CURVATURE * (abs(p) @ (abs(self.a) @ abs(p))):
                    return found.x
            self.multigrid = Multigrid(self.a, definite=False)
        return krylov.minres(self.times, self._precondition, b, done)

    def strengthen(self) -> bool:
        """There is nothing stronger to turn to."""
        return False

    def _precondition(self, residual: Floats) -> Floats:
        if self.constants is None:
            return self.multigrid.cycle(residual)
        return self.constants.removed_from(self.multigrid.cycle(self.constants.removed_from(residual)))


class GeneralSolver:
    """GMRES on rows of equal size, with the multigrid cycle of the symmetric part, or else incomplete LU factors."""

    method = "gmres"

    def __init__(self, a: sp.csr_array, times: krylov.Operator) -> None:
        memory.require(8 * krylov.RESTART * a.shape[0], "GMRES")
        self.a = a
        self.times = times
        self.weights = row_weights(a)
        self.preconditioner = "multigrid"
        self._tried_lu = False
        multigrid = Multigrid(sp.csr_array((a + a.T) / 2))
        self._precondition: krylov.Operator = lambda residual: multigrid.cycle(residual / self.weights)

    def solve(self, b: Floats, done: krylov.Monitor) -> Floats:
        return krylov.gmres(
            lambda x: self.weights * self.times(x),
            self._precondition,
            self.weights * b,
            lambda residual: done(residual / self.weights),
        )

    def strengthen(self) -> bool:
        """Turn to incomplete LU factors, once. Returns whether they could be had."""
        from scipy.sparse.linalg import spilu

        if self._tried_lu or not memory.fits(2 * 12 * LU_FILL * self.a.nnz):
            return False
        self._tried_lu = True
        try:
            factors = spilu(sp.csc_array(sp.diags_array(self.weights) @ self.a), LU_DROP, LU_FILL)
        except RuntimeError:  # a pivot is exactly zero
            return False
        self._precondition = factors.solve
        self.preconditioner = "incomplete-lu"
        return True
