"""The search for a level of blocks, each of which retires several rows at once."""

from collections.abc import Callable
from math import sqrt

import numpy as np

from mmfcli.active.interface import Searchable, Step
from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Flags, Floats, Index, Int, Ints, offsets
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import run_each
from mmfcli.search._block_bases import Bases, localized_bases, sharpen, spectral_bases
from mmfcli.search.greedy_pairs import GreedyPairs
from mmfcli.search.interface import GroupSearch, Quota
from mmfcli.search.neighbourhoods import neighbourhoods


class Blocks(GroupSearch):
    """Retire the cheapest directions over all blocks of at most `order` rows."""

    pace = 0.5  # Benchmark: orders.
    spare_share = 0.1
    in_blocks = True
    compact = False  # whether a block's wavelets only span those directions

    def __init__(self, order: int, fill: int, shuffle: np.random.Generator | None = None) -> None:
        super().__init__(order, order, fill, shuffle)

    def propose_within(self, active: Searchable, quota: Quota, width: int) -> Step:
        if width == 2:
            return GreedyPairs(self.shuffle).propose(active, quota)
        groups = neighbourhoods(active, width, self.shuffle)
        share = self.offered_share(quota, active.size)

        def price(batch: Groups) -> Bases:
            inner, gram, _ = active.blocks(batch)
            bases = by_size(batch, inner, gram, lambda a, g: self.bases_of(a, g, share))
            if active.is_full:
                for block, rows in enumerate(batch):
                    sharpen(active, rows, _unpadded(bases, block, len(rows)))
            return bases

        return self.retire_cheapest(groups, price, quota)

    def bases_of(self, a: Floats, g: Floats, share: float) -> Bases:
        """For stacks of blocks and their Gram matrices, of whose directions about `share` may retire."""
        return localized_bases(a, g, share) if a.any() else spectral_bases(a, g)

    def retire_cheapest(self, groups: Groups, price: Callable[[Groups], Bases], quota: Quota) -> Step:
        """The step that retires the cheapest directions, given what finds the bases of a batch of groups."""
        bases = _no_bases(groups)

        def fill(numbered: tuple[int, Groups]) -> None:
            first, batch = numbered
            _place(price(batch), bases, slice(first, first + len(batch)))

        run_each(fill, groups.batches())
        directions, costs, diagonals = bases
        if self.compact:  # mixing a block's wavelets discards at most their spread about any one value
            costs = np.maximum.accumulate(costs + (diagonals - diagonals[:, :1]) ** 2, axis=1)
        chosen = self.cheapest(costs.ravel(), quota, groups)
        counts = np.bincount(chosen // groups.width, minlength=len(groups))
        starts, sizes, values, retired = block_reflectors(
            directions, groups.members, groups.bounds, counts, self.compact
        )
        # Blocks without rotations need no place in the support.
        is_rotated = np.isin(np.arange(len(groups)), np.searchsorted(groups.bounds, starts, "right") - 1)
        used = np.repeat(is_rotated, groups.sizes)
        rotations = Rotations(groups.members[used], offsets(used)[starts].astype(Index), sizes, values)
        return Step(rotations, groups.members[retired])


class CompactBlocks(Blocks):
    """Blocks that store only the span of their wavelets, in fewer bytes, and so can retire most of their rows."""

    pace = 0.75  # Benchmark: budget.
    compact = True

    def bases_of(self, a: Floats, g: Floats, share: float) -> Bases:
        return spectral_bases(a, g)


def by_size(groups: Groups, inner: Floats, gram: Floats, find: Callable[[Floats, Floats], Bases]) -> Bases:
    """The bases of padded blocks, found for all blocks of one size at a time."""
    bases = _no_bases(groups)
    for size in np.unique(groups.sizes):
        which = np.flatnonzero(groups.sizes == size)
        _place(find(inner[which, :size, :size], gram[which, :size, :size]), bases, which)
    return bases


def _no_bases(groups: Groups) -> Bases:
    """Padding, whose directions are infinitely dear."""
    shape = (len(groups), groups.width)
    return Bases(np.zeros((*shape, groups.width)), np.full(shape, np.inf), np.zeros(shape))


def _place(found: Bases, padded: Bases, blocks: Ints | slice) -> None:
    size = found.costs.shape[1]
    padded.directions[blocks, :size, :size] = found.directions
    padded.costs[blocks, :size] = found.costs
    padded.diagonals[blocks, :size] = found.diagonals


def _unpadded(bases: Bases, block: int, size: int) -> Bases:
    """A view of one block's basis."""
    return Bases(bases.directions[block, :size, :size], bases.costs[block, :size], bases.diagonals[block, :size])


@compiled
def householder(x: Floats, rest: Floats) -> None:
    """Overwrite x with the v (v[0] = 1) that reflects it to its first axis, and reflect `rest`'s rows."""
    length = 0.0
    for p in range(len(x)):
        length += x[p] * x[p]
    head = x[0] + (sqrt(length) if x[0] >= 0 else -sqrt(length))
    x[0] = 1.0
    norm = 1.0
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

    Without pivots the rows that stay would be spread all over the block, and hard to group well.
    """
    pivot = place
    heaviest = 0.0
    for p in range(part.shape[1]):
        weight = 0.0
        for r in range(len(part)):
            weight += part[r, p] ** 2
        if weight > heaviest:
            pivot = first + p
            heaviest = weight
    rows[place], rows[pivot] = rows[pivot], rows[place]
    for r in range(len(basis)):
        basis[r, place], basis[r, pivot] = basis[r, pivot], basis[r, place]


@compiled
def make_staircase(basis: Floats, rows: Ints) -> None:
    """Mix m directions on k rows within their span, until direction t is zero past its row k − m + t."""
    m, size = basis.shape
    for t in range(m - 1):
        bring_pivot(basis, rows, basis[: m - t, : size - t], np.int64(0), size - 1 - t)
        leading = basis[m - 1 - t :: -1, : size - t].T
        householder(leading[-1].copy(), leading)


@compiled
def block_reflectors(
    directions: Floats, members: Ints, bounds: Ints, counts: Ints, compact: bool
) -> tuple[Ints, Ints, Floats, Flags]:
    """Reflections that take each block's first `counts` directions to rows of their own, which retire.

    That takes one reflection a direction, each a row shorter than the last. Where only the span of
    the m directions matters (`compact`), a staircase basis of it, or of its complement if that is
    smaller, needs reflections of only k − m + 1 rows. Each block's members are permuted.
    """
    n = bounds[-1]
    starts = np.empty(n, np.uint32)
    lengths = np.empty(n, np.uint32)
    values = np.empty(n * directions.shape[1] // 2)
    retired = np.zeros(n, np.bool_)
    count = at = 0
    for g in range(len(counts)):
        start = bounds[g]
        rows = members[start : bounds[g + 1]]
        size = len(rows)
        complement = compact and 2 * counts[g] > size
        basis = directions[g, counts[g] : size, :size] if complement else directions[g, : counts[g], :size]
        m = len(basis)
        for p in range(size):
            retired[start + p] = (p < m) != complement
        if compact:
            make_staircase(basis, rows)
        reflections = min(m, size - 1)
        for t in range(reflections):
            stop = size - m + t + 1 if compact else size
            if not compact:
                bring_pivot(basis, rows, basis[t : t + 1, t:], t, t)
            householder(basis[t, t:stop], basis[t + 1 :, t:stop])
        for t in range(reflections):  # only now, as later pivots permute the earlier vectors too
            starts[count] = start + t
            lengths[count] = size - m + 1 if compact else size - t
            for p in range(t + 1, t + lengths[count]):
                values[at] = basis[t, p]
                at += 1
            count += 1
    return starts[:count], lengths[:count], values[:at].copy(), retired
