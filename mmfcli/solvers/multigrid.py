"""A multigrid cycle whose coarse spaces are the rows that the smooth objective keeps active."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from mmfcli.matrices.in_memory import Intake, take_in
from mmfcli.options import whole
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.threads import workers
from mmfcli.solvers.prolongation import product, prolongation
from mmfcli.solvers.relaxation import Relaxation

COARSEST = 60
# Coarse grids are scaled as if the finest had a unit diagonal; values below this are a null vector's.
NULL = 1e-13


class Multigrid(LinearOperator):
    """One V-cycle for `a · unit`, itself symmetric and positive semidefinite.

    `definite` is False if the matrix is known or found not to be. The cycle is then that of a
    definite matrix that resembles it.
    """

    def __init__(self, a: sp.csr_array, unit: float = 1.0, definite: bool = True) -> None:
        super().__init__(np.dtype(np.float64), a.shape)
        self.unit = unit
        self.definite = definite and not a[a.diagonal() <= 0].data.any() and self._build(a)
        if not self.definite:
            self._build(_stand_in(a))

    def _build(self, a: sp.csr_array) -> bool:
        """Returns False at the first sign of a negative eigenvalue."""
        self.relaxations: list[Relaxation] = []
        self.transfers: list[tuple[sp.csr_array, sp.csr_array]] = []
        smooth, floor = np.ones(a.shape[0]), 0.0
        while (diagonal := a.diagonal()).min() >= -1e5 * floor:
            inverse = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > floor)
            scale = np.sqrt(inverse)
            if len(diagonal) <= COARSEST:
                values, vectors = np.linalg.eigh(a.toarray() * scale * scale[:, None])
                kept = values > 100 * NULL
                vectors = vectors[:, kept] * scale[:, None]
                self.coarsest = vectors / values[kept] @ vectors.T
                return bool(values[0] > -1e-6)
            self.relaxations.append(Relaxation(a, inverse))
            self.relaxations[-1].improve(smooth, np.zeros(len(smooth)))
            size = abs(smooth).max() or 1.0
            if (
                not np.isfinite(size)
                or (smooth := smooth / size) @ (a @ smooth) < -1e-8 * (diagonal @ smooth**2) - floor
            ):
                return False
            if not (coarser := prolongation(a, scale, smooth)):
                return True
            up, image, smooth = coarser
            down = sp.csr_array(up.T)
            self.transfers.append((down, up))
            a, floor = product(down, image), NULL
        return False

    def _cycle(self, depth: int, b: Floats) -> Floats:
        if depth == len(self.relaxations):
            return self.coarsest @ b
        x, residual = self.relaxations[depth].from_zero(b)
        if depth < len(self.transfers):
            down, up = self.transfers[depth]
            x += up @ self._cycle(depth + 1, down @ residual)
        self.relaxations[depth].improve(x, b)
        return x

    def apply(self, b: Floats) -> Floats:
        return self._cycle(0, b)

    def _matvec(self, b: Any) -> Floats:
        x = self.apply(np.ascontiguousarray(b, np.float64).ravel())
        return x if self.unit == 1 else x / self.unit

    def _adjoint(self) -> "Multigrid":
        return self


def preconditioner(a: Any, *, threads: int | None = None) -> Multigrid:
    """A multigrid cycle for `scipy.sparse.linalg.cg(a, b, M=...)`, or for `minres` if `a` is indefinite.

    >>> from mmfcli import gallery
    >>> preconditioner(gallery.grid(400)).definite
    True
    """
    with workers(whole("--threads", threads, 1)):
        intake = take_in(a)
        return Multigrid(as_sparse(intake), 2.0**intake.exponent)


def as_sparse(intake: Intake) -> sp.csr_array:
    memory.require(60 * intake.nonzeros + 200 * intake.n, "the preconditioner")
    return sp.csr_array(intake.matrix)


def _dominant(a: sp.csr_array) -> sp.csr_array:
    """Each diagonal entry is raised to the rest of its row, and as far again."""
    diagonal = a.diagonal()
    off_diagonal = sp.csr_array(a - sp.diags_array(diagonal))
    sums = abs(off_diagonal).sum(axis=1)
    weights = np.maximum(abs(diagonal), sums) + np.maximum(sums - abs(diagonal), 1e-6 * sums)
    return sp.csr_array(off_diagonal + sp.diags_array(weights))


def _stand_in(a: sp.csr_array) -> sp.csr_array:
    """A definite matrix that resembles |A|.

    Rows whose diagonal is not positive are a saddle point's constraints. They are cut loose from the
    others, and get the Schur complement of the others' diagonal, if that is sparse.
    """
    a = a if a.diagonal().max() > 0 else -a
    free = sp.diags_array((a.diagonal() > 0).astype(float))
    bound = sp.eye_array(a.shape[0]) - free
    coupling = sp.csr_array(free @ a @ bound)
    if not 0 < np.square(np.diff(coupling.indptr), dtype=float).sum() <= 10 * a.nnz:
        return _dominant(a)
    blocks = _dominant(sp.csr_array(free @ a @ free - bound @ a @ bound))
    schur = coupling.T @ sp.diags_array(1 / np.maximum(blocks.diagonal(), 1e-300)) @ coupling
    return sp.csr_array(blocks + schur + sp.diags_array(1e-6 * schur.diagonal()))
