"""An algebraic multigrid cycle, to precondition Krylov methods."""

from contextlib import suppress
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from mmfcli.errors import MMFError, naming, option
from mmfcli.matrices.conversion import MatrixLike, symmetric
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.vectors import VectorsLike, real_vectors
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.threads import workers
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import Sparse
from mmfcli.solvers.multigrid.grid import Eliminated
from mmfcli.solvers.multigrid.hierarchy import hierarchy_of
from mmfcli.solvers.multigrid.relaxation import Indefinite
from mmfcli.solvers.multigrid.stand_in import definite_stand_in

# The peak bytes for each row and each entry of the matrix, and for each row and near-null vector. Benchmark: solve.
BYTES_PER_ROW = 200
BYTES_PER_ENTRY = 60
BYTES_PER_NEAR_NULL = 200
# The work of building the grids grows with the square of the near-null vectors.
MOST_NEAR_NULL = 32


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


class Preconditioner(LinearOperator):
    """The cycle of a matrix that was given in this unit."""

    def __init__(self, multigrid: Multigrid, unit: float) -> None:
        n = multigrid.hierarchy.sizes[0][0]
        super().__init__(np.dtype(np.float64), (n, n))  # type: ignore[call-arg]  # the stubs lack it
        self.definite = multigrid.definite
        self._multigrid = multigrid
        self._unit = unit

    def _matvec(self, b: ArrayLike) -> Floats:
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
) -> Preconditioner:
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
        return Preconditioner(Multigrid(as_sparse(matrix), vectors), 2.0**matrix.exponent)


def as_sparse(matrix: InMemory) -> Sparse:
    """In its unit. Refuses a matrix whose cycle would not fit in memory."""
    memory.require(BYTES_PER_ENTRY * matrix.nonzeros + BYTES_PER_ROW * matrix.n, "the preconditioner")
    return Sparse(sp.csr_array(matrix.values))


def near_null_vectors(given: VectorsLike | None, matrix: Matrix) -> Floats | None:
    """As columns, each with a largest entry of 1."""
    if given is None:
        return None
    with naming(option("near_null")):
        vectors = real_vectors(given, matrix.n, matrix.nodes).reshape(matrix.n, -1)
        if vectors.shape[1] > MOST_NEAR_NULL:
            raise MMFError(f"it may have {MOST_NEAR_NULL} columns at most, not {vectors.shape[1]:,}")
        memory.require(BYTES_PER_NEAR_NULL * vectors.size, "the preconditioner")
        largest = abs(vectors.astype(np.float64)).max(axis=0)
        if not largest.all():
            raise MMFError("it has a column of zeros")
    return (vectors / largest).astype(np.float64, copy=False)
