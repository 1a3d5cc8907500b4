"""Names for the array types that the package passes around, and small operations on indices."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Ids: TypeAlias = NDArray[Any]  # of nodes: integers, or objects such as text
Array: TypeAlias = NDArray[Any] | sp.csr_array
Int: TypeAlias = Any  # in compiled code, an integer of any width and sign

# Compiled code indexes with unsigned integers, which spares Numba's test for negative indices.
Index = np.uint32
LARGEST_INDEX = 2**31 - 1
# Added to a divisor that may be zero.
TINY = 1e-300
# The entries in one strip of rows of a dense matrix, which is 32 MB.
STRIP_ENTRIES = 2**22


def as_dense(a: Any) -> NDArray[Any]:
    """Anything that NumPy takes, or that has a `toarray`."""
    return a.toarray() if hasattr(a, "toarray") else np.asarray(a)


def squared_rows(x: Floats) -> Floats:
    """Each row's squared norm. Of orthonormal columns, these are the leverage scores."""
    return np.einsum("ij,ij->i", x, x)


def strips(n: int, height: int) -> list[slice]:
    """Runs of `height` rows, or of one at least, that cover n rows."""
    height = max(1, height)
    return [slice(first, min(first + height, n)) for first in range(0, n, height)]


def offsets(counts: Ints | Flags) -> Ints:
    """Where each run starts, and where the last one ends, for runs of these lengths."""
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=bounds[1:])
    return bounds


def compacted(labels: Ints) -> Ints:
    """The same partition, with the labels 0, 1, 2 and so on."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
