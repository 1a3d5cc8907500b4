"""The smooth objective with pairs: merge the rows whose difference diffusion wipes out soonest."""

from math import copysign, sqrt
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.active.interface import keep_largest
from mmfcli.active.sparse import SparseActive
from mmfcli.coarsening.matching import PARTNERS, Coarsening, Merges, Ties, clear_ties
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.matrices.graphs import rescaled, root_of_degrees
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split
from mmfcli.search.interface import REQUIRED_SHARE, Quota, Search

Probes = NDArray[np.float32]

# This many random vectors are diffused for this many steps. Benchmarks: labelled, wavelets.
PROBES = 32
DIFFUSION_STEPS = 8
# What is left of a wavelet counts as at least this, which is the rounding of the probes.
LEAST_LEFT = 1e-12
# A tie counts as at least this strong, so that it is one.
WEAKEST_ENTRY = 1e-100
# How many entries ahead a neighbour's probes are fetched. Benchmark: cluster.
ENTRIES_AHEAD = 12


class Clusters(NamedTuple):
    """What is known of the cluster that each row stands for."""

    mass: Floats
    sizes: Floats
    within: Ints
    probes: Probes


class DiffusionCoarsening(Coarsening):
    """Coarsens `N = D^-½ W D^-½`, and keeps `√degrees` active.

    A pair's cost is the squared norm that its wavelet has left after some steps of `(I + N) / 2`, measured on
    random probes, divided by the mean weight between the two clusters. Rows with different labels in `within`
    merge only once each label is down to one row.
    """

    def __init__(self, weights: sp.csr_array, rng: np.random.Generator, within: Ints | None = None) -> None:
        n = weights.shape[0]
        self.degrees = np.asarray(abs(weights).sum(axis=1), np.float64)
        mass = root_of_degrees(self.degrees)
        super().__init__(SparseActive.of(rescaled(weights, 1 / mass)), mass)
        self.nodes: Ints = np.arange(n, dtype=Index)  # that name the rows
        self.within: Ints = np.zeros(n, Index) if within is None else within.astype(Index)
        self.probes: Probes = rng.integers(0, 2, (n, PROBES), np.int8) * np.float32(2) - 1
        for _ in range(DIFFUSION_STEPS):
            diffused = np.empty_like(self.probes)
            split(diffuse, self.operator.work, self.operator.rows, self.probes, diffused)
            self.probes = diffused
        self._merged_nodes: list[Ints] = [np.empty((0, 2), Index)]
        self._merged_weights: list[Floats] = [np.empty(0)]

    def _ties(self) -> Ties:
        shape = self.operator.size, PARTNERS
        ties = Ties(np.empty(shape, Index), np.empty(shape))
        clusters = Clusters(self.mass, self.sizes, self.within, self.probes)
        split(smoothest_ties, self.operator.work, self.operator.rows, clusters, ties)
        return ties

    def propose(self, quota: Quota) -> Merges:
        """Rows that no edge joins make up for a lack of others."""
        pairs = self.match(self._ties(), quota)
        if not len(pairs) or len(pairs) < quota.least == quota.most:
            pairs = np.concatenate([pairs, self._strangers(pairs)[: quota.most - len(pairs)]])
        if not len(pairs) and self.within.any():  # every label is down to one row
            self.within = np.zeros_like(self.within)
            return self.propose(quota)
        return self.merges_of(pairs)

    def _strangers(self, taken: Ints) -> Ints:
        """Pairs among the other rows, small with small, whether or not an edge joins them."""
        free = np.setdiff1d(np.arange(len(self.nodes), dtype=Index), taken, assume_unique=True)
        free = free[np.lexsort((self.sizes[free], self.within[free]))]
        labels = self.within[free]
        place_in_label = np.arange(len(free)) - np.searchsorted(labels, labels)
        first = np.flatnonzero((place_in_label[:-1] % 2 == 0) & (labels[:-1] == labels[1:]))
        first = first[np.argsort(self.sizes[free[first + 1]], kind="stable")]
        return np.column_stack([free[first], free[first + 1]])

    def merge(self, merges: Merges) -> Ints:
        i, j = merges.pairs.T
        self._merged_nodes.append(self.nodes[merges.pairs])
        self._merged_weights.append(abs(merges.entries) * self.mass[i] * self.mass[j])
        merge_probes(self.probes, self.mass, merges)
        kept = super().merge(merges)
        self.nodes = self.nodes[kept]
        self.within = self.within[kept]
        self.probes = self.probes.take(kept, axis=0)
        return kept

    def merged_down_to(self, rows: int) -> tuple[Ints, Floats]:
        """Merge on. Returns all merges so far, as `MergeTree` has them."""
        while len(self.nodes) > rows:
            most = max(1, int(Search.pace * len(self.nodes)))
            self.merge(self.propose(Quota(int(REQUIRED_SHARE * most), most)))
        return np.concatenate(self._merged_nodes), np.concatenate(self._merged_weights)

    def tree(self) -> MergeTree:
        return MergeTree(*self.merged_down_to(1), self.degrees)


