"""An orthonormal basis for each block, with the directions that are cheapest to retire first.

A basis comes as rows, with each direction's cost and its `vᵀAv`.
"""

import numpy as np

from mmfcli.active.sequential import as_reflector, retire_row
from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.search._support_growth import settle

# Energies below this share of a block's largest drown in the rounding of its Gram matrix.
FAINT = 1e-14
# Localizing takes time in the fourth power of a block's size.
LARGEST_LOCALIZED = 128


def spectral_bases(a: Floats, g: Floats) -> tuple[Floats, Floats, Floats]:
    """For stacks of blocks A and their Gram matrices G: the better of two sets of eigenvectors.

    Those of G find rows that nearly depend on each other. Those of the Gram matrix of A − σ, where σ
    makes the block semidefinite, do not mix directions with opposite eigenvalues.
    """
    least = np.linalg.eigvalsh(a)[:, :1, None]
    bases = np.linalg.eigh([g, g - 2 * least * a] if least.min() < -1e-7 * abs(a).max() else [g])[1]
    s = ((a @ bases) * bases).sum(axis=2)
    costs = 2 * np.maximum(((g @ bases) * bases).sum(axis=2) - s * s, 0)
    ranks = np.argsort(costs, kind="stable")
    costs = np.take_along_axis(costs, ranks, axis=2)
    # The geometric mean prizes free directions, and is not swamped by the dear ones that will stay.
    floor = 1e-15 * np.trace(g, axis1=1, axis2=2)[:, None] + 1e-300
    best = np.log(costs[:, :, : (a.shape[1] + 1) // 2] + floor).sum(axis=2).argmin(axis=0), np.arange(len(a))
    directions = np.take_along_axis(bases[best].mT, ranks[best][:, :, None], axis=1)
    return directions, costs[best], np.take_along_axis(s[best], ranks[best], axis=1)


def localized_bases(a: Floats, g: Floats, share: float) -> tuple[Floats, Floats, Floats]:
    """Improve the leading `share` of the spectral bases, one direction after another.

    An eigenvector reaches the block's border, where it meets the rows outside. A mixture of those with
    nearby eigenvalues can keep away from it, which saves up to a quarter of the error.
    """
    directions, costs, diagonals = spectral_bases(a, g)
    if a.shape[1] <= LARGEST_LOCALIZED:
        a, g = (directions @ matrix @ directions.mT for matrix in (a, g))
        localize(a, g, int(np.ceil(share * a.shape[1])), directions, costs, diagonals)
    return directions, costs, diagonals


@compiled
def localize(inner: Floats, gram: Floats, count: int, directions: Floats, costs: Floats, diagonals: Floats) -> None:
    size = inner.shape[1]
    rows, v, work, shift = np.empty(size, np.int64), np.empty(size), np.empty((size + 1, size)), np.empty(size)
    for block in range(len(inner)):
        a, g, basis, ceiling = inner[block], gram[block], directions[block].copy(), 0.0
        if costs[block, 0] <= 100 * FAINT * np.trace(g):
            continue
        for t in range(size):
            live, cheapest, cost = size - t, 0, np.inf
            for i in range(live):
                rows[i], v[i] = i, 0.0
                if g[i, i] - a[i, i] ** 2 < cost:
                    cheapest, cost = i, g[i, i] - a[i, i] ** 2
            v[cheapest] = 1.0
            cost = settle(a, g, rows, v, live, np.int64(2), work) if t < count else cost
            as_reflector(rows, v, live)
            touched = live if t < count else 1
            retire_row(a, g, live, rows, v, touched, shift)
            householder_rows(basis, rows[:touched], v[:touched], shift)
            for c in range(size):
                directions[block, t, c], basis[rows[0], c] = basis[rows[0], c], basis[live - 1, c]
            costs[block, t] = ceiling = max(ceiling, 2 * cost)
            diagonals[block, t] = a[live - 1, live - 1]


@compiled
def householder_rows(x: Floats, rows: Ints, v: Floats, shift: Floats) -> None:
    norm = 0.0
    for c in range(len(shift)):
        shift[c] = 0.0
    for p, i in enumerate(rows):
        norm += v[p] * v[p]
        for c in range(len(shift)):
            shift[c] += v[p] * x[i, c]
    for p, i in enumerate(rows):
        share = 2 * v[p] / norm
        for c in range(len(shift)):
            x[i, c] -= share * shift[c]


def sharpen(array: Floats, rows: Ints, directions: Floats, costs: Floats, diagonals: Floats) -> None:
    """Rank again the faint directions, from the rows of the matrix themselves.

    Without this, no error below 1e-8 could be reached on a very smooth kernel.
    """
    energies = costs / 2 + diagonals**2
    if len(rows) < 2 or energies[0] > FAINT * energies.max():
        return
    faint = np.argmin(np.append(energies <= 1e-8 * energies.max(), False))
    residuals = directions[:faint] @ array[rows]
    energies, turn = np.linalg.eigh(residuals @ residuals.T)
    directions[:faint] = turn.T @ directions[:faint]
    diagonals[:faint] = ((turn.T @ residuals[:, rows]) * directions[:faint]).sum(axis=1)
    costs[:] = np.maximum.accumulate(np.append(2 * np.maximum(energies, 0), costs[faint:]))
