"""Solving a linear system with the matrix as it was given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import log
from typing import Any

import numpy as np
from numpy.linalg import norm
from numpy.typing import NDArray

from mmfcli.errors import MMFError, OptionError, option
from mmfcli.matrices.conversion import MatrixLike, square, symmetric
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.symmetry import widest_gap
from mmfcli.matrices.validation import precision_of, safe_exponent
from mmfcli.matrices.vectors import ByNode, VectorsLike, real_vectors
from mmfcli.options import MAX_ITERATIONS, integer
from mmfcli.runtime.arrays import TINY, Floats
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import workers
from mmfcli.solvers.refinement import Refined, System

# A right-hand side of a Laplacian may miss a sum of zero by this many times its rounding, or the matrix's.
ROUNDED_SUM = 4


@dataclass(frozen=True)
class Solution(ByNode):
    """`residual` is `‖b − A x‖ / ‖b‖` for A and b as given. With several right-hand sides, figures are the worst."""

    x: Floats = field(repr=False)
    converged: bool
    residual: float
    iterations: int
    method: str  # "cg", "minres" or "gmres"
    preconditioner: str  # "multigrid" or "incomplete-lu"
    limited_by_rounding: bool  # converged, though rounding keeps the residual above the tolerance

    def by_node(self) -> dict[Any, Any]:
        """Each node's unknown, or its list of unknowns."""
        return self._by_node(self.x)


def solve(
    a: MatrixLike,
    b: VectorsLike,
    *,
    tol: float = 1e-8,
    max_iterations: int = MAX_ITERATIONS,
    symmetrize: bool = False,
    triangular: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Solution:
    """Solve `A x = b`. Check `converged` on the result.

    For a graph Laplacian, x is the solution that sums to zero on each component.

    Args:
        a: a square matrix, in any form that `as_matrix` takes.
        b: a vector or columns. A dict, pandas data or a `Matrix` with ids is matched to the rows by them.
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
    limit = integer("max_iterations", max_iterations, 1)
    tell = progress or silent
    with workers(threads):
        matrix = symmetric(a, symmetrize) if symmetrize else square(a)
        if not (matrix.is_symmetric or triangular) and widest_gap(matrix.values).one_triangle:
            raise MMFError(
                f"only one triangle of the matrix is stored; {option('symmetrize', True)} mirrors it, "
                f"and {option('triangular', True)} solves it as it is"
            )
        sides = real_vectors(b, matrix.n, matrix.nodes)
        columns = sides.reshape(matrix.n, -1).T
        tell("Building the preconditioner", 0)
        system = System(matrix)

        def watch(finished: int, residual: float) -> None:
            share = min(1.0, max(0.0, log(residual + TINY) / log(tol)))
            tell("Solving", (finished + share) / len(columns))

        results = [
            _solved(matrix, system, column, tol, limit, partial(watch, number)) for number, column in enumerate(columns)
        ]
    converged = all(refined.converged for refined, _ in results)
    residual = max(residual for _, residual in results)
    return Solution(
        x=np.column_stack([refined.x for refined, _ in results]).reshape(sides.shape),
        converged=converged,
        residual=residual,
        iterations=max(refined.iterations for refined, _ in results),
        method=system.solver.method,
        preconditioner=system.solver.preconditioner,
        limited_by_rounding=converged and residual > tol,
        nodes=matrix.nodes,
    )


def _solved(
    matrix: InMemory, system: System, column: NDArray[Any], tol: float, limit: int, watch: Callable[[float], None]
) -> tuple[Refined, float]:
    """The solution for one right-hand side of any size, and its residual."""
    if not column.any():
        return Refined(np.zeros(len(column)), True, 0), 0.0
    slack = max(tol / 2, ROUNDED_SUM * max(precision_of(column.dtype), matrix.precision))
    exponent = safe_exponent(column)
    b = np.ldexp(column.astype(np.float64), -exponent)
    with np.errstate(all="ignore"):  # a singular system may overflow, and then does not converge
        refined = system.refined(system.within_range(b, slack), tol, limit, watch)
        x = np.ldexp(refined.x, exponent - matrix.exponent)
    if not np.isfinite(x).all():
        raise MMFError("the solution is too large for float64; scale the right-hand side down")
    return refined._replace(x=x), float(norm(b - system.given @ refined.x) / norm(b))
