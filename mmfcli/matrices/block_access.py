"""One face for dense, sparse and unloaded matrices: columns, and products with blocks of vectors."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError
from mmfcli.matrices.kernel_matrix import Kernel
from mmfcli.matrices.matrix import BLOCK, LazyMatrix
from mmfcli.matrices.validation import as_float64, precision_of, real_matrix, require_finite, safe_exponent, scaled
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ints, Matrix, as_array, strips
from mmfcli.runtime.threads import blas_threads, each


class Operand:
    """`precision` is that of the entries as they were given."""

    def __init__(self, matrix: Any) -> None:
        self.matrix: Matrix = matrix if isinstance(matrix, LazyMatrix) else real_matrix(matrix)
        self.shape: tuple[int, int] = self.matrix.shape
        self.precision = precision_of(self.matrix.dtype)
        self.sparse = sp.issparse(self.matrix)
        self._unit = 1.0
        # The linear kernel X Xᵀ is multiplied through its points, which are scaled once and for all.
        self._points = None
        if isinstance(matrix, Kernel) and matrix.kind == "linear":
            self._points = scaled(matrix.points, -safe_exponent(matrix.points))

    def _block(self, rows: slice, columns: Ints | slice) -> Any:
        if isinstance(self.matrix, LazyMatrix):
            return self.matrix.block(rows, columns)
        block = self.matrix[rows] if isinstance(columns, slice) else self.matrix[rows][:, columns]
        return as_array(block)

    def columns(self, which: Ints) -> Floats:
        """These distinct columns, in this order. No other entry is read."""
        memory.require(8 * self.shape[0] * len(which), f"a sample of {len(which):,} columns")
        if self.sparse:
            return np.asarray(self._by_column[:, which].toarray(order="C"), np.float64)
        order, sample = np.argsort(which), np.empty((self.shape[0], len(which)))
        rising, places = which[order], np.argsort(order)

        def fill(rows: slice) -> None:
            block = self._block(rows, rising)
            sample[rows] = block if (which == rising).all() else block[:, places]

        with blas_threads(1):
            each(fill, strips(self.shape[0], 2**16 // len(which)))
        return sample

    @cached_property
    def _by_column(self) -> sp.csc_array:
        return sp.csc_array(self.matrix)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Dense blocks of rows, in the unit of `energy`."""
        for rows in strips(self.shape[0], BLOCK // self.shape[1]):
            block = np.asarray(self._block(rows, slice(None)), np.float64)
            yield rows, block if self._unit == 1 else block * self._unit

    def load_if_roomy(self) -> None:
        """Several passes are quicker over memory than over a file or a formula."""
        if self._points is not None:
            return
        if isinstance(self.matrix, LazyMatrix) and memory.fits(24 * self.shape[0] * self.shape[1]):
            self.matrix = self.matrix.toarray()
        if self.sparse or (
            isinstance(self.matrix, np.ndarray)
            and self.matrix.dtype != np.float64
            and memory.fits(16 * self.matrix.size)
        ):
            self.matrix = as_float64(self.matrix)

    @cached_property
    def energy(self) -> float:
        """The squared Frobenius norm. Ask for it first: it checks the entries, and rescales extreme ones."""
        if (x := self._points) is not None:
            x = x if x.shape[0] < x.shape[1] else x.T  # X Xᵀ and Xᵀ X have one norm
            x = sp.csr_array(x) if sp.issparse(x) else x
            products = (x[rows] @ x.T for rows in strips(x.shape[0], 4 * BLOCK // x.shape[0]))
            return float(sum((product * product).sum() for product in products))

        def parts() -> Iterator[Floats]:
            return iter([self.matrix.data * self._unit]) if self.sparse else (block for _, block in self.blocks())

        def total() -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                return sum(float(np.vdot(flat := part.ravel("K"), flat)) for part in parts())

        if 2.0**-200 < (energy := total()) < 2.0**200:
            return energy
        if not isinstance(self.matrix, LazyMatrix):
            require_finite(self.matrix)
        largest = np.array([abs(part).max(initial=0) for part in parts()])
        require_finite_sample(largest)
        self._unit = float(np.ldexp(1.0, min(1000, -safe_exponent(largest))))
        return total()

    @property
    def _whole(self) -> bool:
        return self.sparse or (isinstance(self.matrix, np.ndarray) and self.matrix.dtype == np.float64)

    def times(self, x: Floats) -> Floats:
        if self._points is not None:
            return self._points @ (self._points.T @ x)
        if self.sparse:
            return _sparse_product(self.matrix, x * self._unit)
        if self._whole:
            return self.matrix @ (x * self._unit)
        return np.concatenate([block @ x for _, block in self.blocks()])

    def transposed_times(self, y: Floats) -> Floats:
        if self._points is not None:
            return self.times(y)
        if self.sparse:
            return _sparse_product(self._by_column.T, y * self._unit)
        if self._whole:
            return ((y * self._unit).T @ self.matrix).T
        return np.transpose(sum(y[rows].T @ block for rows, block in self.blocks()))


def _sparse_product(a: sp.csr_array, x: Floats) -> Floats:
    """SciPy's product uses one core, so wide blocks are cut in two or more."""
    if x.ndim == 1 or x.shape[1] < 16:
        return a @ x
    return np.hstack(each(lambda part: a @ part, np.array_split(x, max(2, x.shape[1] // 32), axis=1)))


def require_finite_sample(values: Floats) -> None:
    if not np.isfinite([values.min(), values.max()]).all():
        raise MMFError("the matrix has entries that are NaN or infinite; all must be finite")
