"""The smooth objective with pairs: merge the rows whose difference diffusion wipes out soonest."""

from dataclasses import dataclass
from math import copysign, sqrt
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from mmfcli.active.interface import Quota, Step
from mmfcli.active.sparse import SparseActive
from mmfcli.coarsening.affinity import rescaled, root_of_degrees
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.threads import split
from mmfcli.search.greedy_matching import NO_OFFER, accept, offer

PROBES = 32
DIFFUSION_STEPS = 8
PARTNERS = 3
# The share of the rows that a level may merge away.
PACE = 0.4
# Merging with a twin ranks as if it cost this much more than either would pay for their common partner.
TWIN_MARKUP = 2


@dataclass(frozen=True)
class MergeTree:
    """Merge m joins the clusters named by rows `pairs[m]`, the second of which names the union.

    `weights[m]` is the weight of the edges between the two, and `degrees` are the rows' own. They
    belong to the graph that the matrix was `taken_as`, and are estimates unless `exact`.
    """

    pairs: Ints
    weights: Floats
    degrees: Floats
    taken_as: str = "a graph"
    exact: bool = True


def haar_values(retiring: Floats, staying: Floats, entries: Floats) -> Floats:
    """The pair rotations that put all of a vector with these positive entries into the row that stays.

    Where the operator's entry is negative, the vector's two entries count as having opposite signs.
    """
    return np.where(entries < 0, retiring, -retiring) / (np.hypot(retiring, staying) + staying)


