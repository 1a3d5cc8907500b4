"""An orthonormal basis for each block, with the directions that are cheapest to retire first."""

from typing import NamedTuple

import numpy as np

from mmfcli.active.interface import Searchable
from mmfcli.active.sequential import as_reflector, reflect_to_end, retire_from_gram
from mmfcli.runtime.arrays import TINY, Floats, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.search.supports.polishing import settle

# A squared norm below the first share of a block's largest drowns in the rounding of its Gram matrix, and
# one below the second has lost half its digits.
FAINT = 1e-14
HALF_FAINT = 1e-8
# A block whose cheapest direction costs less than this share of its trace has nothing to gain by localizing.
NEARLY_FREE = 1e-12
# In choosing between two bases, a cost below this share of the trace counts as that share.
COST_FLOOR = 1e-15
# An eigenvalue below minus this share of the largest entry is no rounding.
NEGATIVE = 1e-7
# Localizing takes time in the fourth power of a block's size, and this many rounds a direction. Benchmark: orders.
LARGEST_LOCALIZED = 128
LOCALIZING_ROUNDS = np.int64(2)


class Bases(NamedTuple):
    """For each block: its directions v as rows, what retiring each discards, and each one's `vᵀAv`."""

    directions: Floats
    costs: Floats
    diagonals: Floats


def spectral_bases(a: Floats, g: Floats) -> Bases:
    """For stacks of blocks A and their Gram matrices G: the better of two sets of eigenvectors.

    Those of G find rows that nearly depend on each other. Those of the Gram matrix of A − σ, where σ
    makes the block semidefinite, do not mix directions with opposite eigenvalues.
    """
    least = np.linalg.eigvalsh(a)[:, :1, None]
    grams = [g, g - 2 * least * a] if least.min() < -NEGATIVE * abs(a).max() else [g]
    vectors = np.linalg.eigh(grams).eigenvectors
    diagonals = ((a @ vectors) * vectors).sum(axis=2)
    costs = 2 * np.maximum(((g @ vectors) * vectors).sum(axis=2) - diagonals * diagonals, 0)
    ranks = np.argsort(costs, kind="stable")
    costs = np.take_along_axis(costs, ranks, axis=2)
    # The geometric mean prizes free directions, and is not swamped by the dear ones that will stay.
    floor = COST_FLOOR * np.trace(g, axis1=1, axis2=2)[:, None] + TINY
    cheaper_half = costs[:, :, : (a.shape[1] + 1) // 2]
    best = (np.log(cheaper_half + floor).sum(axis=2).argmin(axis=0), np.arange(len(a)))
    directions = np.take_along_axis(vectors[best].mT, ranks[best][:, :, None], axis=1)
    return Bases(directions, costs[best], np.take_along_axis(diagonals[best], ranks[best], axis=1))


def localized_bases(a: Floats, g: Floats, share: float) -> Bases:
    """Improve the leading `share` of the spectral bases, one direction after another.

    An eigenvector reaches the block's border, where it meets the rows outside. A mixture of those with
    nearby eigenvalues can keep away from it, which saves up to a quarter of the error.
    """
    bases = spectral_bases(a, g)
    size = a.shape[1]
    if size <= LARGEST_LOCALIZED:
        turn = bases.directions
        localize(turn @ a @ turn.mT, turn @ g @ turn.mT, int(np.ceil(share * size)), bases)
    return bases


@compiled
def localize(inner: Floats, gram: Floats, count: int, bases: Bases) -> None:
    """Retire each block's directions in turn, the first `count` after settling them. A and G are in those bases."""
    directions, costs, diagonals = bases
    size = inner.shape[1]
    rows = np.empty(size, np.int64)
    v = np.empty(size)
    factor = np.empty((size + 1, size))
    shift = np.empty(size)
    for block in range(len(inner)):
        a, g = inner[block], gram[block]
        if costs[block, 0] <= NEARLY_FREE * np.trace(g):
            continue
        basis = directions[block].copy()
        ceiling = 0.0
        for t in range(size):
            live = size - t
            cheapest = 0
            cost = np.inf
            for i in range(live):
                rows[i] = i
                v[i] = 0.0
                if g[i, i] - a[i, i] ** 2 < cost:
                    cheapest = i
                    cost = g[i, i] - a[i, i] ** 2
            v[cheapest] = 1.0
            touched = 1
            if t < count:
                cost = settle(a, g, v, live, LOCALIZING_ROUNDS, factor)
                touched = live
            as_reflector(rows, v, live)
            reflect_to_end(a, live, rows, v, touched, shift)
            retire_from_gram(g, a, live, rows, v, touched, shift)
            reflect_rows(basis, rows[:touched], v[:touched], shift)
            for c in range(size):
                directions[block, t, c] = basis[rows[0], c]
                basis[rows[0], c] = basis[live - 1, c]
            ceiling = max(ceiling, 2 * cost)
            costs[block, t] = ceiling
            diagonals[block, t] = a[live - 1, live - 1]


@compiled
def reflect_rows(x: Floats, rows: Ints, v: Floats, shift: Floats) -> None:
    """Reflect these rows of x by v. `shift` is scratch."""
    for c in range(len(shift)):
        shift[c] = 0.0
    norm = 0.0
    for p, i in enumerate(rows):
        norm += v[p] * v[p]
        for c in range(len(shift)):
            shift[c] += v[p] * x[i, c]
    for p, i in enumerate(rows):
        share = 2 * v[p] / norm
        for c in range(len(shift)):
            x[i, c] -= share * shift[c]


def sharpen(active: Searchable, rows: Ints, basis: Bases) -> None:
    """Rank again the faint directions of one block's basis, from the rows of the matrix themselves.

    Without this, no error below 1e-8 could be reached on a very smooth kernel.
    """
    directions, costs, diagonals = basis
    squared_norms = costs / 2 + diagonals**2
    if len(rows) < 2 or squared_norms[0] > FAINT * squared_norms.max():
        return
    faint = np.argmin(np.append(squared_norms <= HALF_FAINT * squared_norms.max(), False))
    images = directions[:faint] @ active.dense_rows(rows)
    squared_norms, turn = np.linalg.eigh(images @ images.T)
    directions[:faint] = turn.T @ directions[:faint]
    diagonals[:faint] = ((turn.T @ images[:, rows]) * directions[:faint]).sum(axis=1)
    costs[:] = np.maximum.accumulate(np.append(2 * np.maximum(squared_norms, 0), costs[faint:]))
