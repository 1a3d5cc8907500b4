"""Compiled loops on groups of rows of a sparse matrix, for rotations of more than two rows."""

from typing import NamedTuple

import numpy as np

from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows


class Mixing(NamedTuple):
    """How a level mixes the rows within each group."""

    members: Ints
    bounds: Ints
    labels: Ints  # each row's group
    turns: Floats  # each row's share in each new row of its group
    renumbered: Ints  # each row's new index, or −1 if it retires
    starts: Ints  # where each group's new rows may start


@compiled
def gather_panel(rows: SparseRows, diagonal: Floats, group: Ints, slots: Ints) -> tuple[Ints, Floats]:
    """The columns that a group's rows touch, their own first, and the rows as a dense array over those.

    `slots` is zero before and after. In between it holds one more than each column's place.
    """
    begin, end, indices, data = rows
    most = len(group)
    for i in group:
        most += end[i] - begin[i]
    columns = np.empty(most, np.uint32)
    for place, i in enumerate(group):
        columns[place] = i
        slots[i] = place + 1
    width = len(group)
    for i in group:
        for p in range(begin[i], end[i]):
            if slots[indices[p]] == 0:
                columns[width] = indices[p]
                width += 1
                slots[indices[p]] = width
    panel = np.zeros((len(group), width))
    for place, i in enumerate(group):
        panel[place, place] = diagonal[i]
        for p in range(begin[i], end[i]):
            panel[place, np.uint32(slots[indices[p]] - 1)] = data[p]
    for place in range(width):
        slots[columns[place]] = 0
    return columns[:width], panel


@compiled
def gram_blocks(rows: SparseRows, diagonal: Floats, members: Ints, bounds: Ints, inner: Floats, gram: Floats) -> None:
    """Fill in `Searchable.blocks`."""
    slots = np.zeros(len(diagonal), np.uint32)
    for g in range(len(bounds) - 1):
        _, panel = gather_panel(rows, diagonal, members[bounds[g] : bounds[g + 1]], slots)
        for a in range(len(panel)):
            for b in range(a + 1):
                product = 0.0
                for c in range(panel.shape[1]):
                    product += panel[a, c] * panel[b, c]
                gram[g, a, b] = gram[g, b, a] = product
                inner[g, a, b] = inner[g, b, a] = panel[a, b]


@compiled
def count_entries(
    first: int, last: int, rows: SparseRows, partition: tuple[Ints, Ints, Ints], staying: Ints, counts: Ints
) -> None:
    """At worst, each row that stays in a group meets each row that stays in a neighbouring one."""
    begin, end, indices, _ = rows
    members, bounds, labels = partition
    met = np.zeros(len(staying), np.uint32)  # one more than the last group that met each group
    for g in range(first, last):
        met[g] = g + 1
        width = staying[g] - 1
        for i in members[bounds[g] : bounds[g + 1]]:
            for p in range(begin[i], end[i]):
                other = labels[indices[p]]
                width += staying[other] if met[other] != g + 1 else 0
                met[other] = g + 1
        counts[g] = staying[g] * width


@compiled
def widen_columns(columns: Ints, mixing: Mixing, bases: Ints, names: Ints) -> tuple[Ints, int]:
    """Rotating the columns widens each one to its whole group. List those groups' rows in `names`.

    Returns where each column's group starts there and how long it is, and the length of the list.
    `bases` is zero before and after.
    """
    members, bounds, labels = mixing.members, mixing.bounds, mixing.labels
    places = np.empty((len(columns), 2), np.uint32)
    width = 0
    for c, column in enumerate(columns):
        other = labels[column]
        if bases[other] == 0:
            bases[other] = width + 1
            for p in range(bounds[other], bounds[other + 1]):
                names[width] = members[p]
                width += 1
        places[c, 0] = bases[other] - 1
        places[c, 1] = bounds[other + 1] - bounds[other]
    for column in columns:
        bases[labels[column]] = 0
    return places, width


@compiled
def rotate_groups(
    first: int, last: int, rows: SparseRows, mixing: Mixing, after: SparseRows, diagonal: Floats, discarded: Floats
) -> None:
    """Build the next level's rows, and add up what each group's wavelets discard."""
    members, bounds, labels, turns, renumbered, starts = mixing
    new_begin, new_end, new_indices, new_data = after
    n = len(labels)
    slots = np.zeros(n, np.uint32)
    bases = np.zeros(len(bounds), np.uint32)
    names = np.empty(n, np.uint32)
    mixed = np.empty(n)  # a new row over the old columns
    rotated = np.empty(n)  # and over the new ones, `names`
    at = np.uint64(starts[first])
    for g in range(first, last):
        group = members[bounds[g] : bounds[g + 1]]
        columns, panel = gather_panel(rows, diagonal, group, slots)
        places, width = widen_columns(columns, mixing, bases, names)
        for r, i in enumerate(group):
            for c in range(len(columns)):
                mixed[c] = 0.0
            for source in range(len(group)):
                share = turns[group[source], r]
                if share != 0:
                    for c in range(len(columns)):
                        mixed[c] += share * panel[source, c]
            for c in range(width):
                rotated[c] = 0.0
            for c in range(len(columns)):
                value = mixed[c]
                if value != 0:
                    column = columns[c]
                    base = places[c, 0]
                    for p in range(places[c, 1]):
                        rotated[base + p] += value * turns[column, p]
            diagonal[i] = rotated[r]
            rotated[r] = 0.0
            if renumbered[i] < 0:
                for c in range(width):  # an entry between two wavelets is met again from the other one
                    discarded[g] += rotated[c] ** 2 * (1 if renumbered[names[c]] < 0 else 2)
                continue
            new_begin[renumbered[i]] = at
            for c in range(width):
                if rotated[c] != 0 and renumbered[names[c]] >= 0:
                    new_indices[at] = renumbered[names[c]]
                    new_data[at] = rotated[c]
                    at += np.uint64(1)
            new_end[renumbered[i]] = at
