"""Communities, and the hierarchy around them, from the smooth objective's rotations."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.clustering import cuts
from mmfcli.clustering import refinement as moves
from mmfcli.clustering.linkage import linkage_of
from mmfcli.clustering.memberships import smooth_rows, soft_memberships
from mmfcli.clustering.small_parts import (
    SCRAP,
    around_scraps,
    far_sharper_cut,
    has_clinging_scraps,
    inside_components,
    pruned,
)
from mmfcli.coarsening.affinity import THINNED, affinity_of
from mmfcli.coarsening.haar import Coarsening, MergeTree
from mmfcli.engine.factorize import factorize_intake
from mmfcli.errors import MMFError, OptionError
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.graphs import components_of
from mmfcli.matrices.in_memory import Intake, take_in
from mmfcli.options import Options, whole
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Flags, Floats, Ints
from mmfcli.runtime.threads import blas_threads, workers

# Graphs up to these many entries are quick enough for more attempts, and for a second cycle in each.
SMALL, MEDIUM = 100_000, 400_000


@dataclass(frozen=True)
class Clustering:
    """Clusters are numbered from 0, largest first. Each is a subtree of `linkage`, which is in SciPy's form."""

    labels: Ints = field(repr=False)
    linkage: Floats = field(repr=False)
    sizes: Ints
    modularity: float
    conductances: Floats = field(repr=False)
    estimated: bool  # whether those two are not exact
    taken_as: str
    unattached: int  # nodes in components too small to claim one of a given number of clusters
    isolated: Flags = field(repr=False)  # the nodes with no edge
    memberships: Floats | None = field(default=None, repr=False)

    @property
    def conductance(self) -> float:
        """The mean over the clusters that have one: those with some of the edges, but not all."""
        defined = self.conductances[~np.isnan(self.conductances)]
        return float(defined.mean()) if len(defined) else np.nan


