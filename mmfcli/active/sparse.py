"""The active rows of a sparse matrix."""

from typing import Self

import numpy as np
import scipy.sparse as sp

from mmfcli.active._sparse_groups import Mixing, count_entries, gram_blocks, rotate_groups
from mmfcli.active._sparse_pairs import Merging, dropped_rows, merge_pairs, plan_pairs, prefetch_row
from mmfcli.active.dense import DenseActive
from mmfcli.active.interface import Outcome, Searchable, Step, Survey, keep_largest
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Floats, Index, Ints, offsets
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split, split_evenly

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


class SparseActive(Searchable):
    """The diagonal, and the `rows` without it."""

    breadth = 1

    def __init__(self, diagonal: Floats, rows: SparseRows) -> None:
        self.diagonal = diagonal
        self.rows = rows
        self.work = offsets(rows.end - rows.begin)  # by which the rows are shared out among threads
        self.entries = int(self.work[-1])

    @classmethod
    def of(cls, a: sp.csr_array) -> Self:
        diagonal = np.zeros(a.shape[0])
        rows = SparseRows.empty(a.shape[0], a.nnz)
        split(split_diagonal, a.indptr, SparseRows.of(a), diagonal, rows)
        return cls(diagonal, rows)

    def repacked(self, fill: int) -> Searchable:
        if self.size**2 <= min(ARRAY_ENTRIES_PER_SPARSE * fill, DENSE_ENOUGH * self.entries):
            return DenseActive(self.matrix(np.arange(self.size)).toarray(), ours=True)
        return self

    def survey(self, count: int) -> Survey:
        n = self.size
        survey = Survey(np.empty(n), np.empty((n, count), Index), np.empty((n, count)))
        split(survey_rows, self.work, self.rows, survey)
        return survey

    def couplings(self, partners: Ints) -> tuple[Floats, Floats]:
        entries = np.empty(partners.shape)
        products = np.zeros(partners.shape)
        split(couple_rows, self.work, self.rows, partners, entries, products)
        return entries, products

    def blocks(self, groups: Groups) -> tuple[Floats, Floats]:
        inner, gram = np.zeros((2, len(groups), groups.width, groups.width))
        gram_blocks(self.rows, self.diagonal, groups.members, groups.bounds, inner, gram)
        return inner, gram

    def dense_rows(self, rows: Ints) -> Floats:
        return self.matrix(np.arange(self.size))[rows].toarray()

    def entries_after(self, step: Step) -> int:
        if step.pairs:
            return self.entries
        return int(self._capacities(Groups.of(step.rotations, self.size), step.kept(self.size))[-1])

    def advance(self, step: Step, allowance: float) -> Outcome | None:
        kept = step.kept(self.size)
        diagonal = self.diagonal.copy()
        if step.pairs:
            rows, discarded = self._merge_pairs(step, kept, diagonal)
        else:
            rows, discarded = self._rotate_groups(step, kept, diagonal)
        if discarded > allowance:
            return None
        return Outcome(SparseActive(diagonal[kept], rows), kept, diagonal[step.retired], discarded)

    def _merge_pairs(self, step: Step, kept: Ints, diagonal: Floats) -> tuple[SparseRows, float]:
        """The rows that stay and the squared norm dropped. The diagonal is rotated in place."""
        m = len(kept)
        merging = Merging(np.empty((self.size, 3)), np.empty((m, 2), Index), np.empty(m + 1, Index))
        plan_pairs(self.rows, kept, step.rotations.support, step.rotations.values, merging)
        after = SparseRows.empty(m, int(merging.bounds[m]))
        discarded = np.zeros(m + 1)
        split(merge_pairs, merging.bounds, self.rows, merging, after, diagonal, discarded)
        discarded[m] = dropped_rows(self.rows, merging.moves, step.retired)
        return after, float(discarded.sum())

    def _rotate_groups(self, step: Step, kept: Ints, diagonal: Floats) -> tuple[SparseRows, float]:
        """As `_merge_pairs`, for any rotations."""
        groups = Groups.of(step.rotations, self.size)
        renumbered = np.full(self.size, -1)
        renumbered[kept] = np.arange(len(kept))
        starts = self._capacities(groups, kept)
        turns = groups.matrices(step.rotations, inverse=True)
        mixing = Mixing(groups.members, groups.bounds, groups.labels(), turns, renumbered, starts)
        after = SparseRows.empty(len(kept), int(starts[-1]))
        discarded = np.zeros(len(groups))
        split(rotate_groups, starts + groups.bounds, self.rows, mixing, after, diagonal, discarded)
        return after, float(discarded.sum())

    def _capacities(self, groups: Groups, kept: Ints) -> Ints:
        """The offsets of enough entries for the rows of each group that stay, once the group is mixed."""
        labels = groups.labels()
        staying = np.bincount(labels[kept], minlength=len(groups))
        counts = np.empty(len(groups), np.int64)
        partition = (groups.members, groups.bounds, labels)
        split_evenly(count_entries, len(groups), self.entries // len(groups), self.rows, partition, staying, counts)
        return offsets(counts)

    def matrix(self, permutation: Ints) -> sp.csr_array:
        held = self.rows.to_csr()  # symmetric only up to rounding
        if (permutation[1:] < permutation[:-1]).any():
            held = held[permutation][:, permutation]
        upper = sp.triu(held, 1, "csr")
        return sp.csr_array(upper + upper.T + sp.diags_array(self.diagonal[permutation]))


@compiled
def split_diagonal(first: int, last: int, source: SparseRows, diagonal: Floats, target: SparseRows) -> None:
    """Copy each row's diagonal entry to `diagonal`, and its other nonzeros to `target`."""
    begin, end, indices, data = source
    new_begin, new_end, new_indices, new_data = target
    if first == last:
        return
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


@compiled
def survey_rows(first: int, last: int, rows: SparseRows, survey: Survey) -> None:
    """Fill in the survey."""
    begin, end, indices, data = rows
    squared_norms, columns, values = survey
    for i in range(np.uint64(first), np.uint64(last)):
        for place in range(columns.shape[1]):
            columns[i, place] = i
            values[i, place] = 0.0
        total = floor = 0.0
        for p in range(begin[i], end[i]):
            total += data[p] * data[p]
            if abs(data[p]) > floor:
                floor = keep_largest(columns, values, i, indices[p], data[p])
        squared_norms[i] = total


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
                continue
            product = 0.0
            for p in range(begin[j], end[j]):
                product += row[indices[p]] * data[p]
            entries[i, place] = row[j]
            products[i, place] = product
        for p in range(begin[i], end[i]):
            row[indices[p]] = 0.0
