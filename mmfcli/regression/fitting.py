"""Fitting a Gaussian process's parameters by the likelihood of groups of points, at every scale."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mmfcli.regression.likelihood import loss_of
from mmfcli.runtime.arrays import Flags, Floats, Ints, squared_rows, strips
from mmfcli.runtime.progress import Progress
from mmfcli.runtime.threads import each

# The kernels among which the fit chooses.
MATERN_KERNELS = ("matern32", "exponential", "matern52")

# The figures here are measured by the benchmark `regression`.
# Up to this many points are one group, whose likelihood is exact.
LARGEST_WHOLE = 600
# Otherwise there are at most this many groups of the second size, and no more than hold each point so many times.
MOST_GROUPS = 192
GROUP_SIZE = 128
MOST_COVERINGS = 3
# This share of them are the points nearest to one. The others are so within ever sparser samples.
LOCAL_SHARE = 0.6
# A first fit has at most this many groups. It chooses the kernel, and the distances by which the groups are drawn.
FIRST_GROUPS = 24
# Repeated rows are taken for copies, unless this share of the repeated points have differing targets, or there are
# only the second figure of different targets.
DIFFERING_SHARE = 0.5
FEW_TARGETS = 20
# A job has this many groups.
BATCH = 4
# A fit ends when a step gains less than this much a point, or after this many evaluations.
FIRST_GAIN = 1e-3
FINAL_GAIN = 3e-6
MOST_EVALUATIONS = 60

# With standardized columns: the bandwidths that are tried as a start, in units of √d, and the first noise.
STARTS = (2.0, 0.5, 0.12, 0.03, 0.008)
FIRST_NOISE = 0.05
# The logarithms of a bandwidth, the variance and the noise stay within these bounds.
BANDWIDTH_BOUNDS = (np.log(1e-6), np.log(1e4))
VARIANCE_BOUNDS = (np.log(1e-6), np.log(1e3))
NOISE_BOUNDS = (np.log(1e-8), np.log(10))
# Where the data say little, a normal prior with this deviation keeps each logarithm near its usual value.
PRIOR_SPREAD = 3.0
# Groups cannot tell a small noise from none, and too little is the worse fault: intervals are too narrow, and the
# solve is slow. So the fit gives up this much a point for each factor of e in the noise.
NOISE_LEAN = 0.005


class Parameters(NamedTuple):
    kind: str
    bandwidths: Floats
    variance: float
    noise: float


def fitted(x: Floats, y: Floats, kind: str | None, given: Floats, seed: int, progress: Progress) -> Parameters:
    """For standardized columns. `given` has each bandwidth, the variance and the noise, or NaN to fit it."""
    rng = np.random.default_rng(seed)
    x, y = _without_copies(x, y, rng)
    dimensions = x.shape[1]
    usual = np.log([*[dimensions**0.5] * dimensions, 1, FIRST_NOISE])
    is_free = np.isnan(given)
    logs = np.where(is_free, usual, np.log(np.maximum(given, np.finfo(float).tiny)))
    first = _Problem(x, y, _groups(x / np.exp(logs[:-2]), FIRST_GROUPS, rng), is_free, usual)

    kinds = (kind,) if kind else MATERN_KERNELS
    widening = np.append(is_free[:-2], [False, False])
    logs = min((logs + widening * np.log(start) for start in STARTS), key=lambda logs: first.loss(logs, kinds[0])[0])
    trials = []
    for done, candidate in enumerate(kinds):
        progress("Fitting", done / (len(kinds) + 1))
        trials.append((*first.minimized(logs, candidate, FIRST_GAIN), candidate))
        logs = trials[0][1]
    _, logs, kind = min(trials, key=lambda trial: trial[0])

    progress("Fitting", len(kinds) / (len(kinds) + 1))
    final = replace(first, groups=_groups(x / np.exp(logs[:-2]), MOST_GROUPS, rng))
    *bandwidths, variance, noise = np.exp(final.minimized(logs, kind, FINAL_GAIN)[1])
    return Parameters(kind, np.array(bandwidths), float(variance), float(noise))


@dataclass(frozen=True)
class _Problem:
    x: Floats
    y: Floats
    groups: Ints
    is_free: Flags
    usual: Floats

    def loss(self, logs: Floats, kind: str) -> tuple[float, Floats]:
        """A point's share of it, with the prior; and its gradient."""
        losses = each(
            lambda batch: loss_of(kind, self.x, self.y, self.groups[batch], logs), strips(len(self.groups), BATCH)
        )
        unusual = np.where(self.is_free, logs - self.usual, 0) / PRIOR_SPREAD
        value = sum(loss.value for loss in losses) + unusual @ unusual
        gradient = sum(loss.gradient for loss in losses) + 2 * unusual / PRIOR_SPREAD
        lean = NOISE_LEAN * self.groups.size if self.is_free[-1] and len(self.groups) > 1 else 0
        gradient[-1] -= lean
        return (value - lean * logs[-1]) / self.groups.size, gradient / self.groups.size

    def minimized(self, start: Floats, kind: str, gain: float) -> tuple[float, Floats]:
        from scipy.optimize import minimize

        def with_free(free: Floats) -> Floats:
            logs = start.copy()
            logs[self.is_free] = free
            return logs

        def objective(free: Floats) -> tuple[float, Floats]:
            value, gradient = self.loss(with_free(free), kind)
            return value, gradient[self.is_free]

        if not self.is_free.any():
            return self.loss(start, kind)[0], start
        bounds: Any = np.array([*[BANDWIDTH_BOUNDS] * self.x.shape[1], VARIANCE_BOUNDS, NOISE_BOUNDS])[self.is_free]
        limits: Any = {"ftol": gain, "maxfun": MOST_EVALUATIONS}
        found = minimize(objective, start[self.is_free], method="L-BFGS-B", jac=True, bounds=bounds, options=limits)
        return float(found.fun), with_free(found.x)


def _without_copies(x: Floats, y: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A row that is there twice, target and all, would be proof of no noise; unless targets often agree by chance."""
    points = x @ rng.standard_normal(x.shape[1])
    rows = np.unique(points + y, return_index=True)[1]
    visits = np.unique(points, return_counts=True)[1]
    differing = len(rows) - len(visits)
    if differing > DIFFERING_SHARE * np.count_nonzero(visits > 1) or len(np.unique(y)) <= FEW_TARGETS:
        rows = np.arange(len(y))
    return x[rows], y[rows]


def _groups(points: Floats, count: int, rng: np.random.Generator) -> Ints:
    n = len(points)
    if n <= LARGEST_WHOLE:
        return np.arange(n)[None]
    count = min(count, MOST_COVERINGS * n // GROUP_SIZE)
    shuffled = rng.permutation(n)
    points = points[shuffled]
    sparseness = np.maximum(((np.arange(count) + 0.5) / count - LOCAL_SHARE) / (1 - LOCAL_SHARE), 0)
    sizes = (n * (GROUP_SIZE / n) ** sparseness).astype(int)
    starts = rng.integers(n - sizes + 1)
    centres = starts + rng.integers(sizes)

    def group(number: int) -> Ints:
        pool = points[starts[number] : starts[number] + sizes[number]]
        squares = squared_rows(pool - points[centres[number]])
        return shuffled[starts[number] + np.argpartition(squares, GROUP_SIZE - 1)[:GROUP_SIZE]]

    return np.array(each(group, range(count)))