def cluster(
    a: Any,
    clusters: int | None = None,
    *,
    kind: str = "auto",
    order: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Clustering:
    """Cluster a graph, a Laplacian, a similarity matrix, or a factorization made with the smooth objective.

    Without `clusters`, the count is the one of greatest modularity. With an `order` of 3 or more, or
    factors of that order, the result has soft `memberships`.

    >>> cluster(np.kron(np.eye(2), np.ones((3, 3)))).labels
    array([0, 0, 0, 1, 1, 1])
    """
    count, rng = whole("--clusters", clusters, 1), np.random.default_rng(whole("--seed", seed, 0))
    with workers(whole("--threads", threads, 1)), blas_threads(1):
        source = a if isinstance(a, Intake | Factorization) else take_in(a)
        if (count or 1) > source.n:
            raise OptionError(f"--clusters can be at most {source.n:,}, the number of nodes")
        if isinstance(source, Factorization):
            return _of_factors(source, count)
        source = source.standing_for(kind)
        memory.require(
            600 * source.n + 80 * min(source.nonzeros, 10**7 if source.dense else source.nonzeros), "clustering"
        )
        affinity, tell = affinity_of(source, rng), progress or (lambda stage, share: None)
        weights = abs(affinity.weights) if affinity.weights.data.min(initial=0) < 0 else affinity.weights
        labels, unattached = _partition(weights, count, rng, lambda share: tell("Clustering", 0.7 * share))
        labels, tree = _by_size(labels), Coarsening.of_graph(weights, rng, labels).tree()
        memberships = None
        if (whole("--order", order, 2) or 2) > 2:
            core = smooth_rows(labels)
            factors = factorize_intake(source, Options(core=core, order=order, objective="smooth", seed=seed), progress)
            memberships = soft_memberships(factors, labels, affinity.smooth)
    return _described(labels, tree, not affinity.exact, affinity.taken_as, unattached, memberships)


def _partition(
    weights: sp.csr_array, count: int | None, rng: np.random.Generator, tell: Callable[[float], None]
) -> tuple[Ints, int]:
    """Labels, and the number of nodes that were set aside as scraps."""
    if count is None:
        return _searched(weights, None, rng, tell), 0

    def search(kept: Flags, count: int) -> tuple[Ints, Floats]:
        part = weights if kept.all() else weights[kept][:, kept]
        labels = _searched(part, count, rng, tell)
        clusters = moves.ClusterGraph.of(part).contracted(labels)
        return labels, clusters.inner - clusters.volumes**2

    return around_scraps(components_of(weights), weights.sum(axis=1), count, search)


def _searched(
    weights: sp.csr_array, count: int | None, rng: np.random.Generator, tell: Callable[[float], None]
) -> Ints:
    """Build a tree, cut it, refine the cut; then again with a tree that respects the refined clusters."""
    graph = moves.ClusterGraph.of(weights)
    criterion = _balanced(count) if count else cuts.MODULARITY
    attempts, cycles = (4 if weights.nnz <= SMALL else 1), (2 if weights.nnz <= MEDIUM else 1)
    found, first_trees = [], []
    for attempt in range(attempts):
        labels = None
        for cycle in range(cycles):
            tree = Coarsening.of_graph(weights, rng, labels).tree()
            if labels is None:
                first_trees.append(tree)
            tell((attempt * cycles + cycle + 0.6) / (attempts * cycles))
            cut = cuts.best_cut_into(tree, count, criterion) if count else cuts.best_cut(tree)
            found.append(labels := moves.refined(graph, tree, cut, criterion, rng))
    best = found[-1] if attempts == 1 else max(found, key=lambda labels: graph.total(labels, criterion))
    if not count:
        return best
    sharper = far_sharper_cut(best, first_trees, graph.figures)
    return best if sharper is None else moves.refined(graph, *sharper, rng)


def _balanced(count: int) -> cuts.Criterion:
    return cuts.Criterion(cuts.BALANCED_POWER, SCRAP / count, fixed_count=True)


def _of_factors(factors: Factorization, count: int | None) -> Clustering:
    """Factors hold the tree but not the graph, so the cut cannot be refined."""
    if (tree := factors.tree) is None:
        raise MMFError(
            "these factors were made for the least error, so their rotations are no clustering; run `mmf cluster` "
            "on the matrix, or on the output of `mmf factorize INPUT --objective smooth -o FILE`"
        )
    unattached = 0
    if count is None:
        labels = cuts.best_cut(tree)
    else:

        def search(kept: Flags, count: int) -> tuple[Ints, Floats]:
            part = pruned(tree, kept)
            found = cuts.best_cut_into(part, count, _balanced(count))
            if sharper := far_sharper_cut(found, [part], lambda labels: _figures(labels, part)):
                found = sharper.labels
            inner, volumes = _figures(found, part)
            return found, inner - volumes**2

        components = cuts.clusters_after(tree, inside_components(tree))
        labels, unattached = around_scraps(components, tree.degrees, count, search)
    labels = _by_size(labels)
    memberships = soft_memberships(factors, labels, np.sqrt(tree.degrees)) if factors.order > 2 else None
    # Files of the first release do not say whether the weights are exact. They were not if the matrix was
    # thinned, and may not be if it has several components.
    thinned = factors.n**2 > THINNED and not sp.issparse(factors.core)
    connected = np.count_nonzero(np.bincount(cuts.clusters_after(tree, inside_components(tree)), tree.degrees)) <= 1
    estimated = not factors.options.get("exact_weights", connected and not thinned) or has_clinging_scraps(labels, tree)
    return _described(
        labels, tree, estimated, "the tree of a factor file, cut without refinement", unattached, memberships
    )


def _by_size(labels: Ints) -> Ints:
    """Number the clusters by falling size, and by their first node where sizes tie."""
    _, first, sizes = np.unique(labels, return_index=True, return_counts=True)
    return np.argsort(np.lexsort((first, -sizes)))[labels]


def _figures(labels: Ints, tree: MergeTree) -> tuple[Floats, Floats]:
    """Every edge lies under exactly one merge, so the tree alone gives each cluster's inner weight and volume."""
    total = tree.degrees.sum() or 1.0
    first, second = labels[tree.pairs.T]
    inner = 2 * np.bincount(first[first == second], tree.weights[first == second], labels.max() + 1) / total
    volumes = np.bincount(labels, tree.degrees) / total
    return inner, volumes


def _described(
    labels: Ints, tree: MergeTree, estimated: bool, taken_as: str, unattached: int, memberships: Floats | None
) -> Clustering:
    inner, volumes = _figures(labels, tree)
    smaller = np.minimum(volumes, 1 - volumes)
    conductances = np.clip(
        np.divide(volumes - inner, smaller, out=np.full(len(inner), np.nan), where=smaller > 1e-14), 0, 1
    )
    modularity = float((inner - volumes**2).sum())
    return Clustering(
        labels,
        linkage_of(tree),
        np.bincount(labels),
        modularity,
        conductances,
        estimated,
        taken_as,
        unattached,
        tree.degrees == 0,
        memberships,
    )