@compiled
def diffuse(first: int, last: int, rows: SparseRows, x: Probes, out: Probes) -> None:
    """`out = (I + N) x / 2`."""
    begin, end, indices, data = rows
    # Numba vectorizes loops of unknown length, but unrolls those of known length into scalar code.
    total = np.empty(x.shape[1], np.float32)
    final = len(indices) - 1
    second_cache_line = x[:, PROBES // 2 :]
    for i in range(first, last):
        for c in range(len(total)):
            total[c] = x[i, c]
        for p in range(begin[i], end[i]):
            ahead = indices[min(p + ENTRIES_AHEAD, final)]
            prefetch(x, ahead)
            prefetch(second_cache_line, ahead)
            j = indices[p]
            entry = np.float32(data[p])
            for c in range(len(total)):
                total[c] += entry * x[j, c]
        for c in range(len(total)):
            out[i, c] = np.float32(0.5) * total[c]


@compiled
def smoothest_ties(first: int, last: int, rows: SparseRows, clusters: Clusters, ties: Ties) -> None:
    """Fill in the ties whose merges cost least."""
    begin, end, indices, data = rows
    mass, sizes, within, probes = clusters
    partners, strengths = ties
    final = len(indices) - 1
    second_cache_line = probes[:, PROBES // 2 :]
    for i in range(first, last):
        clear_ties(partners, strengths, i)
        weakest = 0.0
        for p in range(begin[i], end[i]):
            ahead = indices[min(p + ENTRIES_AHEAD, final)]
            prefetch(probes, ahead)
            prefetch(second_cache_line, ahead)
            prefetch(mass, ahead)
            prefetch(sizes, ahead)
            j = indices[p]
            scale = 1 / sqrt(mass[i] ** 2 + mass[j] ** 2)
            cos = np.float32(mass[j] * scale)
            sin = np.float32(copysign(mass[i] * scale, data[p]))
            left = np.float32(LEAST_LEFT)
            for probe in range(probes.shape[1]):
                difference = cos * probes[i, probe] - sin * probes[j, probe]
                left += difference * difference
            strength = max(abs(data[p]), WEAKEST_ENTRY) * mass[i] * mass[j] / (left * sizes[i] * sizes[j])
            if strength > weakest and within[i] == within[j]:
                weakest = keep_largest(partners, strengths, i, j, strength)


@compiled
def merge_probes(probes: Probes, mass: Floats, merges: Merges) -> None:
    """Rotate the probes as each merge rotates the rows, and keep the part in the row that stays."""
    pairs, entries = merges
    for r in range(len(pairs)):
        i, j = pairs[r, 0], pairs[r, 1]
        joint = np.hypot(mass[i], mass[j])
        retiring = np.float32((-mass[i] if entries[r] < 0 else mass[i]) / joint)
        staying = np.float32(mass[j] / joint)
        for c in range(probes.shape[1]):
            probes[j, c] = retiring * probes[i, c] + staying * probes[j, c]
