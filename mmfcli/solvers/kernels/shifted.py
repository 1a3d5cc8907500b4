"""The matrix `K + shift · I`, and what a few neighbours tell about a point under it."""

from typing import NamedTuple

import numpy as np

from mmfcli.matrices.kernels.formulas import entries_among
from mmfcli.matrices.kernels.functions import Radial, squared_distances
from mmfcli.matrices.kernels.nearest import Nearest
from mmfcli.options import RADIAL_KERNELS
from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.cholesky import whitening
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each

# Whatever is factored is shifted by this much at least, so that rounding cannot make it indefinite.
LEAST_SHIFT = 1e-11
# A kernel is judged at this many points, each from this many of its neighbours. Benchmark: regression.
JUDGED_POINTS = 24
JUDGED_NEIGHBOURS = 256


class Shifted(NamedTuple):
    """Distances between the points are in bandwidths."""

    formula: int
    points: Floats
    shift: float


@compiled
def factor_among(kernel: Shifted, rows: Ints, shifts: Floats) -> Floats:
    """The upper Cholesky factor of the kernel of these points, with these shifts on its diagonal."""
    block = entries_among(kernel.formula, 1.0, kernel.points, rows, rows)
    for i in range(len(rows)):
        block[i, i] += max(shifts[i], LEAST_SHIFT)
    return np.asarray(np.linalg.cholesky(block), np.float64).T


class Screening(NamedTuple):
    """How well near points hide far ones."""

    roughness: float  # the variance that a point's neighbours would leave were there no shift, over the shift
    farther_gain: float  # the share of a point's variance that the farther half of its neighbours removes


def screening_of(kernel: Shifted) -> Screening:
    n = len(kernel.points)
    judged = np.random.default_rng(0).choice(n, JUDGED_POINTS)
    neighbours = Nearest(kernel.points).to(kernel.points[judged], JUDGED_NEIGHBOURS + 1)

    def variances(nearest_first: Ints) -> tuple[float, float, float]:
        """Without the shift; with it, from the nearer half; and from all."""
        rows = np.roll(nearest_first, -1)
        exact = factor_among(kernel, rows, np.zeros(len(rows)))[-1, -1] ** 2
        squares = factor_among(kernel, rows, np.full(len(rows), kernel.shift))[:, -1] ** 2
        return exact, squares[len(rows) // 2 :].sum(), squares[-1]

    exact, from_half, from_all = np.transpose(each(variances, neighbours))
    roughness = np.median(exact) / max(kernel.shift, LEAST_SHIFT)
    return Screening(float(roughness), float(1 - np.median(from_all / from_half)))


def function_of(kernel: Shifted) -> Radial:
    return Radial(RADIAL_KERNELS[kernel.formula], 1.0)


def entries_with(kernel: Shifted, new: Floats) -> Floats:
    """One line for each of these other points."""
    return function_of(kernel).of_squares(squared_distances(new, kernel.points))


def shifted_whitening(block: Floats, shift: float) -> Floats:
    return whitening(block + max(shift, LEAST_SHIFT) * np.eye(len(block)))
