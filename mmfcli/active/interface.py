"""What the level loop and the searches ask of the matrix of active rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Array, Floats, Ints
from mmfcli.runtime.jit import inline
from mmfcli.runtime.threads import put, take

# A survey lists at least this many of each row's largest entries. Benchmark: orders.
SURVEYED = 3


@dataclass(frozen=True)
class Step:
    """What a search proposes: rotations on the active rows, and the rows that retire after them.

    `pairs` promises disjoint pair rotations whose first rows head the list `retired`, which is quicker to apply.
    """

    rotations: Rotations
    retired: Ints
    pairs: bool = False

    def renamed(self, rows: Ints) -> "Step":
        return Step(self.rotations.renamed(rows), take(rows, self.retired), self.pairs)

    def kept(self, n: int) -> Ints:
        """The rows that stay active, of n."""
        stays = np.ones(n, np.bool_)
        put(stays, self.retired, False)
        return np.flatnonzero(stays)


class Survey(NamedTuple):
    """Each row's squared norm off the diagonal, and the columns and values of its largest entries.

    Where a row has too few entries, its own index and a zero fill the places.
    """

    squared_norms: Floats
    columns: Ints
    values: Floats


class GroupBlocks(NamedTuple):
    """For each group I: `A[I, I]` and the Gram matrix `A[I] A[I]ᵀ`, padded with zeros to one size.

    A row's spread is about how many entries it would add to each row of its group that it were mixed with. Rows
    with many columns in common add few, and in a dense matrix none.
    """

    inner: Floats
    gram: Floats
    spreads: Floats

    @classmethod
    def zeros(cls, groups: Groups) -> Self:
        shape = (len(groups), groups.width)
        return cls(np.zeros((*shape, groups.width)), np.zeros((*shape, groups.width)), np.zeros(shape))


class Outcome(NamedTuple):
    """What a step leaves: the rows that stay, in their new sequence, and their matrix; and what it split off."""

    active: "Active"
    kept: Ints
    wavelet_diagonal: Floats
    discarded: float  # the squared norm of the entries dropped


class Active(ABC):
    """A symmetric matrix that shrinks."""

    diagonal: Floats
    entries: int  # no fewer than the nonzeros off the diagonal

    @property
    def size(self) -> int:
        return len(self.diagonal)

    @abstractmethod
    def advance(self, step: Step, allowance: float) -> Outcome | None:
        """Rotate and retire, unless the squared norm of the entries dropped would pass `allowance`."""

    @abstractmethod
    def matrix(self, permutation: Ints) -> Array:
        """The matrix with its rows permuted, exactly symmetric, and never the caller's own array."""

    @abstractmethod
    def squared_norms(self) -> Floats:
        """Of each row, off the diagonal."""

    def after(self, step: Step) -> tuple[Self, Ints]:
        """The matrix after a step that may discard anything, and the rows that stay."""
        outcome = self.advance(step, np.inf)
        assert outcome and isinstance(outcome.active, type(self))
        return outcome.active, outcome.kept

    def repacked(self, fill: int) -> "Active":
        """The same matrix, stored as suits a level that may leave `fill` entries."""
        return self


class Searchable(Active):
    """What the parallel searches read."""

    breadth: int  # how many of a row's strongest neighbours are worth pricing as partners

    @property
    def is_full(self) -> bool:
        """Whether every entry is stored, so that no rotation can add one."""
        return self.entries == self.size * (self.size - 1)

    _squared_norms: Floats | None = None

    def squared_norms(self) -> Floats:
        return self.survey().squared_norms if self._squared_norms is None else self._squared_norms

    def repacked(self, fill: int) -> "Searchable":
        return self

    @abstractmethod
    def survey(self) -> Survey:
        """With the `SURVEYED` largest entries of each row, or `breadth` if that is more."""

    @abstractmethod
    def couplings(self, partners: Ints) -> tuple[Floats, Floats]:
        """For each row i and each j in `partners[i]`: a_ij, and Σ a_ic a_jc over c other than i and j.

        The entry is NaN for a partner that is i itself, or that is too costly to compare with i.
        """

    @abstractmethod
    def blocks(self, groups: Groups) -> GroupBlocks:
        """What a search within groups needs to know of each."""

    @abstractmethod
    def dense_rows(self, rows: Ints) -> Floats:
        """`A[rows]`."""

    @abstractmethod
    def entries_after(self, step: Step) -> int:
        """An upper bound on the entries that the step would leave."""


@inline
def keep_largest(columns: Ints, values: Floats, i: int, column: int, value: float) -> float:
    """Insert an entry into row i's list, which is sorted by size. Return the smallest size listed."""
    last = columns.shape[1] - 1
    place = last
    while place > 0 and abs(values[i, place - 1]) < abs(value):
        columns[i, place] = columns[i, place - 1]
        values[i, place] = values[i, place - 1]
        place -= 1
    columns[i, place] = column
    values[i, place] = value
    return abs(values[i, last])
