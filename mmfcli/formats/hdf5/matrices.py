"""HDF5: dense datasets, and sparse groups as AnnData, h5sparse, 10x and MATLAB 7.3 store them."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.errors import MMFError, either, naming
from mmfcli.formats.datasets import OUR_NAMES, Dataset, choose, with_ids
from mmfcli.formats.flat_array import flat_reader
from mmfcli.formats.hdf5.frames import frame_dataset, is_pandas
from mmfcli.formats.hdf5.names import ids_for
from mmfcli.formats.hdf5.objects import (
    FACTOR_FORMAT,
    MODEL_FORMAT,
    Item,
    has_external_links,
    items_in,
    own_format,
    root_of,
)
from mmfcli.formats.source import Source, decoding
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.on_disk import DiskMatrix
from mmfcli.matrices.validation import require_real, require_sparse_fits
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Ids, Ints

SPARSE_PARTS = ("data", "indices", "indptr", "shape", "ir", "jc")


class SparseGroup(NamedTuple):
    layout: str  # "csr" or "csc"
    shape: tuple[int, int]
    data: Item | None  # MATLAB leaves this and the next out of a zero matrix
    indices: Item | None
    indptr: Item


def read_hdf5(source: Source, dataset: str | None) -> Matrix:
    root = root_of(source)
    if own_format(root) == MODEL_FORMAT:
        remedy = either(python="`mmfcli.load_model` reads it", shell="`mmf regress` takes it in place of a table")
        raise MMFError(f"this is a regression model, not a matrix; {remedy}")
    if own_format(root) == FACTOR_FORMAT:
        remedy = either(python="`mmfcli.load` reads it", shell="`mmf reconstruct` turns it into one")
        raise MMFError(f"this is a factor file, not a matrix; {remedy}")
    items = items_in(root)
    try:
        matrix = choose(_datasets(source, items, dataset), dataset)
    except MMFError as error:
        if has_external_links(root):
            raise MMFError(f"{error} (external links are never followed)") from error
        raise
    return with_ids(matrix, *ids_for(matrix.about["dataset"], items))


def _datasets(source: Source, items: dict[str, Item], wanted: str | None) -> dict[str, Dataset]:
    datasets = {}
    is_ours = wanted is None and "matrix" in items and items.keys() - {""} <= OUR_NAMES
    parts_of_groups = {"nodes", "columns"} if is_ours else set()
    for path, item in items.items():
        if path.startswith("#") or path in parts_of_groups:  # MATLAB keeps the insides of cells under #refs#
            continue
        if item.shape is None and is_pandas(item):
            parts = {inner: part for inner, part in items.items() if inner.startswith(f"{path}/")}
            datasets[path] = frame_dataset(item, parts)
            parts_of_groups.update(parts)
        elif item.shape is None:
            paths = {part: f"{path}/{part}".lstrip("/") for part in SPARSE_PARTS}
            members = {part: items[at] for part, at in paths.items() if at in items and items[at].shape is not None}
            if group := _sparse_group(item, members):
                datasets[path or "/"] = Dataset(group.shape, partial(_sparse, group))
                parts_of_groups.update(paths.values())
        elif item.shape and _is_numeric(item):
            transposed = item.attribute("MATLAB_class") is not None and len(item.shape) == 2
            shape = item.shape[::-1] if transposed else item.shape
            datasets[path] = Dataset(shape, partial(_dense, source, item, transposed))
    return datasets


def _is_numeric(item: Item) -> bool:
    if str(item.attribute("MATLAB_class")) == "char" or item.attribute("MATLAB_empty") is not None:
        return False
    return item.dtype is not None and (item.dtype.kind in "biufc" or item.dtype.names == ("real", "imag"))


def _dense(source: Source, item: Item, transposed: bool) -> Matrix:
    assert item.shape is not None and item.dtype is not None
    is_flat = len(item.shape) == 1

    def read(rows: Ints | slice, columns: Ints | slice) -> NDArray[Any]:
        with naming(source.name):
            return item.read(rows)[:, None] if is_flat else item.read((rows, columns))

    item.require_local()
    offset = item.plain_offset()
    reader = flat_reader(source, offset, item.shape, item.dtype) if offset else read
    return DiskMatrix(item.shape, item.dtype, reader, transposed)


def _sparse_group(group: Item, members: dict[str, Item]) -> SparseGroup | None:
    if (rows := group.attribute("MATLAB_sparse")) is not None and "jc" in members:
        shape = _as_shape([rows, members["jc"].size - 1], group)
        return SparseGroup("csc", shape, members.get("data"), members.get("ir"), members["jc"])
    if not {"data", "indices", "indptr"} <= members.keys():
        return None
    layout = _first_attribute(group, "encoding-type", "h5sparse_format", "format")
    stated_shape = _first_attribute(group, "shape", "h5sparse_shape")
    if "shape" in members and members["shape"].size == 2:  # 10x
        layout = "csc" if layout is None else layout
        stated_shape = members["shape"].read() if stated_shape is None else stated_shape
    layout = str(layout)[:3]
    if layout not in ("csr", "csc"):
        raise MMFError(f"the sparse group /{group.path} does not say whether it is CSR or CSC")
    return SparseGroup(layout, _as_shape(stated_shape, group), members["data"], members["indices"], members["indptr"])


def _first_attribute(item: Item, *names: str) -> Any:
    return next((value for name in names if (value := item.attribute(name)) is not None), None)


def _as_shape(stated: Any, group: Item) -> tuple[int, int]:
    with decoding():
        sizes = np.ravel(stated)
    if len(sizes) != 2 or sizes.dtype.kind not in "iuf" or not (np.isfinite(sizes) & (sizes >= 0)).all():
        raise MMFError(f"the sparse group /{group.path} does not say its shape")
    return int(sizes[0]), int(sizes[1])


def _sparse(group: SparseGroup) -> Matrix:
    parts = (group.data, group.indices, group.indptr)
    if group.data and group.data.dtype:
        require_real(group.data.dtype)
    require_sparse_fits(group.shape, group.data.size if group.data else 0)
    memory.require(2 * sum(part.bytes for part in parts if part), "the sparse matrix")
    data, indices, indptr = (np.ravel(part.read()) if part else np.empty(0, int) for part in parts)
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
        raise MMFError("the sparse matrix has indices that are not integers")
    in_range = (indices < max(group.shape)).all() and indptr.max(initial=0) <= len(indices)
    if not in_range or indptr[-1:].tolist() != [len(data)]:
        raise MMFError("the sparse matrix has indices out of range")
    data = data.astype(np.float32 if data.dtype.kind == "f" and data.itemsize <= 4 else np.float64, copy=False)
    with decoding():
        array = (sp.csr_array if group.layout == "csr" else sp.csc_array)((data, indices, indptr), group.shape)
    return in_memory(array)


def write_dense_hdf5(
    stream: IO[bytes], shape: tuple[int, ...], strips: Iterable[NDArray[Any]], ids: Mapping[str, Ids]
) -> None:
    """One dataset named `matrix`."""
    with h5py.File(stream, "w") as file:
        dataset = file.create_dataset("matrix", shape, np.float64, track_times=False)
        at = 0
        for strip in strips:
            dataset[at : at + len(strip)] = strip
            at += len(strip)
        _add_ids(file, ids)


def write_sparse_hdf5(stream: IO[bytes], array: sp.csr_array, ids: Mapping[str, Ids]) -> None:
    """One group in AnnData's layout, named `matrix`."""
    with h5py.File(stream, "w") as file:
        group = file.create_group("matrix")
        group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": array.shape})
        for name in ("data", "indices", "indptr"):
            group.create_dataset(name, data=getattr(array, name), track_times=False)
        _add_ids(file, ids)


def _add_ids(file: h5py.File, ids: Mapping[str, Ids]) -> None:
    for name, values in ids.items():
        if values.dtype == object:
            file.create_dataset(name, data=list(map(str, values)), dtype=h5py.string_dtype(), track_times=False)
        else:
            file.create_dataset(name, data=values, track_times=False)
