"""Regression with scikit-learn's conventions, which needs none of its code."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mmfcli.errors import MMFError, OptionError
from mmfcli.matrices.conversion import MatrixLike, as_matrix
from mmfcli.matrices.vectors import real_vectors
from mmfcli.options import MOST_KERNEL_ITERATIONS, REGRESSION_TOL
from mmfcli.regression.columns import are_names, features_of, labels_of, matched, new_table
from mmfcli.regression.model import Columns, Model
from mmfcli.regression.training import Settings, prior_for, trained
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.progress import silent
from mmfcli.runtime.threads import workers


@dataclass(eq=False)
class GaussianProcess:
    """An estimator for pipelines and cross-validation. The parameters are those of `regress`.

    After `fit`, `model_` is the model, and its `prior` holds the parameters that were fitted.

    >>> x = np.linspace(0, 3, 20)[:, None]
    >>> GaussianProcess().fit(x, np.sin(x[:, 0])).score([[1.0], [2.5]], np.sin([1.0, 2.5])) > 0.999
    True
    """

    kind: str | None = None
    bandwidth: float | Sequence[float] | None = None
    variance: float | None = None
    noise: float | None = None
    tol: float = REGRESSION_TOL
    max_iterations: int = MOST_KERNEL_ITERATIONS
    seed: int = 0
    threads: int | None = None

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Row i of X goes with `y[i]`, whatever their labels."""
        choices = asdict(self)
        threads = choices.pop("threads")
        settings = Settings(**choices)
        table = as_matrix(X)
        x = features_of(table)
        targets = _one_target_each(y, len(x))
        labels = labels_of(table)
        columns = Columns(labels, _name_of(y, labels), len(labels))
        with workers(threads):
            self.model_ = trained(x, targets, columns, prior_for(x, targets, settings, silent), settings, silent)
        self.n_features_in_ = len(labels)
        vars(self).pop("feature_names_in_", None)
        if are_names(labels):
            self.feature_names_in_ = np.array(labels, object)
        return self

    def predict(self, X: MatrixLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The means, and perhaps the deviations of new observations, which include the noise."""
        model = self._fitted()
        points = matched(new_table(X, model.columns), model.columns)[0]
        with workers(self.threads):
            return (model.mean_at(points), model.std_at(points)) if return_std else model.mean_at(points)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R². For a constant y, 1 if the predictions are exact and otherwise 0."""
        means = np.asarray(self.predict(X))
        targets = _one_target_each(y, len(means))
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        missed = np.average((targets - means) ** 2, weights=weights)
        total = np.average((targets - np.average(targets, weights=weights)) ** 2, weights=weights)
        return float(1 - missed / total if total else missed == 0)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise OptionError(f"GaussianProcess has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so it is there to be imported."""
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags  # type: ignore[import-untyped]

        return Tags("regressor", TargetTags(True), regressor_tags=RegressorTags(), input_tags=InputTags(sparse=True))

    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise MMFError("this GaussianProcess is not fitted yet; call `fit` first")
        return self.model_


def _one_target_each(y: ArrayLike, n: int) -> Floats:
    targets = real_vectors(np.asarray(y), n).astype(np.float64)
    if targets.size != n:
        raise MMFError(f"y has {targets.shape[1]} columns; fit one GaussianProcess to each")
    return targets.ravel()


def _name_of(y: ArrayLike, labels: list[str | int]) -> str | int:
    """That of a pandas Series, or else the number of a column after the features."""
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name not in labels else len(labels) + 1
