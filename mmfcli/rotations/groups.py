"""Partitions of the rows, and the ones that rotations make."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from mmfcli.rotations.reflectors import RotationArrays, Rotations
from mmfcli.runtime.arrays import Flags, Floats, Index, Int, Ints, members
from mmfcli.runtime.jit import compiled, inline

# Groups go to the threads in about this many batches, of at least this many rows, and with at most this many
# entries in their blocks. Benchmark: threads.
BATCHES = 16
FEWEST_BATCH_ROWS = 256
MOST_BATCH_ENTRIES = 2**20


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
        parents, _ = join_rows(n, rotations.arrays)
        return cls.labelled(number_trees(parents))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __iter__(self) -> Iterator[Ints]:
        return (self.members[first:last] for first, last in pairwise(self.bounds.tolist()))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.bounds)

    @property
    def width(self) -> int:
        """The size of the largest group."""
        return int(self.sizes.max())

    def filled(self, width: int) -> Flags:
        """In a table of this width with one line a group, the places that hold a member."""
        return np.arange(width) < self.sizes[:, None]

    def labels(self) -> Ints:
        labels = np.empty(len(self.members), Index)
        labels[self.members] = np.repeat(np.arange(len(self)), self.sizes)
        return labels

    def packed(self, width: int) -> Self:
        """Join neighbouring groups while they have at most `width` rows together."""
        return type(self)(self.members, pack_runs(self.bounds, width))

    def batches(self) -> list[tuple[int, Self]]:
        """Runs of groups to hand to threads, each with the number of its first group."""
        count = max(len(self) // BATCHES, FEWEST_BATCH_ROWS // self.width)
        count = max(1, min(count, MOST_BATCH_ENTRIES // self.width**2))
        runs = ((first, self.bounds[first : first + count + 1]) for first in range(0, len(self), count))
        return [(first, type(self)(self.members[run[0] : run[-1]], run - run[0])) for first, run in runs]

    def matrices(self, rotations: Rotations, inverse: bool = False) -> Floats:
        """Row i is row i of Q, or of Qᵀ, over the members of i's group."""
        n = len(self.members)
        rows = np.zeros((n, self.width))
        rows[self.members, np.arange(n) - np.repeat(self.bounds[:-1], self.sizes)] = 1
        rotations.apply(rows, inverse)
        return rows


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
def pack_runs(bounds: Ints, width: int) -> Ints:
    """Drop the bounds between runs that fit in `width` together."""
    packed = np.zeros(len(bounds), np.int64)
    count = 0
    for g in range(1, len(bounds)):
        if count == 0 or bounds[g] - packed[count - 1] > width:
            count += 1
        packed[count] = bounds[g]
    return packed[: count + 1]
