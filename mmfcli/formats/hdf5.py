"""HDF5: dense datasets, and sparse groups as AnnData, h5sparse, 10x and MATLAB 7.3 store them."""

from collections.abc import Iterable
from functools import partial
from typing import IO, Any

import h5py
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.contents import Contents, Entry, choose
from mmfcli.formats.on_disk import DiskMatrix, flat_reader
from mmfcli.formats.source import Source
from mmfcli.matrices.validation import require_real, require_room
from mmfcli.runtime import memory

FACTOR_FORMAT = "mmf-factors"


def text(attribute: Any) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else str(attribute)


def local_objects(file: h5py.File) -> dict[str, Any]:
    """Every group and dataset by its path. Only hard links are followed, so no other file is opened."""
    found = {"": file}
    file.visititems(found.__setitem__)
    return found


def require_local(dataset: h5py.Dataset) -> h5py.Dataset:
    if dataset.is_virtual or dataset.external:
        raise MMFError(f"{dataset.name} keeps its data in external files, which are never read; copy the data in")
    return dataset


def read_hdf5(source: Source, dataset: str | None) -> Contents:
    file = h5py.File(source.rewound(), "r")  # datasets keep it open, for as long as the source is
    if text(file.attrs.get("format")) == FACTOR_FORMAT:
        raise MMFError("this is a factor file, not a matrix; `mmf reconstruct` turns it into one")
    objects, entries = local_objects(file), {}
    parts: set[str] = set()
    for name, item in objects.items():
        if name.startswith("#") or name in parts:  # MATLAB keeps the insides of cells under #refs#
            continue
        if isinstance(item, h5py.Group):
            paths = {key: f"{name}/{key}".lstrip("/") for key in ("data", "indices", "indptr", "shape", "ir", "jc")}
            members = {key: objects[path] for key, path in paths.items() if isinstance(objects.get(path), h5py.Dataset)}
            if entry := _sparse_entry(item, members):
                entries[name or "/"] = entry
                parts.update(paths.values())
        elif isinstance(item, h5py.Dataset) and item.shape and _is_numeric(item):
            matlab = "MATLAB_class" in item.attrs and item.ndim == 2
            entries[name] = Entry(item.shape[::-1] if matlab else item.shape, partial(_dense, source, item, matlab))
    try:
        return choose(entries, dataset)
    except MMFError as error:
        if file.visititems_links(lambda _, link: isinstance(link, h5py.ExternalLink) or None):
            raise MMFError(f"{error} (external links are never followed)") from error
        raise


def _is_numeric(dataset: h5py.Dataset) -> bool:
    if text(dataset.attrs.get("MATLAB_class")) == "char" or "MATLAB_empty" in dataset.attrs:
        return False
    return dataset.dtype.kind in "biufc" or dataset.dtype.names == ("real", "imag")


def _dense(source: Source, dataset: h5py.Dataset, transposed: bool) -> DiskMatrix:
    def read(rows: Any, columns: Any) -> NDArray[Any]:
        return dataset[rows, columns] if dataset.ndim == 2 else dataset[rows][:, None]

    require_local(dataset)
    offset = dataset.id.get_offset() if dataset.id.get_storage_size() else None
    plain = offset is not None and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    reader = flat_reader(source, offset, dataset.shape, dataset.dtype) if plain and offset else read
    return DiskMatrix(source, dataset.shape, dataset.dtype, transposed, reader)


def _sparse_entry(group: h5py.Group, members: dict[str, h5py.Dataset]) -> Entry | None:
    attributes = group.attrs
    if "MATLAB_sparse" in attributes and "jc" in members:
        layout, shape = "csc", (attributes["MATLAB_sparse"], members["jc"].size - 1)
        arrays = [members.get(key) for key in ("data", "ir", "jc")]  # a zero matrix has only jc
    elif {"data", "indices", "indptr"} <= members.keys():
        arrays = [members[key] for key in ("data", "indices", "indptr")]
        named = [
            text(attributes[key])[:3] for key in ("encoding-type", "h5sparse_format", "format") if key in attributes
        ]
        shapes = [attributes[key] for key in ("shape", "h5sparse_shape") if key in attributes]
        if "shape" in members and members["shape"].size == 2:
            shapes.append(require_local(members["shape"])[()])
            named.append("csc")  # 10x
        if not shapes or not named or named[0] not in ("csr", "csc"):
            raise MMFError(f"the sparse group {group.name} does not say its shape and whether it is CSR or CSC")
        layout, shape = named[0], shapes[0]
    else:
        return None
    rows, columns = map(int, shape)
    return Entry((rows, columns), partial(_sparse, layout, (rows, columns), arrays))


def _sparse(layout: str, shape: tuple[int, int], datasets: list[Any]) -> Any:
    present = [require_local(dataset) for dataset in datasets if dataset is not None]
    require_real(present[0].dtype)
    require_room(shape, present[0].size)
    memory.require(2 * sum(dataset.nbytes for dataset in present), "the sparse matrix")
    data, indices, indptr = (np.empty(0, int) if dataset is None else dataset[()] for dataset in datasets)
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
        raise MMFError("the sparse matrix has indices that are not integers")
    if (indices >= max(shape)).any() or indptr.max() > len(indices) or indptr[-1] != len(data):
        raise MMFError("the sparse matrix has indices out of range")
    data = data.astype(np.float32 if data.dtype.kind == "f" and data.itemsize <= 4 else np.float64, copy=False)
    return (sp.csr_array if layout == "csr" else sp.csc_array)((data, indices, indptr), shape)


def write_hdf5(
    stream: IO[bytes], matrix: sp.csr_array | tuple[tuple[int, ...], Iterable[NDArray[Any]]], nodes: NDArray[Any] | None
) -> None:
    """One dataset, or one group in AnnData's layout, named `matrix`."""
    with h5py.File(stream, "w") as file:
        if isinstance(matrix, tuple):
            dataset, at = file.create_dataset("matrix", matrix[0], np.float64, track_times=False), 0
            for block in matrix[1]:
                dataset[at : at + len(block)] = block
                at += len(block)
        else:
            group = file.create_group("matrix")
            group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": matrix.shape})
            for name in ("data", "indices", "indptr"):
                group.create_dataset(name, data=getattr(matrix, name), track_times=False)
        if nodes is not None:
            kind = h5py.string_dtype() if nodes.dtype == object else None
            file.create_dataset("nodes", data=nodes, dtype=kind, track_times=False)
