"""Reading parts of a row-major array that lies in a file as it would in memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.source import Source
from mmfcli.matrices.on_disk import Reader
from mmfcli.runtime.arrays import Ints, strips

# To pick columns, this many entries are mapped at a time.
MAPPED_ENTRIES = 2**24


def flat_reader(source: Source, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Reader:
    """Only the rows in hand are mapped, so memory use stays small."""
    height, width = (*shape, 1, 1)[:2]
    if offset + height * width * dtype.itemsize > source.size:
        raise MMFError(f"the file is truncated: it is too short for the {height:,} × {width:,} array in its header")

    def mapped(first: int, last: int) -> NDArray[Any]:
        return np.memmap(source.stream, dtype, "r", offset + first * width * dtype.itemsize, (last - first, width))

    def read(rows: Ints | slice, columns: Ints | slice) -> NDArray[Any]:
        if not isinstance(rows, slice):
            return np.concatenate([mapped(row, row + 1)[:, columns] for row in rows.tolist()])
        first, last, _ = rows.indices(height)
        if isinstance(columns, slice) and len(range(width)[columns]) == width:
            return np.asarray(mapped(first, last))
        parts = strips(last - first, MAPPED_ENTRIES // width)
        return np.concatenate([np.array(mapped(first + part.start, first + part.stop)[:, columns]) for part in parts])

    return read
