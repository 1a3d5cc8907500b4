"""Solving with the matrix as it was given, by iterative refinement around a Krylov method."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm

from mmfcli.errors import MMFError, OptionError
from mmfcli.matrices.in_memory import Intake, take_in_square
from mmfcli.matrices.symmetry import asymmetry
from mmfcli.matrices.validation import precision_of, real_vectors, safe_exponent
from mmfcli.options import whole
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.threads import workers
from mmfcli.solvers.balancing import as_it_is, balanced
from mmfcli.solvers.methods import GeneralSolver, SymmetricSolver, row_weights
from mmfcli.solvers.multigrid import as_sparse
from mmfcli.solvers.null_space import constant_null_vectors

MAX_ITERATIONS = 5000
# A Krylov method's own residual drifts from the true one, so it aims this far below the tolerance, and
# is never trusted for a greater reduction than the second figure before the true residual is taken.
MARGIN = 0.85
DEEPEST_REDUCTION = 1e-12
# Computing `b − A x` rounds it by about this share of `|A| |x| + |b|`.
ROUNDING = 2.0**-51
# At that limit, x is the answer if one more correction moves it by less than this share. In a singular
# system, it keeps moving.
SETTLED = 1e-3
# A pass that leaves more than the first share of the residual is slow, and more than the second is idle.
SLOW_PASS = 0.01
IDLE_PASS = 0.95
MOST_IDLE_PASSES = 3


@dataclass(frozen=True)
class Solution:
    """`residual` is `‖b − A x‖ / ‖b‖` for A and b as given. With several right-hand sides, figures are the worst."""

    x: Floats = field(repr=False)
    converged: bool
    residual: float
    iterations: int
    method: str  # "cg", "minres" or "gmres"
    preconditioner: str  # "multigrid" or "incomplete-lu"
    limited_by_rounding: bool  # converged, though rounding keeps the residual above the tolerance


def solve(
    a: Any,
    b: Any,
    *,
    tol: float = 1e-8,
    max_iterations: int = MAX_ITERATIONS,
    triangular: bool = False,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Solution:
    """Solve `A x = b` for a square A, and a vector or columns b. Check `converged` on the result.

    For a graph Laplacian, x is the solution that sums to zero on each component.

    >>> solve(np.array([[2.0, 1], [1, 2]]), [3, 3]).x
    array([1., 1.])
    """
    if not 0 < tol < 1:
        raise OptionError(f"--tol must be between 0 and 1, not {tol}")
    limit, tell = whole("--max-iterations", max_iterations, 1) or 1, progress or (lambda stage, share: None)
    with workers(whole("--threads", threads, 1)):
        intake = a if isinstance(a, Intake) else take_in_square(a)
        if not intake.symmetric and not triangular and asymmetry(intake.matrix).one_triangle:
            raise MMFError(
                "only one triangle of the matrix is stored; --symmetrize mirrors it, --triangular solves it as it is"
            )
        b = real_vectors(b, intake.n)
        system = _System(intake)
        columns = b.reshape(intake.n, -1).T

        def watch(finished: int, residual: float) -> None:
            share = np.clip(np.log(residual + 1e-300) / np.log(tol), 0, 1)
            tell("Solving", (finished + share) / len(columns))

        results = [system.solve(column, tol, limit, partial(watch, number)) for number, column in enumerate(columns)]
    converged = all(result.converged for result in results)
    residual = max(result.residual for result in results)
    return Solution(
        x=np.column_stack([result.x for result in results]).reshape(b.shape),
        converged=converged,
        residual=residual,
        iterations=max(result.iterations for result in results),
        method=system.solver.method,
        preconditioner=system.solver.preconditioner,
        limited_by_rounding=converged and residual > tol,
    )


class _Result(NamedTuple):
    x: Floats
    converged: bool
    residual: float
    iterations: int


class _System:
    """A matrix, with all that is worked out once for any right-hand side."""

    def __init__(self, intake: Intake) -> None:
        self.intake = intake
        self.given = a = as_sparse(intake)
        # A Laplacian in low precision stands for the one whose rows sum to zero exactly.
        self.constants = constant_null_vectors(a, intake.precision)
        self.a = a = a - sp.diags_array(self.constants.row_sums) if self.constants else a
        self.weights = row_weights(a)
        self.balanced = as_it_is(a) if intake.symmetric else balanced(a, intake.precision)
        matrix = self.balanced.matrix
        # These null vectors of the transpose are what a right-hand side must be orthogonal to.
        self.left_constants = self.constants
        if self.constants and not intake.symmetric:
            self.left_constants = constant_null_vectors(sp.csr_array(matrix.T), intake.precision)
        times = (intake.matrix if matrix is self.given else matrix).__matmul__
        self.solver: SymmetricSolver | GeneralSolver
        if self.balanced.symmetric:
            self.solver = SymmetricSolver(matrix, times, self.constants)
        else:
            self.solver = GeneralSolver(matrix, times)

    def solve(self, b: Floats, tol: float, limit: int, watch: Callable[[float], None]) -> _Result:
        if not b.any():
            return _Result(np.zeros(len(b)), True, 0.0, 0)
        rounding = 4 * max(precision_of(b.dtype), self.intake.precision)
        b = b.astype(np.float64)
        exponent = safe_exponent(b)
        b = np.ldexp(b, -exponent)
        with np.errstate(all="ignore"):  # a singular system may overflow, and then does not converge
            x, converged, iterations = self._refined(self._within_range(b, max(tol / 2, rounding)), tol, limit, watch)
        residual = float(norm(b - self.given @ x) / norm(b))
        exponent -= self.intake.exponent
        if np.frexp(abs(x).max())[1] + exponent > 1024:
            raise MMFError("the solution is too large for float64; scale the right-hand side down")
        return _Result(np.ldexp(x, exponent), converged, residual, iterations)

    def _within_range(self, b: Floats, slack: float) -> Floats:
        """b without its part that a Laplacian cannot reach, which must be less than this share of it."""
        if self.left_constants is None:
            return b
        weighted = self.balanced.right_side(b)
        unreachable = (weighted - self.left_constants.removed_from(weighted)) / self.balanced.weights
        if norm(unreachable) > slack * norm(b):
            raise MMFError(
                "there is no solution: the matrix is singular as a graph Laplacian is, so the right-hand side "
                "must sum to zero on each connected component"
            )
        return b - unreachable

    def _refined(self, b: Floats, tol: float, limit: int, watch: Callable[[float], None]) -> tuple[Floats, bool, int]:
        """Correct x until its true residual is small. Returns x, whether it converged, and the iterations.

        The residual is measured twice, as it is and with rows of equal size. By the first measure alone,
        a few huge rows, such as boundary values set by penalty, would hide the error in all others.
        """
        units = np.array([norm(b), norm(self.weights * b)])
        iterations = idle_passes = 0

        def sizes(residual: Floats) -> Floats:
            return np.array([norm(residual), norm(self.weights * residual)]) / units

        def done(goal: float, balanced_residual: Floats) -> bool:
            nonlocal iterations
            iterations += 1
            size = sizes(balanced_residual / self.balanced.weights).max()
            watch(size)
            return not goal < size < np.inf or iterations >= limit

        x = best = np.zeros(len(b))
        residual = b
        size = least = 1.0
        while iterations < limit and idle_passes < MOST_IDLE_PASSES:
            goal = max(MARGIN * tol, DEEPEST_REDUCTION * size)
            correction = self.solver.solve(self.balanced.right_side(residual), partial(done, goal))
            x = self.constants.removed_from(x + correction) if self.constants else x + correction
            residual = b - self.a @ x
            measured = sizes(residual)
            size = measured.max()
            if size <= tol:
                return x, True, iterations
            rounding = ROUNDING * sizes(abs(self.a) @ abs(x) + abs(b))
            at_the_limit = (measured <= np.maximum(tol, rounding)).all()
            if at_the_limit and iterations < limit and norm(correction) <= SETTLED * norm(x):
                return x, True, iterations
            is_slow = not size <= SLOW_PASS * least
            idle_passes = 0 if size <= IDLE_PASS * least else idle_passes + 1
            if size < least:
                best = x
                least = size
            if is_slow and not at_the_limit and self.solver.strengthen():
                idle_passes = 0
            if not np.isfinite(size):
                x = best
                residual = b - self.a @ x
                size = least
        return best, False, iterations
