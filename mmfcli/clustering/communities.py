"""The public function: communities, and the hierarchy around them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.clustering.landmarks import extended, landmarks_of
from mmfcli.clustering.local.graph import ClusterGraph
from mmfcli.clustering.memberships import smooth_rows, soft_memberships
from mmfcli.clustering.metrics import agreement
from mmfcli.clustering.partitioning import communities_of, components_in, divided, partition_tree
from mmfcli.clustering.result import Clustering, Goal, Search, described
from mmfcli.clustering.small_parts import Partition, has_clinging_scraps
from mmfcli.coarsening.affinity import affinity_of
from mmfcli.coarsening.sparsifying import THINNED
from mmfcli.engine.from_matrix import factorize_with
from mmfcli.errors import MMFError, OptionError, either, option
from mmfcli.factors.factorization import Factorization
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.matrices.conversion import MatrixLike, as_matrix, symmetric
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.kernels.functions import Radial
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.kernels.neighbour_graphs import is_table_of_points, knn_graph, sampled_kernel
from mmfcli.matrices.vectors import VectorsLike, rows_of, values_and_ids
from mmfcli.options import Options, integer, optional_integer
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ids, Ints
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import blas_threads, thread_count, workers

# The default order of the rotations behind soft memberships.
SOFT_ORDER = 8
# The peak bytes for each node and each entry of the graph, and the most entries that thinning leaves.
# Benchmark: cluster.
BYTES_PER_NODE = 600
BYTES_PER_ENTRY = 80
MOST_THINNED_ENTRIES = 10**7
# A radial kernel of more points than this is not formed.
LARGEST_FORMED = 5000


class _Graph(NamedTuple):
    """A matrix over all nodes, and the vector that is smoothest on it."""

    matrix: InMemory
    smooth: Floats


def cluster(
    a: MatrixLike | Factorization,
    clusters: int | None = None,
    *,
    resolution: float | None = None,
    kind: str = "auto",
    memberships: bool | None = None,
    order: int | None = None,
    truth: VectorsLike | None = None,
    symmetrize: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Clustering:
    """Find communities, and the hierarchy around them.

    Args:
        a: a matrix in any form that `as_matrix` takes, or a factorization made with the smooth objective. A
            dense one that is not square is a table of points, and stands for its `knn_graph`.
        clusters: exactly this many; by default as many as give the greatest modularity.
        resolution: of that modularity; by default 1. A higher one gives more clusters, and smaller ones.
        kind: what the matrix stands for: "graph" (or any similarities), "laplacian", "normalized-laplacian",
            "diffusion", "system" or "distances". With "auto" its entries tell, or it is refused.
        memberships: also find soft memberships. By default they are found if the order is 3 or more.
        order: the most rows in one rotation, for memberships; by default 8, or that of a factorization.
        truth: known labels to score the result against: one for each row, or by id in a dict or a pandas
            Series, which need not cover all nodes.
        symmetrize: average a directed graph with its transpose, or mirror a lone triangle, instead of refusing it.
        seed: for the random choices.
        threads: by default all cores. The result does not depend on it.
        progress: called with what is being done and the share of it that is finished.

    >>> cluster(np.kron(np.eye(2), np.ones((3, 3)))).labels
    array([0, 0, 0, 1, 1, 1])
    """
    count = optional_integer("clusters", clusters, 1)
    order = optional_integer("order", order, 2)
    seed = integer("seed", seed, 0)
    if resolution is not None and (count or not 0 < resolution < np.inf):
        raise OptionError(f"{option('resolution')} takes a positive number, and does not go with {option('clusters')}")
    resolution = float(resolution or 1)
    with workers(threads), blas_threads(1):
        subject = a if isinstance(a, Factorization) else graph_for(a, symmetrize, kind)
        if count and count > subject.n:
            raise OptionError(f"{option('clusters')} can be at most {subject.n:,}, the number of nodes")
        known = None if truth is None else _known_labels(truth, subject.n, subject.nodes)
        if isinstance(subject, Factorization):
            found = _of_factors(subject, count, resolution, _wants_memberships(memberships, subject.order))
        else:
            order = order or (SOFT_ORDER if memberships else 2)
            is_soft = _wants_memberships(memberships, order)
            goal = Goal(count, resolution, seed, thread_count())
            tell = progress or silent
            found, graph = (
                _of_kernel(subject, goal, tell) if isinstance(subject, Kernel) else _of_matrix(subject, goal, tell)
            )
            if is_soft:
                found = replace(found, memberships=_memberships(graph, found.labels, order, seed, tell))
    if known is None:
        return found
    rows, labels = known
    return replace(found, agreement=agreement(found.labels[rows], labels))


def graph_for(a: MatrixLike, symmetrize: bool = False, kind: str = "auto") -> InMemory | Kernel:
    """The symmetric matrix that is clustered in place of this one. A large radial kernel is left as it is."""
    matrix = as_matrix(a)
    if isinstance(matrix, Kernel) and matrix.n > LARGEST_FORMED and matrix.radial_points is not None:
        return matrix.standing_for(kind)
    return symmetric(knn_graph(matrix) if is_table_of_points(matrix) else matrix, symmetrize).standing_for(kind)


def _wants_memberships(memberships: bool | None, order: int) -> bool:
    if memberships and order < 3:
        raise OptionError(
            f"{option('memberships')} needs rotations of order 3 or more; factorize with "
            f"{option('objective', 'smooth')} and {option('order', SOFT_ORDER)}"
        )
    return order >= 3 if memberships is None else memberships


def _known_labels(truth: VectorsLike, n: int, nodes: Ids | None) -> tuple[Ints, Ids]:
    """The rows that have a label, and those labels."""
    labels, ids = values_and_ids(truth, nodes)
    labels = labels.ravel()
    if ids is None and len(labels) != n:
        raise MMFError(f"there are {len(labels):,} labels for {n:,} nodes, and they do not name the nodes")
    rows = np.arange(n) if ids is None else rows_of(ids, nodes, n)
    is_missing = np.array([label is None or label != label for label in labels.tolist()], bool)
    if is_missing.all():
        raise MMFError("no node has a known label")
    return rows[~is_missing], labels[~is_missing].astype(str)


def _of_matrix(matrix: InMemory, goal: Goal, progress: Progress) -> tuple[Clustering, _Graph]:
    entries = matrix.nonzeros if matrix.is_sparse else min(matrix.nonzeros, MOST_THINNED_ENTRIES)
    memory.require(BYTES_PER_NODE * matrix.n + BYTES_PER_ENTRY * entries, "clustering")
    progress("Clustering", 0)
    rng = np.random.default_rng(goal.seed)
    affinity = affinity_of(matrix, rng)
    weights = abs(affinity.weights) if affinity.weights.data.min(initial=0) < 0 else affinity.weights
    graph = ClusterGraph.of(weights)
    tell = partial(progress, "Clustering")
    if goal.count:
        partition = divided(graph, goal.count, rng, tell)
    else:
        partition = Partition(communities_of(graph, goal.resolution, rng, tell))
    partition = partition._replace(labels=_by_size(partition.labels))
    taken_as = matrix.about.get("taken_as", affinity.taken_as) if matrix.kind == "graph" else affinity.taken_as
    found = described(partition, Search(goal, graph, graph), matrix.nodes, taken_as, affinity.exact)
    return found, _Graph(matrix, affinity.smooth)


def _of_kernel(kernel: Kernel, goal: Goal, progress: Progress) -> tuple[Clustering, _Graph]:
    """Where landmarks serve, the figures are theirs, and the tree follows the points' nearest neighbours."""
    rng = np.random.default_rng(goal.seed)
    rows = landmarks_of(kernel, rng)
    if rows is None or (goal.count or 1) > len(rows):
        found, sample = _of_matrix(symmetric(sampled_kernel(kernel, rng)), goal, progress)
        return replace(found, estimated=True), sample
    assert kernel.radial_points is not None and isinstance(kernel.function, Radial)
    few, _ = _of_matrix(symmetric(Kernel(kernel.radial_points[rows], kernel.function.kind, 1.0)), goal, progress)
    assert isinstance(few.source, Search)
    volumes = few.source.searched.weights_of(few.labels).volumes
    extension = extended(kernel, rows, few.labels, volumes, goal.resolution)
    labels = _by_size(extension)
    conductances = np.empty_like(few.conductances)
    conductances[labels[rows]] = few.conductances[few.labels]
    near = symmetric(knn_graph(kernel.radial_points))
    graph = ClusterGraph.of(sp.csr_array(near.values))
    found = replace(
        few,
        labels=labels,
        sizes=np.bincount(labels),
        conductances=conductances,
        estimated=True,
        taken_as=f"a kernel, through {len(rows):,} of its points",
        isolated=np.zeros(kernel.n, bool),
        nodes=kernel.nodes,
        source=replace(few.source, graph=graph),
    )
    return found, _Graph(near, np.sqrt(graph.volumes))


