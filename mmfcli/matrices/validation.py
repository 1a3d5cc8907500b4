"""Checks and conversions that arrays go through before they are computed with."""

from typing import Any, TypeVar, overload

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mmfcli.errors import MMFError, either
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import LARGEST_INDEX, Array, as_dense
from mmfcli.runtime.threads import split_evenly

SomeArray = TypeVar("SomeArray", bound=Array)

FLOAT64_PRECISION = 2.0**-52
# Entries within this power of two of 1 have fourth powers that neither overflow nor vanish.
SAFE_EXPONENT = 60
# The bytes that building a sparse matrix takes for each row and for each entry.
BYTES_PER_ROW = 64
BYTES_PER_ENTRY = 32


def require_real(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf":
        kind = "complex" if dtype.kind == "c" or dtype.names == ("real", "imag") else dtype.name
        raise MMFError(f"the matrix has {kind} entries; only real numbers are supported")


def precision_of(dtype: np.dtype[Any]) -> float:
    """The relative rounding of entries of this type, once they are float64."""
    return max(float(np.finfo(dtype).eps), FLOAT64_PRECISION) if dtype.kind == "f" else FLOAT64_PRECISION


def require_sparse_fits(shape: tuple[int, ...], entries: int) -> None:
    """Refuse a sparse matrix by its header alone."""
    rows = max(shape)
    if max(rows, entries) > LARGEST_INDEX:
        raise MMFError(f"the matrix is too large: the limit is {LARGEST_INDEX:,} rows, columns and nonzeros")
    memory.require(
        BYTES_PER_ROW * rows + BYTES_PER_ENTRY * entries, f"a matrix of {rows:,} rows and {entries:,} entries"
    )


@overload
def real_array(a: sp.sparray) -> sp.csr_array: ...
@overload
def real_array(a: object) -> Array: ...
def real_array(a: Any) -> Array:
    """Any real two-dimensional input as a NumPy array, or as CSR with valid, sorted, distinct indices."""
    if not sp.issparse(a):
        given = a
        a = as_dense(given)
        if a.dtype == object and a.ndim == 0:
            raise MMFError(f"a {type(given).__name__} does not give its entries; pass an array or a sparse matrix")
    require_real(a.dtype)
    if a.ndim != 2:
        raise MMFError(f"a matrix has two dimensions, and this array has {a.ndim}")
    if 0 in a.shape:
        raise MMFError(f"the matrix is empty ({a.shape[0]} × {a.shape[1]})")
    return a if isinstance(a, np.ndarray) else _canonical(a)


def _canonical(a: Any) -> sp.csr_array:
    """Of a sparse matrix in any of SciPy's layouts."""
    if a.format != "csr" or a.nnz > LARGEST_INDEX:
        require_sparse_fits(a.shape, len(a.data) if a.format in ("csc", "bsr") else a.nnz)
    if a.format in ("csr", "csc", "bsr"):
        _check_indices(a)
    if a.dtype.kind != "f":
        a = a.astype(float)  # repeated entries are added next, which small integers would overflow
    a = csr_array(a)
    if not a.has_canonical_format:
        a = a.copy()
        a.sum_duplicates()
    indices, indptr = (np.ascontiguousarray(index, np.int32) for index in (a.indices, a.indptr))
    return csr_array((np.ascontiguousarray(a.data), indices, indptr), a.shape)


def _check_indices(a: Any) -> None:
    width = a.shape[0] if a.format == "csc" else a.shape[1] // getattr(a, "blocksize", (1, 1))[1]
    rising = a.indptr[0] == 0 and a.indptr[-1] <= len(a.indices) and (a.indptr[1:] >= a.indptr[:-1]).all()
    unsigned = a.indices.view(f"u{a.indices.itemsize}")  # a negative index then lies past the end
    highest = split_evenly(lambda first, last: unsigned[first:last].max(initial=0), len(unsigned), 1)
    if not rising or (len(unsigned) and max(highest) >= width):
        raise MMFError("the sparse matrix has indices out of range")


def require_square(shape: tuple[int, ...]) -> None:
    if shape[0] != shape[1]:
        advice = either(python="`mmfcli.Kernel` or `mmfcli.knn_graph`", shell="--as rbf, --as linear or --as knn")
        raise MMFError(f"the matrix is {shape[0]:,} × {shape[1]:,}, not square; for rows of points, use {advice}")


def stored_entries(a: Array) -> NDArray[Any]:
    return a if isinstance(a, np.ndarray) else a.data


def all_finite(values: NDArray[Any]) -> bool:
    return bool(np.isfinite([values.min(initial=0), values.max(initial=0)]).all())


def require_finite(a: Array) -> None:
    if all_finite(stored_entries(a)):
        return
    if isinstance(a, np.ndarray):
        i = np.argmin(np.isfinite(a.min(axis=1)) & np.isfinite(a.max(axis=1)))
        j = np.argmin(np.isfinite(a[i]))
    else:
        entries = a.tocoo()
        at = np.argmin(np.isfinite(entries.data))
        i, j = entries.row[at], entries.col[at]
    raise MMFError(f"the entry in row {i + 1}, column {j + 1} (counting from 1) is {a[i, j]}; all must be finite")


def require_finite_sample(values: NDArray[Any]) -> None:
    """As `require_finite`, for some entries of a matrix whose places are not known."""
    if not all_finite(values):
        raise MMFError("the matrix has entries that are NaN or infinite; all must be finite")


def finite_result(values: NDArray[Any]) -> NDArray[Any]:
    """The values, unless one of them is NaN or infinite. Every result passes here on its way to a file."""
    if values.dtype.kind == "f" and not all_finite(values):
        raise MMFError("the result is too large for float64, or not a number; scale the input down")
    return values


def as_float64(a: Array) -> Array:
    """If dense, also in C order."""
    if not isinstance(a, np.ndarray):
        return a.astype(np.float64, copy=False)
    if a.dtype != np.float64 or not a.flags.c_contiguous:
        memory.require(8 * a.size, "holding the matrix as float64")
    return np.ascontiguousarray(a, np.float64)


def scaled(a: SomeArray, exponent: int) -> SomeArray:
    """`a · 2^exponent`, which is exact."""
    if exponent == 0:
        return a
    result: Any
    if isinstance(a, csr_array):
        result = csr_array((np.ldexp(a.data, exponent), a.indices, a.indptr), a.shape)
    else:
        result = np.ldexp(np.asarray(a), exponent)
    return result


def safe_exponent(a: Array) -> int:
    """The power of two to divide by so that fourth powers of the entries neither overflow nor vanish."""
    values = stored_entries(a)
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    exponent = int(np.frexp(largest)[1])
    return exponent if abs(exponent) > SAFE_EXPONENT else 0
