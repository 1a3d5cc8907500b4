"""NumPy's NPY and NPZ, SciPy's sparse NPZ among them. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterable, Mapping
from functools import partial
from math import prod
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.datasets import OUR_NAMES, Dataset, choose, ids_of_array, matrix_or_column, with_ids
from mmfcli.formats.flat_array import flat_reader
from mmfcli.formats.signatures import AS_CSV
from mmfcli.formats.source import Source, decoding
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.on_disk import DiskMatrix
from mmfcli.matrices.validation import require_sparse_fits
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Ids

PICKLED = "it holds pickled Python objects, which are never loaded; save sparse matrices with scipy.sparse.save_npz"


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype[Any]

    @property
    def bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


@decoding()
def _header(stream: IO[bytes]) -> Header:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return Header(*read(stream))


def read_npy(source: Source) -> Matrix:
    shape, by_column, dtype = _header(source.rewound())
    if dtype.hasobject:
        raise MMFError(PICKLED)
    stored_shape = shape[::-1] if by_column else shape
    read = flat_reader(source, source.stream.tell(), stored_shape, dtype)
    return DiskMatrix(stored_shape, dtype, read, transposed=by_column and len(shape) == 2)


class _Archive:
    def __init__(self, source: Source) -> None:
        with decoding():
            self._zip = zipfile.ZipFile(source.rewound())
            names = [name.removesuffix(".npy") for name in self._zip.namelist() if name.endswith(".npy")]
            self.headers = {name: _header(self._zip.open(f"{name}.npy")) for name in names}
            self.is_spreadsheet = any(name.startswith(("xl/", "content.xml")) for name in self._zip.namelist())

    def array(self, name: str) -> NDArray[Any]:
        if self.headers[name].dtype.hasobject:
            raise MMFError(PICKLED)
        memory.require(self.headers[name].bytes, f"the array {name!r}")
        with decoding():
            return npy.read_array(self._zip.open(f"{name}.npy"), allow_pickle=False)

    def matrix(self, name: str) -> Matrix:
        return matrix_or_column(self.array(name))

    def ids(self, name: str) -> Ids | None:
        header = self.headers.get(name)
        return ids_of_array(self.array(name)) if header and header.dtype.kind in "iuU" else None


def read_npz(source: Source, dataset: str | None) -> Matrix:
    archive = _Archive(source)
    headers = archive.headers
    if archive.is_spreadsheet:
        raise MMFError(f"this is an Excel or OpenDocument workbook, which is not read; {AS_CSV}")
    if not headers:
        raise MMFError("this ZIP archive holds no NumPy arrays; unpack it, and name the matrix file inside")
    if {"format", "shape", "data"} <= headers.keys():
        return with_ids(_sparse(source, archive), archive.ids("nodes"), archive.ids("columns"))
    if "matrix" in headers and dataset in (None, "matrix") and headers.keys() <= OUR_NAMES:
        matrix = choose({"matrix": Dataset(headers["matrix"].shape, partial(archive.matrix, "matrix"))}, dataset)
        return with_ids(matrix, archive.ids("nodes"), archive.ids("columns"))
    numeric = {name: header for name, header in headers.items() if header.dtype.kind in "biufc" or name == dataset}
    has_matrix = any(len(header.shape) == 2 for header in numeric.values())
    if not has_matrix and any(header.dtype.hasobject for header in headers.values()):
        raise MMFError(PICKLED)
    return choose(
        {name: Dataset(header.shape, partial(archive.matrix, name)) for name, header in numeric.items()}, dataset
    )


def _sparse(source: Source, archive: _Archive) -> Matrix:
    shape = archive.array("shape")
    if shape.dtype.kind not in "iu" or shape.shape not in ((1,), (2,)):
        raise MMFError("its `shape` is not that of a sparse matrix")
    require_sparse_fits(tuple(shape.tolist()), prod(archive.headers["data"].shape))
    memory.require(sum(header.bytes for header in archive.headers.values()), "the sparse matrix")
    with decoding():
        array = sp.load_npz(source.rewound())
    return matrix_or_column(array)


def write_npy(stream: IO[bytes], shape: tuple[int, ...], strips: Iterable[NDArray[Any]]) -> None:
    npy.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
    for strip in strips:
        stream.write(np.ascontiguousarray(strip, "<f8").data)


def write_dense_npz(
    stream: IO[bytes], shape: tuple[int, ...], strips: Iterable[NDArray[Any]], others: Mapping[str, ArrayLike]
) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        with _member(archive, "matrix") as member:
            write_npy(member, shape, strips)
        _add(archive, others)


def write_sparse_npz(stream: IO[bytes], array: sp.csr_array, others: Mapping[str, ArrayLike]) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        _add(archive, {name: getattr(array, name) for name in ("data", "indices", "indptr", "shape", "format")})
        _add(archive, others)


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Uncompressed, for speed, and with no time stamp."""
    return archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True)


def _add(archive: zipfile.ZipFile, arrays: Mapping[str, ArrayLike]) -> None:
    for name, array in arrays.items():
        with _member(archive, name) as member:
            npy.write_array(member, np.asarray(array), allow_pickle=False)
