"""Blocks of rotations multiplied out into small matrices, which transform a single vector faster.

One reflection after another waits on each result; a small matrix streams.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Ints, offsets
from mmfcli.runtime.jit import compiled

WIDTH = 32
# A level is multiplied out if that takes at most this many times the numbers in its rotations.
GROWTH = 4


@dataclass(frozen=True)
class DenseBlocks:
    """Q as `matrices[b]` on the rows `members[bounds[b] : bounds[b + 1]]`, in order, and then `rest`."""

    members: Ints
    bounds: Ints
    matrices: Floats
    rest: Rotations

    @classmethod
    def of(cls, rotations: Rotations, level_offsets: Ints) -> Self:
        members: list[Ints] = [np.empty(0, Index)]
        sizes: list[Ints] = [np.empty(0, np.int64)]
        matrices, done = [np.empty((0, WIDTH, WIDTH))], 0
        for last in level_offsets[1:].tolist():
            if not WIDTH // 2 <= rotations.sizes[done:last].max(initial=0) <= WIDTH or last - done < WIDTH:
                break
            level = rotations.part(done, last)
            rows, places = np.unique(level.support, return_inverse=True)
            level = Rotations(places.astype(Index), level.starts, level.sizes, level.values)
            groups = Groups.of(level, len(rows))
            if groups.sizes.max() > WIDTH or len(groups) * WIDTH**2 > GROWTH * len(level.values):
                break
            padded = np.zeros((len(groups), WIDTH, WIDTH))
            padded[np.arange(WIDTH) < groups.sizes[:, None], : groups.sizes.max()] = groups.matrices(level)[
                groups.members
            ]
            members.append(rows[groups.members])
            sizes.append(groups.sizes)
            matrices.append(padded)
            done = last
        rest = rotations.part(done, len(rotations)) if done else rotations
        return cls(np.concatenate(members), offsets(np.concatenate(sizes)), np.concatenate(matrices), rest)

    def apply(self, x: Floats, inverse: bool = False) -> None:
        """As `Rotations.apply`, for a vector."""
        if inverse:
            self.rest.apply(x, True)
        if len(self.matrices):
            multiply_blocks(x, self.members, self.bounds, self.matrices, inverse)
        if not inverse:
            self.rest.apply(x)


@compiled
def multiply_blocks(x: Floats, members: Ints, bounds: Ints, matrices: Floats, inverse: bool) -> None:
    count, width = len(matrices), matrices.shape[1]
    near, result = np.zeros(width), np.empty(width)
    for step in range(count):
        b = count - 1 - step if inverse else step
        rows = members[bounds[b] : bounds[b + 1]]
        for p in range(len(rows)):
            near[p] = x[rows[p]]
        m = matrices[b]
        for p in range(width):
            result[p] = 0.0
        for quarter in range(width // 4):  # four rows at a time, which share their loads
            p = 4 * quarter
            t0, t1, t2, t3 = near[p], near[p + 1], near[p + 2], near[p + 3]
            if inverse:
                for q in range(width):
                    result[q] += t0 * m[p, q] + t1 * m[p + 1, q] + t2 * m[p + 2, q] + t3 * m[p + 3, q]
            else:
                t0 = t1 = t2 = t3 = 0.0
                for q in range(width):
                    t0, t1 = t0 + m[p, q] * near[q], t1 + m[p + 1, q] * near[q]
                    t2, t3 = t2 + m[p + 2, q] * near[q], t3 + m[p + 3, q] * near[q]
                result[p], result[p + 1], result[p + 2], result[p + 3] = t0, t1, t2, t3
        for p in range(len(rows)):
            x[rows[p]], near[p] = result[p], 0.0
