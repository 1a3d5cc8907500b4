"""Forming the matrix of the rows that are left."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.matrices.kernels.point_tree import near_nodes
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Array, Floats, Ints, offsets, strips
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each, each_of_many
from mmfcli.unformed.blocks.block import Block, entries_between
from mmfcli.unformed.blocks.cloud import Cloud

# A core is stored as sparse if its near blocks hold less than this share of the entries.
SPARSE_SHARE = 0.4
# Forming, checking and writing a core takes this many times its stored bytes.
PEAK_OVER_STORED = 7
# A core is permuted this many rows at a time, which stay in cache.
PERMUTED_ROWS = 16


class Entries(NamedTuple):
    """Of a symmetric matrix. Each pair is given once, in either triangle."""

    rows: Ints
    columns: Ints
    values: Floats


def near_blocks(cloud: Cloud, count: int, block: int, negligible: float) -> Ints:
    """Of a level's `count` blocks, the later ones whose entries with this one may have a larger squared norm."""
    reach = cloud.falloff.reach(negligible**0.5 * count / cloud.n)
    return near_nodes(cloud.tree, count + block, reach) - count


def formed(cloud: Cloud, blocks: list[Block], places: Ints, negligible: float) -> Array:
    """The blocks' matrix, but for parts of this squared norm: a far block, or a sparse row's smallest entries.

    Row i of the kernel goes to row `places[i]`.
    """
    numbers = range(len(blocks))
    sizes = np.array([len(block.rows) for block in blocks])
    starts = offsets(sizes)
    n = int(starts[-1])
    own_places = places[np.concatenate([block.rows for block in blocks])]
    neighbours = each_of_many(lambda b: near_blocks(cloud, len(blocks), b, negligible), numbers)

    def strip(b: int) -> tuple[Floats, Ints]:
        """A block's entries from the diagonal on, and their columns in the sequence of the blocks."""
        later = neighbours[b].tolist()
        parts = [np.triu(blocks[b].inner), *(entries_between(cloud, blocks[b], blocks[other]) for other in later)]
        return np.hstack(parts), np.concatenate([np.arange(starts[other], starts[other + 1]) for other in (b, *later)])

    def large(b: int) -> Entries:
        values, columns = strip(b)
        i, j = np.nonzero(abs(values) > (negligible / max(len(columns), 1)) ** 0.5)
        return Entries(own_places[starts[b] + i], own_places[columns[j]], values[i, j])

    near_entries = sum(int(sizes[b]) * int(sizes[b] + 2 * sizes[neighbours[b]].sum()) for b in numbers)
    if near_entries < SPARSE_SHARE * n**2:
        return symmetric_of(each_of_many(large, numbers), n)
    memory.require(PEAK_OVER_STORED * 4 * n**2, f"a core of {n:,} rows")
    core = np.zeros((n, n))

    def fill(b: int) -> None:
        values, columns = strip(b)
        core[starts[b] : starts[b + 1], columns] = values

    each_of_many(fill, numbers)
    return _permuted(mirror_upper(core), np.argsort(own_places))


def symmetric_of(parts: Sequence[Entries], n: int) -> sp.csr_array:
    counts = np.zeros(n, np.int64)
    for part in parts:
        count_by_row(part, counts)
    bounds = offsets(counts)
    columns = np.empty(bounds[-1], np.int32)
    values = np.empty(bounds[-1])
    cursors = bounds[:-1].copy()
    for part in parts:
        spread_by_row(part, cursors, columns, values)
    by_column = sp.csc_array((values, columns, bounds.astype(np.min_scalar_type(-bounds[-1] - 1))), (n, n))
    return by_column.tocsr()  # which sorts, in linear time


@compiled
def count_by_row(entries: Entries, counts: Ints) -> None:
    for at, row in enumerate(entries.rows):
        column = entries.columns[at]
        counts[row] += 1
        counts[column] += row != column


@compiled
def spread_by_row(entries: Entries, cursors: Ints, columns: Ints, values: Floats) -> None:
    for at, row in enumerate(entries.rows):
        column = entries.columns[at]
        value = entries.values[at]
        columns[cursors[row]] = column
        values[cursors[row]] = value
        cursors[row] += 1
        if row != column:
            columns[cursors[column]] = row
            values[cursors[column]] = value
            cursors[column] += 1


def _permuted(core: Floats, sequence: Ints) -> Floats:
    permuted = np.empty_like(core)
    each(lambda rows: core[sequence[rows]].take(sequence, 1, permuted[rows], "clip"), strips(len(core), PERMUTED_ROWS))
    return permuted
