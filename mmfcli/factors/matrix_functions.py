"""Functions of `H + shift · I`: its inverse, its square roots and its determinant."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import norm

from mmfcli.errors import MMFError, OptionError
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Flags, Floats, Matrix, as_array

# Eigenvalues below this share of the largest are rounding.
ZERO = 1e-14
# A sparse core is diagonalized up to the first size, and only for square roots up to the second.
QUICK_CORE, LARGEST_CORE = 1000, 10_000
LEAST_SIZE_TOL = 0.01


class Spectrum:
    """H's eigenvalues are the wavelets' diagonal entries and those of the core. `precision` is the input's."""

    def __init__(self, diagonal: Floats, is_wavelet: Flags, core: Matrix, precision: float) -> None:
        self.diagonal, self.is_wavelet, self.core, self.precision = diagonal, is_wavelet, core, precision

    @cached_property
    def _eigen(self) -> tuple[Floats, Floats]:
        size = self.core.shape[0]
        if size > LARGEST_CORE:
            raise MMFError(
                f"this takes a core of at most {LARGEST_CORE:,} rows, not {size:,}; factorize with a smaller --core"
            )
        memory.require(32 * size * size, "diagonalizing the core")
        return np.linalg.eigh(as_array(self.core))

    def _by_elimination(self) -> bool:
        return self.core.shape[0] > (QUICK_CORE if sp.issparse(self.core) else LARGEST_CORE)

    def _shifted(self, shift: float, core_values: Floats, keep_tiny: bool = False) -> Floats:
        """The wavelets' values plus the shift, then the core's, with rounding set to zero."""
        values = np.append(self.diagonal[self.is_wavelet] + shift, core_values)
        real = abs(values) > ZERO * max(abs(values).max(), abs(shift))
        return np.where(real | ((values > 0) & keep_tiny), values, 0)

    def _pivots(self, shift: float) -> tuple[Any, Floats]:
        """A sparse LU factorization of the shifted core, and values whose product is its determinant."""
        from scipy.sparse.linalg import splu

        size = self.core.shape[0]
        shifted = sp.csc_array(self.core) + shift * sp.eye_array(size, format="csc")
        try:
            lu = splu(shifted, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
        except RuntimeError:  # exactly singular
            return None, np.zeros(size)
        probe = np.random.default_rng(0).standard_normal(size)
        for _ in range(3):  # pivots carry too much rounding to show a null vector, but inverse iteration finds it
            probe = lu.solve(probe / norm(probe, check_finite=False))
        if not norm(probe, check_finite=False) * ZERO * abs(shifted).max() < 1:
            return None, np.zeros(size)
        pivots = lu.U.diagonal()
        pivots[0] *= _parity(lu.perm_r) * _parity(lu.perm_c)
        return lu, pivots

    def power(self, exponent: float, shift: float) -> tuple[Floats, Callable[[Floats], Floats]]:
        """`(H + shift)^exponent`: a weight for each wavelet, and the function that applies it to the core."""
        _require_finite(shift)
        eliminating = exponent == -1 and self._by_elimination()
        lu, core_values = self._pivots(shift) if eliminating else (None, self._eigen[0] + shift)
        values = self._shifted(shift, core_values, keep_tiny=exponent > 0)
        if exponent != -1:  # a semidefinite matrix, once rounded to its precision, is a little indefinite
            values[(values < 0) & (values > -4 * self.precision * norm(values))] = 0
        if exponent != -1 and values.min() < 0:
            raise MMFError(
                f"the approximation is indefinite, so it has no square root; its least eigenvalue is "
                f"{values.min() - shift:.6g}, and --shift must outweigh that"
            )
        if exponent < 0 and not values.all():
            raise MMFError(
                "the approximation is singular"
                + " at this shift" * bool(shift)
                + ", so it has no inverse; --shift adds a multiple of I"
            )
        weights, wavelets = np.zeros(len(self.diagonal)), int(self.is_wavelet.sum())
        weights[self.is_wavelet], on_core = np.split(values**exponent, [wavelets])
        if lu:
            return weights, lu.solve
        vectors = self._eigen[1]
        return weights, lambda x: vectors @ (on_core * (x.T @ vectors)).T

    def least_size(self, shift: float) -> float:
        """The least absolute value among the eigenvalues of `H + shift`."""
        from scipy.sparse.linalg import LinearOperator, eigsh

        if not self._by_elimination():
            return float(abs(self._shifted(shift, self._eigen[0] + shift)).min())
        if not (lu := self._pivots(shift)[0]):
            return 0.0
        inverse = LinearOperator(self.core.shape, lu.solve, dtype=float)
        start = np.random.default_rng(0).standard_normal(self.core.shape[0])
        largest = abs(eigsh(inverse, 1, v0=start, tol=LEAST_SIZE_TOL, return_eigenvectors=False))
        return float(abs(self._shifted(shift, (1 - LEAST_SIZE_TOL) / largest)).min())

    def slogdet(self, shift: float) -> tuple[float, float]:
        _require_finite(shift)
        values = self._shifted(shift, self._pivots(shift)[1] if self._by_elimination() else self._eigen[0] + shift)
        return (float(np.sign(values).prod()), float(np.log(abs(values)).sum())) if values.all() else (0.0, -np.inf)


def _require_finite(shift: float) -> None:
    if not np.isfinite(shift):
        raise OptionError(f"--shift must be a finite number, not {shift}")


def _parity(permutation: np.ndarray) -> int:
    from scipy.sparse.csgraph import connected_components

    n = len(permutation)
    cycles, _ = connected_components(sp.csr_array((np.ones(n), permutation, np.arange(n + 1)), (n, n)))
    return -1 if (n - cycles) % 2 else 1
