"""A Gaussian process that has been conditioned on its training points."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmfcli.options import RADIAL_KERNELS
from mmfcli.regression.variances import BATCH, Exact, FromNeighbours
from mmfcli.runtime.arrays import TINY, Floats, strips
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import blas_threads, each, workers
from mmfcli.solvers.kernels.shifted import Shifted, entries_with, function_of
from mmfcli.solvers.kernels.system import LARGEST_FORMED, LEAST_ACCURACY

# The noise that is solved with is at least this share of the variance: the first figure if the kernel is formed.
JITTER_IF_FORMED = 1e-10
JITTER = 1e-8
# Summing the kernel may move a mean by about this share of the noise's deviation.
MEAN_ERROR = 1e-3
# A new point is brought in to this many bandwidths from the centre, which is as good as infinity.
FARTHEST = 1e17
# Progress is told after this many new points.
TOLD_POINTS = 4096

# A column is known by its name, or else by its number from 1.
Label = str | int


def jitter_for(n: int) -> float:
    return JITTER_IF_FORMED if n <= LARGEST_FORMED else JITTER


class Prior(NamedTuple):
    """`y = mean + f(x) + e`. f has the covariance `variance · kernel`, and e the variance `noise`."""

    kind: str
    bandwidth: list[float]
    variance: float
    noise: float
    mean: float

    def shift_for(self, n: int) -> float:
        return max(self.noise / self.variance, jitter_for(n))


class Columns(NamedTuple):
    """Of the training table."""

    features: list[Label]
    target: Label
    width: int  # with those that were left out


class Convergence(NamedTuple):
    """The means are exact for targets that differ from the given ones by at most `residual`."""

    residual: float
    iterations: int
    preconditioner: str  # "cholesky", "mmf", "low-rank", "vecchia", or "none" if there is no variance


@dataclass(frozen=True, eq=False)
class Model:
    """The mean at x is `prior.mean + kernel(x, points) @ weights`. All is in the table's own units."""

    prior: Prior
    columns: Columns
    convergence: Convergence
    points: Floats = field(repr=False)
    targets: Floats = field(repr=False)
    weights: Floats = field(repr=False)

    @property
    def has_exact_deviations(self) -> bool:
        return len(self.points) <= LARGEST_FORMED or not self.prior.variance

    def mean_at(self, points: Floats) -> Floats:
        """For finite points, one a row, with the features in their sequence."""
        if not self.prior.variance:
            return np.full(len(points), self.prior.mean)
        with workers(), blas_threads(1):
            return self.prior.mean + self._sums_at(self._in_bandwidths(points))

    def std_at(self, points: Floats, progress: Progress = silent) -> Floats:
        """Of a new observation, so it includes the noise."""
        shares = np.zeros(len(points))
        if self.prior.variance:
            new = self._in_bandwidths(points)
            with workers(), blas_threads(1):
                for rows in strips(len(new), TOLD_POINTS):
                    progress("Finding the deviations", rows.start / len(new))
                    shares[rows] = self._variance_shares(new[rows])
        return np.sqrt(self.prior.variance * shares + self.prior.noise)

    @cached_property
    def _kernel(self) -> Shifted:
        return shifted_kernel(self.prior, self.points)

    @cached_property
    def _variance_shares(self) -> Exact | FromNeighbours:
        return Exact(self._kernel) if self.has_exact_deviations else FromNeighbours(self._kernel)

    def _in_bandwidths(self, points: Floats) -> Floats:
        return np.clip(in_bandwidths(points, self.points, self.prior), -FARTHEST, FARTHEST)

    def _sums_at(self, new: Floats) -> Floats:
        if len(self.points) <= LARGEST_FORMED:
            kernel = self._kernel
            sums = each(lambda rows: entries_with(kernel, new[rows]) @ self.weights, strips(len(new), BATCH))
            return np.concatenate(sums)
        from mmfcli.matrices.kernels.products import Product

        allowed = MEAN_ERROR * (self._kernel.shift * self.prior.variance) ** 0.5
        accuracy = min(allowed / (float(np.linalg.norm(self.weights)) + TINY), LEAST_ACCURACY)
        return Product(function_of(self._kernel), self._kernel.points, new, accuracy)(self.weights)


def shifted_kernel(prior: Prior, points: Floats) -> Shifted:
    return Shifted(RADIAL_KERNELS.index(prior.kind), in_bandwidths(points, points, prior), prior.shift_for(len(points)))


def in_bandwidths(points: Floats, training: Floats, prior: Prior) -> Floats:
    """From the training points' centre, around which distances keep the most digits."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray((points - np.median(training, axis=0)) / prior.bandwidth)
