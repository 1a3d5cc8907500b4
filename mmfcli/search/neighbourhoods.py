"""Splitting the active rows into small groups of related rows."""

import numpy as np

from mmfcli.active.interface import Searchable
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.search.partners import SURVEYED, likely_partners


def neighbourhoods(active: Searchable, size: int, shuffle: np.random.Generator | None = None) -> Groups:
    """Groups of at most `size` rows. The lightest rows retire first, so they pick their company first."""
    n = len(active.diagonal)
    if n <= size:
        return Groups.labelled(np.zeros(n, Index))
    breadth = max(SURVEYED, active.breadth)
    survey = active.survey(breadth)
    partners = likely_partners(survey, breadth)
    entries, products = active.couplings(partners)
    norms = np.sqrt(survey.energy) + 1e-150
    likeness = np.where(np.isnan(entries), 0, entries**2 + abs(products)) / norms[:, None] / norms[partners]
    seeds = shuffle.permutation(n) if shuffle else np.argsort(survey.energy, kind="stable")
    # In a dense matrix any rows have something in common, and mixing them causes no fill-in.
    return Groups.labelled(grow_regions(partners, likeness, seeds, size, active.entries == n * (n - 1)))


@compiled
def grow_regions(partners: Ints, weights: Floats, seeds: Ints, size: int, fill: bool) -> Ints:
    """From each seed that is still free, add the row most tied to the region, up to `size` rows.

    With `fill`, a region that runs out of ties goes on from the next seed.
    """
    n, width = partners.shape
    # Ties hold both ways, so each row also gets a linked list of the places that name it.
    latest, earlier = np.full(n, -1), np.empty(n * width, np.int64)
    for i in range(n):
        for place in range(width):
            if weights[i, place] > 0:
                earlier[i * width + place], latest[partners[i, place]] = latest[partners[i, place]], i * width + place
    labels, pull, frontier = np.full(n, -1), np.zeros(n), np.empty(n, np.int64)
    count = taken = 0
    for seed in seeds:
        if labels[seed] >= 0:
            continue
        i, waiting = seed, 0
        while taken < size:
            labels[i], link, place, taken = count, latest[i], 0, taken + 1
            while place < width or link >= 0:
                if place < width:
                    j, weight = np.int64(partners[i, place]), weights[i, place]
                    place += 1
                else:
                    j, weight, link = link // width, weights[link // width, link % width], earlier[link]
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
            waiting -= 1
            i, frontier[best] = frontier[best], frontier[waiting]
            pull[i] = 0.0
        for at in range(waiting):
            pull[frontier[at]] = 0.0
        if taken == size or not fill:
            count, taken = count + 1, 0
    return labels
