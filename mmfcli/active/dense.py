"""The active rows of a dense matrix."""

import numpy as np

from mmfcli.active._dense_groups import NOWHERE, DenseLevel, rotate_groups, shrink_square
from mmfcli.active.interface import GroupBlocks, Outcome, Searchable, Step, Survey, keep_largest
from mmfcli.active.mixing import Mixing
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.lanes import LANES, any_lane, in_lanes, lanes_at
from mmfcli.runtime.threads import split, split_evenly

# A level that keeps more than this share of the rows overwrites the matrix, as a copy would be nearly as large.
OVERWRITTEN_SHARE = 0.85
# A vectorized loop reads this many entries in the time that a sparse one reads one.
ENTRIES_AT_ONCE = 8


class DenseActive(Searchable):
    """Wraps a C-ordered symmetric array, and writes to it only if it is `ours`."""

    breadth = 5

    def __init__(self, array: Floats, ours: bool = False) -> None:
        self.array = array
        self.ours = ours
        self.diagonal = array.diagonal().copy()
        self.entries = array.size - len(array)

    def survey(self) -> Survey:
        n = self.size
        survey = Survey(np.empty(n), np.empty((n, self.breadth), Index), np.empty((n, self.breadth)))
        # In a kernel, heavy rows have large entries everywhere, and would crowd out the similar ones.
        scale = self.diagonal**-0.5 if self.diagonal.min() > 0 else np.ones(n)
        split_evenly(survey_rows, n, n // ENTRIES_AT_ONCE, self.array, scale, survey)
        self._squared_norms = survey.squared_norms
        return survey

    def couplings(self, partners: Ints) -> tuple[Floats, Floats]:
        entries = np.empty(partners.shape)
        products = np.empty(partners.shape)
        visits = walk(partners)
        split_evenly(
            couple_rows, self.size, self.size // ENTRIES_AT_ONCE, self.array, visits, partners, (entries, products)
        )
        return entries, products

    def blocks(self, groups: Groups) -> GroupBlocks:
        blocks = GroupBlocks.zeros(groups)
        for g, rows in enumerate(groups):
            source = self.array[rows]
            size = len(rows)
            blocks.inner[g, :size, :size] = source[:, rows]
            blocks.gram[g, :size, :size] = source @ source.T
        return blocks

    def dense_rows(self, rows: Ints) -> Floats:
        return self.array[rows]

    def entries_after(self, step: Step) -> int:
        staying = self.size - len(step.retired)
        return staying * (staying - 1)

    def advance(self, step: Step, allowance: float) -> Outcome | None:
        n = self.size
        kept = step.kept(n)
        m = len(kept)
        mixing = Mixing.of(step, kept, LANES)
        level = DenseLevel(mixing, mixing.shares(step), step.rotations.arrays, kept, np.empty(n), np.zeros(n))
        work = mixing.bounds * (n // ENTRIES_AT_ONCE)
        # A group reads only its own rows, so it can write over them.
        overwrite = self.ours and m > OVERWRITTEN_SHARE * n
        if overwrite and allowance < np.inf:  # that cannot be undone, so the wavelets, which are few, are tried first
            split(rotate_groups, work, self.array, level, NOWHERE, mixing.renumbered)
            if level.discarded.sum() > allowance:
                return None
        after = self.array if overwrite else np.empty((m, m))
        places = np.arange(n, dtype=np.int32) if overwrite else mixing.renumbered
        split(rotate_groups, work, self.array, level, after, places)
        discarded = float(level.discarded.sum())
        if discarded > allowance:
            return None
        if overwrite:
            shrink_square(after.ravel(), n, kept)
        active = DenseActive(after.ravel()[: m * m].reshape(m, m), ours=True)
        return Outcome(active, kept, level.diagonal[step.retired], discarded)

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
        row = array[i]
        squares = in_lanes(0.0)
        total = floor = 0.0
        for left in range(0, len(row), LANES):
            if left + LANES <= len(row) and not left <= i < left + LANES:
                stretch = lanes_at(row, left)
                if not any_lane(abs(stretch) * lanes_at(scale, left) > floor):  # as in most stretches
                    squares += stretch * stretch
                    continue
            for c in range(left, min(left + LANES, len(row))):
                value = 0.0 if c == i else row[c]
                total += value * value
                if abs(value) * scale[c] > floor:
                    floor = keep_largest(columns, values, i, c, value * scale[c])
        for lane in range(LANES):
            total += squares[lane]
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
    width = partners.shape[1]
    for i in visits[first:last]:
        for place in range(0, width, 4):  # with four rows in flight, memory delivers twice as fast
            js = partners[i, place : place + 4]
            j0, j1, j2, j3 = js[0], js[min(1, len(js) - 1)], js[min(2, len(js) - 1)], js[-1]
            sum0 = sum1 = sum2 = sum3 = 0.0
            for c in range(len(array)):
                sum0 += array[i, c] * array[j0, c]
                sum1 += array[i, c] * array[j1, c]
                sum2 += array[i, c] * array[j2, c]
                sum3 += array[i, c] * array[j3, c]
            for step, j in enumerate(js):
                own = array[i, j] * (array[i, i] + array[j, j])
                entries[i, place + step] = np.nan if j == i else array[i, j]
                products[i, place + step] = 0.0 if j == i else (sum0, sum1, sum2, sum3)[step] - own
