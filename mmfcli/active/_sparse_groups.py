"""Compiled loops on groups of rows of a sparse matrix, for rotations of more than two rows.

They take a group in *strips* of rows, one a lane. The columns that a group touches are numbered from 1 as they are
met. `slots` holds those numbers, and is zero between groups.
"""

from typing import NamedTuple

import numpy as np

from mmfcli.active.interface import GroupBlocks
from mmfcli.active.mixing import Mixing
from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.lanes import LANES, LaneArray, Lanes, as_lanes, by_lane, in_lanes, zero_lanes
from mmfcli.runtime.sparse_rows import SparseRows

ONE = np.uint64(1)


@subroutine
def most_columns(rows: SparseRows, members: Ints, bounds: Ints) -> int:
    """No group touches more columns than this."""
    begin, end, _, _ = rows
    most = 0
    for g in range(len(bounds) - 1):
        count: Int = 0
        for i in members[bounds[g] : bounds[g + 1]]:
            count += 1 + np.int64(end[i] - begin[i])
        most = max(most, count)
    return min(most, len(begin))


@subroutine
def number_columns(rows: SparseRows, group: Ints, slots: Ints, columns: Ints) -> Int:
    """Number the columns that these rows touch, their own first, and list them. Return the last number."""
    begin, end, indices, _ = rows
    count = np.uint64(0)
    for i in group:
        count += ONE
        slots[i] = count
        columns[count] = i
    for i in group:
        for p in range(begin[i], end[i]):  # without a branch, which would be mispredicted
            column = indices[p]
            is_new = np.uint64(slots[column] == 0)
            columns[count + ONE] = column
            count += is_new
            slots[column] += is_new * count
    return count


@compiled
def gram_blocks(rows: SparseRows, diagonal: Floats, members: Ints, bounds: Ints, blocks: GroupBlocks) -> None:
    """Fill in `Searchable.blocks`."""
    begin, end, indices, data = rows
    inner, gram, spreads = blocks
    most = most_columns(rows, members, bounds)
    slots = np.zeros(len(diagonal), np.uint32)
    columns = np.empty(most + 2, np.uint32)
    panel = zero_lanes((most + 1,))  # the strip's rows, by slot
    cells = by_lane(panel)
    for g in range(len(bounds) - 1):
        group = members[bounds[g] : bounds[g + 1]]
        for top in range(0, len(group), LANES):
            strip = group[top : top + LANES]
            count = number_columns(rows, strip, slots, columns)
            entries: Int = 0
            for lane, i in enumerate(strip):
                entries += 1 + np.int64(end[i] - begin[i])
                cells[slots[i], lane] = diagonal[i]
                for p in range(begin[i], end[i]):
                    cells[slots[indices[p]], lane] = data[p]
            for lane, i in enumerate(strip):
                spreads[g, top + lane] = (end[i] - begin[i]) * (count / entries) ** 2
            for place in range(top, len(group)):
                j = group[place]
                products = diagonal[j] * panel[slots[j]]
                for p in range(begin[j], end[j]):
                    products += data[p] * panel[slots[indices[p]]]
                for lane in range(len(strip)):
                    gram[g, place, top + lane] = gram[g, top + lane, place] = products[lane]
                    inner[g, place, top + lane] = inner[g, top + lane, place] = cells[slots[j], lane]
            for slot in range(ONE, count + ONE):
                slots[columns[slot]] = 0
                panel[slot] = 0.0


@compiled
def count_entries(first: int, last: int, rows: SparseRows, mixing: Mixing, counts: Ints) -> None:
    """At worst, each row that stays in a group meets each row that stays in it or in a neighbouring one."""
    begin, end, indices, _ = rows
    members, bounds, staying, labels, _ = mixing
    met = np.zeros(len(staying), np.uint32)  # one more than the last group that met each group
    for g in range(first, last):
        met[g] = g + 1
        width = staying[g]
        for i in members[bounds[g] : bounds[g + 1]]:
            for p in range(begin[i], end[i]):
                other = labels[indices[p]]
                width += staying[other] * (met[other] != g + 1)
                met[other] = g + 1
        counts[g] = staying[g] * width


class Widened(NamedTuple):
    """Rotating the columns widens each one to its whole group. These are the groups that one group's rows touch."""

    groups: Ints
    kept_at: Ints  # for each group of the matrix: one more than the place of its first new column that stays, or 0
    retired_at: Ints  # and the place of its first one that retires, among those
    names: Ints  # the new index of each column that stays


