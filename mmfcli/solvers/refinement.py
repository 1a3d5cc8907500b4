"""Iterative refinement: correcting x, by a Krylov method, until its true residual is small."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError
from mmfcli.matrices.in_memory import InMemory
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Flags, Floats
from mmfcli.solvers.algebra.columns import norms, zeros_like
from mmfcli.solvers.algebra.sparse import Sparse
from mmfcli.solvers.balancing import Balanced, as_it_is, balanced
from mmfcli.solvers.dense import Dense, DirectSolver
from mmfcli.solvers.inputs import as_sparse
from mmfcli.solvers.krylov import ROUNDING
from mmfcli.solvers.methods import GeneralSolver, SymmetricSolver, row_weights
from mmfcli.solvers.null_space import Constants, constant_null_vectors, grounded_rows

# A Krylov method's own residual drifts from the true one, so it aims this far below the tolerance, and
# is never trusted for a greater reduction than the second figure before the true residual is taken.
MARGIN = 0.85
DEEPEST_REDUCTION = 1e-12
# At the limit of rounding, x is the answer if one more correction moves it by less than this share. In a singular
# system, it keeps moving.
SETTLED = 1e-3
# With rows of equal size, a residual above this may be a part of b that has no solution. The matrix is then probed with
# a random right-hand side, of which a singular one would leave about 1/√n. It may leave PROBE_TOL times that.
INNOCENT = 1e-10
PROBE_TOL = 1e-3
# A pass that leaves more than the first share of the residual is slow, and more than the second is idle.
# Benchmark: systems.
SLOW_PASS = 0.01
IDLE_PASS = 0.95
MOST_IDLE_PASSES = 3


class Refined(NamedTuple):
    x: Floats
    converged: bool
    iterations: int


@dataclass(frozen=True)
class System:
    """A matrix in its unit, with all that is worked out once for any right-hand side."""

    a: Sparse | Dense
    weights: Floats  # that give its rows one size
    balanced: Balanced
    solver: SymmetricSolver | GeneralSolver | DirectSolver
    constants: Constants | None = None
    left_constants: Constants | None = None  # null vectors of the transpose, to which a right-hand side is orthogonal

    @classmethod
    def iterative(cls, matrix: InMemory, near_null: Floats | None) -> Self:
        a = given = as_sparse(matrix)
        constants = left_constants = constant_null_vectors(given, matrix.precision)
        if constants and constants.row_sums.any():
            # A Laplacian in low precision stands for the one whose rows sum to zero exactly.
            a = Sparse(given.matrix - sp.diags_array(constants.row_sums))
        rewritten, balancing = as_it_is(a) if matrix.is_symmetric else balanced(a.matrix, matrix.precision)
        if constants and not matrix.is_symmetric:
            left_constants = constant_null_vectors(Sparse(sp.csr_array(rewritten.matrix.T)), matrix.precision)
        solver: SymmetricSolver | GeneralSolver
        if balancing.symmetric:
            solver = SymmetricSolver(rewritten, constants, near_null)
        else:
            solver = GeneralSolver(rewritten, near_null)
        return cls(a, row_weights(a.sums), balancing, solver, constants, left_constants)

    @classmethod
    def direct(cls, matrix: InMemory) -> Self | None:
        """None unless the matrix is dense, and not singular, as a Laplacian is within its precision."""
        if not isinstance(matrix.values, np.ndarray):
            return None
        a = Dense(matrix.values)
        is_grounded = grounded_rows(a.sums, a.n, matrix.precision).all()
        if not is_grounded and constant_null_vectors(as_sparse(matrix), matrix.precision):
            return None
        memory.require(a.matrix.nbytes, "the LU factors")
        weights = row_weights(a.sums)
        solver = DirectSolver(a, weights)
        return None if solver.is_singular else cls(a, weights, Balanced(matrix.is_symmetric), solver)

    def within_range(self, b: Floats, slack: float) -> Floats:
        """b without its part that a Laplacian cannot reach, which must be less than this share of it."""
        if self.left_constants is None:
            return b
        unreachable = self._unreachable(b)
        if (norms(unreachable) > slack * norms(b)).any():
            empty = np.flatnonzero((self.a.sums.absolute == 0) & b.reshape(len(b), -1).any(axis=1))
            raise MMFError(
                f"there is no solution: row {empty[0] + 1:,} of the matrix is empty, but not of the right-hand side"
                if len(empty)
                else "there is no solution: within rounding, the matrix is singular as a graph Laplacian is, so the "
                "right-hand side must sum to zero on each connected component"
            )
        return b - unreachable

    def _unreachable(self, b: Floats) -> Floats:
        if self.left_constants is None:
            return zeros_like(b)
        side = self.balanced.right_side(b)
        return self.balanced.original_residual(side - self.left_constants.removed_from(side))

    def refined(
        self, b: Floats, tol: float, limit: int, watch: Callable[[float], None], allows_rounding: bool = True
    ) -> Refined:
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
            at_the_limit = (measured <= np.maximum(tol, sizes(self._rounding_of(x, b)))).all()
            is_settled = ((measured <= tol) | (norms(correction) <= SETTLED * norms(x))).all()
            if allows_rounding and at_the_limit and is_settled and iterations < limit:
                if measured[1].max() <= max(tol, INNOCENT) or self._solves_any_side(limit):
                    return Refined(x, True, iterations)
                break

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

    def _rounding_of(self, x: Floats, b: Floats) -> Floats:
        """What rounding leaves of a residual. Its sum over a singular component is spread over all the rows."""
        terms = self.a.absolute_times(abs(x)) + abs(b)
        spread = 0.0 if self.constants is None else terms - self.constants.removed_from(terms)
        return ROUNDING * (terms + spread)

    def _solves_any_side(self, limit: int) -> bool:
        """If a singular system has no solution, x can grow until its rounding hides the residual."""
        b = np.random.default_rng(0).standard_normal(self.a.n) / self.weights
        tol = PROBE_TOL / np.sqrt(self.a.n)
        return self.refined(b - self._unreachable(b), tol, limit, lambda _: None, allows_rounding=False).converged
