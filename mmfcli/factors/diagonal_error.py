"""How far the approximation's diagonal is from the matrix's, which the error in norm does not tell."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mmfcli.rotations.reflectors import RotationArrays, Rotations
from mmfcli.runtime.arrays import Array, Floats, Ints, strips
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each, workers

# Rows are compared for about this many multiplications, which is a tenth of a second, in batches of the second figure.
WORK = 400_000_000
BATCH = 16


class DiagonalError(NamedTuple):
    """The largest `|F_ii − A_ii| / A_ii`, and its row. Unless `exact`, only some rows were compared."""

    worst: float
    row: int
    exact: bool


class Parts(NamedTuple):
    """Of a factorization: Q, its order, and H."""

    rotations: Rotations
    order: int
    diagonal: Floats
    core: Array
    core_rows: Ints


def worst_on_diagonal(parts: Parts, diagonal: Floats) -> DiagonalError | None:
    """Over the positive entries of A's `diagonal`; None if it has none, or any negative ones."""
    positive = np.flatnonzero(diagonal > 0)
    if not len(positive) or diagonal.min() < 0:
        return None
    rows: Ints = positive
    if parts.order == 2:
        approximated = parts.diagonal.copy()
        unrotate_diagonal(approximated, parts.rotations.arrays)
        approximated = approximated[rows]
    else:
        cost = len(diagonal) + len(parts.rotations.values) + parts.core.size // BATCH
        rows = _likely_worst(positive, diagonal, max(2 * BATCH, WORK // cost))
        with workers():
            batches = [rows[batch] for batch in strips(len(rows), BATCH)]
            approximated = np.concatenate(each(partial(_diagonal_entries, parts), batches))
    with np.errstate(over="ignore"):
        errors = abs(approximated - diagonal[rows]) / diagonal[rows]
    return DiagonalError(float(errors.max()), int(rows[errors.argmax()]), len(rows) == len(positive))


def _likely_worst(rows: Ints, diagonal: Floats, count: int) -> Ints:
    """The smallest entries, which others swamp most easily, and as many from all over."""
    if len(rows) <= count:
        return rows
    smallest = rows[np.argpartition(diagonal[rows], count // 2)[: count // 2]]
    return np.union1d(smallest, rows[:: 2 * len(rows) // count])


def _diagonal_entries(parts: Parts, rows: Ints) -> Floats:
    """`F_ii = wᵀ H w` for `w = Q e_i`."""
    w = np.zeros((len(parts.diagonal), len(rows)))
    w[rows, np.arange(len(rows))] = 1
    parts.rotations.apply(w)
    in_core = w[parts.core_rows]
    w[parts.core_rows] = 0
    return np.einsum("i,ij,ij->j", parts.diagonal, w, w) + np.einsum("ij,ij->j", in_core, parts.core @ in_core)


@compiled
def unrotate_diagonal(diagonal: Floats, rotations: RotationArrays) -> None:
    """From H's diagonal to F's, for pairs. One row of each pair retires, so H has nothing between the two."""
    support, starts, _, values = rotations
    for r in range(len(values) - 1, -1, -1):
        i, j = support[starts[r]], support[starts[r] + 1]
        sin = 2 * values[r] / (1 + values[r] ** 2)
        moved = sin * sin * (diagonal[j] - diagonal[i])
        diagonal[i] += moved
        diagonal[j] -= moved
