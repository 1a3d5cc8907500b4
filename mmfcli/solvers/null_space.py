"""The null vectors that a graph Laplacian has: one constant vector for each connected component."""

from dataclasses import dataclass

import numpy as np

from mmfcli.matrices.graphs import components_of
from mmfcli.runtime.arrays import Flags, Floats, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.lanes import as_numbers
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import RowSums, Sparse

# Text files often hold a digit or two fewer than float64 has.
FINEST_PRECISION = 1e-14


@dataclass(frozen=True)
class Constants:
    """`shares` is one over the size of each component whose rows all sum to zero, and zero for the others."""

    components: Ints
    shares: Floats
    row_sums: Floats  # what rounding has left of those sums

    def removed_from(self, x: Floats) -> Floats:
        """Of a vector, or `LANES` columns."""
        centred = columns.copy_of(x)
        subtract_means(self.components, self.shares, np.zeros((len(self.shares), *x.shape[1:])), centred)
        return centred


@compiled
def subtract_means(components: Ints, shares: Floats, zeros: Floats, x: Floats) -> None:
    sums, xs = as_numbers(zeros), as_numbers(x)
    for i in range(len(xs)):
        sums[components[i]] += xs[i]
    for i in range(len(xs)):
        xs[i] -= shares[components[i]] * sums[components[i]]


def grounded_rows(sums: RowSums, terms: Ints | int, precision: float) -> Flags:
    """Those whose sum is not zero. A sum of k terms may be off by k roundings."""
    return abs(sums.signed) > terms * _rounding(sums, precision)


def _rounding(sums: RowSums, precision: float) -> Floats:
    return max(precision, FINEST_PRECISION) / 2 * abs(sums.diagonal)


def constant_null_vectors(a: Sparse, precision: float) -> Constants | None:
    """The components on which A's rows sum to zero, within the rounding of entries of this precision.

    Over a component the sums' errors average out, as a small shift of the diagonal does not.
    """
    sums = a.sums.signed
    terms = np.diff(a.matrix.indptr)
    grounded = grounded_rows(a.sums, terms, precision)
    spread_through_rows(a.rows, grounded)
    if grounded.all():
        return None
    components = components_of(a.matrix, directed=True)
    singular = np.bincount(components, grounded) == 0
    rounding = np.sqrt(terms) * _rounding(a.sums, precision)
    singular &= abs(np.bincount(components, sums)) <= np.bincount(components, rounding)
    if not singular.any():
        return None
    return Constants(components, singular / np.bincount(components), sums * singular[components])


@compiled
def spread_through_rows(a: SparseRows, marks: Flags) -> None:
    """Mark the rows that have a marked neighbour, forwards and then backwards. On a mesh that is mostly all of them."""
    n = len(marks)
    for step in range(2 * n):
        i = min(step, 2 * n - 1 - step)
        for p in range(a.begin[i], a.end[i]):
            if marks[i]:
                break
            marks[i] = marks[a.indices[p]] and a.data[p] != 0
