"""Checking a caller's matrix, and putting it in the form that the kernels read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import OptionError
from mmfcli.matrices.fingerprint import Scan, scan
from mmfcli.matrices.symmetry import Mended, make_symmetric
from mmfcli.matrices.validation import (
    as_float64,
    precision_of,
    real_matrix,
    require_finite,
    require_square,
    safe_exponent,
    scaled,
)
from mmfcli.options import KINDS, one_of
from mmfcli.runtime.arrays import Floats, Matrix

# With this share of nonzeros a matrix is worked on as dense, however it was stored.
DENSE = 0.25


@dataclass(frozen=True)
class Intake:
    """A square, finite float64 matrix. The caller's is `matrix · 2^exponent`."""

    matrix: Matrix
    exponent: int
    energy: float  # the squared Frobenius norm
    off_diagonal: float  # the part of it off the diagonal
    nonzeros: int
    fingerprint: str
    precision: float  # of the entries as they were given
    symmetric: bool = True
    mended: Mended | None = None  # how it was made symmetric
    kind: str = "auto"  # what it stands for, one of `options.KINDS`
    degrees: Floats | None = None  # of the graph whose operator it is, where they are known

    @property
    def n(self) -> int:
        return self.matrix.shape[0]

    def standing_for(self, kind: str) -> "Intake":
        """With what the user says that it stands for."""
        one_of("--kind", kind, KINDS)
        if kind == "auto":
            return self
        if self.kind not in ("auto", kind):
            raise OptionError(f"--as makes the matrix a {self.kind}; leave out --kind")
        return replace(self, kind=kind)

    def in_own_unit(self) -> "Intake":
        return replace(self, exponent=0)

    @property
    def dense(self) -> bool:
        return not sp.issparse(self.matrix)


def take_in(source: Any, symmetrize: bool = False, overwrite: bool = False) -> Intake:
    """Validate a matrix in one pass over it, unless it needs scaling or is not symmetric to the last bits.

    With `overwrite`, the caller gives up its array.
    """
    given = real_matrix(source)
    by_column = isinstance(given, np.ndarray) and given.flags.f_contiguous
    a, exponent, found = _scanned(given, given.T if by_column else given)
    mended = None
    if not found.symmetric:
        ours = isinstance(a, np.ndarray) and (overwrite or not np.may_share_memory(a, given))
        a, mended = make_symmetric(a, given.dtype, symmetrize, ours)
        found = scan(a)
    return replace(_intake(a, exponent, found, precision_of(given.dtype)), symmetric=True, mended=mended)


def take_in_square(source: Any) -> Intake:
    """As `take_in`, but a matrix that is not symmetric is left so."""
    given = real_matrix(source)
    return _intake(*_scanned(given, given), precision_of(given.dtype))


def _scanned(given: Matrix, a: Matrix) -> tuple[Matrix, int, Scan]:
    require_square(given.shape)
    a = as_float64(a)
    found = scan(a)
    if 2.0**-120 < found.energy < 2.0**160:
        return a, 0, found
    require_finite(given)
    exponent = safe_exponent(a)
    a = scaled(a, -exponent)
    return a, exponent, scan(a)


def _intake(a: Matrix, exponent: int, found: Scan, precision: float) -> Intake:
    n = a.shape[0]
    if sp.issparse(a) == (found.nonzeros >= DENSE * n * n):
        a = real_matrix(sp.csr_array(a)) if isinstance(a, np.ndarray) else a.toarray()
    fingerprint = f"{(found.fingerprint + exponent + n) % 2**64:016x}"
    return Intake(
        a, exponent, found.energy, found.off_diagonal, found.nonzeros, fingerprint, precision, found.symmetric
    )
