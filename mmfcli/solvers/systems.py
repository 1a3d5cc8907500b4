"""Solving a linear system with the matrix as it was given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import log
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.linalg import norm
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
from mmfcli.runtime.arrays import TINY, Floats
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import blas_threads, workers
from mmfcli.solvers.refinement import Refined, System

# A right-hand side of a Laplacian may miss a sum of zero by this many times its rounding, or the matrix's.
ROUNDED_SUM = 4
# Without a shift a kernel may be singular, and is formed if it has at most this many points.
LARGEST_UNSHIFTED = 5000


@dataclass(frozen=True)
class Solution(ByNode):
    """`residual` is `‖b − A x‖ / ‖b‖` for A and b as given. With several right-hand sides, figures are the worst."""

    x: Floats = field(repr=False)
    converged: bool
    residual: float
    iterations: int
    method: str  # "cg", "minres" or "gmres"
    preconditioner: str  # "multigrid" or "incomplete-lu"; for a kernel "cholesky", "mmf", "low-rank" or "vecchia"
    limited_by_rounding: bool  # converged, though rounding keeps the residual above the tolerance

    def by_node(self) -> dict[Any, Any]:
        """Each node's unknown, or its list of unknowns."""
        return self._by_node(self.x)


def solve(
    a: MatrixLike,
    b: VectorsLike,
    *,
    shift: float = 0.0,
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
        columns = sides.reshape(matrix.n, -1).T
        tell("Building the preconditioner", 0)
        solver = _OfKernel(matrix, shift, tol, limit) if isinstance(matrix, Kernel) else _OfMatrix(matrix, tol, limit)

        def watch(finished: int, residual: float) -> None:
            share = min(1.0, max(0.0, log(residual + TINY) / log(tol)))
            tell("Solving", (finished + share) / len(columns))

        results = [_solved(solver, column, partial(watch, number)) for number, column in enumerate(columns)]
    converged = all(refined.converged for refined, _ in results)
    residual = max(residual for _, residual in results)
    return Solution(
        x=np.column_stack([refined.x for refined, _ in results]).reshape(sides.shape),
        converged=converged,
        residual=residual,
        iterations=max(refined.iterations for refined, _ in results),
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
    def __init__(self, matrix: InMemory, tol: float, limit: int) -> None:
        self.system = System(matrix)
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
        return refined, b - self.system.given @ refined.x


class _OfKernel:
    method = "cg"
    exponent = 0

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
        allowed = self.tol * float(norm(b))
        with blas_threads(1):
            solved = self.system.solve(
                b, lambda residual: float(norm(residual)) / allowed, self.limit, lambda size: watch(size * self.tol)
            )
        return Refined(solved.x, solved.converged, solved.iterations), solved.residual


def _solved(
    solver: _OfMatrix | _OfKernel, column: NDArray[Any], watch: Callable[[float], None]
) -> tuple[Refined, float]:
    """The solution for one right-hand side of any size, and its residual."""
    if not column.any():
        return Refined(np.zeros(len(column)), True, 0), 0.0
    exponent = safe_exponent(column)
    b = np.ldexp(column.astype(np.float64), -exponent)
    with np.errstate(all="ignore"):  # a singular system may overflow, and then does not converge
        refined, residual = solver.solve(b, precision_of(column.dtype), watch)
        x = np.ldexp(refined.x, exponent - solver.exponent)
    if not np.isfinite(x).all():
        raise MMFError("the solution is too large for float64; scale the right-hand side down")
    return refined._replace(x=x), float(norm(residual) / norm(b))
