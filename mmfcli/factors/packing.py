"""The flat arrays that hold a factorization, and how many bytes they take."""

import numpy as np
import scipy.sparse as sp

from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Ints, Matrix, as_array

# No less than a factor file spends on anything but its arrays.
HEADER_BYTES = 6000
# And no less than one more array adds to that.
DATASET_BYTES = 400
# And than the words on the graph behind a tree do.
TREE_DESCRIPTION_BYTES = 120


def width(largest: int) -> int:
    """Bytes in the narrowest unsigned integer that holds `largest`."""
    return np.min_scalar_type(largest).itemsize


def narrow(values: Ints) -> Ints:
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))


def rotation_bytes(n: int, support: float, count: float, values: float, order: int) -> float:
    return width(n) * support + (4 + width(order)) * count + 8 * values


def listed_bytes(n: int, rotations: Rotations) -> int:
    order = int(rotations.sizes.max(initial=0))
    return int(rotation_bytes(n, len(rotations.support), len(rotations), len(rotations.values), order))


def fixed_bytes(n: int, levels: int) -> int:
    """The header, the diagonal, each row's level and each level's figures."""
    return HEADER_BYTES + (8 + width(levels)) * n + 12 * (levels + 1)


def tree_bytes(n: int) -> int:
    return 3 * DATASET_BYTES + TREE_DESCRIPTION_BYTES + (16 + 2 * width(n)) * n


def core_bytes(size: int, entries: int) -> int:
    """The core's upper triangle with this many entries off the diagonal, stored the smaller way."""
    return min(4 * size * (size - 1), (8 + width(size)) * (entries // 2) + width(entries) * (size + 1))


def off_diagonal_count(core: Matrix) -> int:
    stored = np.count_nonzero(core) if isinstance(core, np.ndarray) else core.nnz
    return int(stored - np.count_nonzero(core.diagonal()))


def packed_core(core: Matrix) -> dict[str, Floats | Ints]:
    """The entries above the diagonal, row by row: all of them, or in CSR form if that is smaller."""
    size = core.shape[0]
    if core_bytes(size, off_diagonal_count(core)) < 4 * size * (size - 1):
        upper = sp.csr_array(sp.triu(sp.csr_array(core), 1))
        upper.sort_indices()
        return {"core_values": upper.data, "core_indices": narrow(upper.indices), "core_indptr": narrow(upper.indptr)}
    dense = as_array(core)
    return {"core_values": np.concatenate([row[i + 1 :] for i, row in enumerate(dense)])}


def unpacked_core(diagonal: Floats, values: Floats, indices: Ints | None, indptr: Ints | None) -> Matrix:
    size = len(diagonal)
    if indices is not None:
        upper = sp.csr_array((values, indices, indptr), (size, size))
        return sp.csr_array(upper + upper.T + sp.diags_array(diagonal))
    core, at = np.diag(diagonal), 0
    for i in range(size):
        core[i, i + 1 :] = values[at : at + size - 1 - i]
        at += size - 1 - i
    return mirror_upper(core)
