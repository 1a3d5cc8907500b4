"""How far the approximation's diagonal is from the matrix's, which the error in norm does not tell."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmfcli.runtime.arrays import Floats, Ints, strips
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each, workers

if TYPE_CHECKING:
    from mmfcli.factors.factorization import Factorization

# Rows are compared for about this many multiplications, which is a tenth of a second, in batches of the second figure.
WORK = 400_000_000
BATCH = 16


class DiagonalError(NamedTuple):
    """The largest `|F_ii − A_ii| / A_ii`, and its row. Unless `exact`, only some rows were compared."""

    worst: float
    row: int
    exact: bool


def worst_on_diagonal(factors: "Factorization", diagonal: Floats) -> DiagonalError | None:
    """Over the positive entries of A's `diagonal`; None if it has none, or any negative ones."""
    rows = np.flatnonzero(diagonal > 0)
    if not len(rows) or diagonal.min() < 0:
        return None
    count = len(rows)
    if factors.order == 2:
        approximated = factors.diagonal.copy()
        unrotate_diagonal(approximated, factors.rotations.support, factors.rotations.starts, factors.rotations.values)
        approximated = approximated[rows]
    else:
        cost = factors.n + len(factors.rotations.values) + factors.core.size // BATCH
        rows = _likely_worst(rows, diagonal, max(2 * BATCH, WORK // cost))
        with workers(None):
            batches = [rows[batch] for batch in strips(len(rows), BATCH)]
            approximated = np.concatenate(each(lambda batch: _diagonal_entries(factors, batch), batches))
    with np.errstate(over="ignore"):
        errors = abs(approximated - diagonal[rows]) / diagonal[rows]
    return DiagonalError(float(errors.max()), int(rows[errors.argmax()]), len(rows) == count)


def _likely_worst(rows: Ints, diagonal: Floats, count: int) -> Ints:
    """The smallest entries, which others swamp most easily, and as many from all over."""
    if len(rows) <= count:
        return rows
    smallest = rows[np.argpartition(diagonal[rows], count // 2)[: count // 2]]
    return np.union1d(smallest, rows[:: 2 * len(rows) // count])


def _diagonal_entries(factors: "Factorization", rows: Ints) -> Floats:
    """`F_ii = wᵀ H w` for `w = Q e_i`."""
    w = np.zeros((factors.n, len(rows)))
    w[rows, np.arange(len(rows))] = 1
    factors.rotations.apply(w)
    in_core = w[factors.core_rows]
    w[factors.core_rows] = 0
    return np.einsum("i,ij,ij->j", factors.diagonal, w, w) + np.einsum("ij,ij->j", in_core, factors.core @ in_core)


@compiled
def unrotate_diagonal(diagonal: Floats, support: Ints, starts: Ints, values: Floats) -> None:
    """From H's diagonal to F's, for pairs. One row of each pair retires, so H has nothing between the two."""
    for r in range(len(values) - 1, -1, -1):
        i, j = support[starts[r]], support[starts[r] + 1]
        sin = 2 * values[r] / (1 + values[r] ** 2)
        moved = sin * sin * (diagonal[j] - diagonal[i])
        diagonal[i] += moved
        diagonal[j] -= moved
