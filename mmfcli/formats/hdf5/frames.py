"""pandas' data frames in HDF5, which keep the columns of each type in a block of their own."""

import numpy as np

from mmfcli.errors import MMFError
from mmfcli.formats.datasets import Dataset, matrix_or_column, with_ids
from mmfcli.formats.hdf5.names import Items, ids_in
from mmfcli.formats.hdf5.objects import Item
from mmfcli.formats.source import decoding
from mmfcli.matrices.matrix import Matrix
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Ids

NOT_READ = "pandas' HDF5 is read only in the fixed format, with plain labels and only numbers; save the table as CSV"


def is_pandas(group: Item) -> bool:
    return group.attribute("pandas_type") is not None


def frame_dataset(group: Item, items: Items) -> Dataset:
    members = {path.removeprefix(f"{group.path}/"): item for path, item in items.items()}
    if group.attribute("pandas_type") == "series" and {"index", "values"} <= members.keys():
        return Dataset((members["index"].size,), lambda: _series(members))
    if group.attribute("pandas_type") == "frame" and {"axis0", "axis1"} <= members.keys():
        return Dataset((members["axis1"].size, members["axis0"].size), lambda: _frame(members))
    raise MMFError(NOT_READ)


def _series(members: Items) -> Matrix:
    return with_ids(matrix_or_column(_numbers(members["values"])), _index(members["index"]), None)


def _frame(members: Items) -> Matrix:
    names = ids_in(members["axis0"])
    if names is None:
        raise MMFError(NOT_READ)
    places = {name: place for place, name in enumerate(names.tolist())}
    memory.require(2 * 8 * members["axis1"].size * len(names), "the data frame")
    array = np.full((members["axis1"].size, len(names)), np.nan)
    for path, block in members.items():
        if path.startswith("block") and path.endswith("_values"):
            held = ids_in(members.get(path.replace("_values", "_items")))
            if held is None or not places.keys() >= set(held.tolist()):
                raise MMFError(NOT_READ)
            with decoding():
                array[:, [places[name] for name in held.tolist()]] = _numbers(block)
    return with_ids(matrix_or_column(array), _index(members["axis1"]), names)


def _index(item: Item) -> Ids | None:
    """Times are stored as integers, by default of nanoseconds."""
    ids = ids_in(item)
    kind = str(item.attribute("kind"))
    if ids is None or not kind.startswith("datetime64"):
        return ids
    with decoding():
        times = ids.view(kind if "[" in kind else "datetime64[ns]")
    return np.datetime_as_string(times, "auto").astype(object)


def _numbers(block: Item) -> np.ndarray:
    """Text is pickled there, and times are integers with a `value_type`."""
    if block.dtype is None or block.dtype.kind not in "biuf" or block.attribute("value_type") is not None:
        raise MMFError(NOT_READ)
    return block.read()
