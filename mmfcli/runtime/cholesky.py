"""Solving with Cholesky factors in ways that let other threads run, as SciPy's solvers do not."""

import numpy as np

from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.jit import compiled

# A matrix of more rows than this is inverted in halves.
LARGEST_WHOLE = 24


def whitening(a: Floats) -> Floats:
    """The lower triangular W with `W A Wᵀ = I`, of a matrix or of each in a stack.

    Raises `LinAlgError` unless A is positive definite.
    """
    w = np.linalg.cholesky(a).astype(np.float64, copy=False)
    _invert(w)
    return w


def _invert(lower: Floats) -> None:
    if lower.shape[-1] <= LARGEST_WHOLE:
        lower[...] = np.linalg.inv(lower.mT).mT  # an upper triangle needs no pivoting, and so keeps its zeros
        return
    half = lower.shape[-1] // 2
    top = lower[..., :half, :half]
    bottom = lower[..., half:, half:]
    _invert(top)
    _invert(bottom)
    lower[..., half:, :half] = bottom @ (-lower[..., half:, :half] @ top)


@compiled
def back_substitute(upper: Floats, x: Floats) -> None:
    """Overwrite x with `upper⁻¹ x`."""
    for i in range(len(x) - 1, -1, -1):
        for later in range(i + 1, len(x)):
            share = upper[i, later]
            for c in range(x.shape[1]):
                x[i, c] -= share * x[later, c]
        scale = 1 / upper[i, i]
        for c in range(x.shape[1]):
            x[i, c] *= scale
