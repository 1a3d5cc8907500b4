"""Shrinking a graph's normalized operator N by Haar rotations, on a matching of its strongest ties."""

from typing import NamedTuple

import numpy as np

from mmfcli.active.interface import Step
from mmfcli.active.sparse import SparseActive
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Int, Ints
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split_evenly
from mmfcli.search.greedy_matching import NO_OFFER, accept, offer, row_and_place
from mmfcli.search.interface import Quota
from mmfcli.search.partners import twins_in

# Each row offers to merge along this many of its ties. Merging with a twin ranks as if it cost this many
# times what either would pay for their common partner. Benchmark: labelled.
PARTNERS = 3
TWIN_MARKUP = 2
# Looking up an entry takes as long as reading this many.
LOOKUP_COST = 20


class Ties(NamedTuple):
    """Each row's strongest ties, falling. A place with none holds the row itself, at a strength of zero.

    A merge costs one over its tie's strength.
    """

    partners: Ints
    strengths: Floats


@inline
def clear_ties(partners: Ints, strengths: Floats, i: Int) -> None:
    for place in range(partners.shape[1]):
        partners[i, place] = i
        strengths[i, place] = 0.0


class Merges(NamedTuple):
    """Disjoint pairs of rows, the lighter row first and the cheapest pair first, and their entries in N."""

    pairs: Ints
    entries: Floats


def haar_values(retiring: Floats, staying: Floats, entries: Floats) -> Floats:
    """The pair rotations that put all of a vector with these positive entries into the row that stays.

    Where the operator's entry is negative, the vector's two entries count as having opposite signs.
    """
    return np.where(entries < 0, retiring, -retiring) / (np.hypot(retiring, staying) + staying)


class Coarsening:
    """N, as rotations that keep the positive vector `mass` active shrink it. Each row stands for `sizes` nodes."""

    def __init__(self, operator: SparseActive, mass: Floats) -> None:
        self.operator = operator
        self.mass = mass
        self.sizes = np.ones(len(mass))

    def match(self, ties: Ties, quota: Quota) -> Ints:
        """Pairs along ties, cheapest first. A quota with a range is cut to the share of the rows that have a tie."""
        n = self.operator.size
        partners = np.empty((n, PARTNERS + 1), Index)
        offers = np.empty((n, PARTNERS + 1), np.int64)
        best = np.empty(n, np.int64)
        partners[:, PARTNERS] = twins_in(ties.partners)
        linked = list_offers(ties, partners, offers, best)
        least, most = quota.least, quota.most
        if least < most and linked:
            least, most = -(-least * linked // n), -(-most * linked // n)
        rows, places = row_and_place(accept(offers, best, partners, Quota(least, most)))
        return np.column_stack([rows.astype(Index), partners[rows, places]])

    def merges_of(self, pairs: Ints) -> Merges:
        heavier_first = self.mass[pairs[:, 0]] > self.mass[pairs[:, 1]]
        pairs[heavier_first] = pairs[heavier_first, ::-1]
        entries = np.empty(len(pairs))
        split_evenly(look_up, len(pairs), LOOKUP_COST, self.operator.rows, pairs, entries)
        return Merges(pairs, entries)

    def merge(self, merges: Merges) -> Ints:
        """Rotate each pair's mass into its second row, and retire the first. Returns the rows that stay."""
        by_row = np.argsort(merges.pairs[:, 1])  # merging then reads memory from start to end
        pairs = merges.pairs[by_row]
        i, j = pairs.T
        rotations = Rotations.of_pairs(pairs, haar_values(self.mass[i], self.mass[j], merges.entries[by_row]))
        self.operator, kept = self.operator.after(Step(rotations, i.copy(), pairs=True))
        self.mass[j] = np.hypot(self.mass[i], self.mass[j])
        self.sizes[j] += self.sizes[i]
        self.mass = self.mass[kept]
        self.sizes = self.sizes[kept]
        return kept


@compiled
def list_offers(ties: Ties, partners: Ints, offers: Ints, best: Ints) -> int:
    """Make an offer for each tie and for the twin, which `partners` holds already. Return how many rows have any."""
    strengths = ties.strengths
    linked = 0
    for i in range(len(partners)):
        for place in range(PARTNERS):
            partners[i, place] = ties.partners[i, place]
            offers[i, place] = offer(1 / strengths[i, place], i, place)
        twin = partners[i, PARTNERS]
        cost = np.inf if twin == i else TWIN_MARKUP / min(strengths[i, 0], strengths[twin, 0])
        offers[i, PARTNERS] = offer(cost, i, PARTNERS)
        best[i] = offers[i, 0]
        linked += best[i] != NO_OFFER
    return linked


@compiled
def look_up(first: int, last: int, rows: SparseRows, pairs: Ints, entries: Floats) -> None:
    """Fill in each pair's entry, or zero if it has none."""
    begin, end, indices, data = rows
    for r in range(first, last):
        i, j = pairs[r, 0], pairs[r, 1]
        entries[r] = 0.0
        for p in range(begin[i], end[i]):
            if indices[p] == j:
                entries[r] = data[p]
