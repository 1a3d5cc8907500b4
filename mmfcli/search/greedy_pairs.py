"""The search for a level of pair rotations: price a few partners for each row, then match greedily."""

import numpy as np

from mmfcli.active.interface import Quota, Searchable, Step
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.threads import split
from mmfcli.search.greedy_matching import NO_OFFER, accept, offer
from mmfcli.search.pair_angle import half_angle, pair_angle
from mmfcli.search.partners import SURVEYED, likely_partners

# A row whose partners are taken may find a good one at the next level, so retiring it unrotated
# ranks as if it cost this much more.
PATIENCE = 1.5


def match_pairs(active: Searchable, quota: Quota, shuffle: np.random.Generator | None = None) -> Step:
    """Take the cheapest offers first or, with `shuffle`, the best free offer of rows drawn at random."""
    n = len(active.diagonal)
    survey = active.survey(max(SURVEYED, active.breadth))
    partners = likely_partners(survey, active.breadth)
    table = (active.diagonal, survey.energy, partners, *active.couplings(partners))
    width = partners.shape[1] + 1
    offers, best = np.empty((n, width), np.int64), np.empty(n, np.int64)
    split(price_offers, (n, 40), *table, offers, best)
    del survey
    rows, places = np.divmod(np.sort(accept(offers, best, partners, quota, shuffle)), width)
    paired = places < width - 1
    step = rotate_pairs(rows[paired], places[paired], *table)
    return Step(step.rotations, np.concatenate([step.retired, rows[~paired].astype(Index)]), pairs=True)


def rotate_pairs(rows: Ints, places: Ints, *table: Floats | Ints) -> Step:
    """Rotate each of `rows` with its partner at `places`, by the best angle."""
    pairs, values = np.empty((len(rows), 2), Index), np.empty(len(rows))
    split(solve_pairs, (len(rows), 40), rows, places, *table, pairs, values)
    return Step(Rotations.of_pairs(pairs, values), pairs[:, 0].copy(), pairs=True)


@compiled
def price_offers(
    first: int, last: int, diagonal: Floats, energy: Floats, partners: Ints, entries: Floats, products: Floats,
    offers: Ints, best: Ints,
) -> None:  # fmt: skip
    width = offers.shape[1]
    for i in range(first, last):
        cheapest = NO_OFFER
        for place in range(width):
            if place == width - 1:
                cost = PATIENCE * energy[i]
            elif np.isnan(entries[i, place]):
                cost = np.inf
            else:
                j = partners[i, place]
                cost = pair_angle(diagonal, energy, i, j, entries[i, place], products[i, place], 0)[0]
                if cost >= energy[i] * (1 - 1e-9):
                    cost = np.inf
            if place < width - 1 and i + 6 < last:
                prefetch(diagonal, partners[i + 6, place])
                prefetch(energy, partners[i + 6, place])
            offers[i, place] = offer(2 * cost, i * width + place)
            cheapest = min(cheapest, offers[i, place])
        best[i] = cheapest


@compiled
def solve_pairs(
    first: int, last: int, rows: Ints, places: Ints, diagonal: Floats, energy: Floats, partners: Ints,
    entries: Floats, products: Floats, pairs: Ints, values: Floats,
) -> None:  # fmt: skip
    for r in range(first, last):
        i, place = rows[r], places[r]
        j = int(partners[i, place])
        _, cos2, sin2 = pair_angle(diagonal, energy, i, j, entries[i, place], products[i, place], 200)
        if cos2 < 0:  # the row that is closer to the wavelet is the one to retire
            i, j, cos2 = j, i, -cos2
        c, s = half_angle(cos2, sin2)
        pairs[r, 0], pairs[r, 1], values[r] = i, j, s / (1 + c)
