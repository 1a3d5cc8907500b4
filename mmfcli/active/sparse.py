"""The active rows of a sparse matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from mmfcli.active._sparse_groups import count_entries, gram_blocks, rotate_groups
from mmfcli.active._sparse_pairs import dropped_rows, merge_pairs, plan_pairs, prefetch_row
from mmfcli.active.interface import Outcome, Step, Survey, keep_largest, remaining
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Floats, Index, Ints, offsets
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.threads import split


@dataclass
class SparseActive:
    """Row i's entries off the diagonal lie, unsorted, at `begin[i] : end[i]` of `indices` and `data`.

    Gaps between rows let threads write their share of a level without counting it first.
    """

    diagonal: Floats
    begin: Ints
    end: Ints
    indices: Ints
    data: Floats
    breadth = 1

    @classmethod
    def empty(cls, n: int, room: int) -> Self:
        return cls(np.zeros(n), np.empty(n, Index), np.empty(n, Index), np.empty(room, Index), np.empty(room))

    @classmethod
    def of(cls, a: sp.csr_array) -> Self:
        active, indptr = cls.empty(a.shape[0], a.nnz), a.indptr.view(Index)
        split(split_diagonal, indptr, indptr, a.indices.view(Index), a.data, active.diagonal, *active.arrays)
        return active

    @cached_property
    def work(self) -> Ints:
        return offsets(self.end - self.begin)

    @property
    def entries(self) -> int:
        return int(self.work[-1])

    @property
    def arrays(self) -> tuple[Ints, Ints, Ints, Floats]:
        return self.begin, self.end, self.indices, self.data

    def survey(self, count: int) -> Survey:
        n = len(self.diagonal)
        survey = Survey(np.empty(n), np.empty((n, count), Index), np.empty((n, count)))
        split(survey_rows, self.work, *self.arrays, *survey)
        return survey

    def couplings(self, partners: Ints) -> tuple[Floats, Floats]:
        entries, products = np.empty(partners.shape), np.zeros(partners.shape)
        split(couple_rows, self.work, *self.arrays, partners, entries, products)
        return entries, products

    def blocks(self, groups: Groups) -> tuple[Floats, Floats]:
        inner, gram = np.zeros((2, len(groups), *[groups.sizes.max()] * 2))
        gram_blocks(*self.arrays, self.diagonal, groups.members, groups.bounds, inner, gram)
        return inner, gram

    def advance(self, step: Step, allowance: float) -> Outcome | None:
        outcome = self._merge_pairs(step) if step.pairs else self._rotate_groups(step)
        return outcome if outcome.discarded <= allowance else None

    def entries_after(self, step: Step) -> int:
        """An upper bound on the entries that the step would leave."""
        return int(self._plan_groups(step)[2][-1])

    def _plan_groups(self, step: Step) -> tuple[Groups, Ints, Ints]:
        """The groups that the step mixes, each row's new index or −1, and room for each group's rows."""
        n = len(self.diagonal)
        groups, kept = Groups.of(step.rotations, n), remaining(n, step.retired)
        renumbered, labels = np.full(n, -1), groups.labels()
        renumbered[kept] = np.arange(len(kept))
        staying = np.bincount(labels[kept], minlength=len(groups))
        room = np.empty(len(groups), np.int64)
        work = (len(groups), self.entries // len(groups))
        split(count_entries, work, *self.arrays, groups.members, groups.bounds, labels, staying, room)
        return groups, renumbered, offsets(room)

    def _rotate_groups(self, step: Step) -> Outcome:
        groups, renumbered, room = self._plan_groups(step)
        kept = np.flatnonzero(renumbered >= 0)
        m, diagonal, lost = len(kept), self.diagonal.copy(), np.zeros(len(groups))
        after = SparseActive.empty(m, int(room[-1]))
        turns = groups.matrices(step.rotations, inverse=True)
        layout = (groups.members, groups.bounds, groups.labels(), turns, renumbered, room)
        split(rotate_groups, room + groups.bounds, *self.arrays, *layout, *after.arrays, diagonal, lost)
        after.diagonal = diagonal[kept]
        return Outcome(after, kept, diagonal[step.retired], float(lost.sum()))

    def _merge_pairs(self, step: Step) -> Outcome:
        n = len(self.diagonal)
        kept = remaining(n, step.retired)
        m = len(kept)
        moves, sources, bounds = np.empty((n, 3)), np.empty((m, 2), Index), np.empty(m + 1, Index)
        diagonal, lost = self.diagonal.copy(), np.zeros(m + 1)
        plan_pairs(self.begin, self.end, kept, step.rotations.support, step.rotations.values, moves, sources, bounds)
        after = SparseActive.empty(m, int(bounds[m]))
        after.begin[:] = bounds[:m]
        split(merge_pairs, bounds, *self.arrays, moves, sources, *after.arrays, diagonal, lost)
        lost[m] = dropped_rows(*self.arrays, moves, step.retired)
        after.diagonal = diagonal[kept]
        return Outcome(after, kept, diagonal[step.retired], float(lost.sum()))

    def off_diagonal(self) -> sp.csr_array:
        """The entries as they are held: unsorted, and symmetric only up to rounding."""
        n, indptr = len(self.diagonal), self.work.astype(np.int32)
        indices, data = np.empty(self.entries, Index), np.empty(self.entries)
        split(close_gaps, self.work, *self.arrays, self.work, indices, data)
        return sp.csr_array((data, indices.view(np.int32), indptr), shape=(n, n))

    def matrix(self, order: Ints) -> sp.csr_array:
        held = self.off_diagonal()
        upper = sp.triu(held if (np.diff(order.astype(np.int64)) > 0).all() else held[order][:, order], 1, "csr")
        return sp.csr_array(upper + upper.T + sp.diags_array(self.diagonal[order]))


@compiled
def close_gaps(
    first: int, last: int, begin: Ints, end: Ints, indices: Ints, data: Floats,
    indptr: Ints, new_indices: Ints, new_data: Floats,
) -> None:  # fmt: skip
    at = np.uint64(indptr[first])
    for i in range(first, last):
        for p in range(begin[i], end[i]):
            new_indices[at], new_data[at] = indices[p], data[p]
            at += np.uint64(1)


@compiled
def split_diagonal(
    first: int, last: int, indptr: Ints, all_indices: Ints, all_data: Floats,
    diagonal: Floats, begin: Ints, end: Ints, indices: Ints, data: Floats,
) -> None:  # fmt: skip
    at = np.uint64(indptr[first])
    for i in range(first, last):
        begin[i] = at
        for p in range(indptr[i], indptr[i + 1]):
            if all_indices[p] == i:
                diagonal[i] = all_data[p]
            elif all_data[p] != 0:
                indices[at], data[at] = all_indices[p], all_data[p]
                at += np.uint64(1)
        end[i] = at


@compiled
def survey_rows(
    first: int, last: int, begin: Ints, end: Ints, indices: Ints, data: Floats,
    energy: Floats, columns: Ints, values: Floats,
) -> None:  # fmt: skip
    for i in range(np.uint64(first), np.uint64(last)):
        for place in range(columns.shape[1]):
            columns[i, place], values[i, place] = i, 0.0
        total, floor = 0.0, 0.0
        for p in range(begin[i], end[i]):
            total += data[p] * data[p]
            if abs(data[p]) > floor:
                floor = keep_largest(columns, values, i, indices[p], data[p])
        energy[i] = total


@compiled
def couple_rows(
    first: int, last: int, begin: Ints, end: Ints, indices: Ints, data: Floats,
    partners: Ints, entries: Floats, products: Floats,
) -> None:  # fmt: skip
    row = np.zeros(len(end))
    for i in range(first, last):
        for place in range(partners.shape[1] if i + 8 < last else 0):
            prefetch(begin, partners[i + 8, place])
            prefetch(end, partners[i + 8, place])
            prefetch_row(begin, indices, data, partners[i + 3, place])
        for p in range(begin[i], end[i]):
            row[indices[p]] = data[p]
        # If every leaf read its hub's row, a star would take quadratic time.
        longest = 64 + 8 * (end[i] - begin[i])
        for place in range(partners.shape[1]):
            j, product = partners[i, place], 0.0
            if j == i or end[j] - begin[j] > longest:
                entries[i, place] = np.nan
                continue
            for p in range(begin[j], end[j]):
                product += row[indices[p]] * data[p]
            entries[i, place], products[i, place] = row[j], product
        for p in range(begin[i], end[i]):
            row[indices[p]] = 0.0
