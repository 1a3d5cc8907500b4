"""Gauss-Seidel sweeps that read each triangle of the matrix as seldom as they can."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows


class Triangle(NamedTuple):
    indptr: Ints
    indices: Ints
    data: Floats


class Relaxation:
    """Symmetric Gauss-Seidel for `A = L + D + U`, leaving out the rows whose `inverse` of D is zero.

    A sweep saves the part of each row's sum that the next sweep, in the other direction, would repeat.
    """

    def __init__(self, a: sp.csr_array, inverse: Floats) -> None:
        self.inverse = inverse
        self.diagonal = a.diagonal()
        self.lower, self.upper = split_triangles(SparseRows.of(a))

    def from_zero(self, b: Floats) -> tuple[Floats, Floats]:
        """One symmetric sweep on `A x = b` from x = 0. Returns x and the residual."""
        x = np.empty(len(b))
        left = np.empty(len(b))
        residual = np.empty(len(b))
        sweep(self.lower, self.inverse, b, b, x, left, False)
        sweep(self.upper, self.inverse, b, left, x, residual, True)
        subtract_rows(self.lower, self.diagonal, x, residual, residual)
        return x, residual

    def improve(self, x: Floats, b: Floats) -> None:
        """One symmetric sweep on x, in place."""
        left = np.empty(len(b))
        subtract_rows(self.upper, None, x, b, left)
        sweep(self.lower, self.inverse, b, left, x, left, False)
        sweep(self.upper, self.inverse, b, left, x, left, True)


@compiled
def split_triangles(rows: SparseRows) -> tuple[Triangle, Triangle]:
    """Every entry is written to both, and kept in one, which spares a branch that would be mispredicted."""
    begin, end, indices, data = rows
    n = len(begin)
    lower = Triangle(np.zeros(n + 1, np.uint32), np.empty(len(data), np.uint32), np.empty(len(data)))
    upper = Triangle(np.zeros(n + 1, np.uint32), np.empty(len(data), np.uint32), np.empty(len(data)))
    below = above = np.uint64(0)
    for i in range(n):
        for p in range(begin[i], end[i]):
            lower.indices[below] = upper.indices[above] = indices[p]
            lower.data[below] = upper.data[above] = data[p]
            below += np.uint64(indices[p] < i)
            above += np.uint64(indices[p] > i)
        lower.indptr[i + 1] = below
        upper.indptr[i + 1] = above
    return lower, upper


@compiled
def sweep(
    triangle: Triangle, inverse: Floats, b: Floats, given: Floats, x: Floats, left: Floats, backward: bool
) -> None:
    """Solve `(D + T) x = given` for this triangle T, and set `left = b − T x`."""
    indptr, indices, data = triangle
    for step in range(len(b)):
        i = np.uint64(len(b) - 1 - step if backward else step)
        total = 0.0
        for p in range(indptr[i], indptr[i + np.uint64(1)]):
            total += data[p] * x[indices[p]]
        x[i] = (given[i] - total) * inverse[i]
        left[i] = b[i] - total


@compiled
def subtract_rows(triangle: Triangle, diagonal: Floats | None, x: Floats, b: Floats, out: Floats) -> None:
    """`out = b − (T + diagonal) x`."""
    indptr, indices, data = triangle
    for i in range(len(b)):
        total = 0.0 if diagonal is None else diagonal[i] * x[i]
        for p in range(indptr[i], indptr[i + 1]):
            total += data[p] * x[indices[p]]
        out[i] = b[i] - total
