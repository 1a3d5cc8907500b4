"""Solving a linear system with the matrix as it was given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import log
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.errors import MMFError, OptionError, option
from mmfcli.matrices.conversion import MatrixLike, square, symmetric
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.kernels.functions import Radial
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.symmetry import widest_gap
from mmfcli.matrices.validation import precision_of, safe_exponent, scaled
from mmfcli.matrices.vectors import ByNode, VectorsLike, real_vectors
from mmfcli.options import MAX_ITERATIONS, integer, require_finite_option
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import TINY, Floats, Ints
from mmfcli.runtime.lanes import LANES
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import blas_threads, workers
from mmfcli.solvers.columns import norms
from mmfcli.solvers.multigrid.cycle import near_null_vectors
from mmfcli.solvers.refinement import Refined, System

# A right-hand side of a Laplacian may miss a sum of zero by this many times its rounding, or the matrix's.
ROUNDED_SUM = 4
# Without a shift a kernel may be singular, and is formed if it has at most this many points.
LARGEST_UNSHIFTED = 5000
# Right-hand sides are solved `LANES` at a time, if there are at least this many left. That takes the second figure in
# bytes for each row. Benchmark: columns.
FEWEST_SHARING = 3
SHARING_BYTES = 1500


@dataclass(frozen=True)
class Solution(ByNode):
    """`residual` is `‖b − A x‖ / ‖b‖` for A and b as given. With several right-hand sides, figures are the worst."""

    x: Floats = field(repr=False)
    converged: bool
    residual: float
    iterations: int
    method: str  # "cg", "minres" or "gmres"
    # "diagonal", "incomplete-cholesky", "multigrid" or "incomplete-lu"
    # For a kernel: "cholesky", "mmf", "low-rank" or "vecchia"
    preconditioner: str
    limited_by_rounding: bool  # converged, though rounding keeps the residual above the tolerance

    def by_node(self) -> dict[Any, Any]:
        """Each node's unknown, or its list of unknowns."""
        return self._by_node(self.x)


