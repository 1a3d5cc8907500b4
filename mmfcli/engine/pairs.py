"""The search for a level of pair rotations: price a few partners for each row, then match greedily."""

import numpy as np

from mmfcli.engine.active import Quota, Searchable, Step
from mmfcli.engine.arrays import Floats, Index, Ints
from mmfcli.engine.compiled import kernel, prefetch
from mmfcli.engine.pair_angle import half_angle, pair_angle
from mmfcli.engine.partners import SURVEYED, likely_partners
from mmfcli.engine.rotations import Rotations
from mmfcli.engine.threads import split

# A row whose partners are taken may find a good one at the next level, so retiring it unrotated
# ranks as if it cost this much more.
PATIENCE = 1.5
# An offer is one integer: the leading bits of its cost, then its place in the table of partners.
# Sorting offers sorts by cost, and leaves near-ties in row order, which keeps meshes regular.
PLACE_BITS = 40
PLACE_MASK = 2**PLACE_BITS - 1
NO_OFFER = 2**63 - 1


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
    if shuffle:
        queue, limit = np.sort(offers)[shuffle.permutation(n)].ravel(), NO_OFFER - 1
    else:
        best.partition(quota.most - 1)
        queue, limit = offers.ravel(), best[quota.most - 1] | PLACE_MASK
        queue.sort()
    accepted = np.empty(quota.most, np.int64)
    accepted = accepted[: accept_offers(queue, partners, limit, quota.least, accepted)]
    if quota.allowance < np.inf:
        costs = np.where(accepted > PLACE_MASK, accepted | PLACE_MASK, 0).view(np.float64)  # rounded up
        accepted = accepted[: quota.affordable(costs)]
    rows, places = np.divmod(np.sort(accepted & PLACE_MASK), width)
    paired = places < width - 1
    step = rotate_pairs(rows[paired], places[paired], *table)
    return Step(step.rotations, np.concatenate([step.retired, rows[~paired].astype(Index)]), pairs=True)


def rotate_pairs(rows: Ints, places: Ints, *table: Floats | Ints) -> Step:
    """Rotate each of `rows` with its partner at `places`, by the best angle."""
    pairs, values = np.empty((len(rows), 2), Index), np.empty(len(rows))
    split(solve_pairs, (len(rows), 40), rows, places, *table, pairs, values)
    return Step(Rotations.of_pairs(pairs, values), pairs[:, 0].copy(), pairs=True)


@kernel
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
            bits = np.float64(2 * cost).view(np.int64)
            offers[i, place] = NO_OFFER if cost == np.inf else bits & ~PLACE_MASK | i * width + place
            cheapest = min(cheapest, offers[i, place])
        best[i] = cheapest


@kernel
def accept_offers(queue: Ints, partners: Ints, limit: int, least: int, accepted: Ints) -> int:
    """Accept each offer whose rows are free; past `limit`, only until there are `least`."""
    width = np.uint64(partners.shape[1] + 1)
    taken = np.zeros(len(partners), np.bool_)
    count = 0
    for at in range(len(queue)):
        offer = queue[at]
        if offer == NO_OFFER:
            continue
        if count == len(accepted) or (offer > limit and count >= least):
            break
        if at + 16 < len(queue):
            prefetch(partners, np.uint64(queue[at + 16] & PLACE_MASK) // width)
        i, place = divmod(np.uint64(offer & PLACE_MASK), width)
        j = np.uint64(partners[i, place]) if place < partners.shape[1] else i
        if not taken[i] and not taken[j]:
            taken[i] = taken[j] = True
            accepted[count] = offer
            count += 1
    return count


@kernel
def solve_pairs(
    first: int, last: int, rows: Ints, places: Ints, diagonal: Floats, energy: Floats, partners: Ints,
    entries: Floats, products: Floats, pairs: Ints, values: Floats,
) -> None:  # fmt: skip
    for r in range(first, last):
        i, place = rows[r], places[r]
        j = np.int64(partners[i, place])
        _, cos2, sin2 = pair_angle(diagonal, energy, i, j, entries[i, place], products[i, place], 200)
        if cos2 < 0:  # the row that is closer to the wavelet is the one to retire
            i, j, cos2 = j, i, -cos2
        c, s = half_angle(cos2, sin2)
        pairs[r, 0], pairs[r, 1], values[r] = i, j, s / (1 + c)
