"""Iterative refinement: correcting x, by a Krylov method, until its true residual is small."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError
from mmfcli.matrices.in_memory import InMemory
from mmfcli.runtime.arrays import Flags, Floats
from mmfcli.solvers.balancing import as_it_is, balanced
from mmfcli.solvers.columns import norms, zeros_like
from mmfcli.solvers.krylov import ROUNDING
from mmfcli.solvers.methods import GeneralSolver, SymmetricSolver, row_weights
from mmfcli.solvers.multigrid.cycle import as_sparse
from mmfcli.solvers.null_space import constant_null_vectors
from mmfcli.solvers.products import Sparse

# A Krylov method's own residual drifts from the true one, so it aims this far below the tolerance, and
# is never trusted for a greater reduction than the second figure before the true residual is taken.
MARGIN = 0.85
DEEPEST_REDUCTION = 1e-12
# At the limit of rounding, x is the answer if one more correction moves it by less than this share. In a singular
# system, it keeps moving.
SETTLED = 1e-3
# A pass that leaves more than the first share of the residual is slow, and more than the second is idle.
# Benchmark: systems.
SLOW_PASS = 0.01
IDLE_PASS = 0.95
MOST_IDLE_PASSES = 3


class Refined(NamedTuple):
    x: Floats
    converged: bool
    iterations: int


class System:
    """A matrix in its unit, with all that is worked out once for any right-hand side."""

    def __init__(self, matrix: InMemory, near_null: Floats | None) -> None:
        self.given = self.a = as_sparse(matrix)
        self.constants = constant_null_vectors(self.given, matrix.precision)
        if self.constants and self.constants.row_sums.any():
            # A Laplacian in low precision stands for the one whose rows sum to zero exactly.
            self.a = Sparse(self.given.matrix - sp.diags_array(self.constants.row_sums))
        self.weights = row_weights(self.a)
        self.balanced = as_it_is(self.a) if matrix.is_symmetric else balanced(self.a.matrix, matrix.precision)
        rewritten = self.balanced.matrix
        # These null vectors of the transpose are what a right-hand side must be orthogonal to.
        self.left_constants = self.constants
        if self.constants and not matrix.is_symmetric:
            self.left_constants = constant_null_vectors(Sparse(sp.csr_array(rewritten.matrix.T)), matrix.precision)
        times = matrix.values.__matmul__ if rewritten is self.given and not matrix.is_sparse else rewritten.times
        self.solver: SymmetricSolver | GeneralSolver
        if self.balanced.symmetric:
            self.solver = SymmetricSolver(rewritten, times, self.constants, near_null)
        else:
            self.solver = GeneralSolver(rewritten, times, near_null)

    def within_range(self, b: Floats, slack: float) -> Floats:
        """b without its part that a Laplacian cannot reach, which must be less than this share of it."""
        if self.left_constants is None:
            return b
        side = self.balanced.right_side(b)
        unreachable = self.balanced.original_residual(side - self.left_constants.removed_from(side))
        if (norms(unreachable) > slack * norms(b)).any():
            raise MMFError(
                "there is no solution: the matrix is singular as a graph Laplacian is, so the right-hand side "
                "must sum to zero on each connected component"
            )
        return b - unreachable

    def refined(self, b: Floats, tol: float, limit: int, watch: Callable[[float], None]) -> Refined:
        """Solve for a vector or `LANES` columns in at most `limit` iterations. `watch` is told each worst residual.

        The residual is measured twice, as it is and with rows of equal size. By the first measure alone,
        a few huge rows, such as boundary values set by penalty, would hide the error in all others.
        """
        units = np.array([norms(b), norms(b, self.weights)])
        iterations = idle_passes = 0

        def sizes(residual: Floats) -> Floats:
            return np.array([norms(residual), norms(residual, self.weights)]) / units

        def done(goals: Floats, balanced_residual: Floats) -> Flags | bool:
            nonlocal iterations
            iterations += 1
            residual = self.balanced.original_residual(balanced_residual)
            reached = norms(residual) / units[0]
            if (reached <= goals).any():
                reached = sizes(residual).max(axis=0)
            worst = reached.max()
            watch(worst)
            return iterations >= limit or not worst < np.inf or reached <= goals

        x = best = zeros_like(b)
        residual = b
        measured = np.ones_like(units)
        least = 1.0
        while iterations < limit and idle_passes < MOST_IDLE_PASSES:
            goals = np.maximum(MARGIN * tol, DEEPEST_REDUCTION * measured.max(axis=0))
            correction = self.solver.solve(self.balanced.right_side(residual), partial(done, goals))
            x = self.constants.removed_from(x + correction) if self.constants else x + correction
            residual = b - self.a.times(x)
            measured = sizes(residual)
            size = measured.max()
            if size <= tol:
                return Refined(x, True, iterations)
            rounding = ROUNDING * sizes(abs(self.a.matrix) @ abs(x) + abs(b))
            at_the_limit = (measured <= np.maximum(tol, rounding)).all()
            is_settled = (measured <= tol) | (norms(correction) <= SETTLED * norms(x))
            if at_the_limit and iterations < limit and is_settled.all():
                return Refined(x, True, iterations)

            is_slow = not size <= SLOW_PASS * least
            idle_passes = 0 if size <= IDLE_PASS * least else idle_passes + 1
            if is_slow and not at_the_limit and iterations < limit and self.solver.strengthen():
                idle_passes = 0
            if size < least:
                best = x
                least = size
            if not np.isfinite(size):
                x = best
                residual = b - self.a.times(x)
                measured = sizes(residual)
        return Refined(best, False, iterations)
