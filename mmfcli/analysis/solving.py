"""Solving with the original matrix, by SciPy's Krylov methods and the multigrid cycle."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse.linalg import cg, minres

from mmfcli.analysis.graphs import components_of
from mmfcli.analysis.multigrid import Multigrid, as_sparse
from mmfcli.engine.arrays import Floats, Matrix
from mmfcli.engine.checks import real_vectors, safe_exponent
from mmfcli.engine.intake import Intake, take_in
from mmfcli.engine.threads import workers
from mmfcli.errors import MMFError, OptionError
from mmfcli.options import whole

MAX_ITERATIONS = 5000


@dataclass(frozen=True)
class Solution:
    """`residual` is the true `‖b − A x‖ / ‖b‖`. With several right-hand sides, figures are the worst."""

    x: Floats = field(repr=False)
    converged: bool
    residual: float
    iterations: int
    method: str  # "cg" or "minres"


def solve(
    a: Any,
    b: Any,
    *,
    tol: float = 1e-8,
    max_iterations: int = MAX_ITERATIONS,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Solution:
    """Solve `A x = b` for a symmetric A, and a vector or columns b. Check `converged` on the result.

    For a graph Laplacian, x is the solution that sums to zero on each component.

    >>> solve(np.array([[2.0, 1], [1, 2]]), [3, 3]).x
    array([1., 1.])
    """
    if not 0 < tol < 1:
        raise OptionError(f"--tol must be between 0 and 1, not {tol}")
    limit, tell = whole("--max-iterations", max_iterations, 1) or 1, progress or (lambda stage, share: None)
    with workers(whole("--threads", threads, 1)):
        intake = a if isinstance(a, Intake) else take_in(a)
        b = real_vectors(b, intake.n)
        # A negative definite system is a positive definite one in disguise.
        sign = -1.0 if intake.matrix.diagonal().max() <= 0 and intake.matrix.diagonal().any() else 1.0
        matrix, sparse = (form if sign > 0 else -form for form in (intake.matrix, as_sparse(intake)))
        cycle, centred = Multigrid(sparse), _centring(sparse)
        x, residuals, counts = np.zeros(b.shape).reshape(intake.n, -1), [0.0], [0]
        for number, column in enumerate(b.reshape(intake.n, -1).T):
            if not column.any():
                continue
            exponent = safe_exponent(column)
            rhs = sign * np.ldexp(column, -exponent)
            if np.linalg.norm(rhs - centred(rhs)) > tol * np.linalg.norm(rhs):
                raise MMFError(
                    "there is no solution: the matrix is singular as a graph Laplacian is, so the right-hand side "
                    "must sum to zero on each connected component"
                )

            def watch(residual: float, done: int = number) -> None:
                tell("Solving", (done + np.clip(np.log(residual + 1e-300) / np.log(tol), 0, 1)) / x.shape[1])

            found, count = _iterated(matrix, centred(rhs), cycle, tol, limit, watch)
            if cycle.definite and count < limit and _residual(matrix, found, rhs) > max(tol, 1e-6):
                cycle = Multigrid(sparse, definite=False)
                found, more = _iterated(matrix, centred(rhs), cycle, tol, limit - count, watch)
                count += more
            found = centred(found)
            if np.frexp(abs(found).max())[1] + exponent - intake.exponent > 1024:
                raise MMFError("the solution is too large for float64; scale the right-hand side down")
            x[:, number] = np.ldexp(found, exponent - intake.exponent)
            residuals.append(_residual(matrix, found, rhs))
            counts.append(count)
    return Solution(
        x.reshape(b.shape), max(residuals) <= tol, max(residuals), max(counts), "cg" if cycle.definite else "minres"
    )


def _residual(a: Matrix, x: Floats, b: Floats) -> float:
    return float(np.linalg.norm(b - a @ x) / np.linalg.norm(b))


def _centring(a: Any) -> Callable[[Floats], Floats]:
    """Removes a vector's mean on each component whose rows all sum to zero: that is a null vector."""
    loose = abs(a.sum(axis=1)) <= 1e-14 * abs(a.diagonal())
    if not loose.any():
        return lambda x: x
    labels = components_of(a)
    weights = (np.bincount(labels, ~loose) == 0) / np.bincount(labels)
    return (lambda x: x - (np.bincount(labels, x) * weights)[labels]) if weights.any() else lambda x: x


class _Stop(Exception):
    """Ends a Krylov method from its callback, with the iterate to keep."""


def _iterated(
    a: Matrix, b: Floats, cycle: Multigrid, tol: float, limit: int, watch: Callable[[float], None]
) -> tuple[Floats, int]:
    """Restart on the true residual, since the methods stop by estimates of it."""
    x, count, residual, energy = np.zeros(len(b)), 0, 1.0, 0.0

    def step(change: Floats) -> None:
        nonlocal count, energy
        count, before, energy = count + 1, energy, float(left @ change)
        if cycle.definite and not energy >= before * (1 - 1e-7):  # on a definite matrix it only rises
            raise _Stop(np.zeros(len(b)))
        if count % (16 if cycle.definite else 2) == 0:
            watch(reached := residual * _residual(a, change, left))
            if reached <= 0.9 * tol:
                raise _Stop(change)

    while residual > tol and count < limit:
        # SciPy's MINRES stops by tests that depend on the units, so it gets unit data and the test above.
        left, energy = b - a @ x, 0.0
        unit = 1.0 if cycle.definite else float(np.sqrt(abs(left @ (cycle @ left)))) or 1.0
        left /= unit
        method, wanted = (cg, 0.9 * tol / residual) if cycle.definite else (minres, 0)
        try:
            with np.errstate(all="ignore"):
                change = method(a, left, rtol=wanted, maxiter=limit - count, M=cycle, callback=step)[0]
        except _Stop as stop:
            change = stop.args[0]
        if not (reached := _residual(a, x + unit * change, b)) < residual:
            break
        x, residual, stalled = x + unit * change, reached, reached > 0.9 * residual
        if stalled:
            break
    return x, count
