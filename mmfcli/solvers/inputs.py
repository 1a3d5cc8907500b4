"""Checking a matrix and its near-null vectors, before any work on a preconditioner."""

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError, naming, option
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.vectors import VectorsLike, real_vectors
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats
from mmfcli.solvers.algebra.sparse import Sparse

# The peak bytes for each row and each entry of the matrix, and for each row and near-null vector. Benchmark: solve.
BYTES_PER_ROW = 200
BYTES_PER_ENTRY = 60
BYTES_PER_NEAR_NULL = 200
# The work of building the grids grows with the square of the near-null vectors.
MOST_NEAR_NULL = 32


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
