"""The next coarser space of a multigrid cycle: scaling functions of the smooth objective."""

import numpy as np
import scipy.sparse as sp

from mmfcli.active.interface import Quota
from mmfcli.active.sparse import SparseActive
from mmfcli.clustering.cuts import compacted
from mmfcli.coarsening.haar import Coarsening
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import split

# Levels of pair rotations from one grid to the next.
LEVELS = 4
# An entry of I − D^-½ A D^-½ ties two rows if it is this share of the row's largest, and not tiny. One
# that ties them with opposite signs must be larger: most such entries come from the discretization.
STRONG, TINY, OPPOSITE = 0.3, 0.03, 0.26
DAMPING = 4 / 3
# A P may have this many times the entries of A.
FILL = 1.5


def prolongation(a: sp.csr_array, scale: Floats, smooth: Floats) -> tuple[sp.csr_array, sp.csr_array, Floats] | None:
    """P, whose columns are the scaling functions after one Jacobi step; A P; and `smooth` in that basis.

    `scale` is D^-½. There is no coarser space if no rows are tied. In a graph without locality the
    Jacobi step would fill in the next grid, and is left out.
    """
    n, indptr = len(scale), a.indptr.astype(Index)
    mass = np.divide(np.maximum(abs(smooth), 1e-8), scale, out=np.ones(n), where=scale > 0)
    scale, ties = np.where(smooth < 0, -scale, scale), SparseActive.empty(n, a.nnz + 1)
    split(strong_entries, indptr, indptr, a.indices.astype(Index), a.data, scale, *ties.arrays)
    labels: Ints = np.arange(n)
    coarsening, shares = Coarsening(ties, mass.copy()), mass
    for _ in range(LEVELS):
        rows = len(coarsening.rows)
        pairs, entries = coarsening.propose(Quota(rows // 2, rows // 2 + 1), strangers=False)
        if not len(pairs):
            break
        targets, flips = np.arange(rows), np.ones(rows)
        targets[pairs[:, 0]], flips[pairs[entries < 0, 0]] = pairs[:, 1], -1
        shares, labels = shares * flips[labels], compacted(targets)[labels]
        coarsening.merge(pairs, entries)
    merged = coarsening.sizes > 1  # relaxation alone deals with a row that has no ties
    if not merged.any():
        return None
    shares = shares * merged[labels] / coarsening.mass[labels]
    labels, shape = np.maximum(np.cumsum(merged) - 1, 0)[labels], (n, int(merged.sum()))
    up = sp.csr_array(smoothed(*ties.arrays, mass, labels, shares, scale), shape)
    work = np.diff(a.indptr).astype(np.int64) @ np.diff(up.indptr)
    if work > 10 * a.nnz or (image := product(a, up)).nnz > FILL * a.nnz:
        up = sp.csr_array((scale * shares, labels.astype(np.int32), np.arange(n + 1, dtype=np.int32)), shape)
        image = product(a, up)
    return up, image, coarsening.mass[merged]


def product(a: sp.csr_array, b: sp.csr_array) -> sp.csr_array:
    """SciPy's product uses one core, so a large one is cut into strips."""

    def strip(first: int, last: int) -> sp.csr_array:
        entries = slice(a.indptr[first], a.indptr[last])
        rows = a.data[entries], a.indices[entries], a.indptr[first : last + 1] - entries.start
        return sp.csr_array(rows, (last - first, a.shape[1])) @ b

    return a @ b if a.nnz < 100_000 else sp.vstack(split(strip, a.indptr), format="csr")


@compiled
def strong_entries(
    first: int, last: int, indptr: Ints, all_indices: Ints, all_data: Floats, scale: Floats,
    begin: Ints, end: Ints, indices: Ints, data: Floats,
) -> None:  # fmt: skip
    at = np.uint64(indptr[first])
    for i in range(first, last):
        largest, begin[i] = 0.0, at
        for p in range(indptr[i], indptr[i + 1]):
            largest = max(largest, abs(all_data[p] * scale[all_indices[p]]) if all_indices[p] != i else 0.0)
        bar = max(TINY, STRONG * largest * abs(scale[i]))
        for p in range(indptr[i], indptr[i + 1]):
            entry = -all_data[p] * scale[all_indices[p]] * scale[i]
            if ((entry >= bar) | (-entry >= max(bar, OPPOSITE))) & (all_indices[p] != i):
                indices[at], data[at] = all_indices[p], entry
                at += np.uint64(1)
        end[i] = at


@compiled
def smoothed(
    begin: Ints, end: Ints, indices: Ints, data: Floats, mass: Floats, labels: Ints, shares: Floats, scale: Floats
) -> tuple[Floats, Ints, Ints]:
    """One damped Jacobi step, over the strong ties only, on the matrix with `shares[i]` at `(i, labels[i])`."""
    n = room = len(labels)
    for i in range(n):
        room += end[i] - begin[i]
    indptr, new_indices, new_data = np.zeros(n + 1, np.int32), np.empty(room, np.int32), np.empty(room)
    slots, at = np.full(n, -1, np.int32), 0
    for i in range(n):
        pull, start = 0.0, at
        for p in range(begin[i], end[i]):
            pull += abs(data[p]) * mass[indices[p]] / mass[i]
        own = min(1.0, pull)  # weak ties go to the diagonal, which keeps the smooth vector in the range
        step = DAMPING / (own + pull + 1e-300)
        if shares[i] != 0:
            slots[labels[i]], new_indices[at], new_data[at] = at, labels[i], scale[i] * shares[i] * (1 - step * own)
            at += 1
        for p in range(begin[i], end[i]):
            j = indices[p]
            if shares[j] != 0:
                if slots[labels[j]] < start:
                    slots[labels[j]], new_indices[at], new_data[at] = at, labels[j], 0.0
                    at += 1
                new_data[slots[labels[j]]] += scale[i] * step * data[p] * shares[j]
        indptr[i + 1] = at
    return new_data[:at], new_indices[:at], indptr