def solve(
    a: MatrixLike,
    b: VectorsLike,
    *,
    shift: float = 0.0,
    near_null: VectorsLike | None = None,
    tol: float = 1e-8,
    max_iterations: int = MAX_ITERATIONS,
    symmetrize: bool = False,
    triangular: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Solution:
    """Solve `(A + shift · I) x = b`. Check `converged` on the result.

    For a graph Laplacian, x is the solution that sums to zero on each component. A radial `Kernel` is not
    formed, unless it is small or the shift is negative; with a shift, that is kernel ridge regression.

    Args:
        a: a square matrix, in any form that `as_matrix` takes.
        b: a vector or columns. A dict, pandas data or a `Matrix` with ids is matched to the rows by them.
        shift: add this to the diagonal.
        near_null: a vector or columns that A nearly annihilates, such as a body's rigid motions. They
            change how soon the solution is found, and not what it is.
        tol: the relative residual to reach, both as it is and with every row scaled to one size.
        max_iterations: give up after this many.
        symmetrize: solve with a lone triangle mirrored, or else with the average of A and its transpose.
        triangular: solve with a lone triangle as it is.
        threads: by default all cores.
        progress: called with what is being done and the share of it that is finished.

    >>> solve(np.array([[2.0, 1], [1, 2]]), [3, 3]).x
    array([1., 1.])
    """
    if not 0 < tol < 1:
        raise OptionError(f"{option('tol')} must be between 0 and 1, not {tol}")
    require_finite_option("shift", shift)
    limit = integer("max_iterations", max_iterations, 1)
    tell = progress or silent
    with workers(threads):
        matrix = a if isinstance(a, Kernel) and stays_unformed(a, shift) else _formed(a, shift, symmetrize, triangular)
        sides = real_vectors(b, matrix.n, matrix.nodes)
        tell("Building the preconditioner", 0)
        solver: _OfMatrix | _OfKernel
        if isinstance(matrix, InMemory):
            solver = _OfMatrix(matrix, near_null_vectors(near_null, matrix), tol, limit)
        elif near_null is None:
            solver = _OfKernel(matrix, shift, tol, limit)
        else:
            raise OptionError(f"{option('near_null')} does not apply to a radial kernel")

        columns = sides.reshape(matrix.n, -1)
        shares_passes = solver.takes_columns and sides.ndim == 2 and memory.fits(SHARING_BYTES * matrix.n)
        batches = _batches(np.flatnonzero(columns.any(axis=0)).tolist(), shares_passes)

        def watch(finished: int, residual: float) -> None:
            share = min(1.0, max(0.0, log(residual + TINY) / log(tol)))
            tell("Solving", (finished + share) / len(batches))

        x = np.zeros(columns.shape)
        outcomes = [_solve_into(x, batch, columns, solver, partial(watch, n)) for n, batch in enumerate(batches)]
    converged = all(outcome.converged for outcome in outcomes)
    residual = max((outcome.residual for outcome in outcomes), default=0.0)
    return Solution(
        x=x.reshape(sides.shape),
        converged=converged,
        residual=residual,
        iterations=max((outcome.iterations for outcome in outcomes), default=0),
        method=solver.method,
        preconditioner=solver.preconditioner,
        limited_by_rounding=converged and residual > tol,
        nodes=matrix.nodes,
    )


def stays_unformed(kernel: Kernel, shift: float) -> bool:
    return kernel.radial_points is not None and (shift > 0 or (shift == 0 and kernel.n > LARGEST_UNSHIFTED))


def _formed(a: MatrixLike, shift: float, symmetrize: bool, triangular: bool) -> InMemory:
    matrix = symmetric(a, symmetrize) if symmetrize else square(a)
    if not (matrix.is_symmetric or triangular) and widest_gap(matrix.values).one_triangle:
        raise MMFError(
            f"only one triangle of the matrix is stored; {option('symmetrize', True)} mirrors it, "
            f"and {option('triangular', True)} solves it as it is"
        )
    if not shift:
        return matrix
    shifted = square(scaled(matrix.values, matrix.exponent) + shift * sp.eye_array(matrix.n, format="csr"))
    shifted.nodes = matrix.nodes
    return shifted


class _OfMatrix:
    def __init__(self, matrix: InMemory, near_null: Floats | None, tol: float, limit: int) -> None:
        self.system = System(matrix, near_null)
        self.takes_columns = self.system.solver.takes_columns
        self.exponent = matrix.exponent
        self.precision = matrix.precision
        self.tol = tol
        self.limit = limit

    @property
    def method(self) -> str:
        return self.system.solver.method

    @property
    def preconditioner(self) -> str:
        return self.system.solver.preconditioner

    def solve(self, b: Floats, precision: float, watch: Callable[[float], None]) -> tuple[Refined, Floats]:
        slack = max(self.tol / 2, ROUNDED_SUM * max(precision, self.precision))
        refined = self.system.refined(self.system.within_range(b, slack), self.tol, self.limit, watch)
        return refined, b - self.system.given.matrix @ refined.x


class _OfKernel:
    method = "cg"
    exponent = 0
    takes_columns = True

    def __init__(self, kernel: Kernel, shift: float, tol: float, limit: int) -> None:
        from mmfcli.solvers.kernels.shifted import Shifted
        from mmfcli.solvers.kernels.system import KernelSystem

        assert isinstance(kernel.function, Radial) and kernel.radial_points is not None
        with blas_threads(1):
            self.system = KernelSystem(Shifted(kernel.function.formula, kernel.radial_points, float(shift)), tol)
        self.preconditioner = self.system.preconditioner.name
        self.tol = tol
        self.limit = limit

    def solve(self, b: Floats, precision: float, watch: Callable[[float], None]) -> tuple[Refined, Floats]:
        allowed = self.tol * norms(b)
        with blas_threads(1):
            solved = self.system.solve(
                b, lambda residual: (norms(residual) / allowed).max(), self.limit, lambda size: watch(size * self.tol)
            )
        return Refined(solved.x, solved.converged, solved.iterations), solved.residual


def _batches(columns: list[int], shares_passes: bool) -> list[list[int]]:
    """Runs of `LANES` columns, of which the last is filled up with repeats, and then single ones."""
    batches = []
    while shares_passes and len(columns) >= FEWEST_SHARING:
        batches.append((columns[:LANES] * LANES)[:LANES])
        columns = columns[LANES:]
    return batches + [[column] for column in columns]


class _Outcome(NamedTuple):
    converged: bool
    residual: float
    iterations: int


def _solve_into(
    x: Floats, batch: list[int], sides: NDArray[Any], solver: _OfMatrix | _OfKernel, watch: Callable[[float], None]
) -> _Outcome:
    """Fill in these columns of x, for right-hand sides of any size."""
    given = sides.take(batch, axis=1)
    exponents = np.array([safe_exponent(column) for column in given.T])
    b = _times_two_to(-exponents, given.astype(np.float64, copy=False))
    if len(batch) == 1:
        b = b.ravel()
    with np.errstate(all="ignore"):  # a singular system may overflow, and then does not converge
        refined, residual = solver.solve(b, precision_of(sides.dtype), watch)
        solved = _times_two_to(exponents - solver.exponent, refined.x.reshape(given.shape))
    if not np.isfinite(solved).all():
        raise MMFError("the solution is too large for float64; scale the right-hand side down")
    x[:, batch] = solved
    return _Outcome(refined.converged, float((norms(residual) / norms(b)).max()), refined.iterations)


def _times_two_to(exponents: Ints, columns: Floats) -> Floats:
    return np.ldexp(columns, exponents) if exponents.any() else columns
