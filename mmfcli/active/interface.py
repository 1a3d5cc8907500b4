"""What the level loop and the searches ask of the matrix of active rows."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Ints, Matrix
from mmfcli.runtime.jit import inline


@dataclass(frozen=True)
class Quota:
    """What a level asks of a search: between `least` and `most` rows, within a squared error.

    The limit on the error is `allowance`, or `whole` if that pays for all `most` rows. A cost below
    `negligible` is rounding.
    """

    least: int
    most: int
    allowance: float = np.inf
    negligible: float = 0.0
    whole: float = 0.0

    def affordable(self, costs: Floats) -> int:
        """How many retirements to take, in this order."""
        total = np.cumsum(costs[: self.most])
        if len(total) == self.most and total[-1] <= self.whole:
            return self.most
        return int(np.searchsorted(total, self.allowance, side="right"))

    def cheapest(self, costs: Floats, enough: int) -> Ints:
        """Which retirements to take. If `enough` are free, the rest wait: more may become free."""
        ranked = np.argsort(costs, kind="stable")[: min(self.most, np.count_nonzero(costs < np.inf))]
        count = self.affordable(costs[ranked])
        free = int(np.count_nonzero(costs <= self.negligible))
        return ranked[: min(count, free) if self.least < self.most and free >= max(enough, 1) else count]


@dataclass(frozen=True)
class Step:
    """What a search proposes: rotations on the active rows, and the rows that retire after them.

    `pairs` promises disjoint pair rotations whose first rows all retire, which is quicker to apply.
    """

    rotations: Rotations
    retired: Ints
    pairs: bool = False

    def renamed(self, rows: Ints) -> "Step":
        return Step(self.rotations.renamed(rows), rows[self.retired], self.pairs)


class Survey(NamedTuple):
    """Each row's squared norm off the diagonal, and the columns and values of its largest entries.

    Where a row has too few entries, its own index and a zero fill the places.
    """

    energy: Floats
    columns: Ints
    values: Floats


class Outcome(NamedTuple):
    """The rows that stay, in their new order; their matrix; and what was split off."""

    active: "Active"
    kept: Ints
    wavelet_diagonal: Floats
    discarded: float


class Active(Protocol):
    """A symmetric matrix that shrinks."""

    @property
    def diagonal(self) -> Floats: ...

    @property
    def entries(self) -> int:
        """No fewer than the nonzeros off the diagonal."""

    def advance(self, step: Step, allowance: float) -> Outcome | None:
        """Rotate and retire, unless the squared norm of the entries dropped would pass `allowance`."""

    def matrix(self, order: Ints) -> Matrix:
        """The matrix with its rows in this order, exactly symmetric, and never the caller's own array."""


class Searchable(Active, Protocol):
    """What the parallel searches read."""

    breadth: int  # how many of a row's strongest neighbours are worth pricing as partners

    def survey(self, count: int) -> Survey: ...

    def couplings(self, partners: Ints) -> tuple[Floats, Floats]:
        """For each row i and each j in `partners[i]`: a_ij, and Σ a_ic a_jc over c other than i and j.

        The entry is NaN for a partner that is i itself, or that is too costly to compare with i.
        """

    def blocks(self, groups: Groups) -> tuple[Floats, Floats]:
        """For each group I: `A[I, I]` and the Gram matrix `A[I] A[I]ᵀ`, padded with zeros to one size."""


@inline
def keep_largest(columns: Ints, values: Floats, i: int, column: int, value: float) -> float:
    """Insert an entry into row i's list, which is sorted by size. Return the smallest size listed."""
    place = columns.shape[1] - 1
    while place > 0 and abs(values[i, place - 1]) < abs(value):
        columns[i, place], values[i, place] = columns[i, place - 1], values[i, place - 1]
        place -= 1
    columns[i, place], values[i, place] = column, value
    return abs(values[i, columns.shape[1] - 1])


def remaining(size: int, retired: Ints) -> Ints:
    stays = np.ones(size, np.bool_)
    stays[retired] = False
    return np.flatnonzero(stays)