@subroutine
def widen(columns: Ints, mixing: Mixing, widened: Widened) -> tuple[Int, Int, Int]:
    """Fill in `widened`. Return how many groups there are, how many of their columns stay, and how many retire."""
    members, bounds, staying, labels, renumbered = mixing
    groups, kept_at, retired_at, names = widened
    count = kept = retired = np.uint64(0)
    for column in columns:
        other = labels[column]
        if kept_at[other]:
            continue
        groups[count] = other
        count += ONE
        kept_at[other] = kept + ONE
        retired_at[other] = retired
        start = np.uint64(bounds[other])
        for p in range(np.uint64(staying[other])):
            names[kept] = renumbered[members[start + p]]
            kept += ONE
        retired += np.uint64(bounds[other + ONE] - bounds[other] - staying[other])
    return count, kept, retired


@subroutine
def squared_sum(values: LaneArray, count: Int) -> Lanes:
    total = in_lanes(0.0)
    for p in range(count):
        total += values[p] * values[p]
    return total


@compiled
def rotate_groups(
    first: int,
    last: int,
    rows: SparseRows,
    mixing: Mixing,
    shares: Floats,
    starts: Ints,
    after: SparseRows,
    diagonals: tuple[Floats, Floats],
    discarded: Floats,
) -> None:
    """Build the next level's rows, each group's from its place in `starts`. Add up what its wavelets discard."""
    begin, end, indices, data = rows
    members, bounds, staying, labels, renumbered = mixing
    new_begin, new_end, new_indices, new_data = after
    diagonal, new_diagonal = diagonals
    n = len(labels)
    row_shares = as_lanes(shares)
    column_shares = shares.reshape(n, -1)
    most = most_columns(rows, members, bounds[first : last + 1])
    widest = min(n, most * column_shares.shape[1])
    slots = np.zeros(n, np.uint32)
    columns = np.empty(most + 2, np.uint32)
    kept_at = np.zeros(len(staying), np.uint32)
    retired_at = np.empty(len(staying), np.uint32)
    widened = Widened(np.empty(most, np.uint32), kept_at, retired_at, np.empty(widest, np.uint32))
    mixed = zero_lanes((most + 1,))  # a strip of new rows, over the old columns by slot
    to_kept = zero_lanes((widest,))  # and over the new ones
    to_retired = zero_lanes((widest,))
    kept_cells, retired_cells, names = by_lane(to_kept), by_lane(to_retired), widened.names
    at = np.uint64(starts[first])
    for g in range(first, last):
        group = members[bounds[g] : bounds[g + 1]]
        count = number_columns(rows, group, slots, columns)
        neighbours, kept, retired = widen(columns[1 : count + ONE], mixing, widened)
        for top in range(0, len(group), LANES):
            height = min(LANES, len(group) - top)
            has_wavelets = top + height > staying[g]
            for i in group:
                share = row_shares[i, top // LANES]
                mixed[slots[i]] += diagonal[i] * share
                for p in range(begin[i], end[i]):
                    mixed[slots[indices[p]]] += data[p] * share
            for slot in range(ONE, count + ONE):
                column = columns[slot]
                other = labels[column]
                value = mixed[slot]
                mixed[slot] = 0.0
                stay = np.uint64(staying[other])
                base = kept_at[other] - ONE
                for p in range(stay):
                    to_kept[base + p] += value * column_shares[column, p]
                if has_wavelets:
                    base = np.uint64(retired_at[other])
                    for p in range(np.uint64(bounds[other + ONE] - bounds[other]) - stay):
                        to_retired[base + p] += value * column_shares[column, stay + p]
            for lane in range(height):  # the group's own columns come first
                place = top + lane
                own = kept_cells[place] if place < staying[g] else retired_cells[place - staying[g]]
                new_diagonal[group[place]] = own[lane]
                own[lane] = 0.0
            if has_wavelets:  # an entry between two wavelets is met again from the other one
                lost = 2 * squared_sum(to_kept, kept) + squared_sum(to_retired, retired)
                for lane in range(max(0, staying[g] - top), height):
                    discarded[g] += lost[lane]
                for p in range(retired):
                    to_retired[p] = 0.0
            for lane in range(min(height, staying[g] - top)):
                new = renumbered[group[top + lane]]
                new_begin[new] = at
                for p in range(kept):
                    entry = kept_cells[p, lane]
                    new_indices[at] = names[p]
                    new_data[at] = entry
                    at += np.uint64(entry != 0)
                new_end[new] = at
            for p in range(kept):
                to_kept[p] = 0.0
        for slot in range(ONE, count + ONE):
            slots[columns[slot]] = 0
        for p in range(neighbours):
            kept_at[widened.groups[p]] = 0
