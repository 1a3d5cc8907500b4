"""The search for a level of pair rotations: price a few partners for each row, then match greedily."""

import numpy as np

from mmfcli.active.interface import Searchable, Step
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.threads import split_evenly
from mmfcli.search.greedy_matching import NO_OFFER, accept, offer
from mmfcli.search.interface import ParallelSearch, Quota
from mmfcli.search.neighbours import Candidates, candidates_of
from mmfcli.search.pair_angle import ESTIMATE, EXACT, half_angle, pair_angle

# A row whose partners are taken may find a good one at the next level, so retiring it unrotated
# ranks as if it cost this much more. Benchmark: orders.
PATIENCE = 1.5
# A rotation that saves less than this share of a row's cost saves only rounding.
WORTHWHILE = 1e-9
ROWS_AHEAD = 6
# Working out angles for a row takes as long as reading this many entries.
ANGLES_COST = 40


class GreedyPairs(ParallelSearch):
    """Take the cheapest offers first or, with `shuffle`, the best free offer of rows drawn at random."""

    def propose(self, active: Searchable, quota: Quota) -> Step:
        candidates = candidates_of(active, active.breadth)
        alone = candidates.partners.shape[1]  # the place of the offer to retire unrotated
        offers = np.empty((active.size, alone + 1), np.int64)
        best = np.empty(active.size, np.int64)
        split_evenly(price_offers, active.size, ANGLES_COST, candidates, offers, best)
        accepted = accept(offers, best, candidates.partners, quota, self.shuffle)
        rows, places = np.divmod(np.sort(accepted), alone + 1)
        paired = places < alone
        step = rotate_pairs(rows[paired], places[paired], candidates)
        return Step(step.rotations, np.concatenate([step.retired, rows[~paired].astype(Index)]), pairs=True)


def rotate_pairs(rows: Ints, places: Ints, candidates: Candidates) -> Step:
    """Rotate each of `rows` with its partner at `places`, by the best angle."""
    pairs = np.empty((len(rows), 2), Index)
    values = np.empty(len(rows))
    split_evenly(solve_pairs, len(rows), ANGLES_COST, rows, places, candidates, pairs, values)
    return Step(Rotations.of_pairs(pairs, values), pairs[:, 0].copy(), pairs=True)


@compiled
def price_offers(first: int, last: int, candidates: Candidates, offers: Ints, best: Ints) -> None:
    """Fill in each row's offers, with a partner or alone, and the best of them."""
    diagonal, squared_norms, partners, entries, products = candidates
    width = offers.shape[1]
    alone = width - 1
    for i in range(first, last):
        cheapest = NO_OFFER
        for place in range(width):
            if place == alone:
                cost = PATIENCE * squared_norms[i]
            elif np.isnan(entries[i, place]):
                cost = np.inf
            else:
                j = partners[i, place]
                cost = pair_angle(diagonal, squared_norms, i, j, entries[i, place], products[i, place], ESTIMATE)[0]
                if cost >= squared_norms[i] * (1 - WORTHWHILE):
                    cost = np.inf
            if place < alone and i + ROWS_AHEAD < last:
                prefetch(diagonal, partners[i + ROWS_AHEAD, place])
                prefetch(squared_norms, partners[i + ROWS_AHEAD, place])
            offers[i, place] = offer(2 * cost, i * width + place)
            cheapest = min(cheapest, offers[i, place])
        best[i] = cheapest


@compiled
def solve_pairs(
    first: int, last: int, rows: Ints, places: Ints, candidates: Candidates, pairs: Ints, values: Floats
) -> None:
    """Fill in each pair's rows, the retiring one first, and the value of its reflection."""
    diagonal, squared_norms, partners, entries, products = candidates
    for r in range(first, last):
        i = rows[r]
        place = places[r]
        j = int(partners[i, place])
        _, cos2, sin2 = pair_angle(diagonal, squared_norms, i, j, entries[i, place], products[i, place], EXACT)
        if cos2 < 0:  # the row that is closer to the wavelet is the one to retire
            i, j = j, i
            cos2 = -cos2
        cos, sin = half_angle(cos2, sin2)
        pairs[r, 0] = i
        pairs[r, 1] = j
        values[r] = sin / (1 + cos)
