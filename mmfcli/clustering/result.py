"""The result of a clustering. What is seldom asked for is found on demand."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mmfcli.clustering import cuts
from mmfcli.clustering.chance import by_chance
from mmfcli.clustering.hierarchy import outline_around, tree_around
from mmfcli.clustering.linkage import linkage_of, newick
from mmfcli.clustering.local.graph import ClusterGraph
from mmfcli.clustering.metrics import Agreement
from mmfcli.clustering.small_parts import Partition
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.matrices.vectors import ByNode, ids_or_numbers
from mmfcli.runtime.arrays import Flags, Floats, Ids, Ints
from mmfcli.runtime.threads import blas_threads, workers

# A volume below this share of the graph's is rounding.
NO_VOLUME = 1e-14
# A modularity is better than chance if it is so by this factor and this much more. Benchmark: labelled.
OVER_CHANCE = 1.03
CHANCE_SLACK = 0.002


@dataclass(frozen=True)
class Goal:
    count: int | None
    resolution: float
    seed: int
    threads: int


@dataclass(frozen=True)
class Search:
    """What is kept of a search, to find later what is seldom asked for."""

    goal: Goal
    searched: ClusterGraph
    graph: ClusterGraph  # of all nodes, where only a sample was searched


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
    source: Search | MergeTree = field(repr=False)
    memberships: Floats | None = field(default=None, repr=False)
    agreement: Agreement | None = None  # with the known labels, if any were given

    @cached_property
    def linkage(self) -> Floats:
        """The hierarchy, in SciPy's form. It is built when it is first asked for."""
        source = self.source
        if isinstance(source, MergeTree):
            return linkage_of(source)
        with workers(source.goal.threads), blas_threads(1):
            return linkage_of(tree_around(source.graph, self.labels, np.random.default_rng(source.goal.seed)))

    @cached_property
    def outline(self) -> Floats:
        """A linkage that is quick to make, and has the same merges above the clusters."""
        if isinstance(self.source, MergeTree):
            return self.linkage
        return linkage_of(outline_around(self.source.graph, self.labels))

    @cached_property
    def chance_modularity(self) -> float | None:
        """What the same search finds in a random graph with the same degrees. None for a factorization."""
        source = self.source
        if isinstance(source, MergeTree):
            return None
        with workers(source.goal.threads), blas_threads(1):
            return by_chance(source.searched, source.goal.count, source.goal.resolution, source.goal.seed)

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


def described(
    partition: Partition, source: Search | MergeTree, nodes: Ids | None, taken_as: str, exact: bool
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
        source=source,
        nodes=nodes,
    )
