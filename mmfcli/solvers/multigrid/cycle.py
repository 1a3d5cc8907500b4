"""An algebraic multigrid cycle, to precondition Krylov methods."""

from contextlib import suppress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from mmfcli.matrices.conversion import MatrixLike, symmetric
from mmfcli.matrices.validation import require_real
from mmfcli.matrices.vectors import VectorsLike
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.threads import workers
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import Sparse
from mmfcli.solvers.inputs import as_sparse, near_null_vectors
from mmfcli.solvers.multigrid.grid import Eliminated
from mmfcli.solvers.multigrid.hierarchy import hierarchy_of
from mmfcli.solvers.multigrid.relaxation import Indefinite
from mmfcli.solvers.multigrid.stand_in import definite_stand_in


class Multigrid:
    """One V-cycle, itself symmetric and positive semidefinite, for a vector or `LANES` columns.

    `definite` is False if the matrix is known or found not to be. The cycle is then that of a
    definite matrix that resembles it.
    """

    name = "multigrid"

    def __init__(self, a: Sparse, near_null: Floats | None, definite: bool = True) -> None:
        self.definite = False
        if definite:
            with suppress(Indefinite):
                self.hierarchy = hierarchy_of(a, near_null)
                self.definite = True
        if not self.definite:
            self.hierarchy = hierarchy_of(Sparse(definite_stand_in(a.matrix)), near_null)

    def apply(self, b: Floats, depth: int = 0) -> Floats:
        """An approximate solution of `a x = b`, on the grid at this depth."""
        grids, coarsest_inverse, _ = self.hierarchy
        if depth == len(grids) and coarsest_inverse is not None:
            return coarsest_inverse.times(b)
        grid = grids[depth]
        if isinstance(grid, Eliminated):
            x = columns.weighted(grid.inverse, b)
            residual = b
        else:
            x, residual = grid.relaxation.from_zero(b)
        if grid.transfers is not None:
            up, down = grid.transfers
            up.add_product(self.apply(down.times(residual), depth + 1), x)
        if not isinstance(grid, Eliminated):
            grid.relaxation.improve(x, b)
        return x


class CycleOperator(LinearOperator):
    """The cycle of a matrix that was given in this unit."""

    def __init__(self, multigrid: Multigrid, unit: float) -> None:
        n = multigrid.hierarchy.sizes[0][0]
        super().__init__(np.dtype(np.float64), (n, n))  # type: ignore[call-arg]  # the stubs lack it
        self.definite = multigrid.definite
        self._multigrid = multigrid
        self._unit = unit

    def _matvec(self, b: ArrayLike) -> Floats:
        require_real(np.asarray(b).dtype)
        x = self._multigrid.apply(np.array(b, np.float64).ravel())
        return x if self._unit == 1 else x / self._unit

    def _adjoint(self) -> Self:
        return self

    def __str__(self) -> str:
        sizes = self._multigrid.hierarchy.sizes
        lines = [f"{'grid':>4} {'rows':>12} {'entries':>12}"]
        lines += [f"{depth:>4} {rows:>12,} {entries:>12,}" for depth, (rows, entries) in enumerate(sizes)]
        return "\n".join(lines)


def preconditioner(
    a: MatrixLike, *, near_null: VectorsLike | None = None, symmetrize: bool = False, threads: int | None = None
) -> CycleOperator:
    """A multigrid cycle for `scipy.sparse.linalg.cg(a, b, M=...)`, or for `minres` if `a` is indefinite.

    It prints as a table of its grids.

    Args:
        a: a symmetric matrix, in any form that `as_matrix` takes.
        near_null: a vector or columns that `a` nearly annihilates, such as a body's rigid motions.
        symmetrize: use the symmetric part of a matrix that is not symmetric, as suits `gmres`.
        threads: for building it; by default all cores.

    >>> from mmfcli import gallery
    >>> preconditioner(gallery.grid(400)).definite
    True
    """
    with workers(threads):
        matrix = symmetric(a, symmetrize)
        vectors = near_null_vectors(near_null, matrix)
        return CycleOperator(Multigrid(as_sparse(matrix), vectors), 2.0**matrix.exponent)
