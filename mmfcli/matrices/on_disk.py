"""Dense matrices that stay in their file until a part of them is needed."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_real
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ints

# An entry takes this many bytes while a matrix is factorized in memory.
WORKING_BYTES = 12
HASHED_ROWS = 64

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

    def rows(self, which: Ints) -> Floats:
        rising = np.sort(which)
        rows = self._read(slice(None), rising).T if self._transposed else self._read(rising, slice(None))
        return np.asarray(rows, np.float64)[np.searchsorted(rising, which)]

    @property
    def as_stored(self) -> "DiskMatrix":
        """The matrix or its transpose, whichever has its rows in one piece."""
        if not self._transposed:
            return self
        return DiskMatrix(self.shape[::-1], self.dtype, self._read, transposed=False).described_as(self)

    @property
    def is_too_large(self) -> bool:
        """Whether memory cannot hold it while it is factorized."""
        return not memory.fits(WORKING_BYTES * self.shape[0] * self.shape[1])

    @property
    def fingerprint(self) -> str:
        """A hash of some rows, for a matrix that is too large to hash whole."""
        rows = self.as_stored.rows(np.arange(0, self.n, 1 + self.n // HASHED_ROWS))
        return hashlib.sha256(rows.tobytes()).hexdigest()[:16]

    def toarray(self) -> NDArray[Any]:
        if self._transposed:  # the file is read from start to end all the same
            return self.as_stored.toarray().T
        return super().toarray()
