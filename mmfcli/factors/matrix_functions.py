"""Functions of `H + shift · I`: its inverse, its square roots and its determinant."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import norm

from mmfcli.errors import MMFError, option
from mmfcli.options import require_finite_option
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Array, Flags, Floats, Ints, as_dense

if TYPE_CHECKING:
    from scipy.sparse.linalg import SuperLU

# Eigenvalues below this share of the largest are rounding.
ZERO = 1e-14
# A semidefinite matrix, once rounded, has eigenvalues down to minus this many times its precision and norm.
ROUNDED_DEFINITE = 4
# A sparse core is diagonalized up to the first size, and only for square roots up to the second.
QUICK_CORE = 1000
LARGEST_CORE = 10_000
# Elimination prefers a pivot on the diagonal down to this share of its column, which keeps the factors sparse.
DIAGONAL_PIVOT = 0.01
INVERSE_ITERATIONS = 3
# The least eigenvalue of a core that is not diagonalized is found to this share.
LEAST_SIZE_TOL = 0.01


class Diagonalized(NamedTuple):
    """A function of H: a weight for each wavelet, and what it does to the core's rows."""

    weights: Floats
    on_core: Callable[[Floats], Floats]


@dataclass
class Spectrum:
    """H's eigenvalues are the wavelets' diagonal entries and those of the core. `precision` is the input's."""

    diagonal: Floats
    is_wavelet: Flags
    core: Array
    precision: float
    _latest: "Shifted | None" = None

    @cached_property
    def core_eigenpairs(self) -> tuple[Floats, Floats]:
        size = self.core.shape[0]
        if size > LARGEST_CORE:
            raise MMFError(
                f"this takes a core of at most {LARGEST_CORE:,} rows, not {size:,}; "
                f"factorize with a smaller {option('core')}"
            )
        memory.require(4 * 8 * size * size, "diagonalizing the core")
        return np.linalg.eigh(as_dense(self.core))

    def at(self, shift: float) -> "Shifted":
        """The latest is kept, so that a run of calls with one shift factors the core once."""
        require_finite_option("shift", shift)
        latest = self._latest
        if latest is None or latest.shift != shift:
            self._latest = latest = Shifted(self, shift)
        return latest

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_latest": None}  # LU factors cannot be pickled


class Shifted:
    """`H + shift · I`. A large core is factored by elimination, and any other diagonalized."""

    def __init__(self, spectrum: Spectrum, shift: float) -> None:
        self.spectrum = spectrum
        self.shift = shift
        core = spectrum.core
        self._by_elimination = core.shape[0] > (LARGEST_CORE if isinstance(core, np.ndarray) else QUICK_CORE)

    @cached_property
    def inverse(self) -> Diagonalized:
        if not self._by_elimination:
            return self._power(-1, self._with_wavelets(self._core_values))
        values = self._with_wavelets(self._pivots)
        if self._lu is None or not values.all():
            raise self._singular()
        return Diagonalized(self._weights(1 / values), self._lu.solve)

    def root(self, exponent: float) -> Diagonalized:
        """To the power ½ or −½."""
        values = self._with_wavelets(self._core_values, keep_tiny=exponent > 0)
        values[(values < 0) & (values > -ROUNDED_DEFINITE * self.spectrum.precision * norm(values))] = 0
        if values.min() < 0:
            raise MMFError(
                f"the approximation is indefinite, so it has no square root; its least eigenvalue is "
                f"{values.min() - self.shift:.6g}, and {option('shift')} must outweigh that"
            )
        return self._power(exponent, values)

    def slogdet(self) -> tuple[float, float]:
        values = self._with_wavelets(self._pivots if self._by_elimination else self._core_values)
        if not values.all():
            return 0.0, -np.inf
        return float(np.sign(values).prod()), float(np.log(abs(values)).sum())

    def least_size(self) -> float:
        """The least absolute value among the eigenvalues."""
        from scipy.sparse.linalg import LinearOperator, eigsh

        if not self._by_elimination:
            return float(abs(self._with_wavelets(self._core_values)).min())
        if self._lu is None:
            return 0.0
        size = self.spectrum.core.shape[0]
        inverse = LinearOperator((size, size), self._lu.solve, dtype=float)
        start = np.random.default_rng(0).standard_normal((size,))
        largest = abs(eigsh(inverse, 1, v0=start, tol=LEAST_SIZE_TOL, return_eigenvectors=False))
        return float(abs(self._with_wavelets((1 - LEAST_SIZE_TOL) / largest)).min())

    @property
    def _core_values(self) -> Floats:
        return self.spectrum.core_eigenpairs[0] + self.shift

    def _with_wavelets(self, core_values: Floats, keep_tiny: bool = False) -> Floats:
        """The wavelets' shifted values, then the core's, with rounding set to zero."""
        values = np.append(self.spectrum.diagonal[self.spectrum.is_wavelet] + self.shift, core_values)
        real = abs(values) > ZERO * max(abs(values).max(), abs(self.shift))
        if keep_tiny:
            real |= values > 0
        return np.where(real, values, 0)

    def _weights(self, values: Floats) -> Floats:
        """The wavelets' values, which come first, each in its own row."""
        is_wavelet = self.spectrum.is_wavelet
        weights = np.zeros(len(is_wavelet))
        weights[is_wavelet] = values[: is_wavelet.sum()]
        return weights

    def _power(self, exponent: float, values: Floats) -> Diagonalized:
        if exponent < 0 and not values.all():
            raise self._singular()
        powers = values**exponent
        vectors = self.spectrum.core_eigenpairs[1]
        on_core = powers[-len(vectors) :]
        return Diagonalized(self._weights(powers), lambda x: vectors @ (on_core * (x.T @ vectors)).T)

    def _singular(self) -> MMFError:
        where = " at this shift" if self.shift else ""
        return MMFError(
            f"the approximation is singular{where}, so it has no inverse; {option('shift')} adds a multiple of I"
        )

    @cached_property
    def _lu(self) -> "SuperLU | None":
        """Sparse LU factors of the shifted core, or None if it is singular."""
        from scipy.sparse.linalg import splu

        size = self.spectrum.core.shape[0]
        shifted = sp.csc_array(self.spectrum.core) + self.shift * sp.eye_array(size, format="csc")
        try:
            lu = splu(shifted, "MMD_AT_PLUS_A", DIAGONAL_PIVOT, options={"SymmetricMode": True})
        except RuntimeError:  # exactly singular
            return None
        # Pivots carry too much rounding to show a null vector, but inverse iteration finds it.
        probe = np.random.default_rng(0).standard_normal((size,))
        for _ in range(INVERSE_ITERATIONS):
            probe = lu.solve(probe / norm(probe, check_finite=False))
        return lu if norm(probe, check_finite=False) * ZERO * abs(shifted).max() < 1 else None

    @cached_property
    def _pivots(self) -> Floats:
        """Values whose product is the shifted core's determinant."""
        if self._lu is None:
            return np.zeros(self.spectrum.core.shape[0])
        pivots = self._lu.U.diagonal()
        pivots[0] *= _parity(self._lu.perm_r) * _parity(self._lu.perm_c)
        return pivots


def _parity(permutation: Ints) -> int:
    from scipy.sparse.csgraph import connected_components

    n = len(permutation)
    cycles, _ = connected_components(sp.csr_array((np.ones(n), permutation, np.arange(n + 1)), (n, n)))
    return -1 if (n - cycles) % 2 else 1
