"""From points and targets to a model: fit the parameters that are not given, and solve for the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np

from mmfcli.errors import MMFError, OptionError, option
from mmfcli.matrices.kernels.kernel import checked_bandwidth
from mmfcli.options import MOST_KERNEL_ITERATIONS, RADIAL_KERNELS, REGRESSION_TOL, integer, one_of
from mmfcli.regression.fitting import MATERN_KERNELS, fitted
from mmfcli.regression.model import Columns, Convergence, Model, Prior, jitter_for, shifted_kernel
from mmfcli.runtime.arrays import TINY, Floats
from mmfcli.runtime.progress import Progress
from mmfcli.runtime.threads import blas_threads
from mmfcli.solvers.kernels.system import KernelSystem

# The bandwidth that is fitted to a constant column, which then has no effect.
NO_EFFECT = 1e100
# The largest entry of a residual is about this many times a typical one.
PEAK_OVER_TYPICAL = 5
# Points may be this many bandwidths from their centre.
WIDEST_CLOUD = 1e15
# A column's spread must be in this range, in which its squares are floats.
SPREADS = (1e-140, 1e140)


@dataclass
class Settings:
    """What `mmfcli.regress` documents. None leaves a parameter to the fit."""

    kind: str | None = None
    bandwidth: float | Sequence[float] | None = None
    variance: float | None = None
    noise: float | None = None
    tol: float = REGRESSION_TOL
    max_iterations: int = MOST_KERNEL_ITERATIONS
    seed: int = 0

    def __post_init__(self) -> None:
        if self.kind is not None:
            one_of("kind", self.kind, RADIAL_KERNELS)
        for keyword, value in (("variance", self.variance), ("noise", self.noise)):
            if value is not None and not 0 <= value < np.inf:
                raise OptionError(f"{option(keyword)} must be a finite number of at least 0, not {value}")
        if not 0 < self.tol <= 1:
            raise OptionError(f"{option('tol')} must be above 0 and at most 1, not {self.tol}")
        self.max_iterations = integer("max_iterations", self.max_iterations, 1)
        self.seed = integer("seed", self.seed, 0)


def prior_for(x: Floats, y: Floats, settings: Settings, progress: Progress) -> Prior:
    """The fit sees standardized columns, and none that is constant."""
    spreads = np.array([_spread(column) for column in x.T])
    scale = _spread(y)
    varies = spreads > 0
    given = checked_bandwidth(settings.bandwidth, x.shape[1])
    bandwidth = np.where(varies, spreads, NO_EFFECT) if given is None else np.broadcast_to(given, len(spreads)).copy()
    kind, variance, noise = settings.kind, settings.variance, settings.noise
    if not scale:
        return Prior(kind or MATERN_KERNELS[0], bandwidth.tolist(), variance or 0.0, noise or 0.0, mean_of(y))
    if not varies.any() or variance == 0:
        noise = scale**2 if noise is None else noise
        return Prior(kind or MATERN_KERNELS[0], bandwidth.tolist(), variance or 0.0, noise, mean_of(y))

    if kind is None or given is None or variance is None or noise is None:
        widths = np.full(varies.sum(), np.nan) if given is None else bandwidth[varies] / spreads[varies]
        known = np.append(widths, np.array([variance, noise], float) / scale**2)
        features = (x - x[0])[:, varies] / spreads[varies]
        with blas_threads(1):
            found = fitted(features, (y - y.mean()) / scale, kind, known, settings.seed, progress)
        if given is None:
            bandwidth[varies] = found.bandwidths * spreads[varies]
        kind = found.kind
        variance = found.variance * scale**2 if variance is None else variance
        noise = max(found.noise * scale**2, jitter_for(len(y)) * variance) if noise is None else noise
    return Prior(kind, bandwidth.tolist(), float(variance), float(noise), mean_of(y))


def mean_of(y: Floats) -> float:
    """Exactly their value, if they are all one."""
    return float(y[0] + (y - y[0]).mean())


def _spread(column: Floats) -> float:
    """The standard deviation, and exactly zero for a constant."""
    with np.errstate(over="ignore"):
        extent = column.max() - column.min()
    if extent and not SPREADS[0] < extent < SPREADS[1]:
        raise MMFError(f"a column varies by {extent:.3g}, whose square is no float; give it another unit")
    return float((column - column[0]).std())


def trained(x: Floats, y: Floats, columns: Columns, prior: Prior, settings: Settings, progress: Progress) -> Model:
    centred = y - prior.mean
    if not prior.variance or not centred.any():
        return Model(prior, columns, Convergence(0.0, 0, "none"), x, y, np.zeros(len(y)))
    kernel = shifted_kernel(prior, x)
    if not abs(kernel.points).max() < WIDEST_CLOUD:
        raise MMFError(f"the points are over {WIDEST_CLOUD:g} bandwidths apart; raise {option('bandwidth')}")
    allowed = settings.tol * (kernel.shift * prior.variance) ** 0.5
    start = max(abs(centred).max() / allowed, 2)

    def watch(size: float) -> None:
        progress("Solving", min(1.0, max(0.0, 1 - log(size + TINY) / log(start))))

    progress("Building the preconditioner", 0)
    with blas_threads(1):
        system = KernelSystem(kernel, allowed / PEAK_OVER_TYPICAL / centred.std())
        solved = system.solve(centred, lambda residual: abs(residual).max() / allowed, settings.max_iterations, watch)
    residual = float(abs(solved.residual).max())
    if not solved.converged:
        more = f"{option('max_iterations')}, " if solved.iterations >= settings.max_iterations else ""
        raise MMFError(
            f"did not converge: a residual is {residual:.3g} after {solved.iterations:,} iterations, where "
            f"{allowed:.3g} is allowed; raise {more}{option('noise')} (now {prior.noise:.3g}) or {option('tol')}"
        )
    return Model(prior, columns, Convergence(residual, solved.iterations, system.preconditioner.name), x, y, solved.x)
