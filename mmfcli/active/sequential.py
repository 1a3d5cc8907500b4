"""Retiring one row at a time from a dense matrix A, in place."""

import numpy as np

from mmfcli.active.interface import Active, Outcome, Step
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled


class SequentialActive(Active):
    """The active rows are the first `live` of `array`; a row that retires swaps with the last of them.

    A step has one rotation at most, and retires that rotation's first row.
    """

    def __init__(self, array: Floats, live: int) -> None:
        self.array = array
        self.live = live
        self.diagonal = array.diagonal()[:live]
        self.entries = live * (live - 1)

    def squared_norms(self) -> Floats:
        squares = np.square(self.array[: self.live, : self.live])
        np.fill_diagonal(squares, 0)
        return squares.sum(axis=1)

    def advance(self, step: Step, allowance: float) -> Outcome | None:
        rows, v = reflector_of(step)
        scratch = np.empty(self.live)
        discarded = discarded_by(self.array, self.live, rows, v, scratch)
        if discarded > allowance:
            return None
        reflect_to_end(self.array, self.live, rows, v, len(rows), scratch)
        last = self.live - 1
        kept = np.arange(self.live)
        kept[rows[0]] = last
        return Outcome(SequentialActive(self.array, last), kept[:last], self.array[last, last : last + 1], discarded)

    def matrix(self, permutation: Ints) -> Floats:
        return mirror_upper(self.array[np.ix_(permutation, permutation)])


def reflector_of(step: Step) -> tuple[Ints, Floats]:
    """The rows and the vector v of a step's one reflection. For a row that retires as it is, v is just 1."""
    rows = step.rotations.support if len(step.rotations) else step.retired
    return rows.astype(np.int64), np.append(1.0, step.rotations.values)


@compiled
def as_reflector(rows: Ints, v: Floats, size: Int) -> None:
    """Turn the unit vector v into the reflector that takes it to its largest row, which then leads."""
    head = 0
    for p in range(size):
        if abs(v[p]) > abs(v[head]):
            head = p
    rows[0], rows[head] = rows[head], rows[0]
    v[0], v[head] = v[head], v[0]
    scale = 1 / (v[0] + (1 if v[0] > 0 else -1))
    v[0] = 1.0
    for p in range(1, size):
        v[p] *= scale


@compiled
def discarded_by(a: Floats, live: int, rows: Ints, v: Floats, image: Floats) -> float:
    """What retiring `rows[0]` after the reflector v would discard: `2‖Aw − (wᵀAw) w‖²` for its wavelet w."""
    w = v * (2 / (v * v).sum())
    w[0] -= 1
    for j in range(live):
        image[j] = 0.0
    for p in range(len(rows)):
        i = rows[p]
        for j in range(live):
            image[j] += w[p] * a[i, j]
    along = 0.0
    for p in range(len(rows)):
        along += w[p] * image[rows[p]]
    for p in range(len(rows)):
        image[rows[p]] -= along * w[p]
    total = 0.0
    for j in range(live):
        total += image[j] * image[j]
    return 2 * total


@compiled
def reflect_to_end(m: Floats, live: Int, rows: Ints, v: Floats, size: Int, shift: Floats) -> None:
    """Reflect the symmetric M by v on both sides, and swap `rows[0]` with the last live row. `shift` is scratch."""
    norm = 0.0
    for p in range(size):
        norm += v[p] * v[p]
    for j in range(live):
        shift[j] = 0.0
    for p in range(size):
        i = rows[p]
        share = v[p] * 2 / norm
        for j in range(live):
            shift[j] += share * m[i, j]
    inner = 0.0
    for p in range(size):
        inner += v[p] * shift[rows[p]] / norm
    for p in range(size):
        shift[rows[p]] -= inner * v[p]
    for p in range(size):  # M − v shiftᵀ − shift vᵀ
        i = rows[p]
        share = v[p]
        for j in range(live):
            m[i, j] -= share * shift[j]
        for q in range(size):
            m[i, rows[q]] -= shift[i] * v[q]
    for p in range(size):
        for j in range(live):
            m[j, rows[p]] = m[rows[p], j]
    i = rows[0]
    last = live - 1
    for j in range(live):
        m[i, j], m[last, j] = m[last, j], m[i, j]
    for j in range(live):
        m[j, i], m[j, last] = m[j, last], m[j, i]


@compiled
def retire_from_gram(g: Floats, a: Floats, live: Int, rows: Ints, v: Floats, size: Int, scratch: Floats) -> None:
    """Keep `G = A Aᵀ` true over the live columns, after `reflect_to_end` on A has retired the last of them."""
    reflect_to_end(g, live, rows, v, size, scratch)
    last = live - 1
    for j in range(last):
        scratch[j] = a[last, j]
    for i in range(last):
        entry = scratch[i]
        if entry != 0:
            for j in range(last):
                g[i, j] -= entry * scratch[j]
