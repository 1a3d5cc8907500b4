"""Compiled loops that apply a level of rotations to a dense matrix, in strips of new rows, one a lane."""

from typing import NamedTuple

import numpy as np

from mmfcli.active.mixing import RETIRED, Mixing
from mmfcli.rotations.reflectors import RotationArrays, reflect_vector
from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.lanes import LANES, LaneArray, Lanes, as_lanes, by_lane, in_lanes, zero_lanes

# This many columns of a strip are worked on at a time, so that they stay in the first cache. Benchmark: scale.
TILE = 256
# In place of the next level's matrix, where only what the level discards is wanted.
NOWHERE = np.empty((0, 0))


class DenseLevel(NamedTuple):
    """A level, and what is found out by taking it."""

    mixing: Mixing
    shares: Floats
    rotations: RotationArrays
    kept: Ints
    diagonal: Floats
    discarded: Floats  # by each row


@compiled
def rotate_groups(first: int, last: int, array: Floats, level: DenseLevel, after: Floats, places: Ints) -> None:
    """Write each new row that stays to its place in `after`, and fill in the level's findings."""
    (members, bounds, staying, _, renumbered), shares, rotations, kept, diagonal, discarded = level
    strips = zero_lanes((shares.shape[1], len(array)))
    for g in range(first, last):
        group = members[bounds[g] : bounds[g + 1]]
        if len(after) == 0 and staying[g] == len(group):
            continue
        mix_rows(array, group, as_lanes(shares), strips)
        for top in range(0, len(group), LANES):
            rows = group[top : top + LANES]
            strip = strips[top // LANES]
            cells = by_lane(strip)
            reflect_vector(strip, rotations, np.bool_(False))
            for lane, i in enumerate(rows):
                diagonal[i] = cells[i, lane]
                if renumbered[i] == RETIRED:
                    cells[i, lane] = 0.0
            stay = max(0, min(len(rows), staying[g] - top))
            if stay < len(rows):
                lost = discarded_by(strip, renumbered)
                for lane in range(stay, len(rows)):
                    discarded[rows[lane]] = lost[lane]
            if len(after):
                store_rows(cells, rows[:stay], kept, after, places)


@subroutine
def mix_rows(array: Floats, group: Ints, shares: LaneArray, strips: LaneArray) -> None:
    """Fill in the group's new rows, over the old columns."""
    for left in range(0, len(array), TILE):
        for number in range(-(-len(group) // LANES)):
            tile = strips[number, left : left + TILE]
            for place in range(0, len(group), 2):  # two rows at once, since storing takes as long as adding up
                i = group[place]
                j = group[min(place + 1, len(group) - 1)]
                share_i = shares[i, number]
                share_j = shares[j, number] if j != i else in_lanes(0.0)
                row_i = array[i, left:]
                row_j = array[j, left:]
                for c in range(len(tile)):
                    tile[c] = (tile[c] if place else in_lanes(0.0)) + row_i[c] * share_i + row_j[c] * share_j


@subroutine
def discarded_by(strip: LaneArray, renumbered: Ints) -> Lanes:
    """What each row would discard as a wavelet. An entry between two wavelets is met again from the other one."""
    total = in_lanes(0.0)
    for c in range(len(strip)):
        total += (strip[c] * (1 if renumbered[c] == RETIRED else 2)) * strip[c]
    return total


@subroutine
def store_rows(cells: Floats, rows: Ints, kept: Ints, after: Floats, places: Ints) -> None:
    """Copy the first lanes, over the columns that stay, to the rows' places in `after`."""
    for left in range(0, len(kept), TILE):
        columns = kept[left : left + TILE]
        for lane, i in enumerate(rows):
            target = after[places[i], left:]
            for c in range(len(columns)):
                target[c] = cells[np.uint64(columns[c]), lane]


@compiled
def shrink_square(flat: Floats, stride: Int, kept: Ints) -> None:
    """Move the leading part of each row that stays to its place in a smaller square."""
    for new, old in enumerate(kept):
        source = flat[old * stride :]
        target = flat[new * len(kept) :]
        for c in range(len(kept)):
            target[c] = source[c]
