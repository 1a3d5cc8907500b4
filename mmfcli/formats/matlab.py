"""MATLAB's MAT files up to version 7. Version 7.3 is HDF5."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from mmfcli.formats.datasets import Dataset, choose, matrix_or_column
from mmfcli.formats.source import Source, decoding
from mmfcli.matrices.matrix import Matrix
from mmfcli.runtime import memory


def read_mat(source: Source, dataset: str | None) -> Matrix:
    stream: Any = source.rewound()  # SciPy takes a stream, though its type hints say a path
    with decoding():
        listed = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(stream)}
    variable = dataset and dataset.replace("/", ".").split(".")[0]
    wanted = {variable: listed[variable]} if variable in listed else listed
    entries = sum(max(shape) if kind in ("sparse", "logical") else prod(shape) for shape, kind in wanted.values())
    memory.require(8 * entries, "its variables")
    with decoding():
        variables = scipy.io.loadmat(stream, variable_names=list(wanted), spmatrix=False)
    datasets = (found for name, value in variables.items() if name in wanted for found in _datasets(name, value))
    return choose(dict(datasets), dataset)


def _datasets(name: str, value: Any) -> Iterator[tuple[str, Dataset]]:
    """A numeric variable, or those in a structure's fields."""
    if isinstance(value, sp.csc_array | sp.coo_array) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
    ):
        yield name, Dataset(value.shape, partial(matrix_or_column, value))
    elif isinstance(value, np.ndarray) and value.size == 1:
        for field in value.dtype.names or ():
            yield from _datasets(f"{name}.{field}", value[field].item())
