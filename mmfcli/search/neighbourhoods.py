"""Splitting the rows into small groups of related ones, within which larger rotations are sought."""

from math import sqrt

import numpy as np

from mmfcli.active.interface import SURVEYED, Searchable
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import TINY, Floats, Index, Int, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split_evenly
from mmfcli.search.partners import Candidates, candidates_of

# Rows count as equally light if their squared norms agree in this many leading bits. That keeps them in sequence,
# and so in cache. Benchmark: orders.
WEIGHT_BITS = 16
# Weighing a row's ties takes as long as reading this many entries.
LIKENESS_COST = 15
FREE = 2**32 - 1


def neighbourhoods(active: Searchable, size: int, shuffle: np.random.Generator | None) -> Groups:
    """Groups of at most `size` related rows. The lightest rows retire first, so they pick their company first."""
    n = active.size
    if n <= size:
        return Groups.labelled(np.zeros(n, Index))
    candidates = candidates_of(active, max(SURVEYED, active.breadth))
    likeness = np.empty(candidates.partners.shape)
    split_evenly(weigh_ties, n, LIKENESS_COST, candidates, likeness)
    weights = (candidates.squared_norms.view(np.uint64) >> (63 - WEIGHT_BITS)).astype(np.uint16)
    seeds = shuffle.permutation(n) if shuffle else np.argsort(weights, kind="stable")
    # In a dense matrix any rows have something in common, and mixing them causes no fill-in.
    return Groups(*grow_regions(both_ways(candidates.partners, likeness), seeds, size, active.is_full))


@compiled
def weigh_ties(first: int, last: int, candidates: Candidates, likeness: Floats) -> None:
    """Fill in how much each row has in common with each of its partners, for their sizes."""
    _, squared_norms, partners, entries, products = candidates
    for i in range(first, last):
        norm = sqrt(squared_norms[i] + TINY)
        for place in range(partners.shape[1]):
            common = entries[i, place] ** 2 + abs(products[i, place])
            relative = common / (norm * sqrt(squared_norms[partners[i, place]] + TINY))
            likeness[i, place] = 0.0 if np.isnan(relative) else relative


@compiled
def both_ways(partners: Ints, likeness: Floats) -> SparseRows:
    """The ties as a graph, in which each row also has those that name it."""
    n, width = partners.shape
    end = np.zeros(n, np.uint32)
    for i in range(n):
        for place in range(width):
            is_tie = likeness[i, place] > 0
            end[i] += is_tie
            end[partners[i, place]] += is_tie
    begin = np.empty(n, np.uint32)
    total = 0
    for i in range(n):
        begin[i] = total
        total += end[i]
        end[i] = begin[i]
    indices = np.empty(total, np.uint32)
    data = np.empty(total)
    for i in range(np.uint32(n)):
        for place in range(width):
            if likeness[i, place] > 0:
                j = partners[i, place]
                indices[end[i]] = j
                indices[end[j]] = i
                data[end[i]] = data[end[j]] = likeness[i, place]
                end[i] += 1
                end[j] += 1
    return SparseRows(begin, end, indices, data)


@compiled
def grow_regions(ties: SparseRows, seeds: Ints, size: int, top_up: bool) -> tuple[Ints, Ints]:
    """From each seed that is still free, add the row most tied to the region, up to `size` rows.

    With `top_up`, a region that runs out of ties goes on from the next seed. Returns the members and the bounds.
    """
    begin, end, indices, data = ties
    n = len(begin)
    members = np.empty(n, np.uint32)
    bounds = np.zeros(n + 1, np.int64)
    # The free rows next to the region, from place 1 on, and the region's pull on each. Taken rows have place 0.
    places = np.full(n, FREE, np.uint32)
    frontier = np.empty(n + 2, np.uint32)
    pulls = np.zeros(n + 2)
    count = regions = 0
    for seed in seeds:
        if places[seed] == 0:
            continue
        i: Int = np.uint32(seed)
        waiting = np.uint32(0)
        while True:
            places[i] = 0
            members[count] = i
            count += 1
            if count == bounds[regions] + size:
                break
            for p in range(begin[i], end[i]):  # without a branch, which would be mispredicted
                j = indices[p]
                following = np.uint32(waiting + 1)
                is_new = places[j] == FREE
                frontier[following] = j
                place = following if is_new else places[j]
                waiting = following if is_new else waiting
                places[j] = place
                pulls[place] += data[p]
            if waiting == 0:
                break
            best: Int = np.uint32(1)
            strongest = 0.0
            for place in range(np.uint32(1), np.uint32(waiting + 1)):
                best = place if pulls[place] > strongest else best
                strongest = max(strongest, pulls[place])
            i = frontier[best]
            frontier[best] = frontier[waiting]
            pulls[best] = pulls[waiting]
            places[frontier[best]] = best
            pulls[waiting] = 0.0
            waiting = np.uint32(waiting - 1)
        for place in range(np.uint32(1), np.uint32(waiting + 1)):
            places[frontier[place]] = FREE
            pulls[place] = 0.0
        if count in (bounds[regions] + size, n) or not top_up:
            regions += 1
            bounds[regions] = count
    return members, bounds[: regions + 1]
