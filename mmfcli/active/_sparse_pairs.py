"""Compiled loops that apply a level of pair rotations to a sparse matrix. Nonzeros never grow."""

from typing import NamedTuple

import numpy as np

from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled, inline, prefetch
from mmfcli.runtime.sparse_rows import SparseRows

# The columns of `Merging.moves`.
TARGET, KEPT_SHARE, WAVELET_SHARE = range(3)
# How far ahead memory is fetched: rows for their bounds and their entries, and entries for their moves.
# Benchmark: scale.
BOUNDS_AHEAD = 8
ENTRIES_AHEAD = 4
MOVES_AHEAD = 24
FLOATS_PER_CACHE_LINE = 8


class Merging(NamedTuple):
    """Where a level of pairs takes each row.

    `moves` has a line for each old row: its new index, and its shares of that row and of a wavelet. The three lie
    side by side because each entry of the matrix looks them up at random. A row that retires unrotated has
    the spare index, one past the last.
    """

    moves: Floats
    sources: Ints  # for each new row: the old row that stays, and its partner or else itself
    bounds: Ints  # the offsets of enough entries for each new row


@inline
def prefetch_row(begin: Ints, indices: Ints, data: Floats, i: int) -> None:
    prefetch(indices, begin[i])
    prefetch(data, begin[i])
    prefetch(data, begin[i] + FLOATS_PER_CACHE_LINE)


@compiled
def place_kept(first: int, last: int, rows: SparseRows, kept: Ints, merging: Merging) -> None:
    """Fill in `merging` for the rows that stay, as if none had a partner. `bounds` gets the counts of entries."""
    begin, end, _, _ = rows
    moves, sources, bounds = merging
    for new in range(first, last):
        row = np.uint64(kept[new])
        moves[row, TARGET] = new
        moves[row, KEPT_SHARE] = 1.0
        moves[row, WAVELET_SHARE] = 0.0
        sources[new, 0] = sources[new, 1] = row
        bounds[new + 1] = end[row] - begin[row]


@compiled
def place_retired(
    first: int, last: int, rows: SparseRows, retired: Ints, pairs: Ints, values: Floats, merging: Merging
) -> None:
    """Fill in the rest: the pairs, and then the rows that retire unrotated."""
    begin, end, _, _ = rows
    moves, sources, bounds = merging
    for r in range(first, min(last, len(values))):
        retiring, staying = pairs[2 * r], pairs[2 * r + 1]
        t = values[r]
        cos = (1 - t * t) / (1 + t * t)
        sin = 2 * t / (1 + t * t)
        new = int(moves[staying, TARGET])
        moves[retiring, TARGET] = new
        moves[retiring, KEPT_SHARE] = -sin
        moves[retiring, WAVELET_SHARE] = -cos
        moves[staying, KEPT_SHARE] = cos
        moves[staying, WAVELET_SHARE] = -sin
        sources[new, 1] = retiring
        bounds[new + 1] += end[retiring] - begin[retiring]
    for r in range(max(first, len(values)), last):
        moves[retired[r], TARGET] = len(sources)
        moves[retired[r], KEPT_SHARE] = 0.0
        moves[retired[r], WAVELET_SHARE] = 1.0


@compiled
def merge_pairs(
    first: int,
    last: int,
    rows: SparseRows,
    merging: Merging,
    after: SparseRows,
    diagonals: tuple[Floats, Floats],
    discarded: Floats,
) -> int:
    """Build the next level's rows, and fill in what each one's wavelet discards. Return the count of entries."""
    diagonal, new_diagonal = diagonals
    begin, end, indices, data = rows
    new_begin, new_end, new_indices, new_data = after
    moves, sources, bounds = merging
    spare = len(sources)
    slots = np.zeros(spare + 1, np.uint32)  # one more than a column's place in the output
    longest: Int = 0
    for new in range(first, last):
        longest = max(longest, np.int64(bounds[new + 1]) - np.int64(bounds[new]))
    wavelet = np.empty((longest, 2))  # against each kept column, and against that column's wavelet
    final = len(indices) - 1
    one = np.uint64(1)
    at = np.uint64(bounds[first])
    for new in range(np.uint64(first), np.uint64(last)):
        start = at
        i, j = sources[new, 0], sources[new, 1]
        if new + BOUNDS_AHEAD < last:
            prefetch(begin, sources[np.int64(new) + BOUNDS_AHEAD, 1])
            prefetch(end, sources[np.int64(new) + BOUNDS_AHEAD, 1])
            prefetch_row(begin, indices, data, sources[np.int64(new) + ENTRIES_AHEAD, 1])
        if i == j:  # a row with no partner only has its columns merged
            new_diagonal[i] = diagonal[i]
            discarded[new] = 0.0
            for p in range(begin[i], end[i]):
                prefetch(moves, indices[min(p + MOVES_AHEAD, final)])
                target = np.uint32(moves[indices[p], TARGET])
                value = data[p] * moves[indices[p], KEPT_SHARE]
                if slots[target] > start:
                    new_data[slots[target] - one] += value
                elif target != spare:
                    new_indices[at] = target
                    new_data[at] = value
                    at += one
                    slots[target] = at
        else:
            between = 0.0
            for side in range(2):
                row = sources[new, side]
                kept_share = moves[row, KEPT_SHARE]
                wavelet_share = moves[row, WAVELET_SHARE]
                for p in range(begin[row], end[row]):
                    prefetch(moves, indices[min(p + MOVES_AHEAD, final)])
                    column = indices[p]
                    value = data[p]
                    target = np.uint32(moves[column, TARGET])
                    if target == new:
                        between = value
                        continue
                    if target == spare:
                        continue
                    if slots[target] <= start:
                        new_indices[at] = target
                        new_data[at] = 0.0
                        wavelet[at - start, 0] = wavelet[at - start, 1] = 0.0
                        at += one
                        slots[target] = at
                    place = slots[target] - one
                    new_data[place] += kept_share * value * moves[column, KEPT_SHARE]
                    wavelet[place - start, 0] += wavelet_share * value * moves[column, KEPT_SHARE]
                    wavelet[place - start, 1] += wavelet_share * value * moves[column, WAVELET_SHARE]
            c, s = moves[i, KEPT_SHARE], moves[j, KEPT_SHARE]
            d_i, d_j = diagonal[i], diagonal[j]
            new_diagonal[i] = c * c * d_i + 2 * c * s * between + s * s * d_j
            new_diagonal[j] = s * s * d_i - 2 * c * s * between + c * c * d_j
            total = 2 * (c * s * (d_i - d_j) + (s * s - c * c) * between) ** 2
            for place in range(at - start):
                total += 2 * wavelet[place, 0] ** 2 + wavelet[place, 1] ** 2
            discarded[new] = total
        new_begin[new] = start
        new_end[new] = at
    return int(np.int64(at) - np.int64(bounds[first]))


@compiled
def dropped_rows(first: int, last: int, rows: SparseRows, merging: Merging, dropped: Ints, discarded: Floats) -> None:
    """Fill in the squared norm of each row that retires unrotated, with its column."""
    begin, end, indices, data = rows
    moves, sources, _ = merging
    for r in range(first, last):
        total = 0.0
        for p in range(begin[dropped[r]], end[dropped[r]]):
            total += data[p] ** 2 * (1 if moves[indices[p], TARGET] == len(sources) else 2)
        discarded[r] = total
