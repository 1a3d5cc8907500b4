"""The flat arrays that hold a factorization, and how many bytes they take."""

from typing import TypeVar

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Array, Floats, Ids, Ints, as_dense

Count = TypeVar("Count", float, Floats)

# No less than a factor file spends on anything but its arrays; than one more array adds to that; and than the
# words on the graph behind a tree do.
HEADER_BYTES = 6000
DATASET_BYTES = 400
TREE_DESCRIPTION_BYTES = 120
# A level's offset and its error, and a rotation's start.
LEVEL_BYTES = 12
START_BYTES = 4


def width(largest: int) -> int:
    """Bytes in the narrowest unsigned integer that holds `largest`."""
    return np.min_scalar_type(largest).itemsize


def narrow(values: Ints) -> Ints:
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))


def rotation_bytes(n: int, order: int, *, support: int, count: Count, values: Count) -> Count:
    """Of `count` rotations with this many rows listed, and this many values, in all."""
    return width(n) * support + (START_BYTES + width(order)) * count + 8 * values


def listed_bytes(n: int, rotations: Rotations) -> int:
    order = int(rotations.sizes.max(initial=0))
    return int(
        rotation_bytes(n, order, support=len(rotations.support), count=len(rotations), values=len(rotations.values))
    )


def fixed_bytes(n: int, levels: int) -> int:
    """The header, the diagonal, each row's level and each level's figures."""
    return HEADER_BYTES + (8 + width(levels)) * n + LEVEL_BYTES * (levels + 1)


def tree_bytes(n: int) -> int:
    """Each merge's two rows and its weight, and each row's degree."""
    return 3 * DATASET_BYTES + TREE_DESCRIPTION_BYTES + (2 * width(n) + 8 + 8) * n


def core_bytes(size: int, entries: int) -> int:
    """The core's upper triangle with this many entries off the diagonal, stored the smaller way."""
    return min(_triangle_bytes(size), (8 + width(size)) * (entries // 2) + width(entries) * (size + 1))


def _triangle_bytes(size: int) -> int:
    return 8 * size * (size - 1) // 2


def packed_core(core: Array) -> dict[str, Floats | Ints]:
    """The entries above the diagonal, row by row: all of them, or in CSR form if that is smaller."""
    size = core.shape[0]
    stored = np.count_nonzero(core) if isinstance(core, np.ndarray) else core.nnz
    if core_bytes(size, int(stored - np.count_nonzero(core.diagonal()))) < _triangle_bytes(size):
        upper = sp.csr_array(np.triu(core, 1) if isinstance(core, np.ndarray) else sp.triu(core, 1))
        upper.sort_indices()
        return {"core_values": upper.data, "core_indices": narrow(upper.indices), "core_indptr": narrow(upper.indptr)}
    return {"core_values": np.concatenate([row[i + 1 :] for i, row in enumerate(as_dense(core))])}


def unpacked_core(diagonal: Floats, values: Floats, indices: Ints | None, indptr: Ints | None) -> Array:
    size = len(diagonal)
    if indices is not None and indptr is not None:
        upper = sp.csr_array((values, indices, indptr), (size, size))
        return sp.csr_array(upper + upper.T + sp.diags_array(diagonal))
    core = np.diag(diagonal)
    at = 0
    for i in range(size):
        core[i, i + 1 :] = values[at : at + size - 1 - i]
        at += size - 1 - i
    return mirror_upper(core)


def packed_nodes(nodes: Ids) -> Ints:
    """Ids as the file holds them: integers, or UTF-8 text with a newline after each id."""
    if nodes.dtype.kind in "iu":
        return narrow(nodes) if nodes.min() >= 0 else nodes
    text = "".join(f"{node}\n" for node in nodes.tolist())
    if text.count("\n") > len(nodes):
        raise MMFError("an id holds a line break, which a factor file cannot keep")
    return np.frombuffer(text.encode(), np.uint8)
