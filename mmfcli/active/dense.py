"""The active rows of a dense matrix."""

from functools import partial

import numpy as np

from mmfcli.active.interface import Outcome, Searchable, Step, Survey, keep_largest
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each, split_evenly

# This many columns of a level are rotated at a time, and rows are scanned and transposed in tiles of the
# second size, so that they stay in cache. Benchmark: scale.
PANEL = 32
TILE = 64
# A level that keeps more than this share of the rows overwrites the matrix, as a copy would be nearly as large.
OVERWRITTEN_SHARE = 0.85
# A vectorized loop reads this many entries in the time that a sparse one reads one.
LANES = 8


class DenseActive(Searchable):
    """Wraps a C-ordered symmetric array, and writes to it only if it is `ours`."""

    breadth = 5

    def __init__(self, array: Floats, ours: bool = False) -> None:
        self.array = array
        self.ours = ours
        self.diagonal = array.diagonal().copy()
        self.entries = array.size - len(array)

    def survey(self, count: int) -> Survey:
        n = self.size
        survey = Survey(np.empty(n), np.empty((n, count), Index), np.empty((n, count)))
        # In a kernel, heavy rows have large entries everywhere, and would crowd out the similar ones.
        scale = self.diagonal**-0.5 if self.diagonal.min() > 0 else np.ones(n)
        split_evenly(survey_rows, n, n // LANES, self.array, scale, survey)
        return survey

    def couplings(self, partners: Ints) -> tuple[Floats, Floats]:
        entries = np.empty(partners.shape)
        products = np.empty(partners.shape)
        visits = walk(partners)
        split_evenly(couple_rows, self.size, self.size // LANES, self.array, visits, partners, (entries, products))
        return entries, products

    def blocks(self, groups: Groups) -> tuple[Floats, Floats]:
        inner, gram = np.zeros((2, len(groups), groups.width, groups.width))
        for g, rows in enumerate(groups):
            source = self.array[rows]
            size = len(rows)
            inner[g, :size, :size] = source[:, rows]
            gram[g, :size, :size] = source @ source.T
        return inner, gram

    def dense_rows(self, rows: Ints) -> Floats:
        return self.array[rows]

    def entries_after(self, step: Step) -> int:
        staying = self.size - len(step.retired)
        return staying * (staying - 1)

    def advance(self, step: Step, allowance: float) -> Outcome | None:
        n = self.size
        kept = step.kept(n)
        m = len(kept)
        panels = Groups.of(step.rotations, n).packed(PANEL)
        turns = panels.matrices(step.rotations)
        renumbered = np.full(n, -1)
        renumbered[kept] = np.arange(m)
        diagonal = np.empty(n)
        # A panel reads only its own rows, so it can write over them.
        overwrite = self.ours and m > OVERWRITTEN_SHARE * n
        after = self.array if overwrite else np.empty((m, m))
        places = np.arange(n) if overwrite else renumbered

        def rotate(rows: Ints, only_retired: bool) -> float:
            """Work out a panel's new rows, those that stay first. Return what the others discard."""
            targets = rows[np.argsort(renumbered[rows] < 0, kind="stable")]
            if only_retired:
                targets = targets[renumbered[targets] < 0]
            if not len(targets):
                return 0.0
            source = self.array[rows].T
            discarded = 0.0
            for first in range(0, len(targets), PANEL):
                part = targets[first : first + PANEL]
                columns = source @ turns[part, : len(rows)].T
                step.rotations.apply(columns)
                discarded += store_rows(columns, part, renumbered, places, after, diagonal)
            return discarded

        # Overwriting cannot be undone, so the wavelets, which are few, are tried first.
        discarded = sum(each(partial(rotate, only_retired=overwrite), panels))
        if discarded > allowance:
            return None
        if overwrite:
            each(partial(rotate, only_retired=False), panels)
            shrink_square(after.ravel(), n, kept)
        active = DenseActive(after.ravel()[: m * m].reshape(m, m), ours=True)
        return Outcome(active, kept, diagonal[step.retired], discarded)

    def matrix(self, permutation: Ints) -> Floats:
        if self.ours and (permutation[1:] > permutation[:-1]).all():
            return mirror_upper(self.array)
        return mirror_upper(self.array[np.ix_(permutation, permutation)])


@compiled
def survey_rows(first: int, last: int, array: Floats, scale: Floats, survey: Survey) -> None:
    """Fill in the survey, with each column's entries weighted by `scale`."""
    squared_norms, columns, values = survey
    for i in range(first, last):
        for place in range(columns.shape[1]):
            columns[i, place] = i
            values[i, place] = 0.0
        total = floor = 0.0
        for start in range(0, len(array), TILE):
            stretch = array[i, start : start + TILE]
            weights = scale[start : start + TILE]
            own = i - start
            larger = 0
            for c in range(len(stretch)):
                value = 0.0 if c == own else stretch[c]
                total += value * value
                larger += abs(value) * weights[c] > floor
            if larger == 0:  # as in most stretches, which that vectorized count finds out quickly
                continue
            for c in range(len(stretch)):
                if abs(stretch[c]) * weights[c] > floor and c != own:
                    floor = keep_largest(columns, values, i, start + c, stretch[c] * weights[c])
        squared_norms[i] = total


@compiled
def walk(partners: Ints) -> Ints:
    """The rows, depth first along their partners, so that a partner's row is likely to be in cache."""
    n, width = partners.shape
    visits = np.empty(n, np.int64)
    stack = np.empty(n * width + 1, np.int64)
    seen = np.zeros(n, np.bool_)
    count = 0
    for start in range(n):
        stack[0] = start
        depth = 1
        while depth:
            depth -= 1
            i = stack[depth]
            if seen[i]:
                continue
            seen[i] = True
            visits[count] = i
            count += 1
            for place in range(width):
                stack[depth + place] = partners[i, width - 1 - place]
            depth += width
    return visits


@compiled
def couple_rows(
    first: int, last: int, array: Floats, visits: Ints, partners: Ints, couplings: tuple[Floats, Floats]
) -> None:
    """Fill in `Searchable.couplings` for the rows `visits[first:last]`."""
    entries, products = couplings
    for i in visits[first:last]:
        for place in range(partners.shape[1]):
            j = partners[i, place]
            if j == i:
                entries[i, place] = np.nan
                products[i, place] = 0.0
                continue
            product = 0.0
            for c in range(len(array)):
                product += array[i, c] * array[j, c]
            entries[i, place] = array[i, j]
            products[i, place] = product - array[i, j] * (array[i, i] + array[j, j])


@compiled
def store_rows(columns: Floats, names: Ints, renumbered: Ints, places: Ints, after: Floats, diagonal: Floats) -> float:
    """Copy the leading columns, which stay, into the rows `places` of `after`; return what the others discard."""
    width = len(names)
    staying = 0
    for c in range(width):
        diagonal[names[c]] = columns[names[c], c]
        if renumbered[names[c]] >= 0:
            staying += 1
        else:
            columns[names[c], c] = 0.0
    discarded = 0.0
    kept = np.empty(TILE, np.uint32)
    for first in range(0, len(columns), TILE):
        count = 0
        for i in range(first, min(first + TILE, len(columns))):
            dropped = columns[i, staying:]
            total = 0.0
            for c in range(width - staying):
                total += dropped[c] * dropped[c]
            # An entry between two wavelets is met again from the other one.
            discarded += 2 * total if renumbered[i] >= 0 else total
            kept[count] = i
            count += renumbered[i] >= 0
        if count == 0:
            continue
        for c in range(staying):
            target = after[places[names[c]], renumbered[kept[0]] :]
            for p in range(count):
                target[p] = columns[kept[p], c]
    return discarded


@compiled
def shrink_square(flat: Floats, stride: int, kept: Ints) -> None:
    """Move the leading part of each row that stays to its place in a smaller square."""
    for new, old in enumerate(kept):
        source = flat[old * stride :]
        target = flat[new * len(kept) :]
        for c in range(len(kept)):
            target[c] = source[c]
