"""The null vectors that a graph Laplacian has: one constant vector for each connected component."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from mmfcli.matrices.graphs import components_of
from mmfcli.runtime.arrays import Floats, Ints

# Text files often hold a digit or two fewer than float64 has.
FINEST_PRECISION = 1e-14


@dataclass(frozen=True)
class Constants:
    """`shares` is one over the size of each component whose rows all sum to zero, and zero for the others."""

    components: Ints
    shares: Floats
    row_sums: Floats  # what rounding has left of those sums

    def removed_from(self, x: Floats) -> Floats:
        means = np.bincount(self.components, x) * self.shares
        return x - means[self.components]


def constant_null_vectors(a: sp.csr_array, precision: float) -> Constants | None:
    """The components on which A's rows sum to zero, within the rounding of entries of this precision.

    A single sum of k terms may be off by k roundings. Over a component those errors average out, as a
    small shift of the diagonal does not.
    """
    sums = a @ np.ones(a.shape[0])
    terms = np.diff(a.indptr)
    rounding = max(precision, FINEST_PRECISION) / 2 * abs(a.diagonal())
    grounded = abs(sums) > terms * rounding
    if grounded.all():
        return None
    components = components_of(a, directed=True)
    singular = np.bincount(components, grounded) == 0
    singular &= abs(np.bincount(components, sums)) <= np.bincount(components, np.sqrt(terms) * rounding)
    if not singular.any():
        return None
    return Constants(components, singular / np.bincount(components), sums * singular[components])
