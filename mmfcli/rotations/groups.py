"""Partitions of the rows, and the ones that rotations make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from mmfcli.rotations.reflectors import RotationArrays, Rotations
from mmfcli.runtime.arrays import Flags, Floats, Int, Ints
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.sorting import members

# Groups go to the threads in about this many batches, of at least this many rows, and with at most this many
# entries in their blocks. Benchmark: threads.
BATCHES = 16
FEWEST_BATCH_ROWS = 512
MOST_BATCH_ENTRIES = 2**17
# But there are no more batches than this, since each makes a table over all rows.
MOST_BATCHES = 256


@dataclass(frozen=True)
class Groups:
    """Group g holds the rows `members[bounds[g] : bounds[g + 1]]`."""

    members: Ints
    bounds: Ints

    @classmethod
    def labelled(cls, labels: Ints) -> Self:
        return cls(*members(labels))

    @classmethod
    def of(cls, rotations: Rotations, n: int) -> Self:
        """The smallest groups that no rotation crosses."""
        return cls.labelled(joined_by(rotations, n))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __iter__(self) -> Iterator[Ints]:
        return (self.members[first:last] for first, last in pairwise(self.bounds.tolist()))

    @cached_property
    def sizes(self) -> Ints:
        return self.bounds[1:] - self.bounds[:-1]

    @cached_property
    def width(self) -> int:
        """The size of the largest group."""
        return int(self.sizes.max())

    def filled(self, width: int) -> Flags:
        """In a table of this width with one line a group, the places that hold a member."""
        return np.arange(width) < self.sizes[:, None]

    def batches(self) -> list[tuple[int, Self]]:
        """Runs of groups to hand to threads, each with the number of its first group."""
        count = max(len(self) // BATCHES, FEWEST_BATCH_ROWS // self.width)
        count = max(1, min(count, MOST_BATCH_ENTRIES // self.width**2), len(self) // MOST_BATCHES)
        runs = ((first, self.bounds[first : first + count + 1]) for first in range(0, len(self), count))
        return [(first, type(self)(self.members[run[0] : run[-1]], run - run[0])) for first, run in runs]

    def matrices(self, rotations: Rotations, inverse: bool = False, width: int = 0) -> Floats:
        """Row i is row i of Q, or of Qᵀ, over the members of i's group, and has `width` entries at least."""
        n = len(self.members)
        rows = np.zeros((n, max(width, self.width)))
        rows[self.members, np.arange(n) - np.repeat(self.bounds[:-1], self.sizes)] = 1
        rotations.apply(rows, inverse)
        return rows


def joined_by(rotations: Rotations, n: int, width: int = 1) -> Ints:
    """Label the smallest groups that no rotation crosses, joined while they have at most `width` rows together."""
    parents, _ = join_rows(n, rotations.arrays)
    labels = number_trees(parents)
    return labels if width == 1 else pack_runs(np.bincount(labels), width)[labels]


def side_by_side(rotations: Rotations, n: int) -> Ints:
    """A permutation of the rows in which those that were rotated together are neighbours."""
    return string_runs(*join_rows(n, rotations.arrays))


@inline
def root(parents: Ints, i: Int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


@compiled
def join_rows(n: int, rotations: RotationArrays) -> tuple[Ints, Ints]:
    """Union-find on the rows that share a rotation. Returns each row's parent, never a later row, and the joins."""
    support, starts, sizes, _ = rotations
    parents = np.arange(n)
    joins = np.empty((n, 2), np.uint32)
    count = 0
    for r in range(len(sizes)):
        for p in range(starts[r] + 1, starts[r] + sizes[r]):
            a = root(parents, np.int64(support[p - 1]))
            b = root(parents, np.int64(support[p]))
            if a != b:
                parents[max(a, b)] = min(a, b)
                joins[count, 0] = min(a, b)
                joins[count, 1] = max(a, b)
                count += 1
    return parents, joins[:count]


@compiled
def number_trees(parents: Ints) -> Ints:
    """Label each row by its tree. A parent comes before its children, so it has its label already."""
    labels = np.empty(len(parents), np.int64)
    count = 0
    for i in range(len(parents)):
        if parents[i] == i:
            labels[i] = count
            count += 1
        else:
            labels[i] = labels[parents[i]]
    return labels


@compiled
def string_runs(parents: Ints, joins: Ints) -> Ints:
    """Each join hangs one run of rows behind another. List the runs that result."""
    n = len(parents)
    following = np.full(n, -1)
    last = np.arange(n)
    for join in range(len(joins)):
        a, b = joins[join, 0], joins[join, 1]
        following[last[a]] = b
        last[a] = last[b]
    permutation = np.empty(n, np.int64)
    count = 0
    for first in range(n):
        if parents[first] != first:
            continue
        i = first
        while i >= 0:
            permutation[count] = i
            count += 1
            i = following[i]
    return permutation


@compiled
def pack_runs(sizes: Ints, width: int) -> Ints:
    """Number runs of groups that fit in `width` rows together."""
    runs = np.empty(len(sizes), np.int64)
    run = -1
    filled = width
    for g in range(len(sizes)):
        if filled + sizes[g] > width:
            run += 1
            filled = 0
        runs[g] = run
        filled += sizes[g]
    return runs
