"""Partitions of the active rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Int, Ints, members
from mmfcli.runtime.jit import compiled, inline


@dataclass(frozen=True)
class Groups:
    """Group g holds the rows `members[bounds[g] : bounds[g + 1]]`."""

    members: Ints
    bounds: Ints

    @classmethod
    def labelled(cls, labels: Ints) -> Self:
        return cls(*members(labels))

    @classmethod
    def of(cls, rotations: Rotations, size: int) -> Self:
        """The smallest groups that no rotation crosses."""
        return cls.labelled(linked_rows(size, rotations.support, rotations.starts, rotations.sizes))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __iter__(self) -> Iterator[Ints]:
        return (self.members[first:last] for first, last in pairwise(self.bounds.tolist()))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.bounds)

    def labels(self) -> Ints:
        labels = np.empty(len(self.members), Index)
        labels[self.members] = np.repeat(np.arange(len(self)), self.sizes)
        return labels

    def packed(self, width: int) -> Self:
        """Join neighbouring groups while they have at most `width` rows together."""
        return type(self)(self.members, pack_runs(self.bounds, width))

    def batches(self) -> list[tuple[int, Self]]:
        """Runs of groups to hand to threads, each with the number of its first group."""
        count = max(1, min(max(len(self) // 16, 256 // int(self.sizes.max())), 2**20 // int(self.sizes.max()) ** 2))
        runs = ((first, self.bounds[first : first + count + 1]) for first in range(0, len(self), count))
        return [(first, type(self)(self.members[run[0] : run[-1]], run - run[0])) for first, run in runs]

    def matrices(self, rotations: Rotations, inverse: bool = False) -> Floats:
        """Row i is row i of Q, or of Qᵀ, over the members of i's group."""
        n, sizes = len(self.members), self.sizes
        rows = np.zeros((n, sizes.max()))
        rows[self.members, np.arange(n) - np.repeat(self.bounds[:-1], sizes)] = 1
        rotations.apply(rows, inverse)
        return rows


@inline
def root(parent: Ints, i: Int) -> int:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@compiled
def linked_rows(size: int, support: Ints, starts: Ints, sizes: Ints) -> Ints:
    parent, labels, count = np.arange(size), np.empty(size, np.int64), 0
    for r in range(len(sizes)):
        for p in range(starts[r] + 1, starts[r] + sizes[r]):
            a, b = root(parent, np.int64(support[p - 1])), root(parent, np.int64(support[p]))
            parent[max(a, b)] = min(a, b)
    for i in range(size):
        labels[i] = count if parent[i] == i else labels[parent[i]]
        count += parent[i] == i
    return labels


@compiled
def pack_runs(bounds: Ints, width: int) -> Ints:
    packed, count = np.zeros(len(bounds), np.int64), 0
    for g in range(1, len(bounds)):
        if count == 0 or bounds[g] - packed[count - 1] > width:
            count += 1
        packed[count] = bounds[g]
    return packed[: count + 1]
