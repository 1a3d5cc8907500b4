"""Q as a sparse matrix."""

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import either
from mmfcli.rotations.reflectors import RotationArrays, Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Index
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows

# A fresh pool has this many free entries, and twice as many again as are in use.
LEAST_SPARE = 2**20


def sparse_basis(n: int, rotations: Rotations) -> sp.csr_array:
    """Apply the rotations to the rows of the identity. Rows live in a pool that is compacted when full."""
    advice = "apply Q to vectors instead, with " + either(python="`transform`", shell="`mmf apply --op transform`")
    pool = SparseRows(np.arange(n), np.arange(1, n + 1), np.arange(n, dtype=Index), np.ones(n))
    done = lacking = 0
    while done < len(rotations):
        used = int((pool.end - pool.begin).sum())
        spare = 2 * used + lacking + LEAST_SPARE
        memory.require(12 * (used + spare), "the sparse basis", advice)
        pool = pool.without_gaps(spare)
        count, lacking = reflect_sparse_rows(pool, used, rotations.part(done, len(rotations)).arrays)
        done += count
    memory.require(12 * int((pool.end - pool.begin).sum()), "the sparse basis", advice)
    basis = pool.to_csr()
    basis.eliminate_zeros()
    basis.sort_indices()
    return basis


@compiled
def reflect_sparse_rows(pool: SparseRows, used: int, rotations: RotationArrays) -> tuple[int, int]:
    """Write each rotation's new rows behind the `used` entries. Return the rotations done, and the entries lacking."""
    begin, end, indices, data = pool
    support, starts, sizes, values = rotations
    n = len(begin)
    slots = np.full(n, -1)  # each column's place in `columns` and `shift`
    columns = np.empty(n, np.uint32)
    shift = np.empty(n)
    at = 0
    for r in range(len(sizes)):
        rows = support[starts[r] : starts[r] + sizes[r]]
        width = 0
        norm = 0.0
        for t, i in enumerate(rows):
            v = values[at + t - 1] if t else 1.0
            norm += v * v
            for p in range(begin[i], end[i]):
                if slots[indices[p]] < 0:
                    slots[indices[p]] = width
                    columns[width] = indices[p]
                    shift[width] = 0.0
                    width += 1
                shift[slots[indices[p]]] += v * data[p]
        if used + width * len(rows) > len(data):
            return r, width * len(rows)
        for t, i in enumerate(rows):
            v = (values[at + t - 1] if t else 1.0) * 2 / norm
            for c in range(width):
                indices[used + c] = columns[c]
                data[used + c] = -v * shift[c]
            for p in range(begin[i], end[i]):
                data[used + slots[indices[p]]] += data[p]
            begin[i] = used
            used += width
            end[i] = used
        for c in range(width):
            slots[columns[c]] = -1
        at += len(rows) - 1
    return len(sizes), 0
