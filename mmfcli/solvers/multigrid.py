"""An algebraic multigrid cycle, to precondition Krylov methods."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from mmfcli.matrices.conversion import MatrixLike, symmetric
from mmfcli.matrices.in_memory import InMemory
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.sparse_rows import sparse_product
from mmfcli.runtime.threads import workers
from mmfcli.solvers.prolongation import prolongation
from mmfcli.solvers.relaxation import Relaxation
from mmfcli.solvers.stand_in import definite_stand_in

# A grid of at most this many rows is solved directly. Benchmark: solve.
COARSEST = 60
# Coarse grids are scaled as if the finest had a unit diagonal. On them, a diagonal entry below the first figure is a
# null vector's, and so is an eigenvalue of the coarsest, at its own unit diagonal, below the second.
NULL_DIAGONAL = 1e-13
NULL_EIGENVALUE = 1e-11
# A coarse diagonal entry or a Rayleigh quotient below the first figure, or an eigenvalue of the coarsest grid
# below the second, is negative by more than rounding.
NEGATIVE_QUOTIENT = -1e-8
NEGATIVE_EIGENVALUE = -1e-6
# The peak bytes for each row and each entry of the matrix. Benchmark: solve.
BYTES_PER_ROW = 200
BYTES_PER_ENTRY = 60


class Grid(NamedTuple):
    """One of the cycle's matrices, and the transfers to and from the next, if there is one."""

    relaxation: Relaxation
    entries: int
    down: sp.csr_array | None = None
    up: sp.csr_array | None = None


class Multigrid(LinearOperator):
    """One V-cycle for `a · unit`, itself symmetric and positive semidefinite.

    `definite` is False if the matrix is known or found not to be. The cycle is then that of a
    definite matrix that resembles it.
    """

    def __init__(self, a: sp.csr_array, unit: float = 1.0, definite: bool = True) -> None:
        super().__init__(np.dtype(np.float64), a.shape)  # type: ignore[call-arg]  # the stubs lack it
        self.unit = unit
        self.definite = definite and not a[a.diagonal() <= 0].data.any() and self._build(a)
        if not self.definite:
            self._build(definite_stand_in(a))

    def _build(self, a: sp.csr_array) -> bool:
        """Returns False at the first sign of a negative eigenvalue."""
        self._grids: list[Grid] = []
        self._coarsest_inverse = np.empty((0, 0))
        candidate = np.ones(a.shape[0])
        while True:
            diagonal = a.diagonal()
            rounding = NULL_DIAGONAL if self._grids else 0.0
            if diagonal.min() < (NEGATIVE_QUOTIENT if self._grids else 0):
                return False
            inverse = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > rounding)
            if len(diagonal) <= COARSEST:
                return self._invert_coarsest(a, np.sqrt(inverse))
            relaxation = Relaxation(a, inverse)
            relaxation.improve(candidate, np.zeros(len(candidate)))
            largest = abs(candidate).max() or 1.0
            if not np.isfinite(largest):
                return False
            candidate /= largest
            if candidate @ (a @ candidate) < NEGATIVE_QUOTIENT * (diagonal @ candidate**2) - rounding:
                return False
            coarser = prolongation(a, np.sqrt(inverse), candidate)
            if coarser is None:
                self._grids.append(Grid(relaxation, a.nnz))
                return True
            down = sp.csr_array(coarser.up.T)
            self._grids.append(Grid(relaxation, a.nnz, down, coarser.up))
            a = sparse_product(down, coarser.image)
            candidate = coarser.candidate

    def _invert_coarsest(self, a: sp.csr_array, scale: Floats) -> bool:
        values, vectors = np.linalg.eigh(a.toarray() * scale * scale[:, None])
        kept = values > NULL_EIGENVALUE
        vectors = vectors[:, kept] * scale[:, None]
        self._coarsest_inverse = vectors / values[kept] @ vectors.T
        return bool(values[0] > NEGATIVE_EIGENVALUE)

    def cycle(self, b: Floats, depth: int = 0) -> Floats:
        """An approximate solution of `a x = b`, on the grid at this depth."""
        if depth == len(self._grids):
            return self._coarsest_inverse @ b
        relaxation, _, down, up = self._grids[depth]
        x, residual = relaxation.from_zero(b)
        if down is not None and up is not None:
            x += up @ self.cycle(down @ residual, depth + 1)
        relaxation.improve(x, b)
        return x

    def _matvec(self, b: ArrayLike) -> Floats:
        x = self.cycle(np.ascontiguousarray(b, np.float64).ravel())
        return x if self.unit == 1 else x / self.unit

    def _adjoint(self) -> Self:
        return self

    def __str__(self) -> str:
        sizes = [(len(grid.relaxation.diagonal), grid.entries) for grid in self._grids]
        if self._coarsest_inverse.size:
            sizes.append((len(self._coarsest_inverse), self._coarsest_inverse.size))
        lines = [f"{'grid':>4} {'rows':>12} {'entries':>12}"]
        lines += [f"{depth:>4} {rows:>12,} {entries:>12,}" for depth, (rows, entries) in enumerate(sizes)]
        return "\n".join(lines)


def preconditioner(a: MatrixLike, *, symmetrize: bool = False, threads: int | None = None) -> Multigrid:
    """A multigrid cycle for `scipy.sparse.linalg.cg(a, b, M=...)`, or for `minres` if `a` is indefinite.

    It prints as a table of its grids.

    Args:
        a: a symmetric matrix, in any form that `as_matrix` takes.
        symmetrize: use the symmetric part of a matrix that is not symmetric, as suits `gmres`.
        threads: for building it; by default all cores.

    >>> from mmfcli import gallery
    >>> preconditioner(gallery.grid(400)).definite
    True
    """
    with workers(threads):
        matrix = symmetric(a, symmetrize)
        return Multigrid(as_sparse(matrix), 2.0**matrix.exponent)


def as_sparse(matrix: InMemory) -> sp.csr_array:
    """In its unit. Refuses a matrix whose cycle would not fit in memory."""
    memory.require(BYTES_PER_ENTRY * matrix.nonzeros + BYTES_PER_ROW * matrix.n, "the preconditioner")
    return sp.csr_array(matrix.values)
