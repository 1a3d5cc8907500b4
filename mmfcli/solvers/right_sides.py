"""Solving for any number of right-hand sides, each in its own unit, and `LANES` of them at a time."""

from collections.abc import Callable
from functools import partial
from math import log
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.matrices.validation import precision_of, safe_exponent
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import TINY, Floats, Ints
from mmfcli.runtime.lanes import LANES
from mmfcli.runtime.progress import Progress
from mmfcli.solvers.algebra.columns import norms
from mmfcli.solvers.refinement import Refined

# Columns share their passes if at least this many are left. That takes the second figure in bytes for each row.
# Benchmark: columns.
FEWEST_SHARING = 4
SHARING_BYTES = 1000


class Solver(Protocol):
    exponent: int  # of the matrix's unit

    @property
    def takes_columns(self) -> bool: ...

    def solve(self, b: Floats, precision: float, watch: Callable[[float], None]) -> tuple[Refined, Floats]:
        """The solution and its residual. `watch` is told each iteration's relative residual."""


class Outcome(NamedTuple):
    """The worst figures of some columns."""

    converged: bool
    residual: float
    iterations: int


def solve_columns(solver: Solver, sides: NDArray[Any], tol: float, tell: Progress) -> tuple[Floats, Outcome]:
    columns = np.flatnonzero(sides.any(axis=0)).tolist()
    shares_passes = solver.takes_columns and len(columns) >= FEWEST_SHARING and memory.fits(SHARING_BYTES * len(sides))
    batches = _batches(columns, shares_passes)

    def watch(finished: int, residual: float) -> None:
        share = min(1.0, max(0.0, log(residual + TINY) / log(tol)))
        tell("Solving", (finished + share) / len(batches))

    x = np.zeros(sides.shape)
    outcomes = [Outcome(True, 0.0, 0)]
    for finished, batch in enumerate(batches):
        x[:, batch], outcome = _solved(solver, sides.take(batch, axis=1), partial(watch, finished))
        outcomes.append(outcome)
    converged, residuals, iterations = zip(*outcomes, strict=True)
    return x, Outcome(all(converged), max(residuals), max(iterations))


def _batches(columns: list[int], shares_passes: bool) -> list[list[int]]:
    """Runs of `LANES` columns, of which the last is filled up with repeats, and then single ones."""
    first_single = 0
    batches = []
    while shares_passes and len(columns) - first_single >= FEWEST_SHARING:
        batches.append((columns[first_single : first_single + LANES] * LANES)[:LANES])
        first_single += LANES
    return batches + [[column] for column in columns[first_single:]]


def _solved(solver: Solver, given: NDArray[Any], watch: Callable[[float], None]) -> tuple[Floats, Outcome]:
    exponents = np.array([safe_exponent(column) for column in given.T])
    b = _times_two_to(-exponents, given.astype(np.float64, order="C", copy=False))
    if b.shape[1] == 1:
        b = b.ravel()
    with np.errstate(all="ignore"):  # a singular system may overflow, and then does not converge
        refined, residual = solver.solve(b, precision_of(given.dtype), watch)
        x = _times_two_to(exponents - solver.exponent, refined.x.reshape(given.shape))
    if not np.isfinite(x).all():
        raise MMFError("the solution is too large for float64; scale the right-hand side down")
    return x, Outcome(refined.converged, float((norms(residual) / norms(b)).max()), refined.iterations)


def _times_two_to(exponents: Ints, columns: Floats) -> Floats:
    return np.ldexp(columns, exponents) if exponents.any() else columns
