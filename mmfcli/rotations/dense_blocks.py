"""Blocks of rotations multiplied out into small matrices, which transform a single vector faster.

One reflection after another waits on each result; a small matrix streams.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Ints, offsets
from mmfcli.runtime.jit import compiled

WIDTH = 32
# A level is multiplied out if that takes at most this many times the numbers in its rotations. Benchmark: scale.
GROWTH = 4


@dataclass(frozen=True)
class DenseBlocks:
    """Q as `matrices[b]` on the rows of group b of `blocks`, one after another, and then `rest`."""

    blocks: Groups
    matrices: Floats
    rest: Rotations

    @classmethod
    def of(cls, rotations: Rotations, level_offsets: Ints) -> Self:
        """Multiply out the first levels, for as long as that pays."""
        members: list[Ints] = [np.empty(0, Index)]
        sizes: list[Ints] = [np.empty(0, np.int64)]
        matrices = [np.empty((0, WIDTH, WIDTH))]
        done = 0
        for last in level_offsets[1:].tolist():
            if not WIDTH // 2 <= rotations.sizes[done:last].max(initial=0) <= WIDTH or last - done < WIDTH:
                break
            level = rotations.part(done, last)
            rows, places = np.unique(level.support, return_inverse=True)
            level = replace(level, support=places.astype(Index))
            groups = Groups.of(level, len(rows))
            if groups.width > WIDTH or len(groups) * WIDTH**2 > GROWTH * len(level.values):
                break
            padded = np.zeros((len(groups), WIDTH, WIDTH))
            padded[groups.filled(WIDTH), : groups.width] = groups.matrices(level)[groups.members]
            members.append(rows[groups.members])
            sizes.append(groups.sizes)
            matrices.append(padded)
            done = last
        blocks = Groups(np.concatenate(members), offsets(np.concatenate(sizes)))
        return cls(blocks, np.concatenate(matrices), rotations.part(done, len(rotations)) if done else rotations)

    def apply(self, x: Floats, inverse: bool = False) -> None:
        """As `Rotations.apply`, for a vector."""
        if inverse:
            self.rest.apply(x, inverse=True)
        if len(self.matrices):
            multiply_blocks(x, self.blocks.members, self.blocks.bounds, self.matrices, inverse)
        if not inverse:
            self.rest.apply(x)


@compiled
def multiply_blocks(x: Floats, members: Ints, bounds: Ints, matrices: Floats, inverse: bool) -> None:
    """Multiply each block's rows of x by its matrix, or in reverse by the transposes."""
    count, width, _ = matrices.shape
    given = np.zeros(width)
    result = np.empty(width)
    for step in range(count):
        b = count - 1 - step if inverse else step
        rows = members[bounds[b] : bounds[b + 1]]
        m = matrices[b]
        for p in range(len(rows)):
            given[p] = x[rows[p]]
        for p in range(width):
            result[p] = 0.0
        for quarter in range(width // 4):  # four rows at a time, which share their loads
            p = 4 * quarter
            if inverse:
                t0, t1, t2, t3 = given[p], given[p + 1], given[p + 2], given[p + 3]
                for q in range(width):
                    result[q] += t0 * m[p, q] + t1 * m[p + 1, q] + t2 * m[p + 2, q] + t3 * m[p + 3, q]
            else:
                t0 = t1 = t2 = t3 = 0.0
                for q in range(width):
                    t0 += m[p, q] * given[q]
                    t1 += m[p + 1, q] * given[q]
                    t2 += m[p + 2, q] * given[q]
                    t3 += m[p + 3, q] * given[q]
                result[p], result[p + 1], result[p + 2], result[p + 3] = t0, t1, t2, t3
        for p in range(len(rows)):
            x[rows[p]] = result[p]
            given[p] = 0.0
