"""The search for a level of pair rotations: price a few partners for each row, then match greedily."""

import numpy as np

from mmfcli.active.interface import Searchable, Step
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Int, Ints
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.lanes import LANES, LaneArray, Lanes, by_lane, where, zero_lanes
from mmfcli.runtime.sorting import sorted_keys
from mmfcli.runtime.threads import split_evenly
from mmfcli.search.greedy_matching import accept, offer, row_and_place
from mmfcli.search.interface import ParallelSearch, Quota
from mmfcli.search.pair_angle import ESTIMATE, EXACT, best_angle, half_angle
from mmfcli.search.partners import Candidates, candidates_of

# A row whose partners are taken may find a good one at the next level, so retiring it unrotated
# ranks as if it cost this much more. Benchmark: orders.
PATIENCE = 1.5
# A rotation that saves less than this share of a row's cost saves only rounding.
WORTHWHILE = 1e-9
# Working out angles for a row takes as long as reading this many entries.
ANGLES_COST = 10
# Pairs are gathered into a table of this many, whose angles are then worked out in lanes. Its lines hold the
# arguments of `best_angle`.
TABLE = 512
GAP, ENTRY, OUTER_I, OUTER_J, PRODUCT = range(5)


class GreedyPairs(ParallelSearch):
    """Take the cheapest offers first or, with `shuffle`, the best free offer of rows drawn at random."""

    def propose(self, active: Searchable, quota: Quota) -> Step:
        candidates = candidates_of(active, active.breadth)
        alone = candidates.partners.shape[1]  # the place of the offer to retire unrotated
        offers = np.empty((active.size, alone + 1), np.int64)
        best = np.empty(active.size, np.int64)
        split_evenly(price_offers, active.size, ANGLES_COST, candidates, offers, best)
        accepted = accept(offers, best, candidates.partners, quota, self.shuffle)
        rows, places, paired = pairs_first(sorted_keys([accepted]), alone)
        return rotate_pairs(rows, places[:paired], candidates)


def rotate_pairs(rows: Ints, places: Ints, candidates: Candidates) -> Step:
    """Rotate the first `rows` with their partners at `places`, by the best angle. The others retire as they are."""
    pairs = np.empty((len(places), 2), Index)
    values = np.empty(len(places))
    retired = rows.astype(Index, copy=False)
    split_evenly(solve_pairs, len(places), ANGLES_COST, retired, places, candidates, pairs, values)
    return Step(Rotations.of_pairs(pairs, values), retired, pairs=True)


@compiled
def pairs_first(accepted: Ints, alone: int) -> tuple[Ints, Ints, int]:
    """The offers' rows and places, with those that have a partner first; and how many do."""
    rows = np.empty(len(accepted), np.uint32)
    places = np.empty(len(accepted), np.uint32)
    front = 0
    back = len(accepted) - 1
    for offered in accepted:
        row, place = row_and_place(offered)
        at = back if place == alone else front
        rows[at] = row
        places[at] = place
        front += place != alone
        back -= place == alone
    return rows, places, front


@subroutine
def list_pair(candidates: Candidates, i: Int, place: Int, cells: Floats, at: Int) -> None:
    """Enter row i and its partner at this place into the table."""
    diagonal, squared_norms, partners, entries, products = candidates
    j = partners[i, place]
    entry = entries[i, place]
    cells[GAP, at] = diagonal[i] - diagonal[j]
    cells[ENTRY, at] = entry
    cells[OUTER_I, at] = squared_norms[i] - entry * entry
    cells[OUTER_J, at] = squared_norms[j] - entry * entry
    cells[PRODUCT, at] = products[i, place]


@subroutine
def angles_at(table: LaneArray, k: Int, steps: Int) -> tuple[Lanes, Lanes, Lanes]:
    return best_angle(table[GAP, k], table[ENTRY, k], table[OUTER_I, k], table[OUTER_J, k], table[PRODUCT, k], steps)


@compiled
def price_offers(first: int, last: int, candidates: Candidates, offers: Ints, best: Ints) -> None:
    """Fill in each row's offers, with a partner or alone, and the best of them."""
    squared_norms, entries = candidates.squared_norms, candidates.entries
    alone = np.uint64(entries.shape[1])
    table = zero_lanes((PRODUCT + 1, TABLE // LANES))
    cells = by_lane(table).reshape(-1, TABLE)
    priced = zero_lanes((TABLE // LANES,))
    costs = by_lane(priced).ravel()
    height = TABLE // entries.shape[1]
    for top in range(first, last, height):
        rows = range(np.uint64(top), np.uint64(min(top + height, last)))
        at = np.uint64(0)
        for i in rows:
            for place in range(alone):
                list_pair(candidates, i, place, cells, at + place)
            at += alone
        for k in range((np.int64(at) + LANES - 1) // LANES):
            cost = angles_at(table, k, ESTIMATE)[0]
            unrotated = table[OUTER_I, k] + table[ENTRY, k] * table[ENTRY, k]  # NaN where there is no partner
            priced[k] = where(cost < (1 - WORTHWHILE) * unrotated, 2 * cost, np.inf)
        at = np.uint64(0)
        for i in rows:
            cheapest = offers[i, alone] = offer(2 * PATIENCE * squared_norms[i], i, alone)
            for place in range(alone):
                offers[i, place] = offer(costs[at + place], i, place)
                cheapest = min(cheapest, offers[i, place])
            best[i] = cheapest
            at += alone


@compiled
def solve_pairs(
    first: int, last: int, rows: Ints, places: Ints, candidates: Candidates, pairs: Ints, values: Floats
) -> None:
    """Fill in each pair's rows, the retiring one first, which `rows` then holds too; and its reflection's value."""
    table = zero_lanes((PRODUCT + 1, TABLE // LANES))
    cells = by_lane(table).reshape(-1, TABLE)
    for top in range(first, last, TABLE):
        count = min(TABLE, last - top)
        for at in range(count):
            list_pair(candidates, rows[top + at], places[top + at], cells, at)
        for at in range(0, count, LANES):
            _, cos2, sin2 = angles_at(table, at // LANES, EXACT)
            cos, sin = half_angle(abs(cos2), sin2)
            value = sin / (1 + cos)
            for lane in range(min(LANES, count - at)):
                r = top + at + lane
                i = rows[r]
                j = candidates.partners[i, places[r]]
                # The row that is closer to the wavelet is the one to retire.
                pairs[r, 0] = rows[r] = j if cos2[lane] < 0 else i
                pairs[r, 1] = i if cos2[lane] < 0 else j
                values[r] = value[lane]
