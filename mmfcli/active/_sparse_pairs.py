"""Kernels that apply a level of pair rotations to a sparse matrix. Nonzeros never grow."""

import numpy as np

from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled, inline, prefetch


@inline
def prefetch_row(begin: Ints, indices: Ints, data: Floats, i: int) -> None:
    prefetch(indices, begin[i])
    prefetch(data, begin[i])
    prefetch(data, begin[i] + 8)


@compiled
def plan_pairs(
    begin: Ints, end: Ints, kept: Ints, pairs: Ints, values: Floats, moves: Floats, sources: Ints, bounds: Ints
) -> None:
    """Say where each row goes: its new index, and its shares of that row and of a wavelet.

    The three lie side by side because each entry of the matrix looks them up at random. Rows that
    retire unrotated go to the spare index `len(kept)`.
    """
    for i in range(len(moves)):
        moves[i, 0], moves[i, 1], moves[i, 2] = len(kept), 0.0, 1.0
    for new in range(len(kept)):
        row = np.uint64(kept[new])
        moves[row, 0], moves[row, 1], moves[row, 2] = new, 1.0, 0.0
        sources[new, 0] = sources[new, 1] = row
        bounds[new + 1] = end[row] - begin[row]
    for r in range(len(values)):
        i, j, t = pairs[2 * r], pairs[2 * r + 1], values[r]
        c, s = (1 - t * t) / (1 + t * t), 2 * t / (1 + t * t)
        new = int(moves[j, 0])
        moves[i, 0], moves[i, 1], moves[i, 2] = new, -s, -c
        moves[j, 1], moves[j, 2] = c, -s
        sources[new, 1] = i
        bounds[new + 1] += end[i] - begin[i]
    bounds[0] = 0
    for new in range(len(kept)):
        bounds[new + 1] += bounds[new]


@compiled
def merge_pairs(
    first: int, last: int, begin: Ints, end: Ints, indices: Ints, data: Floats, moves: Floats, sources: Ints,
    new_begin: Ints, new_end: Ints, new_indices: Ints, new_data: Floats, diagonal: Floats, lost: Floats,
) -> None:  # fmt: skip
    """Build the next level's rows, and add up in `lost` what each pair's wavelet discards."""
    size = len(sources)
    slots = np.zeros(size + 1, np.uint32)  # one more than a column's place in the output
    longest: Int = 0
    for new in range(first, last):
        i, j = sources[new, 0], sources[new, 1]
        longest = max(longest, np.int64(end[i] - begin[i] + end[j] - begin[j]))
    wavelet = np.empty((longest, 2))  # against each kept column, and against that column's wavelet
    final = len(indices) - 1
    at, one = np.uint64(new_begin[first]), np.uint64(1)
    for new in range(np.uint64(first), np.uint64(last)):
        start, i, j = at, sources[new, 0], sources[new, 1]
        if new + 8 < last:
            prefetch(begin, sources[np.int64(new) + 8, 1])
            prefetch(end, sources[np.int64(new) + 8, 1])
            prefetch_row(begin, indices, data, sources[np.int64(new) + 4, 1])
        if i == j:
            for p in range(begin[i], end[i]):
                prefetch(moves, indices[min(p + 24, final)])
                column = indices[p]
                target, value = np.uint32(moves[column, 0]), data[p] * moves[column, 1]
                if slots[target] > start:
                    new_data[slots[target] - one] += value
                elif target != size:
                    new_indices[at], new_data[at] = target, value
                    at += one
                    slots[target] = at
        else:
            between = 0.0
            for side in range(2):
                row = sources[new, side]
                keep, retire = moves[row, 1], moves[row, 2]
                for p in range(begin[row], end[row]):
                    prefetch(moves, indices[min(p + 24, final)])
                    column, value = indices[p], data[p]
                    target = np.uint32(moves[column, 0])
                    if target == new:
                        between = value
                        continue
                    if target == size:
                        continue
                    if slots[target] <= start:
                        new_indices[at], new_data[at] = target, 0.0
                        wavelet[at - start, 0] = wavelet[at - start, 1] = 0.0
                        at += one
                        slots[target] = at
                    place = slots[target] - one
                    new_data[place] += keep * value * moves[column, 1]
                    wavelet[place - start, 0] += retire * value * moves[column, 1]
                    wavelet[place - start, 1] += retire * value * moves[column, 2]
            c, s, d_i, d_j = moves[i, 1], moves[j, 1], diagonal[i], diagonal[j]
            diagonal[i] = c * c * d_i + 2 * c * s * between + s * s * d_j
            diagonal[j] = s * s * d_i - 2 * c * s * between + c * c * d_j
            total = 2 * (c * s * (d_i - d_j) + (s * s - c * c) * between) ** 2
            for place in range(at - start):
                total += 2 * wavelet[place, 0] ** 2 + wavelet[place, 1] ** 2
            lost[new] = total
        new_begin[new], new_end[new] = start, at


@compiled
def dropped_rows(begin: Ints, end: Ints, indices: Ints, data: Floats, moves: Floats, retired: Ints) -> float:
    """The squared norm of the rows and columns that retire unrotated."""
    spare, total = len(moves) - len(retired), 0.0
    for i in retired:
        if moves[i, 0] == spare:
            for p in range(begin[i], end[i]):
                total += data[p] ** 2 * (1 if moves[indices[p], 0] == spare else 2)
    return total
