"""Gauss-Seidel sweeps that read each triangle of the matrix as seldom as they can."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled


class Triangle(NamedTuple):
    indptr: Ints
    indices: Ints
    data: Floats


class Relaxation:
    """Symmetric Gauss-Seidel for `A = L + D + U`, leaving out the rows whose `inverse` of D is zero.

    A sweep saves the part of each row's sum that the next sweep, in the other direction, would repeat.
    """

    def __init__(self, a: sp.csr_array, inverse: Floats) -> None:
        self.inverse, self.diagonal = inverse, a.diagonal()
        lower, upper = split_triangles(a.indptr.astype(Index), a.indices.astype(Index), a.data)
        self.lower, self.upper = Triangle(*lower), Triangle(*upper)

    def from_zero(self, b: Floats) -> tuple[Floats, Floats]:
        """One symmetric sweep on `A x = b` from x = 0. Returns x and the residual."""
        x, left, residual = np.empty(len(b)), np.empty(len(b)), np.empty(len(b))
        sweep(*self.lower, self.inverse, b, b, x, left, False)
        sweep(*self.upper, self.inverse, b, left, x, residual, True)
        subtract_rows(*self.lower, x, residual, self.diagonal, residual)
        return x, residual

    def improve(self, x: Floats, b: Floats) -> None:
        """One symmetric sweep on x, in place."""
        left = np.empty(len(b))
        subtract_rows(*self.upper, x, b, self.diagonal[:0], left)
        sweep(*self.lower, self.inverse, b, left, x, left, False)
        sweep(*self.upper, self.inverse, b, left, x, left, True)


@compiled
def split_triangles(
    indptr: Ints, indices: Ints, data: Floats
) -> tuple[tuple[Ints, Ints, Floats], tuple[Ints, Ints, Floats]]:
    n = len(indptr) - 1
    lower = np.zeros(n + 1, np.uint32), np.empty(len(data), np.uint32), np.empty(len(data))
    upper = np.zeros(n + 1, np.uint32), np.empty(len(data), np.uint32), np.empty(len(data))
    below = above = np.uint64(0)
    for i in range(n):
        for p in range(indptr[i], indptr[i + 1]):
            lower[1][below], lower[2][below] = upper[1][above], upper[2][above] = indices[p], data[p]
            below, above = below + np.uint64(indices[p] < i), above + np.uint64(indices[p] > i)
        lower[0][i + 1], upper[0][i + 1] = below, above
    return lower, upper


@compiled
def sweep(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    inverse: Floats,
    b: Floats,
    given: Floats,
    x: Floats,
    left: Floats,
    backward: bool,
) -> None:
    """Solve `(D + T) x = given` for this triangle T, and set `left = b − T x`."""
    for step in range(len(b)):
        i, total = np.uint64(len(b) - 1 - step if backward else step), 0.0
        for p in range(indptr[i], indptr[i + np.uint64(1)]):
            total += data[p] * x[indices[p]]
        x[i], left[i] = (given[i] - total) * inverse[i], b[i] - total


@compiled
def subtract_rows(
    indptr: Ints, indices: Ints, data: Floats, x: Floats, b: Floats, diagonal: Floats, out: Floats
) -> None:
    """`out = b − (T + diagonal) x`; the diagonal may be empty."""
    for i in range(len(b)):
        total = diagonal[i] * x[i] if len(diagonal) else 0.0
        for p in range(indptr[i], indptr[i + 1]):
            total += data[p] * x[indices[p]]
        out[i] = b[i] - total
