"""Greedy matching: each row offers to retire with a few partners, and the cheapest offers win.

An offer is one integer: the leading bits of its cost, then its place in the table of offers. Sorting
offers sorts by cost, and leaves near-ties in row order, which keeps meshes regular. A row has one
place for each partner, and may have one more for retiring alone.
"""

import numpy as np

from mmfcli.runtime.arrays import Int, Ints
from mmfcli.runtime.jit import compiled, inline, prefetch
from mmfcli.search.interface import Quota

PLACE_MASK = 2**40 - 1
NO_OFFER = 2**63 - 1
OFFERS_AHEAD = 16


@inline
def offer(cost: float, place: int) -> Int:
    return NO_OFFER if cost == np.inf else np.float64(cost).view(np.int64) & ~PLACE_MASK | place


def accept(offers: Ints, best: Ints, partners: Ints, quota: Quota, shuffle: np.random.Generator | None = None) -> Ints:
    """The accepted offers' places, cheapest first. `offers` and each row's `best` are overwritten.

    Only offers as cheap as the best ones of `quota.most` rows are taken, unless too few of those fit
    together. With `shuffle`, rows drawn at random take their best free offer instead.
    """
    if shuffle:
        queue = np.sort(offers)[shuffle.permutation(len(offers))].ravel()
        limit = NO_OFFER
    else:
        queue = offers.ravel()
        queue.sort()
        best.partition(quota.most - 1)
        limit = best[quota.most - 1] | PLACE_MASK
    accepted = accept_in_turn(queue, partners, limit, quota.least, quota.most)
    if quota.allowance < np.inf:
        costs = np.where(accepted > PLACE_MASK, accepted | PLACE_MASK, 0).view(np.float64)  # rounded up
        accepted = accepted[: quota.affordable(costs)]
    return accepted & PLACE_MASK


@compiled
def accept_in_turn(queue: Ints, partners: Ints, limit: int, least: int, most: int) -> Ints:
    """Accept each offer whose rows are free; past `limit`, only until there are `least`."""
    places = np.uint64(len(queue) // len(partners))
    taken = np.zeros(len(partners), np.bool_)
    accepted = np.empty(most, np.int64)
    count = 0
    for at in range(len(queue)):
        offered = queue[at]
        if offered == NO_OFFER:
            continue
        if count == most or (offered > limit and count >= least):
            break
        if at + OFFERS_AHEAD < len(queue):
            prefetch(partners, np.uint64(queue[at + OFFERS_AHEAD] & PLACE_MASK) // places)
        i, place = divmod(np.uint64(offered & PLACE_MASK), places)
        j = np.uint64(partners[i, place]) if place < partners.shape[1] else i
        if not taken[i] and not taken[j]:
            taken[i] = taken[j] = True
            accepted[count] = offered
            count += 1
    return accepted[:count]
