"""Conjugate gradients on the true kernel, corrected until the true residual is small."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mmfcli.matrices.kernels.formulas import entries_among
from mmfcli.runtime.arrays import TINY, Floats
from mmfcli.solvers import krylov
from mmfcli.solvers.kernels.preconditioners import by_cholesky, preconditioner_for
from mmfcli.solvers.kernels.shifted import Shifted, function_of

# A kernel of up to this many points is formed and factored. Benchmark: regression.
LARGEST_FORMED = 3000
# Each entry of the product is at least this accurate.
LEAST_ACCURACY = 1e-7
# Single precision serves where the shift is this many times the error that it is expected to make.
SINGLE_MARGIN = 3
# A pass aims this far below the tolerance. It is slow if it leaves more than the second share of the residual.
AIM = 0.8
SLOW_PASS = 0.3
# A residual at the limit of rounding is accepted if it is below this share of the right-hand side.
SETTLED = 1e-4


class Solved(NamedTuple):
    x: Floats
    residual: Floats
    converged: bool  # to the tolerance, or as far as rounding allows
    iterations: int


class KernelSystem:
    """`reduction` is about the share of a right-hand side that may be left as the residual."""

    def __init__(self, kernel: Shifted, reduction: float) -> None:
        n = len(kernel.points)
        self.shift = kernel.shift
        self._is_rough = False
        self._times: Callable[[Floats, bool], Floats]
        if n <= LARGEST_FORMED:
            block = entries_among(kernel.formula, 1.0, kernel.points, np.arange(n), np.arange(n))
            self._times = lambda x, rough: block @ x
            self.preconditioner = by_cholesky(block, kernel.shift)
            return
        from mmfcli.matrices.kernels.products import Product

        accuracy = min(reduction * kernel.shift / n**0.5, LEAST_ACCURACY)
        self._times = product = Product(function_of(kernel), kernel.points, accuracy=accuracy)
        self.preconditioner = preconditioner_for(kernel, product.entries)
        single_error = np.finfo(np.float32).epsneg * (1 + abs(kernel.points).max()) * n**0.5
        self._is_rough = kernel.shift > SINGLE_MARGIN * single_error

    def times(self, x: Floats, rough: bool = False) -> Floats:
        if not rough:
            return self._times(x, False) + self.shift * x
        scale = abs(x).max(axis=0) + TINY  # single precision has little range
        return scale * self._times(x / scale, True) + self.shift * x

    def _precondition(self, residual: Floats) -> Floats:
        if residual.ndim == 1:
            return self.preconditioner.apply(residual)
        return np.column_stack([self.preconditioner.apply(column.copy()) for column in residual.T])

    def solve(self, b: Floats, size: Callable[[Floats], float], limit: int, watch: Callable[[float], None]) -> Solved:
        """For a vector or `LANES` columns, until the residual has a `size` of at most 1. `watch` is told each one."""
        iterations = 0

        def done(residual: Floats) -> bool:
            nonlocal iterations
            iterations += 1
            watch(reached := size(residual))
            return not AIM < reached < np.inf or iterations >= limit

        x = np.zeros(b.shape)
        residual = b
        while size(residual) > 1 and iterations < limit:
            times = partial(self.times, rough=self._is_rough)
            try:
                correction = krylov.conjugate_gradients(times, self._precondition, residual, done)
            except krylov.NotDefinite as found:
                correction = found.x
            left = b - self.times(x + correction)
            is_slow = not size(left) <= max(SLOW_PASS * size(residual), 1)
            if size(left) < size(residual):
                x = x + correction
                residual = left
            if is_slow and not self._is_rough:
                break
            self._is_rough &= not is_slow
        return Solved(x, residual, size(residual) <= 1 or self._is_rounding(size, x, residual, b), iterations)

    def _is_rounding(self, size: Callable[[Floats], float], x: Floats, residual: Floats, b: Floats) -> bool:
        """Without a shift, the system may be singular, and a huge x would pass."""
        return self.shift > 0 and size(residual) <= min(size(krylov.ROUNDING * self.times(abs(x))), SETTLED * size(b))
