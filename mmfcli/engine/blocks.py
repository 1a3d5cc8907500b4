"""The search for a level of blocks, each of which retires several rows at once."""

from math import sqrt

import numpy as np

from mmfcli.engine.active import Quota, Searchable, Step
from mmfcli.engine.arrays import Flags, Floats, Index, Ints, offsets
from mmfcli.engine.compiled import kernel
from mmfcli.engine.dense import DenseActive
from mmfcli.engine.groups import Groups
from mmfcli.engine.neighbourhoods import neighbourhoods
from mmfcli.engine.rotations import Rotations
from mmfcli.engine.threads import each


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

    def analyse(numbered: tuple[int, Groups]) -> None:
        first, batch = numbered
        inner, gram = active.blocks(batch)
        for size in np.unique(batch.sizes):
            which = np.flatnonzero(batch.sizes == size)
            found = block_directions(inner[which, :size, :size], gram[which, :size, :size])
            at = first + which
            directions[at, :size, :size], costs[at, :size], diagonals[at, :size] = found
        if isinstance(active, DenseActive):
            for g, rows in enumerate(batch, first):
                size = len(rows)
                sharpen(active.array, rows, directions[g, :size, :size], costs[g, :size], diagonals[g, :size])

    each(analyse, groups.batches())
    if compact:  # mixing a block's wavelets discards at most their spread about any one value
        costs = np.maximum.accumulate(costs + (diagonals - diagonals[:, :1]) ** 2, axis=1)
    chosen = quota.cheapest(costs.ravel(), len(groups) // 4)
    counts = np.bincount(chosen // width, minlength=len(groups))
    starts, sizes, values, retired = block_reflectors(directions, groups.bounds, counts, compact)
    # Blocks without rotations need no place in the support.
    used = np.repeat(np.isin(np.arange(len(groups)), np.searchsorted(groups.bounds, starts, "right") - 1), groups.sizes)
    rotations = Rotations(groups.members[used], offsets(used)[starts].astype(Index), sizes, values)
    return Step(rotations, groups.members[retired])


def block_directions(a: Floats, g: Floats) -> tuple[Floats, Floats, Floats]:
    """For stacks of blocks A and their Gram matrices G: a basis as rows, cheapest first; costs; `vᵀAv`.

    The candidates are the eigenvectors of A, of G, and of the Gram matrix of A − σ, where σ makes the
    block semidefinite, so that directions with opposite eigenvalues do not mix.
    """
    values, own = np.linalg.eigh(a)
    bases = np.stack([own, np.linalg.eigh(g - 2 * values[:, :1, None] * a)[1], np.linalg.eigh(g)[1]])
    s = ((a @ bases) * bases).sum(axis=2)
    costs = 2 * np.maximum(((g @ bases) * bases).sum(axis=2) - s * s, 0)
    ranks = np.argsort(costs, kind="stable")
    costs = np.take_along_axis(costs, ranks, axis=2)
    # The geometric mean prizes free directions, and is not swamped by the dear ones that will stay.
    floor = 1e-15 * np.trace(g, axis1=1, axis2=2)[:, None] + 1e-300
    best = np.log(costs[:, :, : (a.shape[1] + 1) // 2] + floor).sum(axis=2).argmin(axis=0), np.arange(len(a))
    directions = np.take_along_axis(bases[best].mT, ranks[best][:, :, None], axis=1)
    return directions, costs[best], np.take_along_axis(s[best], ranks[best], axis=1)


def sharpen(array: Floats, rows: Ints, directions: Floats, costs: Floats, diagonals: Floats) -> None:
    """Rank again the directions whose costs drown in the Gram matrix's rounding, from the rows themselves.

    Without this, no error below 1e-8 could be reached on a very smooth kernel.
    """
    energies = costs / 2 + diagonals**2
    if len(rows) < 2 or energies[0] > 1e-14 * energies.max():
        return
    faint = np.argmin(np.append(energies <= 1e-8 * energies.max(), False))
    residuals = directions[:faint] @ array[rows]
    energies, turn = np.linalg.eigh(residuals @ residuals.T)
    directions[:faint] = turn.T @ directions[:faint]
    diagonals[:faint] = ((turn.T @ residuals[:, rows]) * directions[:faint]).sum(axis=1)
    costs[:] = np.maximum.accumulate(np.append(2 * np.maximum(energies, 0), costs[faint:]))


@kernel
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


@kernel
def block_reflectors(directions: Floats, bounds: Ints, counts: Ints, compact: bool) -> tuple[Ints, Ints, Floats, Flags]:
    """Reflections that take each block's first `counts` directions to rows of their own, which retire.

    That takes one reflection a direction, each a row shorter than the last. Where only the span of
    the m directions matters (`compact`), a staircase basis of it, or of its complement if that is
    smaller, needs reflections of only k − m + 1 rows.
    """
    starts, lengths = np.empty(bounds[-1], np.uint32), np.empty(bounds[-1], np.uint32)
    values, retired = np.empty(bounds[-1] * directions.shape[1] // 2), np.zeros(bounds[-1], np.bool_)
    count = at = 0
    for g in range(len(counts)):
        size, m, start = bounds[g + 1] - bounds[g], counts[g], bounds[g]
        basis = directions[g, :m, :size]
        if compact and 2 * m > size:
            basis = directions[g, m:size, :size]
            retired[start + size - m : start + size] = True
        else:
            retired[start : start + m] = True
        m = len(basis)
        for t in range(m - 1 if compact else 0):
            leading = basis[m - 1 - t :: -1, : size - t].T
            householder(leading[-1].copy(), leading)
        for t in range(min(m, size - 1)):
            stop = size - m + t + 1 if compact else size
            householder(basis[t, t:stop], basis[t + 1 :, t:stop])
            starts[count], lengths[count] = start + t, stop - t
            for p in range(t + 1, stop):
                values[at] = basis[t, p]
                at += 1
            count += 1
    return starts[:count], lengths[:count], values[:at].copy(), retired
