"""The public function: a table of points in, predictions and their scores out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mmfcli.errors import OptionError, option
from mmfcli.formats.selection import listing
from mmfcli.matrices.conversion import MatrixLike, as_matrix
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.vectors import ByNode, ids_or_numbers
from mmfcli.options import MOST_KERNEL_ITERATIONS, REGRESSION_TOL
from mmfcli.regression.columns import are_names, matched, new_table, split_off
from mmfcli.regression.model import Label, Model, jitter_for
from mmfcli.regression.training import NO_EFFECT, Settings, mean_of, prior_for, trained
from mmfcli.runtime.arrays import Flags, Floats, Ids
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import workers

# 95% of a normal distribution is within this many deviations.
INTERVAL = 1.959964
# A target is an outlier if it is this many times as far from the median as the second share of them are.
OUTLYING = 10
BULK = 0.98


class Scores(NamedTuple):
    rows: int
    rmse: float
    mae: float
    coverage: float  # the share of the targets within their 95% intervals


@dataclass(frozen=True)
class Predictions(ByNode):
    """`std` is that of a new observation, so it includes the noise. `actual` is NaN where a target is unknown."""

    mean: Floats = field(repr=False)
    std: Floats = field(repr=False)
    points: Floats = field(repr=False)
    actual: Floats | None = field(repr=False)

    @property
    def scores(self) -> Scores | None:
        if self.actual is None or not (is_known := np.isfinite(self.actual)).any():
            return None
        errors = abs(self.mean - self.actual)[is_known]
        coverage = np.mean(errors <= INTERVAL * self.std[is_known])
        return Scores(len(errors), float(np.sqrt(np.mean(errors**2))), float(errors.mean()), float(coverage))

    def by_node(self) -> dict[Any, Any]:
        """Each row's mean and deviation."""
        return self._by_node(np.column_stack([self.mean, self.std]))


@dataclass(frozen=True)
class Regression:
    model: Model
    new: Predictions | None = None  # at the new points
    held_out: Predictions | None = None  # from a model that did not see those rows
    matched_by: str | None = None  # the new points' columns: by "name" or by "position"

    @property
    def notes(self) -> list[str]:
        """What a user should know before relying on it."""
        model = self.model
        notes = []
        if self.matched_by == "position" and are_names(model.columns.features):
            notes.append(f"The new points have no header, so they were taken as {listing(model.columns.features)}.")
        widths = zip(model.columns.features, model.prior.bandwidth, strict=True)
        if constant := [label for label, width in widths if width == NO_EFFECT]:
            notes.append(f"Column {listing(constant)} is constant in the training rows, and has no effect.")
        if model.prior.noise < (least := jitter_for(len(model.points)) * model.prior.variance):
            notes.append(f"To keep the kernel definite, it was solved with a noise of {least:.3g}.")
        distances = abs(model.targets - np.median(model.targets))
        if distances.max() > OUTLYING * np.quantile(distances, BULK, method="lower") > 0:
            row = int(distances.argmax())
            notes.append(
                f"The target in row {row + 1:,}, {model.targets[row]:.6g}, is far from all others. "
                "If it is a mistake or a code for a missing value, remove it: it sways the fit."
            )
        return notes


def regress(
    train: MatrixLike | Model,
    target: Label | None = None,
    at: MatrixLike | None = None,
    *,
    kind: str | None = None,
    bandwidth: float | Sequence[float] | None = None,
    variance: float | None = None,
    noise: float | None = None,
    holdout: float | None = None,
    tol: float = REGRESSION_TOL,
    max_iterations: int = MOST_KERNEL_ITERATIONS,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Regression:
    """Gaussian process regression: `y = mean(y) + f(x) + e`. Parameters are in the table's own units, and those that
    are not given are fitted. Raises `MMFError` if the solve does not converge.

    Args:
        train: a table with one point a row, in any form that `as_matrix` takes; or an earlier result's `model`.
        target: its column to predict, by name, or if it has no names by number from 1. All others are features.
        at: a table of new points. Columns are matched by name. If it has the target too, the predictions are scored.
        kind: the kernel: "exponential", "matern32", "matern52" or "rbf". By default the likeliest of the first three.
        bandwidth: one, or one for each feature.
        variance: of f.
        noise: the variance of e.
        holdout: score on this share of the rows, which the fit does not see. The model is then solved with all rows.
        tol: the means are exact for targets that are off by at most this many deviations of the noise.
        max_iterations: give up after this many.
        seed: for the fit's groups of points, and the rows that are held out.
        threads: by default all cores. The result does not depend on it.
        progress: called with what is being done and the share of it that is finished.

    >>> found = regress([[x, 2 * x] for x in range(10)], target=2, at=[[4.5]])
    >>> round(float(found.new.mean[0]), 2)
    9.0
    """
    settings = Settings(kind, bandwidth, variance, noise, tol, max_iterations, seed)
    tell = progress or silent
    with workers(threads):
        if isinstance(train, Model):
            if target is not None or holdout is not None or settings != Settings():
                raise OptionError(f"a model is fitted already, and takes only {option('at')}")
            return _at(None if at is None else new_table(at, train.columns), Regression(train), tell)
        if target is None:
            raise OptionError(f"name the column to predict with {option('target')}")
        table = as_matrix(train)
        x, y, columns = split_off(table, target)
        new = None if at is None else new_table(at, columns)
        if new is not None:
            matched(new, columns)  # refuses it before the work
        if holdout is None:
            model = trained(x, y, columns, prior_for(x, y, settings, tell), settings, tell)
            return _at(new, Regression(model), tell)
        is_held = _held_out(len(y), holdout, settings.seed)
        prior = prior_for(x[~is_held], y[~is_held], settings, tell)
        model = trained(x[~is_held], y[~is_held], columns, prior, settings, tell)
        held_out = _predictions(model, x[is_held], y[is_held], ids_or_numbers(table.nodes, len(y))[is_held], tell)
        model = trained(x, y, columns, prior._replace(mean=mean_of(y)), settings, tell)
        return _at(new, Regression(model, held_out=held_out), tell)


def _at(new: Matrix | None, result: Regression, progress: Progress) -> Regression:
    if new is None:
        return result
    points, actual, matched_by = matched(new, result.model.columns)
    return replace(result, new=_predictions(result.model, points, actual, new.nodes, progress), matched_by=matched_by)


def _held_out(n: int, share: float, seed: int) -> Flags:
    if not 0 < share < 1 or not 0 < round(share * n) < n:
        raise OptionError(f"{option('holdout')} must be a share, such as 0.1, that splits the {n:,} rows, not {share}")
    return np.random.default_rng(seed).permutation(n) < round(share * n)


def _predictions(
    model: Model, points: Floats, actual: Floats | None, nodes: Ids | None, progress: Progress
) -> Predictions:
    progress("Predicting", 0)
    return Predictions(model.mean_at(points), model.std_at(points, progress), points, actual, nodes=nodes)
