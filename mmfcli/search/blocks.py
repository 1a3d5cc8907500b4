"""The search for a level of blocks, each of which retires several rows at once."""

from math import sqrt

import numpy as np

from mmfcli.active.dense import DenseActive
from mmfcli.active.interface import Quota, Searchable, Step
from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Flags, Floats, Index, Int, Ints, offsets
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each
from mmfcli.search._block_bases import localized_bases, sharpen, spectral_bases
from mmfcli.search.neighbourhoods import neighbourhoods


def retire_blocks(
    active: Searchable, quota: Quota, order: int, compact: bool, shuffle: np.random.Generator | None = None
) -> Step:
    """Retire the cheapest directions over all blocks of at most `order` rows.

    With `compact` the wavelets of a block only span those directions, which takes less room.
    """
    groups = neighbourhoods(active, order, shuffle)
    width = groups.sizes.max()
    directions = np.zeros((len(groups), width, width))
    costs, diagonals = np.full((len(groups), width), np.inf), np.zeros((len(groups), width))
    share = 0.1 + 1.25 * quota.most / len(groups.members)

    def analyse(numbered: tuple[int, Groups]) -> None:
        first, batch = numbered
        inner, gram = active.blocks(batch)
        for size in np.unique(batch.sizes):
            which = np.flatnonzero(batch.sizes == size)
            a, g = inner[which, :size, :size], gram[which, :size, :size]
            found = spectral_bases(a, g) if compact or not a.any() else localized_bases(a, g, share)
            at = first + which
            directions[at, :size, :size], costs[at, :size], diagonals[at, :size] = found
        if isinstance(active, DenseActive):
            for block, rows in enumerate(batch, first):
                size = len(rows)
                sharpen(
                    active.array, rows, directions[block, :size, :size], costs[block, :size], diagonals[block, :size]
                )

    each(analyse, groups.batches())
    if compact:  # mixing a block's wavelets discards at most their spread about any one value
        costs = np.maximum.accumulate(costs + (diagonals - diagonals[:, :1]) ** 2, axis=1)
    chosen = quota.cheapest(costs.ravel(), len(groups) // 4)
    counts = np.bincount(chosen // width, minlength=len(groups))
    starts, sizes, values, retired = block_reflectors(directions, groups.members, groups.bounds, counts, compact)
    # Blocks without rotations need no place in the support.
    used = np.repeat(np.isin(np.arange(len(groups)), np.searchsorted(groups.bounds, starts, "right") - 1), groups.sizes)
    rotations = Rotations(groups.members[used], offsets(used)[starts].astype(Index), sizes, values)
    return Step(rotations, groups.members[retired])


@compiled
def householder(x: Floats, rest: Floats) -> None:
    """Overwrite x with the v (v[0] = 1) that reflects it to its first axis, and reflect `rest`'s rows."""
    length = 0.0
    for p in range(len(x)):
        length += x[p] * x[p]
    head = x[0] + (sqrt(length) if x[0] >= 0 else -sqrt(length))
    x[0], norm = 1.0, 1.0
    for p in range(1, len(x)):
        x[p] = x[p] / head if length > 0 else 0.0
        norm += x[p] * x[p]
    for r in range(len(rest)):
        shift = 0.0
        for p in range(len(x)):
            shift += x[p] * rest[r, p]
        for p in range(len(x)):
            rest[r, p] -= 2 * shift / norm * x[p]


@compiled
def bring_pivot(basis: Floats, rows: Ints, part: Floats, first: Int, place: int) -> None:
    """Swap the block's row that weighs most in `part`, whose columns start at `first`, to `place`.

    Without pivots the rows that stay would be spread over the whole block, and hard to group well.
    """
    pivot, heaviest = place, 0.0
    for p in range(part.shape[1]):
        weight = 0.0
        for r in range(len(part)):
            weight += part[r, p] ** 2
        if weight > heaviest:
            pivot, heaviest = first + p, weight
    rows[place], rows[pivot] = rows[pivot], rows[place]
    for r in range(len(basis)):
        basis[r, place], basis[r, pivot] = basis[r, pivot], basis[r, place]


@compiled
def block_reflectors(
    directions: Floats, members: Ints, bounds: Ints, counts: Ints, compact: bool
) -> tuple[Ints, Ints, Floats, Flags]:
    """Reflections that take each block's first `counts` directions to rows of their own, which retire.

    That takes one reflection a direction, each a row shorter than the last. Where only the span of
    the m directions matters (`compact`), a staircase basis of it, or of its complement if that is
    smaller, needs reflections of only k − m + 1 rows. Each block's members are reordered.
    """
    starts, lengths = np.empty(bounds[-1], np.uint32), np.empty(bounds[-1], np.uint32)
    values, retired = np.empty(bounds[-1] * directions.shape[1] // 2), np.zeros(bounds[-1], np.bool_)
    count = at = 0
    for g in range(len(counts)):
        size, start, rows = bounds[g + 1] - bounds[g], bounds[g], members[bounds[g] : bounds[g + 1]]
        complement = compact and 2 * counts[g] > size
        basis = directions[g, counts[g] : size, :size] if complement else directions[g, : counts[g], :size]
        m = len(basis)
        for p in range(size):
            retired[start + p] = (p < m) != complement
        for t in range(m - 1 if compact else 0):
            bring_pivot(basis, rows, basis[: m - t, : size - t], np.int64(0), size - 1 - t)
            leading = basis[m - 1 - t :: -1, : size - t].T
            householder(leading[-1].copy(), leading)
        for t in range(min(m, size - 1)):
            stop = size - m + t + 1 if compact else size
            if not compact:
                bring_pivot(basis, rows, basis[t : t + 1, t:], t, t)
            householder(basis[t, t:stop], basis[t + 1 :, t:stop])
        for t in range(min(m, size - 1)):
            starts[count], lengths[count] = start + t, size - m + 1 if compact else size - t
            for p in range(t + 1, t + lengths[count]):
                values[at] = basis[t, p]
                at += 1
            count += 1
    return starts[:count], lengths[:count], values[:at].copy(), retired
