"""The active rows of a sparse matrix."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from mmfcli.active._sparse_groups import count_entries, gram_blocks, rotate_groups
from mmfcli.active._sparse_pairs import Merging, dropped_rows, merge_pairs, place_kept, place_retired, prefetch_row
from mmfcli.active.dense import DenseActive
from mmfcli.active.interface import SURVEYED, GroupBlocks, Outcome, Searchable, Step, Survey
from mmfcli.active.mixing import Mixing
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Floats, Index, Int, Ints, offsets
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split, split_evenly, take

# A matrix with one entry in this many is quicker to work on as an array. Benchmark: orders.
DENSE_ENOUGH = 7
# An array's entry takes 8 bytes, and a sparse one 12.
ARRAY_ENTRIES_PER_SPARSE = 1.5
# A row is compared with partners of up to this many times its entries, and this many more. If every leaf read
# its hub's row, a star would take quadratic time. Benchmark: scale.
PARTNER_LENGTH_FACTOR = 8
PARTNER_LENGTH_SPARE = 64
# How many rows ahead a partner's bounds are fetched, and its entries.
BOUNDS_AHEAD = 8
ENTRIES_AHEAD = 3
# Placing a row in the next level takes as long as reading this many entries.
PLACING_COST = 1
# And so does working out an entry of rows that are mixed.
MIXING_COST = 3
PLACE_MASK = 2**32 - 1


class _Plan(NamedTuple):
    step: Step
    mixing: Mixing
    starts: Ints  # the offsets of enough entries for the rows of each group that stay


class SparseActive(Searchable):
    """The diagonal, and the `rows` without it."""

    breadth = 1

    def __init__(
        self, diagonal: Floats, rows: SparseRows, work: Ints | None = None, entries: int | None = None
    ) -> None:
        """Rows are shared out among threads by the offsets `work`, by default those of their entries."""
        self.diagonal = diagonal
        self.rows = rows
        self.work = offsets(rows.end - rows.begin) if work is None else work
        self.entries = int(self.work[-1]) if entries is None else entries
        self._planned: _Plan | None = None

    @classmethod
    def of(cls, a: sp.csr_array) -> Self:
        diagonal = np.zeros(a.shape[0])
        rows = SparseRows.empty(a.shape[0], a.nnz)
        entries = split(split_diagonal, a.indptr, SparseRows.of(a), diagonal, rows)
        return cls(diagonal, rows, a.indptr, sum(entries))

    def repacked(self, fill: int) -> Searchable:
        if self.size**2 <= min(ARRAY_ENTRIES_PER_SPARSE * fill, DENSE_ENOUGH * self.entries):
            return DenseActive(self.dense_rows(np.arange(self.size)), ours=True)
        return self

    def survey(self) -> Survey:
        n = self.size
        survey = Survey(np.empty(n), np.empty((n, SURVEYED), Index), np.empty((n, SURVEYED)))
        split(survey_rows, self.work, self.rows, survey)
        self._squared_norms = survey.squared_norms
        return survey

    def couplings(self, partners: Ints) -> tuple[Floats, Floats]:
        entries = np.empty(partners.shape)
        products = np.empty(partners.shape)
        split(couple_rows, self.work, self.rows, partners, entries, products)
        return entries, products

    def blocks(self, groups: Groups) -> GroupBlocks:
        blocks = GroupBlocks.zeros(groups)
        gram_blocks(self.rows, self.diagonal, groups.members, groups.bounds, blocks)
        return blocks

    def dense_rows(self, rows: Ints) -> Floats:
        array = np.zeros((len(rows), self.size))
        split_evenly(spread_rows, len(rows), self.entries // self.size, self.rows, rows, array)
        array[np.arange(len(rows)), rows] = self.diagonal[rows]
        return array

    def entries_after(self, step: Step) -> int:
        if step.pairs:
            return self.entries
        return int(self._plan(step).starts[-1])

    def advance(self, step: Step, allowance: float) -> Outcome | None:
        kept = step.kept(self.size)
        diagonal = np.empty(self.size)
        after, discarded = (self._merge_pairs if step.pairs else self._rotate_groups)(step, kept, diagonal)
        if discarded > allowance:
            return None
        return Outcome(after, kept, take(diagonal, step.retired), discarded)

    def _merge_pairs(self, step: Step, kept: Ints, diagonal: Floats) -> tuple["SparseActive", float]:
        """The rows that stay and the squared norm dropped. `diagonal` is filled in with the rotated one."""
        m = len(kept)
        pairs = step.rotations
        merging = Merging(np.empty((self.size, 3)), np.empty((m, 2), Index), np.zeros(m + 1, Index))
        split_evenly(place_kept, m, PLACING_COST, self.rows, kept, merging)
        split_evenly(
            place_retired,
            len(step.retired),
            PLACING_COST,
            self.rows,
            step.retired,
            pairs.support,
            pairs.values,
            merging,
        )
        np.add.accumulate(merging.bounds, out=merging.bounds)

        dropped = step.retired[len(pairs) :]
        after = SparseRows.empty(m, int(merging.bounds[m]))
        discarded = np.empty(m + len(dropped))
        entries = split(merge_pairs, merging.bounds, self.rows, merging, after, (self.diagonal, diagonal), discarded)
        split_evenly(dropped_rows, len(dropped), self.entries // self.size, self.rows, merging, dropped, discarded[m:])
        diagonal[dropped] = self.diagonal[dropped]
        return SparseActive(take(diagonal, kept), after, merging.bounds, sum(entries)), float(discarded.sum())

    def _rotate_groups(self, step: Step, kept: Ints, diagonal: Floats) -> tuple["SparseActive", float]:
        """As `_merge_pairs`, for any rotations."""
        _, mixing, starts = self._plan(step)
        after = SparseRows.empty(len(kept), int(starts[-1]))
        diagonals = (self.diagonal, diagonal)
        discarded = np.zeros(len(mixing.staying))
        shares = mixing.shares(step)
        work = MIXING_COST * (starts + mixing.bounds)
        split(rotate_groups, work, self.rows, mixing, shares, starts, after, diagonals, discarded)
        return SparseActive(take(diagonal, kept), after), float(discarded.sum())

    def _plan(self, step: Step) -> _Plan:
        """The last one is kept, since a search asks what a step would leave before the step is taken."""
        if self._planned is None or self._planned.step is not step:
            mixing = Mixing.of(step, step.kept(self.size))
            counts = np.empty(len(mixing.staying), np.int64)
            split_evenly(count_entries, len(counts), self.entries // len(counts), self.rows, mixing, counts)
            self._planned = _Plan(step, mixing, offsets(counts))
        return self._planned

    def matrix(self, permutation: Ints) -> sp.csr_array:
        matrix = self.rows.mirrored(self.diagonal)  # the rows are symmetric only up to rounding
        if (permutation[1:] < permutation[:-1]).any():
            return matrix[permutation][:, permutation]
        return matrix


@compiled
def split_diagonal(first: int, last: int, source: SparseRows, diagonal: Floats, target: SparseRows) -> int:
    """Copy each row's diagonal entry to `diagonal`, and its other nonzeros to `target`. Return the count of those."""
    begin, end, indices, data = source
    new_begin, new_end, new_indices, new_data = target
    if first == last:
        return 0
    at = np.uint64(begin[first])
    for i in range(first, last):
        new_begin[i] = at
        for p in range(begin[i], end[i]):
            if indices[p] == i:
                diagonal[i] = data[p]
            elif data[p] != 0:
                new_indices[at] = indices[p]
                new_data[at] = data[p]
                at += np.uint64(1)
        new_end[i] = at
    return int(np.int64(at) - np.int64(begin[first]))


