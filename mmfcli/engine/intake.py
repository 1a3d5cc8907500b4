"""Checking a caller's matrix, and putting it in the form that the kernels read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.engine.arrays import Floats, Index, Int, Ints, Matrix
from mmfcli.engine.checks import (
    as_float64,
    precision_of,
    real_matrix,
    require_finite,
    require_square,
    safe_exponent,
    scaled,
)
from mmfcli.engine.compiled import inline, kernel
from mmfcli.engine.symmetry import make_symmetric
from mmfcli.engine.threads import split

# With this share of nonzeros a matrix is worked on as dense, however it was stored.
DENSE = 0.25


@dataclass(frozen=True)
class Intake:
    """A symmetric, finite float64 matrix. The caller's is `matrix · 2^exponent`."""

    matrix: Matrix
    exponent: int
    energy: float  # the squared Frobenius norm
    off_diagonal: float  # the part of it off the diagonal
    nonzeros: int
    fingerprint: str
    precision: float  # of the entries as they were given

    @property
    def n(self) -> int:
        return self.matrix.shape[0]

    def in_own_unit(self) -> "Intake":
        return replace(self, exponent=0)

    @property
    def dense(self) -> bool:
        return not sp.issparse(self.matrix)


def take_in(source: Any, symmetrize: bool = False, overwrite: bool = False) -> Intake:
    """Validate a matrix in one pass over it, unless it needs scaling or is not exactly symmetric.

    With `overwrite`, the caller gives up its array.
    """
    a = real_matrix(source)
    require_square(a.shape)
    given, n, exponent = a, a.shape[0], 0
    a = as_float64(a.T if isinstance(a, np.ndarray) and a.flags.f_contiguous else a)
    off_diagonal, nonzeros, above, below = _scan(a)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        energy = off_diagonal + float(np.square(a.diagonal()).sum())
    if not 2.0**-120 < energy < 2.0**160:
        require_finite(given)
        exponent = safe_exponent(a)
    if exponent or above != below:
        a = scaled(a, -exponent)
        if above != below:
            ours = isinstance(a, np.ndarray) and (overwrite or not np.may_share_memory(a, given))
            a = make_symmetric(a, given.dtype, symmetrize, ours)
        off_diagonal, nonzeros, above, _ = _scan(a)
        energy = off_diagonal + float(np.square(a.diagonal()).sum())
    if sp.issparse(a) == (nonzeros >= DENSE * n * n):
        a = real_matrix(sp.csr_array(a)) if isinstance(a, np.ndarray) else a.toarray()
    return Intake(
        a, exponent, energy, off_diagonal, nonzeros, f"{(above + exponent + n) % 2**64:016x}", precision_of(given.dtype)
    )


def _scan(a: Matrix) -> tuple[float, int, int, int]:
    """The energy off the diagonal, the nonzeros, and a hash of each triangle with the diagonal.

    The hashes are equal if the matrix is symmetric, which spares transposing it to find that out.
    """
    n = a.shape[0]
    energies = np.empty(n)
    if isinstance(a, np.ndarray):
        parts = split(scan_dense, (n, n // 4), a, a.view(np.uint64), energies)
    else:
        indptr = a.indptr.view(Index)
        parts = split(scan_sparse, indptr, indptr, a.indices.view(Index), a.data, a.data.view(np.uint64), energies)
    nonzeros, above, below = (sum(column) % 2**64 for column in zip(*parts, strict=True))
    with np.errstate(over="ignore"):
        return float(energies.sum()), nonzeros, above, below


@inline
def entry_hash(i: Int, j: Int, bits: np.uint64) -> np.uint64:
    """Mix a position and a value, with the constants of SplitMix64."""
    z = (np.uint64(min(i, j)) << np.uint64(32) | np.uint64(max(i, j))) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(29)) + bits
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


@kernel
def scan_dense(first: int, last: int, a: Floats, bits: Ints, energies: Floats) -> tuple[int, np.uint64, np.uint64]:
    nonzeros, zero = 0, np.uint64(0)
    above = below = zero
    for i in range(first, last):
        energy = 0.0
        for j in range(len(a)):
            mixed = entry_hash(i, j, bits[i, j]) if a[i, j] != 0 else zero
            energy += a[i, j] ** 2 if j != i else 0.0
            nonzeros += a[i, j] != 0
            above += mixed if j >= i else zero
            below += mixed if j <= i else zero
        energies[i] = energy
    return nonzeros, above, below


@kernel
def scan_sparse(
    first: int, last: int, indptr: Ints, indices: Ints, data: Floats, bits: Ints, energies: Floats
) -> tuple[int, np.uint64, np.uint64]:
    nonzeros, zero = 0, np.uint64(0)
    above = below = zero
    for i in range(first, last):
        energy = 0.0
        for p in range(indptr[i], indptr[i + 1]):
            j = np.int64(indices[p])
            mixed = entry_hash(i, j, bits[p]) if data[p] != 0 else zero
            energy += data[p] ** 2 if j != i else 0.0
            nonzeros += data[p] != 0
            above += mixed if j >= i else zero
            below += mixed if j <= i else zero
        energies[i] = energy
    return nonzeros, above, below
