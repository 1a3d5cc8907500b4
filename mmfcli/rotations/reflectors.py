"""Lists of rotations, and applying them to vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmfcli.runtime.arrays import Flags, Floats, Index, Ints, offsets
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each, take, threads_worth

# What compiled code takes for `Rotations`: `support`, `starts`, `sizes` and `values`.
RotationArrays = tuple[Ints, Ints, Ints, Floats]


@dataclass(frozen=True)
class Rotations:
    """Householder reflections `I − 2vvᵀ/vᵀv`, in the sequence in which they are applied.

    Rotation r acts on the rows `support[starts[r] : starts[r] + sizes[r]]`, so the rotations of one
    block can share a list of rows. Its v is 1, then the next `sizes[r] − 1` entries of `values`.
    """

    support: Ints
    starts: Ints
    sizes: Ints
    values: Floats

    @classmethod
    def of_pairs(cls, pairs: Ints, values: Floats) -> Self:
        count = len(values)
        starts = np.arange(0, 2 * count, 2, dtype=Index)
        return cls(pairs.astype(Index, copy=False).ravel(), starts, np.full(count, 2, Index), values)

    @classmethod
    def of_rows(cls, rows: Ints, values: Floats, sizes: Ints) -> Self:
        """From padded tables with one rotation a line. Lines of size 1 rotate nothing, and are left out."""
        real = sizes > 1
        sizes = sizes[real].astype(Index)
        used = np.arange(rows.shape[1]) < sizes[:, None]
        return cls(rows[real][used].astype(Index), offsets(sizes)[:-1].astype(Index), sizes, values[real][used[:, 1:]])

    @classmethod
    def none(cls) -> Self:
        return cls.of_pairs(np.empty((0, 2), Index), np.empty(0))

    @classmethod
    def joined(cls, lists: Sequence[Self]) -> Self:
        lists = [cls.none(), *lists]
        shifts = offsets(np.array([len(part.support) for part in lists])).tolist()
        supports, starts, sizes, values = zip(*(part.arrays for part in lists), strict=True)
        shifted = [part + shift for part, shift in zip(starts, shifts, strict=False)]
        apply = each if threads_worth(shifts[-1]) > 1 else map
        return cls(*apply(np.concatenate, (supports, shifted, sizes, values)))

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def arrays(self) -> RotationArrays:
        return self.support, self.starts, self.sizes, self.values

    def part(self, first: int, last: int) -> Self:
        """The rotations `first:last`."""
        if last <= first:
            return self.none()
        starts = self.starts[first:last]
        sizes = self.sizes[first:last]
        low = int(starts.min())
        high = int((starts + sizes).max())
        values_before = int(self.sizes[:first].sum()) - first
        values = self.values[values_before : values_before + int(sizes.sum()) - len(sizes)]
        return type(self)(self.support[low:high], starts - low, sizes, values)

    def renamed(self, rows: Ints) -> Self:
        """The same rotations with row i called `rows[i]`."""
        return type(self)(take(rows, self.support), self.starts, self.sizes, self.values)

    def reaching(self, rows: Ints, n: int) -> Self:
        """Only the rotations that change a vector of n entries which is zero but in these rows."""
        is_reached = np.zeros(n, bool)
        is_reached[rows] = True
        acts = spread(self.arrays, is_reached)
        if acts.all():
            return self
        return type(self)(
            self.support, self.starts[acts], self.sizes[acts], self.values[np.repeat(acts, self.sizes - 1)]
        )

    def apply(self, x: Floats, inverse: bool = False) -> None:
        """Overwrite a C-ordered vector, or matrix of columns, with `Q x` or `Qᵀ x`."""
        if x.ndim == 1:
            reflect_vector(x, self.arrays, inverse)
        else:
            reflect_columns(x, self.arrays, inverse)


@compiled
def spread(rotations: RotationArrays, is_reached: Flags) -> Flags:
    """Which rotations act on a row that has been reached, and so reach all of theirs."""
    support, starts, sizes, _ = rotations
    acts = np.zeros(len(sizes), np.bool_)
    for r in range(len(sizes)):
        rows = support[starts[r] : starts[r] + sizes[r]]
        for row in rows:
            if is_reached[row]:
                acts[r] = True
                break
        if acts[r]:
            for row in rows:
                is_reached[row] = True
    return acts


@compiled
def reflect_vector(x: Floats, rotations: RotationArrays, inverse: bool | np.bool_) -> None:
    """Apply each reflection in turn, or in reverse. Pairs, the common case, need no inner loop."""
    support, starts, sizes, values = rotations
    count = len(sizes)
    cursor = len(values) if inverse else 0
    for step in range(count):
        r = np.uint64(count - 1 - step if inverse else step)
        tail = sizes[r] - 1
        at = np.uint64(cursor - tail if inverse else cursor)
        cursor += -tail if inverse else tail
        head = support[starts[r]]
        start = np.uint64(starts[r]) + np.uint64(1)
        if tail == 1:
            other = support[start]
            t = values[at]
            shift = (x[head] + t * x[other]) * (2 / (1 + t * t))
            x[head] -= shift
            x[other] -= shift * t
            continue
        dot = x[head]
        norm = 1.0
        for p in range(np.uint64(tail)):
            dot += values[at + p] * x[support[start + p]]
            norm += values[at + p] * values[at + p]
        shift = 2 * dot / norm
        x[head] -= shift
        for p in range(np.uint64(tail)):
            x[support[start + p]] -= shift * values[at + p]


@compiled
def reflect_columns(x: Floats, rotations: RotationArrays, inverse: bool) -> None:
    """As `reflect_vector`, with the loops over the columns innermost, where they are vectorized."""
    support, starts, sizes, values = rotations
    count = len(sizes)
    width = x.shape[1]
    shift = np.empty(width)
    cursor = len(values) if inverse else 0
    for step in range(count):
        r = count - 1 - step if inverse else step
        start = starts[r]
        tail = sizes[r] - 1
        at = cursor - tail if inverse else cursor
        cursor += -tail if inverse else tail
        head = support[start]
        norm = 1.0
        for c in range(width):
            shift[c] = x[head, c]
        for p in range(tail):
            row = support[start + 1 + p]
            v = values[at + p]
            norm += v * v
            for c in range(width):
                shift[c] += v * x[row, c]
        scale = 2 / norm
        for c in range(width):
            x[head, c] -= scale * shift[c]
        for p in range(tail):
            row = support[start + 1 + p]
            v = scale * values[at + p]
            for c in range(width):
                x[row, c] -= v * shift[c]
