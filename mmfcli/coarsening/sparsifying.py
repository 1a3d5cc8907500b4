"""Sparse graphs that stand in for dense similarities, and for distances."""

import numpy as np
import scipy.sparse as sp

from mmfcli.coarsening.kinds import EQUAL
from mmfcli.errors import MMFError, option
from mmfcli.matrices.graphs import without_diagonal
from mmfcli.matrices.kernels.neighbour_graphs import locally_scaled
from mmfcli.matrices.validation import real_array
from mmfcli.options import NEIGHBORS
from mmfcli.runtime.arrays import Array, Floats, Ints, strips

# A dense matrix is thinned to about this many entries, but to no fewer than the second figure in a row.
# Benchmark: cluster.
THINNED = 4_000_000
FEWEST_IN_ROW = 64
# Rows are worked on in strips of this many entries.
STRIP = 2**21


def thinned(a: Floats, rng: np.random.Generator) -> sp.csr_array:
    """Keep large entries, and small ones at random with a greater weight, so every cut keeps its expected weight."""
    n = len(a)
    ranges = strips(n, STRIP // n)
    degrees = np.concatenate([abs(a[rows]).sum(axis=1) for rows in ranges]) - abs(a.diagonal())
    large = degrees / max(FEWEST_IN_ROW, THINNED // n)
    parts = []
    for rows in ranges:
        block = a[rows, rows.start :]
        bar = np.minimum.outer(large[rows], large[rows.start :])
        i, j = np.nonzero(abs(block) > bar * rng.random(block.shape, np.float32))
        i, j = i[j > i], j[j > i]
        values = np.copysign(np.maximum(abs(block[i, j]), bar[i, j]), block[i, j])
        parts.append((values, i + rows.start, j + rows.start))
    values, i, j = map(np.concatenate, zip(*parts, strict=True))
    upper = sp.csr_array((values, (i, j)), (n, n))
    return real_array(upper + upper.T)


def nearest_neighbours(distances: Array) -> sp.csr_array:
    """Gaussian weights to each row's nearest rows, at the scale of their mean distance.

    In a sparse matrix, the distances that are not stored are unknown.
    """
    n = distances.shape[0]
    if distances.min() < -EQUAL * distances.max():
        raise MMFError(
            f"{option('kind', 'distances')} needs entries of at least zero, and this matrix has negative ones"
        )
    if isinstance(distances, np.ndarray):
        rows, columns = _nearest_entries(distances, min(NEIGHBORS, n - 1))
        lengths = distances[rows, columns]
    else:
        entries = sp.coo_array(without_diagonal(distances))
        rows, columns = entries.coords
        lengths = entries.data
    return real_array(locally_scaled(rows, columns, lengths, n))


def _nearest_entries(distances: Floats, count: int) -> tuple[Ints, Ints]:
    """The places of each row's `count` least entries off the diagonal."""
    n = len(distances)
    columns = np.empty((n, count), np.int64)
    for rows in strips(n, STRIP // n):
        block = distances[rows].copy()
        np.fill_diagonal(block[:, rows], np.inf)
        columns[rows] = np.argpartition(block, count, axis=1)[:, :count]
    return np.repeat(np.arange(n), count), columns.ravel()
