"""The model file, which docs/regression.md specifies."""

from os import PathLike
from typing import Any

import numpy as np

from mmfcli.errors import MMFError, either, naming
from mmfcli.files.archives import Archive, Arrays
from mmfcli.formats.hdf5.objects import MODEL_FORMAT
from mmfcli.formats.source import Source, opened
from mmfcli.options import RADIAL_KERNELS
from mmfcli.regression.model import Columns, Convergence, Model, Prior

MODEL_FILE = Archive(MODEL_FORMAT, 1, "model file", ("points", "targets", "weights"))
PARTS = Prior, Columns, Convergence
NUMBER = int | float


def save_model(model: Model, path: str | PathLike[str]) -> int:
    """Write a regression model, atomically, and return the file's size. It holds the training table.

    Args:
        model: the `model` of a result of `regress`, or the `model_` of a `GaussianProcess`.
        path: the file, which is HDF5.
    """
    if not isinstance(model, Model):
        raise MMFError("save the `model` of a result of `regress`, or the `model_` of a `GaussianProcess`")
    about = model.prior._asdict() | model.columns._asdict() | model.convergence._asdict()
    return MODEL_FILE.write(path, about, {name: getattr(model, name).ravel() for name in MODEL_FILE.names})


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model, which `regress` takes in place of a table. A damaged, foreign or newer file raises `MMFError`.

    Args:
        path: the file; "-" is standard input.
    """
    with opened(path) as source:
        return model_in(source)


def model_in(source: Source) -> Model:
    if not MODEL_FILE.holds(source):
        writer = either(python="`mmfcli.save_model`", shell="`mmf regress --save`")
        raise MMFError(f"{source.name} is not a model file; {writer} writes one")
    with naming(source.name):
        about, arrays = MODEL_FILE.read(source)
        is_whole = isinstance(about, dict) and all(name in about for part in PARTS for name in part._fields)
        MODEL_FILE.expect(is_whole and len(arrays) == len(MODEL_FILE.names), "it is incomplete")
        _check(about, arrays)
    prior, columns, convergence = ([about[name] for name in part._fields] for part in PARTS)
    points, targets, weights = (arrays[name].astype(np.float64) for name in MODEL_FILE.names)
    points = points.reshape(len(targets), -1)
    return Model(Prior(*prior), Columns(*columns), Convergence(*convergence), points, targets, weights)


def _check(about: dict[str, Any], arrays: Arrays) -> None:
    features, widths = about["features"], about["bandwidth"]
    MODEL_FILE.expect(isinstance(features, list) and isinstance(widths, list), "its features are no list")
    MODEL_FILE.expect(all(isinstance(label, str | int) for label in [*features, about["target"]]), "a name is none")
    numbers = [*widths, about["variance"], about["noise"], about["mean"], about["width"]]
    are_numbers = all(isinstance(number, NUMBER) and np.isfinite(float(number)) for number in numbers)
    in_range = are_numbers and min(widths, default=0) > 0 and min(about["variance"], about["noise"]) >= 0
    MODEL_FILE.expect(in_range and about["kind"] in RADIAL_KERNELS, "a parameter is out of range")
    n = len(arrays["targets"])
    fits = len(arrays["weights"]) == n > 0 and len(arrays["points"]) == n * len(widths) == n * len(features)
    MODEL_FILE.expect(fits and all(np.isfinite(array).all() for array in arrays.values()), "its arrays do not fit")
