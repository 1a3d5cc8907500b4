"""The public function: communities, and the hierarchy around them."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mmfcli.clustering import cuts
from mmfcli.clustering.chance import by_chance
from mmfcli.clustering.hierarchy import outline_around, tree_around
from mmfcli.clustering.linkage import linkage_of, newick
from mmfcli.clustering.local.graph import ClusterGraph
from mmfcli.clustering.memberships import smooth_rows, soft_memberships
from mmfcli.clustering.metrics import Agreement, agreement
from mmfcli.clustering.partitioning import communities_of, components_in, divided, partition_tree
from mmfcli.clustering.small_parts import Partition, has_clinging_scraps
from mmfcli.coarsening.affinity import affinity_of
from mmfcli.coarsening.sparsifying import THINNED
from mmfcli.engine.from_matrix import factorize_with
from mmfcli.errors import MMFError, OptionError, either, option
from mmfcli.factors.factorization import Factorization
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.matrices.conversion import MatrixLike, as_matrix, symmetric
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.kernels.neighbour_graphs import is_table_of_points, knn_graph, sampled_kernel
from mmfcli.matrices.vectors import ByNode, VectorsLike, ids_or_numbers, rows_of, values_and_ids
from mmfcli.options import Options, integer, optional_integer
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Flags, Floats, Ids, Ints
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
# A volume below this share of the graph's is rounding.
NO_VOLUME = 1e-14
# A modularity is better than chance if it is so by this factor and this much more. Benchmark: labelled.
OVER_CHANCE = 1.03
CHANCE_SLACK = 0.005


@dataclass(frozen=True)
class _Search:
    """What is kept of a search on a graph, to find later what is seldom asked for."""

    graph: ClusterGraph
    count: int | None
    resolution: float
    seed: int
    threads: int


@dataclass(frozen=True)
class Clustering(ByNode):
    """Clusters are numbered from 0, largest first. Each is a subtree of `linkage`."""

    labels: Ints = field(repr=False)
    sizes: Ints
    modularity: float
    conductances: Floats = field(repr=False)  # NaN for a cluster with none of the edges, or all of them
    estimated: bool  # whether those two are not exact
    taken_as: str
    unattached: int  # nodes in components too small to claim one of a given number of clusters
    isolated: Flags = field(repr=False)  # the nodes with no edge
    _source: _Search | MergeTree = field(repr=False)
    memberships: Floats | None = field(default=None, repr=False)
    agreement: Agreement | None = None  # with the known labels, if any were given

    @cached_property
    def linkage(self) -> Floats:
        """The hierarchy, in SciPy's form. It is built when it is first asked for."""
        source = self._source
        if isinstance(source, MergeTree):
            return linkage_of(source)
        with workers(source.threads), blas_threads(1):
            return linkage_of(tree_around(source.graph, self.labels, np.random.default_rng(source.seed)))

    @cached_property
    def outline(self) -> Floats:
        """A linkage that is quick to make, and has the same merges above the clusters."""
        if isinstance(self._source, MergeTree):
            return self.linkage
        return linkage_of(outline_around(self._source.graph, self.labels))

    @cached_property
    def chance_modularity(self) -> float | None:
        """What the same search finds in a random graph with the same degrees. None for a factorization."""
        source = self._source
        if isinstance(source, MergeTree):
            return None
        with workers(source.threads), blas_threads(1):
            return by_chance(source.graph, source.count, source.resolution, source.seed)

    @property
    def has_structure(self) -> bool | None:
        """Whether the modularity is better than chance."""
        chance = self.chance_modularity
        return None if chance is None else self.modularity > OVER_CHANCE * max(chance, 0) + CHANCE_SLACK

    @property
    def conductance(self) -> float:
        """The mean over the clusters that have one."""
        defined = self.conductances[~np.isnan(self.conductances)]
        return float(defined.mean()) if len(defined) else np.nan

    def by_node(self) -> dict[Any, int]:
        """Each node's cluster, as `pandas.Series` and `networkx.set_node_attributes` take it."""
        return self._by_node(self.labels)

    def newick(self) -> str:
        """The tree in Newick format."""
        return newick(self.linkage, ids_or_numbers(self.nodes, len(self.labels)))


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
        subject = a if isinstance(a, Factorization) else graph_for(a, symmetrize, kind, seed)
        if count and count > subject.n:
            raise OptionError(f"{option('clusters')} can be at most {subject.n:,}, the number of nodes")
        known = None if truth is None else _known_labels(truth, subject.n, subject.nodes)
        if isinstance(subject, Factorization):
            found = _of_factors(subject, count, resolution, _wants_memberships(memberships, subject.order))
        else:
            order = order or (SOFT_ORDER if memberships else 2)
            soft_order = order if _wants_memberships(memberships, order) else None
            found = _of_matrix(subject, count, resolution, soft_order, seed, progress or silent)
    if known is None:
        return found
    rows, labels = known
    return replace(found, agreement=agreement(found.labels[rows], labels))


