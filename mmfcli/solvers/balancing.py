"""Rewriting a system that is not symmetric as one with the same solution that is as near to symmetric as can be."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import Sparse
from mmfcli.solvers.algebra.traversal import breadth_first

# A matrix whose asymmetry is below this is symmetric but for the rounding of its row weights.
SYMMETRIC = 1e-13
# An asymmetry of up to this many times the entries' precision is their rounding, which no weights can mend.
ROUNDED_ENTRIES = 8
# Convection can be scaled away too, but by weights that grow exponentially along the flow, which past this
# range cost more iterations than they save. Benchmark: systems.
WIDEST_DIAGONAL_RANGE = 1e14


@dataclass(frozen=True)
class Balanced:
    """What turns `A x = b` into a system whose right-hand side is `weights · (b − known · b)`.

    A row with nothing off its diagonal gives its unknown outright, as a boundary value does. `known`
    moves that unknown's column to the right-hand side.
    """

    symmetric: bool
    weights: Floats | None = None
    known: sp.csr_array | None = None

    def right_side(self, b: Floats) -> Floats:
        moved = b if self.known is None else b - self.known @ b
        return moved if self.weights is None else columns.weighted(self.weights, moved)

    def original_residual(self, residual: Floats) -> Floats:
        return residual if self.weights is None else columns.weighted(1 / self.weights, residual)


def as_it_is(a: Sparse) -> tuple[Sparse, Balanced]:
    """A symmetric system needs at most a change of sign, if it is negative definite."""
    diagonal = a.sums.diagonal
    if diagonal.max() <= 0 and diagonal.any():
        return Sparse(-a.matrix), Balanced(symmetric=True, weights=-np.ones(a.n))
    return a, Balanced(symmetric=True)


def balanced(a: sp.csr_array, precision: float) -> tuple[Sparse, Balanced]:
    """Try the rows as they are, with a unit diagonal, and weighted to match their columns."""
    diagonal = a.diagonal()
    off_diagonal = a - sp.diags_array(diagonal)
    given_outright = (np.diff(off_diagonal.indptr) == 0) & (diagonal != 0)
    inverse = np.divide(1, diagonal, out=np.ones(len(diagonal)), where=diagonal != 0)
    known = off_diagonal @ sp.diags_array(inverse * given_outright)
    a = a - off_diagonal @ sp.diags_array(1.0 * given_outright)
    a.sort_indices()

    best_weights = np.sign(inverse)
    least = _asymmetry(sp.diags_array(best_weights) @ a)
    if least > max(ROUNDED_ENTRIES * precision, SYMMETRIC):
        for weights in (inverse, _matching_weights(a, inverse)):
            if weights is not None and (asymmetry := _asymmetry(sp.diags_array(weights) @ a)) < least / 2:
                best_weights = weights
                least = asymmetry
    rewritten = Sparse(sp.csr_array(sp.diags_array(best_weights) @ a))
    return rewritten, Balanced(least <= SYMMETRIC, best_weights, known)


def _asymmetry(a: sp.csr_array) -> float:
    """`‖B − Bᵀ‖ / ‖B‖` for B = S A S, where S evens out the rows, so that no few of them decide it."""
    largest = abs(a).max(axis=1).toarray()
    scale = sp.diags_array(np.where(largest > 0, largest, 1) ** -0.5)
    even = scale @ a @ scale
    return float(np.linalg.norm((even - even.T).data) / np.linalg.norm(even.data))


def _matching_weights(a: sp.csr_array, inverse_diagonal: Floats) -> Floats | None:
    """Weights with `w_i a_ij = w_j a_ji` along a spanning forest, and so everywhere if any weights do that."""
    reciprocals = sp.csr_array(a.T)
    reciprocals.data = 1 / reciprocals.data
    ratios = sp.csr_array(a.multiply(reciprocals))
    rows = SparseRows.of(ratios)
    sequence = np.empty(len(inverse_diagonal), np.int32)
    breadth_first(rows, len(sequence), sequence)
    weights = spread_weights(rows, sequence, inverse_diagonal)
    with np.errstate(over="ignore"):
        diagonal = abs(weights * a.diagonal())[a.diagonal() != 0]
    if not np.isfinite(weights).all() or not weights.all():
        return None
    if diagonal.max(initial=1) / WIDEST_DIAGONAL_RANGE > diagonal.min(initial=1):
        return None
    return weights


@compiled
def spread_weights(ratios: SparseRows, sequence: Ints, starts: Floats) -> Floats:
    """In a breadth-first sequence, from `starts` at each component's first row, with `w_j = w_i · ratio_ij`."""
    weights = starts.copy()
    is_set = np.zeros(len(starts), np.bool_)
    for i in sequence:
        is_set[i] = True
        for p in range(ratios.begin[i], ratios.end[i]):
            j = ratios.indices[p]
            if not is_set[j]:
                is_set[j] = True
                weights[j] = weights[i] * ratios.data[p]
    return weights
