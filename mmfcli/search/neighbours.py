"""Guessing which rows are worth rotating together, from each row's largest entries."""

from typing import NamedTuple

import numpy as np

from mmfcli.active.interface import Searchable, Survey
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import TINY, Floats, Index, Ints
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.threads import split_evenly

# Rows that share a column are sought through this many of the largest entries, and two of them are kept.
# The first must promise this share of the strongest neighbour's gain, and the second this share of the
# first's. Benchmark: orders.
SURVEYED = 3
SHARERS = 2
PROMISE = 0.3
SECOND_PROMISE = 0.9
ROWS_AHEAD = 8
# Finding a row's sharers takes as long as reading this many entries.
SHARERS_COST = 20


class Candidates(NamedTuple):
    """Each row's diagonal entry and squared norm off it, its likely partners, and its couplings with those."""

    diagonal: Floats
    squared_norms: Floats
    partners: Ints
    entries: Floats
    products: Floats


def candidates_of(active: Searchable, strongest: int) -> Candidates:
    """A row's partners are its `strongest` neighbours, two rows that share its strongest columns, and a twin.

    A place with no partner holds the row's own index.
    """
    survey = active.survey(max(SURVEYED, strongest))
    partners = np.empty((active.size, strongest + SHARERS + 1), Index)
    chain_twins(survey.columns, partners)
    split_evenly(list_partners, active.size, SHARERS_COST, survey, partners)
    squared_norms = survey.squared_norms
    del survey  # its tables are as large as the two that follow
    return Candidates(active.diagonal, squared_norms, partners, *active.couplings(partners))


def neighbourhoods(active: Searchable, size: int, shuffle: np.random.Generator | None) -> Groups:
    """Groups of at most `size` related rows. The lightest rows retire first, so they pick their company first."""
    n = active.size
    if n <= size:
        return Groups.labelled(np.zeros(n, Index))
    _, squared_norms, partners, entries, products = candidates_of(active, max(SURVEYED, active.breadth))
    norms = np.sqrt(squared_norms) + TINY**0.5
    likeness = np.where(np.isnan(entries), 0, entries**2 + abs(products)) / norms[:, None] / norms[partners]
    seeds = shuffle.permutation(n) if shuffle else np.argsort(squared_norms, kind="stable")
    # In a dense matrix any rows have something in common, and mixing them causes no fill-in.
    return Groups.labelled(grow_regions(partners, likeness, seeds, size, active.is_full))


@compiled
def chain_twins(ranked: Ints, partners: Ints) -> None:
    """Put in each row's last place its twin: the previous row whose list in `ranked` has the same head.

    A hub's leaves would otherwise all propose to the same few rows, and most would go unmatched.
    """
    n = len(ranked)
    latest = np.full(n, n, np.uint32)
    for i in range(n):
        head = ranked[i, 0]
        partners[i, partners.shape[1] - 1] = min(latest[head], np.uint32(i))
        latest[head] = i


@compiled
def list_partners(first: int, last: int, survey: Survey, partners: Ints) -> None:
    """Fill in the places before the twin: the strongest neighbours, then the best rows two steps away."""
    _, columns, values = survey
    strongest = partners.shape[1] - SHARERS - 1
    twin_place = strongest + SHARERS
    sharers = np.empty(SURVEYED**2, np.uint32)
    shared = np.empty(SURVEYED**2)
    for i in range(first, last):
        twin = partners[i, twin_place]
        for place in range(strongest):
            partners[i, place] = columns[i, place]
            if twin == columns[i, place]:
                partners[i, twin_place] = i
        found = 0
        for near in range(SURVEYED):
            if i + ROWS_AHEAD < last:
                prefetch(columns, columns[i + ROWS_AHEAD, near])
                prefetch(values, columns[i + ROWS_AHEAD, near])
            c = columns[i, near]
            for far in range(SURVEYED):
                j = columns[c, far]
                known = (j == i) | (j == c) | (j == twin)
                for place in range(strongest):
                    known |= j == columns[i, place]
                if known:
                    continue
                at = 0
                while at < found and sharers[at] != j:
                    at += 1
                if at == found:
                    sharers[at] = j
                    shared[at] = 0.0
                    found += 1
                shared[at] += values[i, near] * values[c, far]
        floor = PROMISE * values[i, 0] ** 2
        for place in range(strongest, twin_place):
            best = -1
            top = floor
            for at in range(found):
                if abs(shared[at]) > top:
                    best = at
                    top = abs(shared[at])
            partners[i, place] = i
            if best >= 0:
                partners[i, place] = sharers[best]
                shared[best] = 0.0
                floor = max(floor, SECOND_PROMISE * top)


@compiled
def grow_regions(partners: Ints, weights: Floats, seeds: Ints, size: int, top_up: bool) -> Ints:
    """From each seed that is still free, add the row most tied to the region, up to `size` rows.

    With `top_up`, a region that runs out of ties goes on from the next seed.
    """
    n, width = partners.shape
    # Ties hold both ways, so each row also gets a linked list of the places that name it.
    latest = np.full(n, -1)
    earlier = np.empty(n * width, np.int64)
    for i in range(n):
        for place in range(width):
            if weights[i, place] > 0:
                earlier[i * width + place] = latest[partners[i, place]]
                latest[partners[i, place]] = i * width + place
    labels = np.full(n, -1)
    pull = np.zeros(n)  # of the region on each row of its frontier
    frontier = np.empty(n, np.int64)
    region = taken = 0
    for seed in seeds:
        if labels[seed] >= 0:
            continue
        i = seed
        waiting = 0
        while taken < size:
            labels[i] = region
            taken += 1
            link = latest[i]
            place = 0
            while place < width or link >= 0:  # its own partners, then the rows that name it
                if place < width:
                    j = np.int64(partners[i, place])
                    weight = weights[i, place]
                    place += 1
                else:
                    j = link // width
                    weight = weights[j, link % width]
                    link = earlier[link]
                if weight > 0 and labels[j] < 0:
                    if pull[j] == 0:
                        frontier[waiting] = j
                        waiting += 1
                    pull[j] += weight
            if waiting == 0:
                break
            best = 0
            for at in range(waiting):
                best = at if pull[frontier[at]] > pull[frontier[best]] else best
            i = frontier[best]
            pull[i] = 0.0
            waiting -= 1
            frontier[best] = frontier[waiting]
        for at in range(waiting):
            pull[frontier[at]] = 0.0
        if taken == size or not top_up:
            region += 1
            taken = 0
    return labels