def graph_for(a: MatrixLike, symmetrize: bool = False, kind: str = "auto", seed: int = 0) -> InMemory:
    """The symmetric matrix that is clustered in place of this one."""
    matrix = as_matrix(a)
    if is_table_of_points(matrix):
        matrix = knn_graph(matrix)
    elif isinstance(matrix, Kernel) and matrix.n > LARGEST_FORMED and matrix.radial_points is not None:
        matrix = sampled_kernel(matrix, np.random.default_rng(seed))
    return symmetric(matrix, symmetrize).standing_for(kind)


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


def _of_matrix(
    matrix: InMemory, count: int | None, resolution: float, soft_order: int | None, seed: int, progress: Progress
) -> Clustering:
    entries = matrix.nonzeros if matrix.is_sparse else min(matrix.nonzeros, MOST_THINNED_ENTRIES)
    memory.require(BYTES_PER_NODE * matrix.n + BYTES_PER_ENTRY * entries, "clustering")
    progress("Clustering", 0)
    rng = np.random.default_rng(seed)
    affinity = affinity_of(matrix, rng)
    weights = abs(affinity.weights) if affinity.weights.data.min(initial=0) < 0 else affinity.weights
    graph = ClusterGraph.of(weights)
    tell = partial(progress, "Clustering")
    partition = divided(graph, count, rng, tell) if count else Partition(communities_of(graph, resolution, rng, tell))
    labels = _by_size(partition.labels)
    search = _Search(graph, count, resolution, seed, thread_count())
    taken_as = matrix.about.get("taken_as", affinity.taken_as) if matrix.kind == "graph" else affinity.taken_as
    exact = affinity.exact and not matrix.about.get("sampled")
    found = _described(Partition(labels, partition.unattached), search, matrix.nodes, taken_as, exact)
    if soft_order is None:
        return found
    options = Options(core=smooth_rows(labels), order=soft_order, objective="smooth", seed=seed)
    return replace(
        found, memberships=soft_memberships(factorize_with(matrix, options, progress), labels, affinity.smooth)
    )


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
    found = _described(Partition(labels, partition.unattached), tree, factors.nodes, taken_as, exact)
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


def _described(
    partition: Partition, source: _Search | MergeTree, nodes: Ids | None, taken_as: str, exact: bool
) -> Clustering:
    if isinstance(source, MergeTree):
        weights, degrees = cuts.weights_in_tree(source, partition.labels), source.degrees
    else:
        weights, degrees = source.graph.weights_of(partition.labels), source.graph.volumes
    smaller_side = np.minimum(weights.volumes, 1 - weights.volumes)
    conductances = np.full(len(smaller_side), np.nan)
    np.divide(weights.volumes - weights.inner, smaller_side, out=conductances, where=smaller_side > NO_VOLUME)
    return Clustering(
        labels=partition.labels,
        sizes=np.bincount(partition.labels),
        modularity=float(weights.modularities.sum()),
        conductances=np.clip(conductances, 0, 1),
        estimated=not exact,
        taken_as=taken_as,
        unattached=partition.unattached,
        isolated=degrees == 0,
        _source=source,
        nodes=nodes,
    )
