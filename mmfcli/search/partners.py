"""Guessing which rows are worth rotating together, from each row's largest entries."""

from typing import NamedTuple

import numpy as np

from mmfcli.active.interface import SURVEYED, Searchable, Survey
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled, prefetch, subroutine
from mmfcli.runtime.lanes import LANES, LaneArray, Lanes, by_lane, where, zero_lanes
from mmfcli.runtime.threads import split_evenly

# Rows that share a column are sought through the surveyed entries, and this many of them are kept.
# The first must promise this share of the strongest neighbour's gain, and the second this share of the
# first's. Benchmark: orders.
SHARERS = 2
PROMISE = 0.3
SECOND_PROMISE = 0.9
ROWS_AHEAD = 8
# Finding a row's sharers takes as long as reading this many entries.
SHARERS_COST = 7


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
    survey = active.survey()
    partners = np.empty((active.size, strongest + SHARERS + 1), Index)
    split_evenly(list_partners, active.size, SHARERS_COST, survey, twins_in(survey.columns), partners)
    squared_norms = survey.squared_norms
    del survey  # its tables are as large as the two that follow
    return Candidates(active.diagonal, squared_norms, partners, *active.couplings(partners))


@compiled
def twins_in(ranked: Ints) -> Ints:
    """Each row's twin: the previous row whose list in `ranked` has the same head, or else the row itself.

    A hub's leaves would otherwise all propose to the same few rows, and most would go unmatched.
    """
    n = len(ranked)
    twins = np.empty(n, np.uint32)
    latest = np.full(n, n, np.uint32)
    for i in range(n):
        head = ranked[i, 0]
        twins[i] = min(latest[head], np.uint32(i))
        latest[head] = i
    return twins


@compiled
def list_partners(first: int, last: int, survey: Survey, twins: Ints, partners: Ints) -> None:
    """Fill in the strongest neighbours, then the best rows two steps away, then the twin."""
    _, columns, values = survey
    strongest = partners.shape[1] - SHARERS - 1
    twin_place = strongest + SHARERS
    known = zero_lanes((strongest + 2,))  # the row itself, and its other partners
    sharers = zero_lanes((SURVEYED**2,))
    shared = zero_lanes((SURVEYED**2,))
    floors = zero_lanes((1,))
    known_cells, sharer_cells, shared_cells = by_lane(known), by_lane(sharers), by_lane(shared)
    floor_cells = by_lane(floors)
    for top in range(first, last, LANES):
        height = min(LANES, last - top)
        for lane in range(height):
            i = np.uint64(top + lane)
            twin = twins[i]
            for place in range(strongest):
                partners[i, place] = known_cells[place, lane] = columns[i, place]
                twin = np.uint32(i) if twin == columns[i, place] else twin
            partners[i, twin_place] = known_cells[strongest, lane] = twin
            known_cells[strongest + 1, lane] = i
            floor_cells[0, lane] = PROMISE * values[i, 0] ** 2
            for near in range(SURVEYED):
                ahead = columns[min(top + lane + ROWS_AHEAD, last - 1), near]
                prefetch(columns, ahead)
                prefetch(values, ahead)
                c = columns[i, near]
                for far in range(SURVEYED):
                    sharer_cells[SURVEYED * near + far, lane] = columns[c, far]
                    shared_cells[SURVEYED * near + far, lane] = values[i, near] * values[c, far]
        _add_up_shares(sharers, shared, known)
        floor = floors[0]
        for place in range(strongest, twin_place):
            best, size = _take_largest(sharers, shared, floor, known[strongest + 1])
            floor = max(floor, SECOND_PROMISE * size)
            for lane in range(height):
                partners[top + lane, place] = best[lane]


@subroutine
def _add_up_shares(sharers: LaneArray, shared: LaneArray, known: LaneArray) -> None:
    """Leave the size of each row's total at its first mention, and zero at the others and at the rows known."""
    for at in range(SURVEYED**2):
        total = shared[at]
        for later in range(at + 1, SURVEYED**2):
            is_same = sharers[later] == sharers[at]
            total += where(is_same, shared[later], 0.0)
            shared[later] = where(is_same, 0.0, shared[later])
        for row in range(len(known)):
            total = where(sharers[at] == known[row], 0.0, total)
        shared[at] = abs(total)


@subroutine
def _take_largest(sharers: LaneArray, shared: LaneArray, floor: Lanes, default: Lanes) -> tuple[Lanes, Lanes]:
    """The row that shares most, if that is above the floor, and how much. It is struck out."""
    best = default
    most = floor
    for at in range(SURVEYED**2):
        best = where(shared[at] > most, sharers[at], best)
        most = max(shared[at], most)
    for at in range(SURVEYED**2):
        shared[at] = where(sharers[at] == best, 0.0, shared[at])
    return best, most
