"""Solving a linear system with the matrix as it was given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import scipy.sparse as sp

from mmfcli.errors import MMFError, OptionError, option
from mmfcli.matrices.conversion import MatrixLike, square, symmetric
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.kernels.functions import Radial
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.symmetry import widest_gap
from mmfcli.matrices.validation import scaled
from mmfcli.matrices.vectors import ByNode, VectorsLike, real_vectors
from mmfcli.options import MAX_ITERATIONS, integer, require_finite_option
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import blas_threads, workers
from mmfcli.solvers.algebra.columns import norms
from mmfcli.solvers.inputs import near_null_vectors
from mmfcli.solvers.refinement import Refined, System
from mmfcli.solvers.right_sides import solve_columns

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
    method: str  # "cg", "minres", "gmres" or "direct"
    # "diagonal", "incomplete-cholesky", "multigrid", "incomplete-lu" or "lu"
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

    >>> solve([[2, 1], [1, 2]], [3, 3]).x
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

        x, outcome = solve_columns(solver, sides.reshape(matrix.n, -1), tol, tell)
    return Solution(
        x=x.reshape(sides.shape),
        converged=outcome.converged,
        residual=outcome.residual,
        iterations=outcome.iterations,
        method=solver.method,
        preconditioner=solver.preconditioner,
        limited_by_rounding=outcome.converged and outcome.residual > tol,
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
        self.matrix = matrix
        self.system = System.direct(matrix) or System.iterative(matrix, near_null)
        self.exponent = matrix.exponent
        self.tol = tol
        self.limit = limit

    @property
    def takes_columns(self) -> bool:
        return self.system.solver.takes_columns

    @property
    def method(self) -> str:
        return self.system.solver.method

    @property
    def preconditioner(self) -> str:
        return self.system.solver.preconditioner

    def solve(self, b: Floats, precision: float, watch: Callable[[float], None]) -> tuple[Refined, Floats]:
        slack = max(self.tol / 2, ROUNDED_SUM * max(precision, self.matrix.precision))
        refined = self.system.refined(self.system.within_range(b, slack), self.tol, self.limit, watch)
        return refined, b - self.matrix.values @ refined.x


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
