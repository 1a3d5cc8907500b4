"""Dense matrices that stay in their file until a part of them is needed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_real
from mmfcli.runtime.arrays import Ints

# Gives these rows and columns of an array as its file lays it out.
Reader = Callable[[Ints | slice, Ints | slice], NDArray[Any]]


class DiskMatrix(Matrix):
    """The array of this shape that `read` gives or, if `transposed`, its transpose. A vector is one column."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], read: Reader, transposed: bool) -> None:
        require_real(dtype)
        if len(shape) not in (1, 2) or 0 in shape:
            raise MMFError(f"an array of shape {shape} is {'empty' if 0 in shape else 'not a matrix'}")
        rows, columns = (*shape, 1)[:2]
        super().__init__((columns, rows) if transposed else (rows, columns), dtype)
        self.is_vector = len(shape) == 1
        self._read = read
        self._transposed = transposed

    def block(self, rows: slice, columns: Ints | slice) -> NDArray[Any]:
        return self._read(columns, rows).T if self._transposed else self._read(rows, columns)

    def toarray(self) -> NDArray[Any]:
        if self._transposed:  # the file is read from start to end all the same
            return DiskMatrix(self.shape[::-1], self.dtype, self._read, transposed=False).toarray().T
        return super().toarray()
