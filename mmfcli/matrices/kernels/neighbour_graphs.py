"""Sparse graphs of points: that of their nearest neighbours, and one that stands in for a kernel."""

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError, option
from mmfcli.matrices.conversion import MatrixLike, as_matrix
from mmfcli.matrices.in_memory import InMemory, in_memory
from mmfcli.matrices.kernels.functions import Radial
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.kernels.nearest import Nearest, nearest_others, squares_to
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_finite, safe_exponent
from mmfcli.options import NEIGHBORS, integer
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ints, as_dense
from mmfcli.runtime.threads import blas_threads, each_of_many, workers

# Building a graph takes this many bytes for each neighbour of each point.
BYTES_PER_NEIGHBOUR = 80
# For a kernel, a point is joined to this many others in each ring around it. Each ring is found in a sample of the
# points that is so many times smaller, down to the third figure. Benchmark: neighbours.
RING = 12
THINNING = 8
SMALLEST_SAMPLE = 24
# Entries below this share of a point's largest are left out.
NEGLIGIBLE = 1e-6


def is_table_of_points(matrix: Matrix) -> bool:
    """Whether it can hardly be anything else. A sparse one may well be the links between two kinds of node."""
    return matrix.shape[0] != matrix.shape[1] and not matrix.is_sparse


def knn_graph(points: MatrixLike, neighbors: int | None = None, *, threads: int | None = None) -> InMemory:
    """The graph that joins each point to its nearest, by Euclidean distance.

    Each of two points that chooses the other adds `exp(−d² / m²)` to their weight, for their distance d and its own
    mean distance m to those that it chooses.

    Args:
        points: one a row, in any form that `as_matrix` takes. Their ids are kept.
        neighbors: how many each point chooses; by default 15, or a fifth of the points if that is fewer.
        threads: by default all cores.

    >>> (knn_graph([[0], [1], [5]], 1).matrix.toarray() > 0).astype(int).tolist()
    [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    """
    table = as_matrix(points)
    n = table.n
    count = max(min(NEIGHBORS, n // 5), 1) if neighbors is None else integer("neighbors", neighbors, 1)
    if count >= n:
        raise MMFError(f"a graph of {n:,} points needs fewer {option('neighbors')} than that")
    memory.require(BYTES_PER_NEIGHBOUR * n * count + 3 * 8 * n * table.shape[1], "the graph of nearest neighbours")
    coordinates = np.asarray(as_dense(table.matrix), np.float64)
    require_finite(coordinates)
    with workers(threads), blas_threads(1):
        columns, squares = nearest_others(np.ldexp(coordinates, -safe_exponent(coordinates)), count)
    weights = locally_scaled(np.repeat(np.arange(n), count), columns.ravel(), np.sqrt(squares).ravel(), n)
    about = {"as": "knn", "neighbors": count, "taken_as": f"points, each joined to its {count:,} nearest"}
    return _graph_of(table, weights, about)


def locally_scaled(rows: Ints, columns: Ints, lengths: Floats, n: int) -> sp.csr_array:
    """Gaussian weights on these one-way edges, at the scale of each row's mean length, added to their transpose."""
    scales = np.bincount(rows, lengths, n) / np.maximum(np.bincount(rows, minlength=n), 1)
    weights = np.exp(-np.square(lengths / np.where(scales > 0, scales, 1)[rows]))
    one_way = sp.csr_array((weights, (rows.astype(np.int32), columns.astype(np.int32))), (n, n))
    return sp.csr_array(one_way + one_way.T)


def sampled_kernel(kernel: Kernel, rng: np.random.Generator) -> InMemory:
    """Near entries as they are, and ever fewer far ones with greater weights, so every cut keeps about its weight."""
    points, n = kernel.radial_points, kernel.n
    assert points is not None and isinstance(kernel.function, Radial)
    function = Radial(kernel.function.kind, 1.0)
    samples = [THINNING**ring for ring in range(1, n.bit_length()) if n // THINNING**ring > SMALLEST_SAMPLE]
    memory.require(BYTES_PER_NEIGHBOUR * n * RING * (len(samples) + 2), "a sample of the kernel")

    def as_graph(columns: Ints, weights: Floats) -> sp.csr_array:
        return sp.csr_array((weights.ravel() / 2, columns.ravel(), RING * np.arange(n + 1, dtype=np.int32)), (n, n))

    columns, squares = nearest_others(points, RING)
    covered = squares.max(axis=1, keepdims=True)  # the squared distance that the rings so far reach
    weights = function.of_squares(squares)
    floor = NEGLIGIBLE * weights[:, :1]
    one_way = as_graph(columns, weights)
    for count in [*samples, n // RING]:
        if (n * function.of_squares(covered.copy()) <= floor).all():
            break
        columns, squares = _nearest_in_samples(points, count, rng)
        weights = count * function.of_squares(squares.copy())
        weights[(squares <= covered) | (weights <= floor)] = 0
        covered = np.maximum(covered, squares.max(axis=1, keepdims=True))
        one_way = sp.csr_array(one_way + as_graph(columns, weights))
    return _graph_of(kernel, sp.csr_array(one_way + one_way.T), {"taken_as": "a kernel, sampled"})


def _nearest_in_samples(points: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """The points are dealt into `count` samples, and each looks for its nearest in one of them.

    That is not its own, or the samples would be communities.
    """
    samples, askers = (np.array_split(rng.permutation(len(points)), count) for _ in range(2))
    columns = np.empty((len(points), RING), np.int32)

    def fill(number: int) -> None:
        sample, own = samples[number], askers[number]
        columns[own] = sample[Nearest(points[sample]).to(points[own], RING)]

    each_of_many(fill, range(count))
    return columns, squares_to(points, columns)


def _graph_of(source: Matrix, weights: sp.csr_array, about: dict[str, object]) -> InMemory:
    graph = in_memory(weights)
    graph.nodes = graph.column_ids = source.nodes
    graph.kind = "graph"
    graph.about = source.about | about
    return graph
