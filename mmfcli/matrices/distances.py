"""Squared distances between points, dense or sparse, that stay accurate far from the origin."""

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Floats, Ints, Matrix
from mmfcli.runtime.jit import compiled


def squared_distances(left: Matrix, right: Matrix) -> Floats:
    """From the differences of the coordinates. `‖x‖² − 2x·y + ‖y‖²` is several times quicker, but cancels."""
    if sp.issparse(left):
        return sparse_distances(left.indptr, left.indices, left.data, right.indptr, right.indices, right.data)
    from scipy.spatial.distance import cdist

    return cdist(left, right, "sqeuclidean")


@compiled
def sparse_distances(
    indptr: Ints, indices: Ints, data: Floats, other_indptr: Ints, other_indices: Ints, other_data: Floats
) -> Floats:
    """Walk along two sorted rows at once."""
    squares = np.empty((len(indptr) - 1, len(other_indptr) - 1))
    for i in range(squares.shape[0]):
        for j in range(squares.shape[1]):
            p, end = indptr[i], indptr[i + 1]
            q, other_end = other_indptr[j], other_indptr[j + 1]
            total = 0.0
            while p < end or q < other_end:
                in_row = p < end and (q == other_end or indices[p] <= other_indices[q])
                in_other = q < other_end and (p == end or other_indices[q] <= indices[p])
                difference = (data[p] if in_row else 0.0) - (other_data[q] if in_other else 0.0)
                total += difference * difference
                p += in_row
                q += in_other
            squares[i, j] = total
    return squares
