"""Dense matrices that stay in their file until a part of them is needed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.source import Source
from mmfcli.matrices.matrix import LazyMatrix
from mmfcli.matrices.validation import require_real
from mmfcli.runtime.arrays import Ints


class DiskMatrix(LazyMatrix):
    """`read(rows, columns)` gives entries as the file lays them out; `transposed` says that is by column.

    A vector is one column.
    """

    def __init__(
        self, source: Source, shape: tuple[int, ...], dtype: np.dtype[Any], transposed: bool, read: Callable[..., Any]
    ) -> None:
        require_real(dtype)
        if len(shape) not in (1, 2) or 0 in shape:
            raise MMFError(f"an array of shape {shape} is {'empty' if 0 in shape else 'not a matrix'}")
        self.source, self.dtype, self.read, self.transposed = source, dtype, read, transposed
        rows, columns = (*shape, 1)[:2]
        self.shape = (columns, rows) if transposed else (rows, columns)

    def block(self, rows: slice, columns: Ints | slice) -> NDArray[Any]:
        with self.source.explaining():
            return self.read(columns, rows).T if self.transposed else self.read(rows, columns)

    def toarray(self) -> NDArray[Any]:
        if not self.transposed:
            return super().toarray()
        return DiskMatrix(self.source, self.shape[::-1], self.dtype, False, self.read).toarray().T


def flat_reader(source: Source, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[..., Any]:
    """Read from a row-major array at `offset`, mapping only the rows in hand, so memory use stays small."""
    height, width = (*shape, 1, 1)[:2]
    if offset + height * width * dtype.itemsize > source.size:
        raise MMFError(f"the file is truncated: it is too short for the {height:,} × {width:,} array in its header")

    def mapped(first: int, count: int) -> NDArray[Any]:
        return np.memmap(source.stream, dtype, "r", offset + first * width * dtype.itemsize, (count, width))

    def read(rows: Ints | slice, columns: Ints | slice) -> NDArray[Any]:
        if not isinstance(rows, slice):
            return np.concatenate([mapped(row, 1)[:, columns] for row in rows.tolist()])
        first, last, _ = rows.indices(height)
        if isinstance(columns, slice) and len(range(width)[columns]) == width:
            return np.asarray(mapped(first, last - first))
        step = max(1, 2**24 // width)
        return np.concatenate(
            [np.array(mapped(at, min(step, last - at))[:, columns]) for at in range(first, last, step)]
        )

    return read
