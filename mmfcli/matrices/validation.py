"""Checks and conversions that any matrix goes through before it is computed with."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import LARGEST_INDEX, Floats, Matrix, as_array


def require_real(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf":
        kind = "complex" if dtype.kind == "c" or dtype.names == ("real", "imag") else dtype.name
        raise MMFError(f"the matrix has {kind} entries; only real numbers are supported")


def precision_of(dtype: np.dtype[Any]) -> float:
    """The relative rounding of entries of this type, once they are float64."""
    return max(float(np.finfo(dtype).eps) if dtype.kind == "f" else 0, 2.0**-52)


def require_room(shape: tuple[int, ...], entries: int) -> None:
    """Refuse a sparse matrix by its header alone."""
    if max(*shape, entries) > LARGEST_INDEX:
        raise MMFError(f"the matrix is too large: the limit is {LARGEST_INDEX:,} rows, columns and nonzeros")
    memory.require(64 * max(shape) + 32 * entries, f"a matrix of {max(shape):,} rows and {entries:,} entries")


def real_matrix(a: Any) -> Matrix:
    """Any real two-dimensional input as an array, or as CSR with valid, sorted, distinct indices."""
    if not sp.issparse(a):
        a = a.toarray() if hasattr(a, "toarray") else np.asarray(a)
    require_real(a.dtype)
    if a.ndim != 2:
        raise MMFError(f"a matrix has two dimensions, and this array has {a.ndim}")
    if 0 in a.shape:
        raise MMFError(f"the matrix is empty ({a.shape[0]} × {a.shape[1]})")
    if not sp.issparse(a):
        return a
    if a.format != "csr" or a.nnz > LARGEST_INDEX:
        require_room(a.shape, len(a.data) if a.format in ("csc", "bsr") else a.nnz)
    if a.format in ("csr", "csc", "bsr"):
        _check_indices(a)
    if a.dtype.kind != "f":
        a = a.astype(float)  # repeated entries are added next, which small integers would overflow
    a = sp.csr_array(a)
    if not a.has_canonical_format:
        a = a.copy()
        a.sum_duplicates()
    arrays = (a.data, a.indices.astype(np.int32, copy=False), a.indptr.astype(np.int32, copy=False))
    return sp.csr_array(tuple(map(np.ascontiguousarray, arrays)), a.shape)


def real_vectors(x: Any, n: int) -> Floats:
    """A vector or columns with one finite entry for each of n rows, in their own type."""
    if sp.issparse(x):
        memory.require(8 * x.shape[0] * x.shape[-1], "the vectors")
    x = as_array(x)
    require_real(x.dtype)
    if x.ndim not in (1, 2) or len(x) != n or not x.size:
        raise MMFError(f"expected a vector or columns of {n:,} rows, not {' × '.join(map(str, x.shape)) or 'a number'}")
    require_finite(x.reshape(n, -1))
    return x


def _check_indices(a: Any) -> None:
    width = a.shape[0] if a.format == "csc" else a.shape[1] // getattr(a, "blocksize", (1, 1))[1]
    rising = a.indptr[0] == 0 and a.indptr[-1] <= len(a.indices) and (a.indptr[1:] >= a.indptr[:-1]).all()
    if not rising or (len(a.indices) and not 0 <= a.indices.min() <= a.indices.max() < width):
        raise MMFError("the sparse matrix has indices out of range")


def require_square(shape: tuple[int, ...]) -> None:
    if shape[0] != shape[1]:
        raise MMFError(
            f"the matrix is {shape[0]:,} × {shape[1]:,}, not square; for rows of points, use --as rbf or --as linear"
        )


def require_finite(a: Matrix) -> None:
    values = a.data if sp.issparse(a) else a
    if np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        return
    if sp.issparse(a):
        entries = sp.coo_array(a)
        at = np.argmin(np.isfinite(entries.data))
        i, j = entries.row[at], entries.col[at]
    else:
        i = np.argmin(np.isfinite(a.min(axis=1)) & np.isfinite(a.max(axis=1)))
        j = np.argmin(np.isfinite(a[i]))
    raise MMFError(f"the entry in row {i + 1}, column {j + 1} (counting from 1) is {a[i, j]}; all must be finite")


def finite_result(values: NDArray[Any]) -> NDArray[Any]:
    """The values, unless one of them is NaN or infinite. Every result passes here on its way to a file."""
    if values.dtype.kind == "f" and not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        raise MMFError("the result is too large for float64, or not a number; scale the input down")
    return values


def as_float64(a: Matrix) -> Matrix:
    if sp.issparse(a):
        return a.astype(np.float64, copy=False)
    if a.dtype != np.float64 or not a.flags.c_contiguous:
        memory.require(8 * a.size, "holding the matrix as float64")
    return np.ascontiguousarray(a, np.float64)


def scaled(a: Matrix, exponent: int) -> Matrix:
    """`a · 2^exponent`, which is exact."""
    if exponent == 0:
        return a
    if isinstance(a, np.ndarray):
        return np.ldexp(a, exponent)
    return sp.csr_array((np.ldexp(a.data, exponent), a.indices, a.indptr), a.shape)


def safe_exponent(a: Matrix) -> int:
    """The power of two to divide by so that fourth powers of the entries neither overflow nor vanish."""
    values = a if isinstance(a, np.ndarray) else a.data
    exponent = int(np.frexp(max(values.max(initial=0), -values.min(initial=0)))[1])
    return exponent if abs(exponent) > 60 else 0
