"""Checking a caller's matrix, and putting it in the form that the kernels read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.engine.arrays import Matrix
from mmfcli.engine.checks import (
    as_float64,
    precision_of,
    real_matrix,
    require_finite,
    require_square,
    safe_exponent,
    scaled,
)
from mmfcli.engine.scan import scan
from mmfcli.engine.symmetry import make_symmetric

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
    """Validate a matrix in one pass over it, unless it needs scaling or is not symmetric to the last bits.

    With `overwrite`, the caller gives up its array.
    """
    a = real_matrix(source)
    require_square(a.shape)
    given, n, exponent = a, a.shape[0], 0
    a = as_float64(a.T if isinstance(a, np.ndarray) and a.flags.f_contiguous else a)
    found = scan(a)
    if not 2.0**-120 < found.energy < 2.0**160:
        require_finite(given)
        exponent = safe_exponent(a)
    if exponent or not found.symmetric:
        a = scaled(a, -exponent)
        if not found.symmetric:
            ours = isinstance(a, np.ndarray) and (overwrite or not np.may_share_memory(a, given))
            a = make_symmetric(a, given.dtype, symmetrize, ours)
        found = scan(a)
    if sp.issparse(a) == (found.nonzeros >= DENSE * n * n):
        a = real_matrix(sp.csr_array(a)) if isinstance(a, np.ndarray) else a.toarray()
    fingerprint = f"{(found.fingerprint + exponent + n) % 2**64:016x}"
    return Intake(a, exponent, found.energy, found.off_diagonal, found.nonzeros, fingerprint, precision_of(given.dtype))
