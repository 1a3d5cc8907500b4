"""The likelihood of a Gaussian process on small groups of points, taken as independent, and its gradient."""

from typing import NamedTuple

import numpy as np

from mmfcli.matrices.kernels.functions import Radial, squared_distances
from mmfcli.runtime.arrays import TINY, Floats, Ints
from mmfcli.runtime.cholesky import whitening
from mmfcli.solvers.kernels.shifted import LEAST_SHIFT

# A kernel's slope comes from a relative step of this size in r², so that each formula is written only once.
STEP = 1e-6


class Loss(NamedTuple):
    """Twice the negative log-likelihood, but for a constant. The gradient is by the logarithms of the parameters."""

    value: float
    gradient: Floats


def loss_of(kind: str, x: Floats, y: Floats, groups: Ints, logs: Floats) -> Loss:
    """For groups of one size, one a line. `logs` are those of each bandwidth, the variance and the noise."""
    *widths, variance, noise = np.exp(logs)
    noise = max(noise, LEAST_SHIFT * variance)
    points = x[groups] / widths
    points -= points.mean(axis=1, keepdims=True)
    squares = np.stack([squared_distances(group, group) for group in points])
    function = Radial(kind, 1.0)
    kernel = function.of_squares(squares.copy())
    slopes = (function.of_squares(squares * (1 + STEP)) - kernel) / (STEP * squares + TINY)

    w = whitening(variance * kernel + noise * np.eye(groups.shape[1]))
    whitened = w @ y[groups, None]
    weights = w.mT @ whitened
    value = np.square(whitened).sum() - 2 * np.log(w.diagonal(axis1=1, axis2=2)).sum()

    by_entry = w.mT @ w - weights * weights.mT
    by_square = by_entry * slopes
    spreads = 2 * points * (points * by_square.sum(axis=2, keepdims=True) - by_square @ points)
    by_widths = -2 * variance * spreads.sum(axis=(0, 1))
    by_variance = variance * np.vdot(by_entry, kernel)
    by_noise = noise * by_entry.trace(axis1=1, axis2=2).sum()
    return Loss(float(value), np.array([*by_widths, by_variance, by_noise]))
