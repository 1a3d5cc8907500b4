"""Q as a sparse matrix."""

import numpy as np
import scipy.sparse as sp

from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.jit import compiled


def sparse_basis(n: int, rotations: Rotations) -> sp.csr_array:
    """Apply the rotations to the rows of the identity. Rows live in a pool that is compacted when full."""
    begin, end = np.arange(n), np.arange(1, n + 1)
    indices, data = np.arange(n, dtype=np.int32), np.ones(n)
    done, at, needed = 0, 0, 0
    while True:
        lengths = end - begin
        used = int(lengths.sum())
        room = used if done == len(rotations) else 3 * used + needed + 2**20
        memory.require(12 * room, "the sparse basis", "apply Q to vectors instead, with `mmf apply --op transform`")
        indptr = np.append(0, np.cumsum(lengths))
        pool = np.empty(room, np.int32), np.empty(room)
        compact_rows(begin, end, indices, data, *pool)
        begin, end, (indices, data) = indptr[:-1].copy(), indptr[1:].copy(), pool
        if done == len(rotations):
            basis = sp.csr_array((data, indices, indptr), (n, n))
            basis.eliminate_zeros()
            basis.sort_indices()
            return basis
        done, at, needed = reflect_sparse_rows(begin, end, indices, data, used, *rotations.arrays, done, at)


@compiled
def compact_rows(begin: Ints, end: Ints, indices: Ints, data: Floats, new_indices: Ints, new_data: Floats) -> None:
    at = 0
    for i in range(len(begin)):
        for p in range(begin[i], end[i]):
            new_indices[at], new_data[at] = indices[p], data[p]
            at += 1


@compiled
def reflect_sparse_rows(
    begin: Ints, end: Ints, indices: Ints, data: Floats, used: int,
    support: Ints, starts: Ints, sizes: Ints, values: Floats, done: int, at: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Go on from rotation `done` until the pool is full. Return where that was, and the room it lacked."""
    n = len(begin)
    slots, columns, shift = np.full(n, -1), np.empty(n, np.int32), np.empty(n)
    for r in range(done, len(sizes)):
        rows, width, norm = support[starts[r] : starts[r] + sizes[r]], 0, 0.0
        for t, i in enumerate(rows):
            v = values[at + t - 1] if t else 1.0
            norm += v * v
            for p in range(begin[i], end[i]):
                if slots[indices[p]] < 0:
                    slots[indices[p]], columns[width], shift[width] = width, indices[p], 0.0
                    width += 1
                shift[slots[indices[p]]] += v * data[p]
        if used + width * len(rows) > len(data):
            return r, at, width * len(rows)
        for t, i in enumerate(rows):
            v = (values[at + t - 1] if t else 1.0) * 2 / norm
            for c in range(width):
                indices[used + c], data[used + c] = columns[c], -v * shift[c]
            for p in range(begin[i], end[i]):
                data[used + slots[indices[p]]] += data[p]
            begin[i], end[i] = used, used + width
            used += width
        for c in range(width):
            slots[columns[c]] = -1
        at += len(rows) - 1
    return len(sizes), at, 0