class Coarsening:
    """The operator `N = D^-½ W D^-½` of a graph, as rotations that keep `√degrees` active shrink it.

    A pair's cost is the energy that its wavelet has after some steps of `(I + N) / 2`, measured on
    random probes, divided by the mean weight between the two clusters. Without probes, as for
    multigrid, it is the inverse of the pair's correlation in I − N. While `within` labels the rows,
    only rows with one label merge.
    """

    def __init__(self, operator: SparseActive, mass: Floats) -> None:
        n = len(mass)
        self.active, self.mass, self.degrees = operator, mass, mass**2
        self.rows: Ints = np.arange(n, dtype=Index)
        self.within: Ints = np.zeros(n, Index)
        self.sizes = np.ones(n)
        self.probes: Any = np.empty((n, 0), np.float32)
        self._merges: list[tuple[Ints, Floats]] = [(np.empty((0, 2), Index), np.empty(0))]

    @classmethod
    def of_graph(cls, weights: sp.csr_array, rng: np.random.Generator, within: Ints | None = None) -> Self:
        degrees = abs(weights).sum(axis=1)
        mass = root_of_degrees(degrees)
        self = cls(SparseActive.of(rescaled(weights, 1 / mass)), mass)
        self.degrees, self.within = degrees, self.within if within is None else within.astype(Index)
        self.probes = rng.integers(0, 2, (len(mass), PROBES), np.int8) * np.float32(2) - 1
        for _ in range(DIFFUSION_STEPS):
            before, self.probes = self.probes, np.empty_like(self.probes)
            split(diffuse, self.active.work, *self.active.arrays, before, self.probes)
        return self

    def propose(self, quota: Quota, strangers: bool = True) -> tuple[Ints, Floats]:
        """Disjoint pairs, lighter row first and cheapest pair first, and their entries in N.

        A quota with room (`least < most`) is cut to the share of the rows that still have a partner.
        With `strangers`, rows that no edge joins make up for a lack of others.
        """
        n = len(self.rows)
        partners = np.empty((n, PARTNERS + 1), Index)
        costs, offers, best = np.empty((n, PARTNERS)), np.empty((n, PARTNERS + 1), np.int64), np.empty(n, np.int64)
        state = (self.active.diagonal, self.mass, self.sizes, self.within, self.probes)
        split(price_edges, self.active.work, *self.active.arrays, *state, partners, costs)
        linked = list_offers(partners, costs, offers, best)
        if quota.least < quota.most and linked:
            quota = Quota(-(-quota.least * linked // n), -(-quota.most * linked // n))
        i, place = np.divmod(accept(offers, best, partners, Quota(quota.least, quota.most)), PARTNERS + 1)
        pairs = np.column_stack([i.astype(Index), partners[i, place]])
        if strangers and (not linked or len(pairs) < quota.least == quota.most):
            pairs = np.concatenate([pairs, self._strangers(pairs)[: quota.most - len(pairs)]])
        if not len(pairs) and self.within.any():  # every label is down to one row
            self.within = np.zeros(n, Index)
            return self.propose(quota)
        heavier_first = self.mass[pairs[:, 0]] > self.mass[pairs[:, 1]]
        pairs[heavier_first] = pairs[heavier_first, ::-1]
        between = np.empty(len(pairs))
        split(entries_of, (len(pairs), 20), *self.active.arrays, pairs, between)
        return pairs, between

    def _strangers(self, taken: Ints) -> Ints:
        """Pairs among the other rows, small with small, whether or not an edge joins them."""
        free = np.setdiff1d(np.arange(len(self.rows), dtype=Index), taken, assume_unique=True)
        free = free[np.lexsort((self.sizes[free], self.within[free]))]
        labels = self.within[free]
        first = np.flatnonzero(
            ((np.arange(len(free)) - np.searchsorted(labels, labels)) % 2 == 0)[:-1] & (labels[:-1] == labels[1:])
        )
        first = first[np.argsort(self.sizes[free[first + 1]], kind="stable")]
        return np.column_stack([free[first], free[first + 1]])

    def merge(self, pairs: Ints, entries: Floats) -> None:
        order = np.argsort(pairs[:, 1])  # merging reads memory in order
        (i, j), signs = pairs[order].T, np.where(entries[order] < 0, -1, 1)
        self._merges.append((self.rows[pairs], abs(entries) * self.mass[pairs[:, 0]] * self.mass[pairs[:, 1]]))
        rotations = Rotations.of_pairs(pairs[order], haar_values(self.mass[i], self.mass[j], signs))
        outcome = self.active.advance(Step(rotations, i.copy(), pairs=True), np.inf)
        assert outcome and isinstance(outcome.active, SparseActive)
        mass = np.hypot(self.mass[i], self.mass[j])
        if self.probes.size:
            shares = (np.array([signs * self.mass[i], self.mass[j]]) / mass).astype(np.float32)[:, :, None]
            self.probes[j] = shares[0] * self.probes[i] + shares[1] * self.probes[j]
        self.mass[j], self.sizes[j] = mass, self.sizes[i] + self.sizes[j]
        self.active, kept = outcome.active, outcome.kept
        self.rows, self.within = self.rows[kept], self.within[kept]
        self.mass, self.sizes, self.probes = self.mass[kept], self.sizes[kept], self.probes.take(kept, axis=0)

    def tree(self) -> MergeTree:
        """Merge what is left, down to one row."""
        while (n := len(self.rows)) > 1:
            most = max(1, int(PACE * n))
            self.merge(*self.propose(Quota(int(0.45 * most), most)))
        pairs, weights = map(np.concatenate, zip(*self._merges, strict=True))
        return MergeTree(pairs, weights, self.degrees)


@compiled
def diffuse(first: int, last: int, begin: Ints, end: Ints, indices: Ints, data: Floats, x: Floats, out: Floats) -> None:
    """`out = (I + N) x / 2`."""
    # Numba vectorizes loops of unknown length, but unrolls those of known length into scalar code.
    total, final, second_line = np.empty(x.shape[1], np.float32), len(indices) - 1, x[:, PROBES // 2 :]
    for i in range(first, last):
        for c in range(len(total)):
            total[c] = x[i, c]
        for p in range(begin[i], end[i]):
            prefetch(x, indices[min(p + 12, final)])
            prefetch(second_line, indices[min(p + 12, final)])
            j, entry = indices[p], np.float32(data[p])
            for c in range(len(total)):
                total[c] += entry * x[j, c]
        for c in range(len(total)):
            out[i, c] = np.float32(0.5) * total[c]


@compiled
def price_edges(
    first: int, last: int, begin: Ints, end: Ints, indices: Ints, data: Floats,
    diagonal: Floats, mass: Floats, sizes: Floats, within: Ints, probes: Floats, partners: Ints, costs: Floats,
) -> None:  # fmt: skip
    """List each row's cheapest partners, in order."""
    final, second_line = len(indices) - 1, probes[:, PROBES // 2 :]
    for i in range(first, last):
        for place in range(PARTNERS):
            partners[i, place], costs[i, place] = i, np.inf
        for p in range(begin[i], end[i]):
            j, cost = indices[p], 1 / max(abs(data[p]), 1e-100)
            if probes.shape[1]:
                ahead = indices[min(p + 12, final)]
                prefetch(probes, ahead)
                prefetch(second_line, ahead)
                prefetch(mass, ahead)
                prefetch(sizes, ahead)
                norm, energy = 1 / sqrt(mass[i] ** 2 + mass[j] ** 2), np.float32(1e-12)
                c, s = np.float32(mass[j] * norm), np.float32(copysign(mass[i] * norm, data[p]))
                for probe in range(probes.shape[1]):
                    difference = c * probes[i, probe] - s * probes[j, probe]
                    energy += difference * difference
                cost *= energy * sizes[i] * sizes[j] / (mass[i] * mass[j])
            else:
                cost *= sqrt(abs((1 - diagonal[i]) * (1 - diagonal[j])))
            if cost < costs[i, PARTNERS - 1] and within[i] == within[j]:
                place = PARTNERS - 1
                while place > 0 and costs[i, place - 1] > cost:
                    partners[i, place], costs[i, place] = partners[i, place - 1], costs[i, place - 1]
                    place -= 1
                partners[i, place], costs[i, place] = j, cost


@compiled
def list_offers(partners: Ints, costs: Floats, offers: Ints, best: Ints) -> int:
    """Add a twin to each row's offers, and return how many rows have any.

    A hub takes one of its leaves a level, so the others must be able to take each other.
    """
    n, linked = len(partners), 0
    latest = np.full(n, n, np.uint32)
    for i in range(n):
        for place in range(PARTNERS):
            offers[i, place] = offer(costs[i, place], i * (PARTNERS + 1) + place)
        anchor = partners[i, 0]
        partners[i, PARTNERS] = twin = min(latest[anchor], np.uint32(i))
        cost = np.inf if twin == i else TWIN_MARKUP * max(costs[i, 0], costs[twin, 0])
        offers[i, PARTNERS], best[i] = offer(cost, i * (PARTNERS + 1) + PARTNERS), offers[i, 0]
        if best[i] != NO_OFFER:
            latest[anchor] = i
            linked += 1
    return linked


@compiled
def entries_of(
    first: int, last: int, begin: Ints, end: Ints, indices: Ints, data: Floats, pairs: Ints, out: Floats
) -> None:
    for r in range(first, last):
        i, j = pairs[r, 0], pairs[r, 1]
        out[r] = 0.0
        for p in range(begin[i], end[i]):
            if indices[p] == j:
                out[r] = data[p]