@compiled
def spread_rows(first: int, last: int, rows: SparseRows, which: Ints, array: Floats) -> None:
    begin, end, indices, data = rows
    for place in range(first, last):
        i = which[place]
        for p in range(begin[i], end[i]):
            array[place, indices[p]] = data[p]


@compiled
def survey_rows(first: int, last: int, rows: SparseRows, survey: Survey) -> None:
    """Fill in the survey. A rank holds the leading bits of an entry's size, and then its place counted backwards.

    The three highest ranks are then found without a branch, which would be mispredicted.
    """
    begin, end, indices, data = rows
    squared_norms, columns, values = survey
    for i in range(np.uint64(first), np.uint64(last)):
        total = 0.0
        highest: Int = 0
        second: Int = 0
        third: Int = 0
        for p in range(begin[i], end[i]):
            total += data[p] * data[p]
            rank: Int = np.float64(abs(data[p])).view(np.int64) & ~PLACE_MASK | np.int64(end[i] - p)
            third = max(third, min(second, rank))
            second = max(second, min(highest, rank))
            highest = max(highest, rank)
        squared_norms[i] = total
        for place, rank in enumerate((highest, second, third)):
            at = np.uint64(end[i] - (rank & PLACE_MASK))
            columns[i, place] = indices[at] if rank else i
            values[i, place] = data[at] if rank else 0.0


@compiled
def couple_rows(first: int, last: int, rows: SparseRows, partners: Ints, entries: Floats, products: Floats) -> None:
    """Fill in `Searchable.couplings`, with each row in turn spread out as a dense one."""
    begin, end, indices, data = rows
    row = np.zeros(len(end))
    for i in range(first, last):
        if i + BOUNDS_AHEAD < last:
            for place in range(partners.shape[1]):
                prefetch(begin, partners[i + BOUNDS_AHEAD, place])
                prefetch(end, partners[i + BOUNDS_AHEAD, place])
                prefetch_row(begin, indices, data, partners[i + ENTRIES_AHEAD, place])
        for p in range(begin[i], end[i]):
            row[indices[p]] = data[p]
        longest = PARTNER_LENGTH_SPARE + PARTNER_LENGTH_FACTOR * (end[i] - begin[i])
        for place in range(partners.shape[1]):
            j = partners[i, place]
            if j == i or end[j] - begin[j] > longest:
                entries[i, place] = np.nan
                products[i, place] = 0.0
                continue
            product = 0.0
            for p in range(begin[j], end[j]):
                product += row[indices[p]] * data[p]
            entries[i, place] = row[j]
            products[i, place] = product
        for p in range(begin[i], end[i]):
            row[indices[p]] = 0.0
