"""Solving with a dense matrix by LAPACK's LU factors, which take less time than a few dozen iterations would."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from mmfcli.runtime.arrays import STRIP_ENTRIES, Floats, strips
from mmfcli.solvers import krylov
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import RowSums

# A matrix counts as singular from this condition number, with each row's absolute values summing to 1.
SINGULAR_CONDITION = 1e15


class Dense:
    """What refinement needs of a matrix. `Sparse` has the same methods."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self.n = len(matrix)

    @cached_property
    def sums(self) -> RowSums:
        return RowSums(self.matrix.diagonal(), self.matrix.sum(axis=1), self.absolute_times(np.ones(self.n)))

    def times(self, x: Floats) -> Floats:
        return self.matrix @ x

    def absolute_times(self, x: Floats) -> Floats:
        return np.concatenate([abs(self.matrix[rows]) @ x for rows in strips(self.n, STRIP_ENTRIES // self.n)])


class DirectSolver:
    """The rows are scaled by `weights`, so that their units do not decide the pivots."""

    method = "direct"
    preconditioner = "lu"
    takes_columns = True

    def __init__(self, a: Dense, weights: Floats) -> None:
        self._a = a
        self._weights = weights
        by_column = np.multiply(weights[:, None], a.matrix, order="F")
        self._factors, self._pivots, _ = lapack.dgetrf(by_column, overwrite_a=True)
        self.is_singular = not lapack.dgecon(self._factors, 1.0, norm="I")[0] > 1 / SINGULAR_CONDITION

    def solve(self, b: Floats, done: krylov.Monitor) -> Floats:
        """It counts as one iteration."""
        x = columns.copy_of(lapack.dgetrs(self._factors, self._pivots, columns.weighted(self._weights, b))[0])
        done(b - self._a.times(x))
        return x

    def strengthen(self) -> bool:
        """There is nothing stronger to turn to."""
        return False
