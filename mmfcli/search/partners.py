"""Guessing which rows are worth rotating together, from each row's largest entries."""

import numpy as np

from mmfcli.active.interface import Survey
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.threads import split

SURVEYED = 3
# A partner that promises less than this share of the best one's gain is not worth pricing.
PROMISE = 0.3


def likely_partners(survey: Survey, neighbours: int) -> Ints:
    """Candidates for each row: its strongest neighbours, two rows that share its strongest columns, a twin.

    A place with no candidate holds the row's own index.
    """
    n = len(survey.energy)
    partners = np.empty((n, neighbours + 3), Index)
    chain_twins(survey.columns, partners)
    split(two_steps_away, (n, 20), survey.columns, survey.values, partners)
    return partners


@compiled
def chain_twins(columns: Ints, partners: Ints) -> None:
    """Give each row the previous one with the same strongest column.

    A hub's leaves would otherwise all propose to the same few rows, and most would go unmatched.
    """
    latest = np.full(len(columns), len(columns), np.uint32)
    for i in range(len(columns)):
        anchor = columns[i, 0]
        partners[i, partners.shape[1] - 1] = min(latest[anchor], np.uint32(i))
        latest[anchor] = i


@compiled
def two_steps_away(first: int, last: int, columns: Ints, values: Floats, partners: Ints) -> None:
    seen, shared = np.empty(SURVEYED**2, np.uint32), np.empty(SURVEYED**2)
    neighbours = partners.shape[1] - 3
    for i in range(first, last):
        twin, found = partners[i, neighbours + 2], 0
        for place in range(neighbours):
            partners[i, place] = columns[i, place]
            if twin == columns[i, place]:
                partners[i, neighbours + 2] = i
        for near in range(SURVEYED):
            if i + 8 < last:
                prefetch(columns, columns[i + 8, near])
                prefetch(values, columns[i + 8, near])
            c = columns[i, near]
            for far in range(SURVEYED):
                j = columns[c, far]
                known = (j == i) | (j == c) | (j == twin)
                for place in range(neighbours):
                    known |= j == columns[i, place]
                if not known:
                    at = 0
                    while at < found and seen[at] != j:
                        at += 1
                    if at == found:
                        seen[at], shared[at] = j, 0.0
                        found += 1
                    shared[at] += values[i, near] * values[c, far]
        floor = PROMISE * values[i, 0] ** 2
        for place in range(neighbours, neighbours + 2):
            best, top = -1, floor
            for at in range(found):
                if abs(shared[at]) > top:
                    best, top = at, abs(shared[at])
            partners[i, place] = i
            if best >= 0:
                partners[i, place], shared[best], floor = seen[best], 0.0, max(floor, 0.9 * top)
