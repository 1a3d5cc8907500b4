"""The scales of the columns of a table of points."""

import numpy as np

from mmfcli.matrices.conversion import MatrixLike, as_matrix
from mmfcli.matrices.in_memory import InMemory, in_memory
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_finite
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats

# A column swamps the others if it has this share of the variance, which is judged on about this many entries.
SWAMPING_SHARE = 0.95
SAMPLE_ENTRIES = 10**6


def standardize(points: MatrixLike) -> InMemory:
    """Each column less its mean, over its standard deviation. A constant column becomes zero.

    Args:
        points: one a row, in any form that `as_matrix` takes.

    >>> standardize([[1, 5], [3, 5]]).matrix.tolist()
    [[-1.0, 0.0], [1.0, 0.0]]
    """
    matrix = as_matrix(points)
    memory.require(3 * 8 * matrix.n * matrix.shape[1], "standardizing, which makes a matrix dense,")
    x = matrix.toarray()
    require_finite(x)
    x = _within_one(np.asarray(x, np.float64))
    x -= x[0].copy()  # which leaves a constant column exactly zero
    x -= x.mean(axis=0)
    deviations = x.std(axis=0)
    x /= np.where(deviations > 0, deviations, 1)
    standardized = in_memory(x).described_as(matrix)
    standardized.about = matrix.about | {"standardized": True}
    return standardized


def _within_one(x: Floats) -> Floats:
    """Each column divided by a power of two, so that its squares are safe."""
    return np.ldexp(x, -np.frexp(abs(x).max(axis=0))[1])


def swamping_column(points: Matrix) -> int | None:
    """The one column, if any, that all but decides the distances between the points."""
    if points.is_sparse or points.shape[1] < 2:
        return None
    step = 1 + points.n * points.shape[1] // SAMPLE_ENTRIES
    with np.errstate(all="ignore"):
        variances = np.var(points.block(slice(None, None, step), slice(None)), axis=0, dtype=np.float64)
        return int(variances.argmax()) if variances.max() > SWAMPING_SHARE * variances.sum() else None
