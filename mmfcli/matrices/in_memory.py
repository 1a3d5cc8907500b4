"""Matrices whose entries are all at hand, dense or sparse."""

from functools import cached_property
from math import sqrt
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.matrices.matrix import Matrix, Size
from mmfcli.matrices.validation import as_float64, real_array, require_finite, scaled, stored_entries
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Array, Floats, Ints, as_dense

if TYPE_CHECKING:
    from mmfcli.matrices.fingerprint import Scan


class InMemory(Matrix):
    """`array` holds the entries as they were given, and is never written to."""

    array: Array
    is_checked = False  # whether `conversion.square` made it, for one job

    def __init__(self, array: Array) -> None:
        super().__init__((array.shape[0], array.shape[1]), array.dtype)
        self.array = array

    @property
    def matrix(self) -> Array:
        return self.array

    def toarray(self) -> NDArray[Any]:
        if self.is_sparse:
            self.require_memory()
        return as_dense(self.array)

    def rows(self, which: Ints) -> Floats:
        return as_dense(self.array[which]).astype(np.float64, copy=False)

    def diagonal(self) -> Floats:
        return self.array.diagonal().astype(np.float64)

    @cached_property
    def values(self) -> Array:
        """The entries in the unit, as float64, and if dense in C order."""
        return scaled(as_float64(self.array), -self.exponent)

    @cached_property
    def scan(self) -> "Scan":
        """Of `values`, if the matrix is square. The same pass gives its size."""
        from mmfcli.matrices.fingerprint import scan

        values = as_float64(self.array)
        found = scan(values)
        if exponent := self._exponent_for(found.squared_norm):
            values = scaled(values, -exponent)
            found = scan(values)
        self._remember(values, exponent, found)
        return found

    def with_values(self, values: Array, exponent: int, scan: "Scan") -> "InMemory":
        """The same rows with other entries, which are in this unit and have this scan."""
        array = scaled(values, exponent)
        other = (DenseMatrix(array) if isinstance(array, np.ndarray) else SparseMatrix(array)).described_as(self)
        other._remember(values, exponent, scan)
        other.is_checked = True
        other.is_symmetric = scan.symmetric
        return other

    def _remember(self, values: Array, exponent: int, scan: "Scan") -> None:
        self.values = values
        self.size = Size(exponent, scan.squared_norm)
        self.scan = scan

    def _finite_extremes(self) -> NDArray[Any]:
        require_finite(self.array)
        return stored_entries(self.array)

    @property
    def nonzeros(self) -> int:
        return self.scan.nonzeros

    @property
    def fingerprint(self) -> str:
        """A hash of a symmetric matrix's entries, however they are stored."""
        return f"{(self.scan.fingerprint + self.exponent + self.n) % 2**64:016x}"

    @property
    def diagonal_error(self) -> float:
        """The relative error of keeping only the diagonal."""
        return sqrt(self.scan.off_diagonal / (self.scan.squared_norm or 1.0))


class DenseMatrix(InMemory):
    """Passes over entries of another type than float64 convert them strip by strip, unless `values` is asked for."""

    array: NDArray[Any]
    values: Floats

    def block(self, rows: slice, columns: Ints | slice) -> NDArray[Any]:
        return self.array[rows][:, columns]

    @property
    def is_worth_loading(self) -> bool:
        return self.dtype != np.float64 and memory.fits(2 * 8 * self.array.size)

    @property
    def _is_ready(self) -> bool:
        return self.dtype == np.float64 and self.exponent == 0

    def times(self, x: Floats) -> Floats:
        return self.array @ x if self._is_ready else super().times(x)

    def transposed_times(self, y: Floats) -> Floats:
        return (y.T @ self.array).T if self._is_ready else super().transposed_times(y)


class SparseMatrix(InMemory):
    """CSR, with sorted and distinct indices."""

    array: sp.csr_array
    values: sp.csr_array
    is_sparse = True

    def block(self, rows: slice, columns: Ints | slice) -> NDArray[Any]:
        chosen: Any = self.array[rows]
        return chosen[:, columns].toarray()

    def columns(self, which: Ints) -> Floats:
        memory.require(8 * self.n * len(which), f"a sample of {len(which):,} columns")
        return np.asarray(self._by_column[:, which].toarray(order="C"), np.float64)

    @cached_property
    def _by_column(self) -> sp.csc_array:
        return sp.csc_array(self.array, dtype=np.float64)

    @property
    def is_worth_loading(self) -> bool:
        return False

    def _sum_of_squares(self, exponent: int) -> float:
        entries = np.ldexp(self.array.data, -exponent, dtype=np.float64)
        return float(entries @ entries)

    def times(self, x: Floats) -> Floats:
        from mmfcli.runtime.sparse_rows import sparse_product

        return sparse_product(self.values, x)

    def transposed_times(self, y: Floats) -> Floats:
        from mmfcli.runtime.sparse_rows import sparse_product

        return sparse_product(scaled(sp.csr_array(self._by_column.T), -self.exponent), y)


def in_memory(entries: object) -> InMemory:
    """Of anything that `real_array` takes."""
    array = real_array(entries)
    return DenseMatrix(array) if isinstance(array, np.ndarray) else SparseMatrix(array)
