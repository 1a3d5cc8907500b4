"""Choosing the Krylov method and the preconditioner for a system, and changing them when they fail."""

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Flags, Floats
from mmfcli.solvers import krylov
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import RowSums, Sparse
from mmfcli.solvers.multigrid.cycle import Multigrid
from mmfcli.solvers.null_space import Constants
from mmfcli.solvers.trials import Trial, trials_for

# Below this share of `|p|ᵀ |A| |p|`, a negative `pᵀAp` is rounding in a null vector.
ROUNDED_CURVATURE = 1e-13
# The incomplete LU factors drop entries below this share, and have at most this many times A's entries.
# Benchmark: systems.
LU_DROP = 1e-6
LU_FILL = 30


def row_weights(sums: RowSums) -> Floats:
    """The weights that give each row's absolute values a sum of 1, unless they are all zero."""
    return 1 / np.where(sums.absolute > 0, sums.absolute, 1)


class SymmetricSolver:
    """Conjugate gradients, with each trial while it is quick and then with multigrid.

    Once the matrix shows a negative eigenvalue, MINRES.
    """

    takes_columns = True

    def __init__(self, a: Sparse, constants: Constants | None, near_null: Floats | None) -> None:
        self.a = a
        self.constants = constants
        self.near_null = near_null
        self.stage: Trial | Multigrid
        if a.has_indefinite_diagonal:
            self.stage = Multigrid(a, near_null, definite=False)
        else:
            self._trials = trials_for(a, has_near_null=near_null is not None)
            self.stage = next(self._trials)

    @property
    def method(self) -> str:
        return "cg" if isinstance(self.stage, Trial) or self.stage.definite else "minres"

    @property
    def preconditioner(self) -> str:
        return self.stage.name

    def solve(self, b: Floats, done: krylov.Monitor) -> Floats:
        if self.method == "minres":
            return krylov.minres(self.a.times, self._precondition, b, done)
        try:
            if isinstance(self.stage, Trial):
                return self._try(self.stage, b, done)
            return krylov.conjugate_gradients(self.a.times, self._precondition, b, done)
        except krylov.NotDefinite as found:
            p = found.direction
            rounding = ROUNDED_CURVATURE * columns.dots(abs(p), self.a.absolute_times(abs(p)))
            if not (columns.dots(p, self.a.times(p)) < -rounding).any():
                return found.x
        self.stage = Multigrid(self.a, self.near_null, definite=False)
        return self.solve(b, done)

    def _try(self, trial: Trial, b: Floats, done: krylov.Monitor) -> Floats:
        """If the trial fails, the next stage goes on from where it stopped."""

        def done_or_slow(residual: Floats) -> Flags | bool:
            is_done = done(residual)
            return trial.gives_up(residual, is_done) or is_done

        trial.start(b)
        x = krylov.conjugate_gradients(self.a.times, self._precondition, b, done_or_slow)
        if trial.has_failed:
            self.strengthen()
            x += self.solve(b - self.a.times(x), done)
        return x

    def strengthen(self) -> bool:
        """Turn from a trial to the next, or to multigrid. Returns whether there was one."""
        if not isinstance(self.stage, Trial):
            return False
        self.stage = next(self._trials, None) or Multigrid(self.a, self.near_null)
        return True

    def _precondition(self, residual: Floats) -> Floats:
        if self.constants is None:
            return self.stage.apply(residual)
        return self.constants.removed_from(self.stage.apply(self.constants.removed_from(residual)))


class GeneralSolver:
    """GMRES on rows of equal size, with the multigrid cycle of the symmetric part, or else incomplete LU factors."""

    method = "gmres"
    takes_columns = False  # most of its work is on each column's own basis

    def __init__(self, a: Sparse, near_null: Floats | None) -> None:
        memory.require(8 * krylov.RESTART * a.n, "GMRES")
        self.a = a.matrix
        self.times = a.times
        self.weights = row_weights(a.sums)
        self.preconditioner = "multigrid"
        self._tried_lu = False
        multigrid = Multigrid(Sparse(sp.csr_array((self.a + self.a.T) / 2)), near_null)
        self._precondition: krylov.Operator = lambda residual: multigrid.apply(residual / self.weights)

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
