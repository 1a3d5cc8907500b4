"""MATLAB's MAT files up to version 7. Version 7.3 is HDF5."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from mmfcli.formats.contents import Contents, Entry, choose
from mmfcli.formats.source import Source
from mmfcli.runtime import memory


def read_mat(source: Source, dataset: str | None) -> Contents:
    listed = scipy.io.whosmat(source.rewound())
    wanted = [item for item in listed if dataset and item[0] == dataset.replace("/", ".").split(".")[0]] or listed
    sizes = (max(shape) if kind in ("sparse", "logical") else prod(shape) for _, shape, kind in wanted)
    memory.require(8 * sum(sizes), "its variables")
    variables = scipy.io.loadmat(source.rewound(), variable_names=[name for name, _, _ in wanted], spmatrix=False)
    named = (found for name, value in variables.items() if not name.startswith("__") for found in _entries(name, value))
    return choose(dict(named), dataset)


def _entries(name: str, value: Any) -> Iterator[tuple[str, Entry]]:
    if sp.issparse(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
        yield name, Entry(value.shape, lambda: value)
    elif isinstance(value, np.ndarray) and value.size == 1:
        for field in value.dtype.names or ():
            yield from _entries(f"{name}.{field}", value[field].item())
