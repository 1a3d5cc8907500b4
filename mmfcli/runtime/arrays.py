"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR array, which has no type stubs
Int: TypeAlias = Any  # an integer of any width, inside a kernel

# Kernels index with unsigned integers, which spares Numba's test for negative indices.
Index = np.uint32
LARGEST_INDEX = 2**31 - 1


def as_array(a: Any) -> NDArray[Any]:
    return a.toarray() if sp.issparse(a) else np.asarray(a)


def strips(n: int, height: int) -> list[slice]:
    """Runs of `height` rows, or of one at least, that cover n rows."""
    height = max(1, height)
    return [slice(first, min(first + height, n)) for first in range(0, n, height)]


def offsets(counts: Ints | Flags) -> Ints:
    """Where each run starts, and where the last one ends, for runs of these lengths."""
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=bounds[1:])
    return bounds


def members(labels: Ints) -> tuple[Ints, Ints]:
    """The indices sorted by label, and the offsets of each label's run."""
    return np.argsort(labels, kind="stable").astype(Index), offsets(np.bincount(labels))
