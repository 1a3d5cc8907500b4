"""NumPy's NPY and NPZ, SciPy's sparse NPZ among them. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterable
from functools import partial
from math import prod
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.contents import Contents, Entry, choose
from mmfcli.formats.on_disk import DiskMatrix, flat_reader
from mmfcli.formats.source import Source
from mmfcli.matrices.validation import require_room
from mmfcli.runtime import memory

PICKLED = "it holds pickled Python objects, which are never loaded; save sparse matrices with scipy.sparse.save_npz"


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    return (npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0)(stream)


def read_npy(source: Source) -> Contents:
    shape, by_column, dtype = _header(source.rewound())
    if dtype.hasobject:
        raise MMFError(PICKLED)
    shape = shape[::-1] if by_column else shape
    read = flat_reader(source, source.stream.tell(), shape, dtype)
    return Contents(DiskMatrix(source, shape, dtype, by_column and len(shape) == 2, read), flat=len(shape) == 1)


def read_npz(source: Source, dataset: str | None) -> Contents:
    archive = zipfile.ZipFile(source.rewound())
    headers = {name[:-4]: _header(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}
    sizes = {name: prod(shape) * dtype.itemsize for name, (shape, _, dtype) in headers.items()}

    def array(name: str) -> NDArray[Any]:
        if headers[name][2].hasobject:
            raise MMFError(PICKLED)
        memory.require(sizes[name], f"the array {name!r}")
        return npy.read_array(archive.open(f"{name}.npy"), allow_pickle=False)

    if {"format", "shape", "data"} <= headers.keys():
        require_room(tuple(array("shape").tolist()), prod(headers["data"][0]))
        memory.require(sum(sizes.values()), "the sparse matrix")
        return Contents(sp.load_npz(source.rewound()))
    numeric = {name: header for name, header in headers.items() if header[2].kind in "biufc" or name == dataset}
    if not any(len(shape) == 2 for shape, _, _ in numeric.values()) and any(h[2].hasobject for h in headers.values()):
        raise MMFError(PICKLED)
    if not headers:
        raise MMFError("this ZIP archive holds no NumPy arrays; unpack it, and name the matrix file inside")
    return choose({name: Entry(shape, partial(array, name)) for name, (shape, _, _) in numeric.items()}, dataset)


def write_npy(stream: IO[bytes], shape: tuple[int, ...], blocks: Iterable[NDArray[Any]]) -> None:
    npy.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
    for block in blocks:
        stream.write(np.ascontiguousarray(block, "<f8").data)


def write_npz(
    stream: IO[bytes], arrays: dict[str, Any], dense: tuple[tuple[int, ...], Iterable[NDArray[Any]]] | None
) -> None:
    """Uncompressed, for speed, and with no time stamps."""
    with zipfile.ZipFile(stream, "w") as archive:
        if dense:
            with archive.open(zipfile.ZipInfo("matrix.npy"), "w", force_zip64=True) as member:
                write_npy(member, *dense)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array), allow_pickle=False)