def _memberships(graph: _Graph, labels: Ints, order: int, seed: int, progress: Progress) -> Floats:
    options = Options(core=smooth_rows(labels), order=order, objective="smooth", seed=seed)
    return soft_memberships(factorize_with(graph.matrix, options, progress), labels, graph.smooth)


def _of_factors(factors: Factorization, count: int | None, resolution: float, memberships: bool) -> Clustering:
    tree = factors.tree
    if tree is None:
        remedy = either(
            python="cluster the matrix, or factors made with objective='smooth'",
            shell="run `mmf cluster` on the matrix, or on a file from `mmf factorize INPUT --objective smooth`",
        )
        raise MMFError(f"these factors were made for the least error, so their rotations are no clustering; {remedy}")
    partition = partition_tree(tree, count, resolution)
    labels = _by_size(partition.labels)
    exact = _has_exact_weights(factors, tree) and not has_clinging_scraps(labels, tree)
    taken_as = "the tree of a factor file, cut without refinement"
    found = described(Partition(labels, partition.unattached), tree, factors.nodes, taken_as, exact)
    if not memberships:
        return found
    return replace(found, memberships=soft_memberships(factors, labels, np.sqrt(tree.degrees)))


def _has_exact_weights(factors: Factorization, tree: MergeTree) -> bool:
    """Where a file does not say, they are not for a thinned matrix, and may not be for several components."""
    if "exact_weights" in factors.options:
        return bool(factors.options["exact_weights"])
    thinned = factors.n**2 > THINNED and isinstance(factors.core, np.ndarray)
    return not thinned and int((np.bincount(components_in(tree), tree.degrees) > 0).sum()) <= 1


def _by_size(labels: Ints) -> Ints:
    """Number the clusters by falling size, and by their first node where sizes tie."""
    sizes = np.bincount(labels)
    first = np.full(len(sizes), len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return np.argsort(np.lexsort((first, -sizes)))[labels]
