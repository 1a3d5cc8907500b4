"""Greedy matching: each row offers to retire with a few partners, and the cheapest offers win.

An offer is one integer: the leading bits of its cost, then its place in the table of offers. Sorting
offers sorts by cost, and leaves near-ties in row order, which keeps meshes regular. A row has one
place for each partner, and may have one more for retiring alone.
"""

import numpy as np

from mmfcli.active.interface import Quota
from mmfcli.runtime.arrays import Int, Ints
from mmfcli.runtime.jit import compiled, inline, prefetch

PLACE_MASK = 2**40 - 1
NO_OFFER = 2**63 - 1


@inline
def offer(cost: float, place: int) -> Int:
    return NO_OFFER if cost == np.inf else np.float64(cost).view(np.int64) & ~PLACE_MASK | place


def accept(offers: Ints, best: Ints, partners: Ints, quota: Quota, shuffle: np.random.Generator | None = None) -> Ints:
    """The accepted offers' places, cheapest first. `offers` and each row's `best` are overwritten.

    Only offers as cheap as the best ones of `quota.most` rows are taken, unless too few of those fit
    together. With `shuffle`, rows drawn at random take their best free offer instead.
    """
    if shuffle:
        queue, limit = np.sort(offers)[shuffle.permutation(len(offers))].ravel(), NO_OFFER
    else:
        best.partition(quota.most - 1)
        queue, limit = offers.ravel(), best[quota.most - 1] | PLACE_MASK
        queue.sort()
    accepted = np.empty(quota.most, np.int64)
    accepted = accepted[: accept_in_order(queue, partners, offers.shape[1], limit, quota.least, accepted)]
    if quota.allowance < np.inf:
        costs = np.where(accepted > PLACE_MASK, accepted | PLACE_MASK, 0).view(np.float64)  # rounded up
        accepted = accepted[: quota.affordable(costs)]
    return accepted & PLACE_MASK


@compiled
def accept_in_order(queue: Ints, partners: Ints, places: int, limit: int, least: int, accepted: Ints) -> int:
    """Accept each offer whose rows are free; past `limit`, only until there are `least`."""
    width, taken, count = np.uint64(places), np.zeros(len(partners), np.bool_), 0
    for at in range(len(queue)):
        offered = queue[at]
        if offered == NO_OFFER:
            continue
        if count == len(accepted) or (offered > limit and count >= least):
            break
        if at + 16 < len(queue):
            prefetch(partners, np.uint64(queue[at + 16] & PLACE_MASK) // width)
        i, place = divmod(np.uint64(offered & PLACE_MASK), width)
        j = np.uint64(partners[i, place]) if place < partners.shape[1] else i
        if not taken[i] and not taken[j]:
            taken[i] = taken[j] = True
            accepted[count] = offered
            count += 1
    return count
