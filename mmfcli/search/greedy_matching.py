"""Greedy matching: each row offers to retire with a few partners, and the cheapest offers win.

An offer is one integer: the leading bits of its cost, its row, and its place in that row. Sorting
offers sorts by cost, and leaves near-ties in row order, which keeps meshes regular. A row has one
place for each partner, and may have one more for retiring alone.
"""

import numpy as np

from mmfcli.runtime.arrays import Flags, Int, Ints
from mmfcli.runtime.jit import compiled, inline, prefetch, subroutine
from mmfcli.runtime.sorting import sorted_keys
from mmfcli.runtime.threads import split_evenly
from mmfcli.search.interface import Quota

PLACE_BITS = 8
# What follows the cost.
NAME_MASK = 2**40 - 1
# The limit on the offers comes from no more than this many rows, evenly spaced.
SAMPLED_ROWS = 20_000
NO_OFFER = 2**63 - 1
OFFERS_AHEAD = 16
# Looking through a row's offers takes as long as reading this many entries.
OPENING_COST = 1


@inline
def offer(cost: float, row: Int, place: Int) -> Int:
    name = np.int64(row) << PLACE_BITS | np.int64(place)
    return NO_OFFER if cost == np.inf else np.float64(cost).view(np.int64) & ~NAME_MASK | name


@subroutine
def row_and_place(offered: Int) -> tuple[Int, Int]:
    """Of one offer, or from Python of an array of them."""
    return (offered & NAME_MASK) >> PLACE_BITS, offered & 2**PLACE_BITS - 1


def accept(offers: Ints, best: Ints, partners: Ints, quota: Quota, shuffle: np.random.Generator | None = None) -> Ints:
    """The accepted offers, cheapest first, without their costs. `best` holds each row's best offer.

    Only offers as cheap as the best ones of `quota.most` rows are taken, unless too few of those fit
    together. With `shuffle`, rows drawn at random take their best free offer instead.
    """
    taken = np.zeros(len(offers), np.bool_)
    if shuffle:
        queue = np.sort(offers)[shuffle.permutation(len(offers))].ravel()
        accepted = accept_in_turn(queue[queue != NO_OFFER], partners, taken, quota.most)
    else:
        spacing = 1 + len(best) // SAMPLED_ROWS
        rank = (quota.most - 1) // spacing
        limit = min(np.partition(best[::spacing], rank)[rank] | NAME_MASK, NO_OFFER - 1)
        accepted = _accept_cheapest(offers, partners, taken, limit, quota.most)
        if len(accepted) < quota.least:
            dearer = _accept_cheapest(offers, partners, taken, NO_OFFER - 1, quota.least - len(accepted))
            accepted = np.concatenate([accepted, dearer])
    if quota.allowance < np.inf:
        costs = np.where(accepted > NAME_MASK, accepted | NAME_MASK, 0).view(np.float64)  # rounded up
        accepted = accepted[: quota.affordable(costs)]
    accepted &= NAME_MASK
    return accepted


def _accept_cheapest(offers: Ints, partners: Ints, taken: Flags, limit: int, most: int) -> Ints:
    """Of the offers up to `limit` whose rows are free."""
    queue = sorted_keys(split_evenly(open_offers, len(offers), OPENING_COST, offers, taken, limit))
    return accept_in_turn(queue, partners, taken, most)


@compiled
def open_offers(first: int, last: int, offers: Ints, taken: Flags, limit: int) -> Ints:
    """Those up to `limit`, of the rows that are free."""
    found = np.empty((last - first) * offers.shape[1] + 1, np.int64)
    count = np.uint64(0)
    for i in range(first, last):
        bar = -1 if taken[i] else limit
        for place in range(offers.shape[1]):
            found[count] = offers[i, place]
            count += np.uint64(offers[i, place] <= bar)
    return found[:count]


@compiled
def accept_in_turn(queue: Ints, partners: Ints, taken: Flags, most: int) -> Ints:
    """Accept each offer whose rows are free, until there are `most`."""
    accepted = np.empty(most + 1, np.int64)
    count = 0
    for at in range(len(queue)):  # without a branch on what is free, which would be mispredicted
        if count == most:
            break
        if at + OFFERS_AHEAD < len(queue):
            prefetch(partners, row_and_place(queue[at + OFFERS_AHEAD])[0])
        row, place = row_and_place(queue[at])
        i = np.uint64(row)
        j = np.uint64(partners[i, place]) if place < partners.shape[1] else i
        are_free = not (taken[i] | taken[j])
        taken[i] |= are_free
        taken[j] |= are_free
        accepted[count] = queue[at]
        count += are_free
    return accepted[:count]
