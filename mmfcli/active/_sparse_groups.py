"""Kernels on groups of rows of a sparse matrix, for rotations of more than two rows."""

import numpy as np

from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.jit import compiled


@compiled
def gather_panel(
    begin: Ints, end: Ints, indices: Ints, data: Floats, diagonal: Floats, rows: Ints, slots: Ints
) -> tuple[Ints, Floats]:
    """The columns that these rows touch, their own first, and the rows as a dense array over those.

    `slots` is zero before and after.
    """
    total = len(rows)
    for i in rows:
        total += end[i] - begin[i]
    columns, width = np.empty(total, np.uint32), len(rows)
    for place, i in enumerate(rows):
        columns[place], slots[i] = i, place + 1
    for i in rows:
        for p in range(begin[i], end[i]):
            if slots[indices[p]] == 0:
                columns[width] = indices[p]
                width += 1
                slots[indices[p]] = width
    panel = np.zeros((len(rows), width))
    for place, i in enumerate(rows):
        panel[place, place] = diagonal[i]
        for p in range(begin[i], end[i]):
            panel[place, np.uint32(slots[indices[p]] - 1)] = data[p]
    for place in range(width):
        slots[columns[place]] = 0
    return columns[:width], panel


@compiled
def gram_blocks(
    begin: Ints, end: Ints, indices: Ints, data: Floats, diagonal: Floats,
    members: Ints, bounds: Ints, inner: Floats, gram: Floats,
) -> None:  # fmt: skip
    slots = np.zeros(len(diagonal), np.uint32)
    for g in range(len(bounds) - 1):
        _, panel = gather_panel(begin, end, indices, data, diagonal, members[bounds[g] : bounds[g + 1]], slots)
        for a in range(len(panel)):
            for b in range(a + 1):
                product = 0.0
                for c in range(panel.shape[1]):
                    product += panel[a, c] * panel[b, c]
                gram[g, a, b] = gram[g, b, a] = product
                inner[g, a, b] = inner[g, b, a] = panel[a, b]


@compiled
def count_entries(
    first: int, last: int, begin: Ints, end: Ints, indices: Ints, data: Floats,
    members: Ints, bounds: Ints, labels: Ints, staying: Ints, room: Ints,
) -> None:  # fmt: skip
    """At worst, each row that stays in a group meets each row that stays in a neighbouring one."""
    met = np.zeros(len(staying), np.uint32)
    for g in range(first, last):
        met[g], width = g + 1, staying[g] - 1
        for i in members[bounds[g] : bounds[g + 1]]:
            for p in range(begin[i], end[i]):
                other = labels[indices[p]]
                width += staying[other] if met[other] != g + 1 else 0
                met[other] = g + 1
        room[g] = staying[g] * width


@compiled
def rotate_groups(
    first: int, last: int, begin: Ints, end: Ints, indices: Ints, data: Floats,
    members: Ints, bounds: Ints, labels: Ints, turns: Floats, renumbered: Ints, room: Ints,
    new_begin: Ints, new_end: Ints, new_indices: Ints, new_data: Floats, diagonal: Floats, lost: Floats,
) -> None:  # fmt: skip
    """Build the next level's rows, and add up in `lost` what each group's wavelets discard.

    `turns[i]` holds row i's share in each new row of its group.
    """
    n, at = len(labels), np.uint64(room[first])
    slots, bases = np.zeros(n, np.uint32), np.zeros(len(bounds), np.uint32)
    names, mixed, rotated = np.empty(n, np.uint32), np.empty(n), np.empty(n)
    for g in range(first, last):
        rows = members[bounds[g] : bounds[g + 1]]
        columns, panel = gather_panel(begin, end, indices, data, diagonal, rows, slots)
        # Rotating the columns widens each one to its whole group.
        places, width = np.empty((len(columns), 2), np.uint32), 0
        for c, column in enumerate(columns):
            other = labels[column]
            if bases[other] == 0:
                bases[other] = width + 1
                for p in range(bounds[other], bounds[other + 1]):
                    names[width] = members[p]
                    width += 1
            places[c, 0], places[c, 1] = bases[other] - 1, bounds[other + 1] - bounds[other]
        for column in columns:
            bases[labels[column]] = 0
        for r, i in enumerate(rows):
            for c in range(len(columns)):
                mixed[c] = 0.0
            for c in range(width):
                rotated[c] = 0.0
            for source in range(len(rows)):
                share = turns[rows[source], r]
                for c in range(len(columns) if share != 0 else 0):
                    mixed[c] += share * panel[source, c]
            for c in range(len(columns)):
                value, column, base = mixed[c], columns[c], places[c, 0]
                for p in range(places[c, 1] if value != 0 else np.uint32(0)):
                    rotated[base + p] += value * turns[column, p]
            diagonal[i], rotated[r] = rotated[r], 0.0
            if renumbered[i] < 0:
                for c in range(width):
                    lost[g] += rotated[c] ** 2 * (1 if renumbered[names[c]] < 0 else 2)
                continue
            new_begin[renumbered[i]] = at
            for c in range(width):
                if rotated[c] != 0 and renumbered[names[c]] >= 0:
                    new_indices[at], new_data[at] = renumbered[names[c]], rotated[c]
                    at += np.uint64(1)
            new_end[renumbered[i]] = at
