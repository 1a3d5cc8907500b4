"""The active rows of a dense matrix."""

from functools import partial

import numpy as np

from mmfcli.active.interface import Outcome, Step, Survey, keep_largest, remaining
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each, split

# This many columns of a level are rotated at a time, so that they stay in cache.
PANEL = 32


class DenseActive:
    """Wraps a C-ordered symmetric array, and writes to it only if it is `ours`."""

    breadth = 5

    def __init__(self, array: Floats, ours: bool = False) -> None:
        self.array, self.ours = array, ours
        self.diagonal = array.diagonal().copy()
        self.entries = array.size - len(array)

    def survey(self, count: int) -> Survey:
        n = len(self.array)
        survey = Survey(np.empty(n), np.empty((n, count), Index), np.empty((n, count)))
        # In a kernel, heavy rows have large entries everywhere, and would crowd out the similar ones.
        scale = self.diagonal**-0.5 if self.diagonal.min() > 0 else np.ones(n)
        split(survey_rows, (n, n // 8), self.array, scale, *survey)
        return survey

    def couplings(self, partners: Ints) -> tuple[Floats, Floats]:
        n = len(self.array)
        entries, products = np.empty(partners.shape), np.empty(partners.shape)
        split(couple_rows, (n, n // 8), self.array, walk(partners), partners, entries, products)
        return entries, products

    def blocks(self, groups: Groups) -> tuple[Floats, Floats]:
        inner, gram = np.zeros((2, len(groups), *[groups.sizes.max()] * 2))
        for g, rows in enumerate(groups):
            source, size = self.array[rows], len(rows)
            inner[g, :size, :size], gram[g, :size, :size] = source[:, rows], source @ source.T
        return inner, gram

    def advance(self, step: Step, allowance: float) -> Outcome | None:
        n, kept = len(self.array), remaining(len(self.array), step.retired)
        m, panels = len(kept), Groups.of(step.rotations, n).packed(PANEL)
        turns, renumbered, diagonal = panels.matrices(step.rotations), np.full(n, -1), np.empty(n)
        renumbered[kept] = np.arange(m)
        # A panel reads only its own rows, so it can write over them. That is worth it for a level that
        # shrinks the matrix little, where a second copy would be nearly as large.
        in_place = self.ours and m > 0.85 * n
        after, places = (self.array, np.arange(n)) if in_place else (np.empty((m, m)), renumbered)

        def rotate(rows: Ints, only_retired: bool) -> float:
            targets, lost = rows[np.argsort(renumbered[rows] < 0, kind="stable")], 0.0
            targets = targets[renumbered[targets] < 0] if only_retired else targets
            source = self.array[rows if len(targets) else targets].T
            for first in range(0, len(targets), PANEL):
                part = targets[first : first + PANEL]
                columns = source @ turns[part, : len(rows)].T
                step.rotations.apply(columns)
                lost += store_rows(columns, part, renumbered, places, after, diagonal)
            return lost

        # Overwriting cannot be undone, so the wavelets, which are few, are tried first.
        discarded = sum(each(partial(rotate, only_retired=in_place), panels))
        if discarded > allowance:
            return None
        if in_place:
            each(partial(rotate, only_retired=False), panels)
            close_gaps(after.ravel(), n, kept)
        return Outcome(DenseActive(after.ravel()[: m * m].reshape(m, m), True), kept, diagonal[step.retired], discarded)

    def matrix(self, order: Ints) -> Floats:
        return mirror_upper(
            self.array if self.ours and (order[1:] > order[:-1]).all() else self.array[np.ix_(order, order)]
        )


@compiled
def survey_rows(
    first: int, last: int, array: Floats, scale: Floats, energy: Floats, columns: Ints, values: Floats
) -> None:
    n = len(array)
    for i in range(first, last):
        for place in range(columns.shape[1]):
            columns[i, place], values[i, place] = i, 0.0
        total, floor = 0.0, 0.0
        for start in range(0, n, 64):
            # Most stretches hold no new largest entry, which a vectorized count finds out quickly.
            stretch, own, larger = array[i, start : start + 64], i - start, 0
            weights = scale[start : start + 64]
            for c in range(len(stretch)):
                value = 0.0 if c == own else stretch[c]
                total += value * value
                larger += abs(value) * weights[c] > floor
            for c in range(len(stretch) if larger else 0):
                if abs(stretch[c]) * weights[c] > floor and c != own:
                    floor = keep_largest(columns, values, i, start + c, stretch[c] * weights[c])
        energy[i] = total


@compiled
def walk(partners: Ints) -> Ints:
    """The rows, depth first along their partners, so that a partner's row is likely to be in cache."""
    n, width = partners.shape
    order, stack, seen = np.empty(n, np.int64), np.empty(n * width + 1, np.int64), np.zeros(n, np.bool_)
    count = 0
    for start in range(n):
        stack[0], depth = start, 1
        while depth:
            depth -= 1
            i = stack[depth]
            if not seen[i]:
                seen[i], order[count] = True, i
                count += 1
                for place in range(width):
                    stack[depth + place] = partners[i, width - 1 - place]
                depth += width
    return order


@compiled
def couple_rows(
    first: int, last: int, array: Floats, order: Ints, partners: Ints, entries: Floats, products: Floats
) -> None:
    for i in order[first:last]:
        for place in range(partners.shape[1]):
            j, product = partners[i, place], 0.0
            entries[i, place] = np.nan if j == i else array[i, j]
            for c in range(0 if j == i else len(array)):
                product += array[i, c] * array[j, c]
            products[i, place] = product - array[i, j] * (array[i, i] + array[j, j])


@compiled
def store_rows(columns: Floats, names: Ints, renumbered: Ints, places: Ints, after: Floats, diagonal: Floats) -> float:
    """Copy the leading columns, which stay, into the rows `places` of `after`; return what the others discard."""
    width, staying, lost = len(names), 0, 0.0
    for c in range(width):
        diagonal[names[c]] = columns[names[c], c]
        if renumbered[names[c]] >= 0:
            staying += 1
        else:
            columns[names[c], c] = 0.0
    kept = np.empty(64, np.uint32)
    for first in range(0, len(columns), len(kept)):  # a tile at a time, which is transposed in cache
        count = 0
        for i in range(first, min(first + len(kept), len(columns))):
            dropped, total = columns[i, staying:], 0.0
            for c in range(width - staying):
                total += dropped[c] * dropped[c]
            lost += 2 * total if renumbered[i] >= 0 else total
            kept[count] = i
            count += renumbered[i] >= 0
        for c in range(staying if count else 0):
            target = after[places[names[c]], renumbered[kept[0]] :]
            for p in range(count):
                target[p] = columns[kept[p], c]
    return lost


@compiled
def close_gaps(flat: Floats, stride: int, kept: Ints) -> None:
    """Move the leading part of each row that stays to its place in a smaller square."""
    for new, old in enumerate(kept):
        source, target = flat[old * stride :], flat[new * len(kept) :]
        for c in range(len(kept)):
            target[c] = source[c]
