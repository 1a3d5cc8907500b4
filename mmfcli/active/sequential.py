"""Retiring one row at a time from a dense matrix A and its Gram matrix G, in place."""

import numpy as np

from mmfcli.active.interface import Outcome, Step
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each


class SequentialActive:
    """The active rows are the first `live` of `a`; a row that retires swaps with the last of them.

    `known` is a cost that a search remembers for each row, negative until it has one.
    """

    def __init__(self, a: Floats, gram: bool) -> None:
        self.a, self.live, self.known = a, len(a), np.full(len(a), -1.0)
        self.g = np.empty(a.shape if gram else (0, 0))
        self._energy = 0.0

    @property
    def diagonal(self) -> Floats:
        return self.a.diagonal()[: self.live]

    @property
    def entries(self) -> int:
        return self.live * (self.live - 1)

    def gram(self) -> Floats:
        """G over the active columns. Downdates cancel, so it is rebuilt once most of it has gone."""
        if not self._energy or self.g.diagonal()[: self.live].sum() < 1e-4 * self._energy:
            a = self.a[: self.live, : self.live]

            def fill(first: int) -> None:
                self.g[first : first + len(a[first : first + 256]), : self.live] = a[first : first + 256] @ a.T

            each(fill, range(0, self.live, 256))
            self._energy = max(self.g.diagonal()[: self.live].sum(), 1e-300) if a.any() else -1.0
        return self.g

    def advance(self, step: Step, allowance: float) -> Outcome | None:
        rows = (step.rotations.support if len(step.rotations) else step.retired).astype(np.int64)
        v, scratch, last = np.append(1.0, step.rotations.values), np.empty(self.live), self.live - 1
        discarded = discarded_by(self.a, self.live, rows, v, scratch)
        if discarded > allowance:
            return None
        retire_row(self.a, self.g, self.live, rows, v, len(rows), scratch)
        kept = np.arange(self.live)
        kept[rows[0]], self.known[rows[0]], self.live = last, self.known[last], last
        return Outcome(self, kept[:last], self.a[last, last : last + 1], discarded)

    def matrix(self, order: Ints) -> Floats:
        return mirror_upper(self.a[np.ix_(order, order)])


@compiled
def as_reflector(rows: Ints, v: Floats, size: int) -> None:
    """Turn the unit vector v into the reflector that takes it to its largest row, which then leads."""
    head = 0
    for p in range(size):
        head = p if abs(v[p]) > abs(v[head]) else head
    rows[0], rows[head], v[0], v[head] = rows[head], rows[0], v[head], v[0]
    scale = 1 / (v[0] + (1 if v[0] > 0 else -1))
    v[0] = 1.0
    for p in range(1, size):
        v[p] *= scale


@compiled
def discarded_by(a: Floats, live: int, rows: Ints, v: Floats, line: Floats) -> float:
    """What retiring `rows[0]` after the reflector v would discard: `2‖Aw − (wᵀAw) w‖²` for its wavelet w."""
    w = v * (2 / (v * v).sum())
    w[0] -= 1
    for j in range(live):
        line[j] = 0.0
    for p in range(len(rows)):
        i = rows[p]
        for j in range(live):
            line[j] += w[p] * a[i, j]
    s, total = 0.0, 0.0
    for p in range(len(rows)):
        s += w[p] * line[rows[p]]
    for p in range(len(rows)):
        line[rows[p]] -= s * w[p]
    for j in range(live):
        total += line[j] * line[j]
    return 2 * total


@compiled
def retire_row(a: Floats, g: Floats, live: int, rows: Ints, v: Floats, size: int, shift: Floats) -> None:
    """Reflect A and G (unless it is empty) by v, swap `rows[0]` to the end, and take its column out of G."""
    last, norm = live - 1, 0.0
    for p in range(size):
        norm += v[p] * v[p]
    for m in (a, g):
        if len(m) == 0:
            return
        for j in range(live):
            shift[j] = 0.0
        for p in range(size):
            i, share = rows[p], v[p] * 2 / norm
            for j in range(live):
                shift[j] += share * m[i, j]
        inner = 0.0
        for p in range(size):
            inner += v[p] * shift[rows[p]] / norm
        for p in range(size):
            shift[rows[p]] -= inner * v[p]
        for p in range(size):  # M − v shiftᵀ − shift vᵀ
            i, share = rows[p], v[p]
            for j in range(live):
                m[i, j] -= share * shift[j]
            for q in range(size):
                m[i, rows[q]] -= shift[i] * v[q]
        for p in range(size):
            for j in range(live):
                m[j, rows[p]] = m[rows[p], j]
        i = rows[0]
        for j in range(live):
            m[i, j], m[last, j] = m[last, j], m[i, j]
        for j in range(live):
            m[j, i], m[j, last] = m[j, last], m[j, i]
    for j in range(last):
        shift[j] = a[last, j]
    for i in range(last):
        entry = shift[i]
        for j in range(last if entry != 0 else 0):
            g[i, j] -= entry * shift[j]
