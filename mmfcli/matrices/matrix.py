"""Matrices that are read by columns or in blocks of rows, so that they need not be in memory."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Ints, strips

# The entries in one block of rows.
BLOCK = 2**22


class LazyMatrix(ABC):
    """A dense matrix in a file, or given by a formula."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]

    @abstractmethod
    def block(self, rows: slice, columns: Ints | slice) -> NDArray[Any]:
        """These entries. A list of columns is in increasing order."""

    def toarray(self) -> NDArray[Any]:
        self.require_memory()
        array = np.empty(self.shape, self.dtype.newbyteorder("="))
        for rows in strips(self.shape[0], BLOCK // self.shape[1]):
            array[rows] = self.block(rows, slice(None))
        return array

    def require_memory(self) -> None:
        rows, columns = self.shape
        memory.require(rows * columns * self.dtype.itemsize, f"a dense {rows:,} × {columns:,} matrix")
