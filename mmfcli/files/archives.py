"""Our own HDF5 files: flat arrays, a description in JSON, a version and a checksum."""

import io
import json
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from os import PathLike
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError, naming
from mmfcli.files import atomic
from mmfcli.formats.hdf5.objects import items_in, own_format, root_of
from mmfcli.formats.source import Source, decoding
from mmfcli.runtime import memory

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Archive:
    """One kind of file. `format` is the attribute that tells it, and `noun` is what messages call it."""

    format: str
    version: int
    noun: str
    names: Collection[str]  # of the arrays that it may hold

    def holds(self, source: Source) -> bool:
        with naming(source.name):
            return source.format == "hdf5" and own_format(root_of(source)) == self.format

    def write(self, path: str | PathLike[str], about: dict[str, Any], arrays: Arrays) -> int:
        """Atomically. Returns the file's size."""
        text = json.dumps(about)
        # HDF5 reports a full disk late or not at all, so the file is built in memory. Its 1.8 layout has
        # checksums on the metadata.
        image = io.BytesIO()
        with h5py.File(image, "w", libver=("v108", "v108"), track_times=False) as file:
            file.attrs.update(format=np.bytes_(self.format), version=self.version, about=np.bytes_(text))
            file.attrs["checksum"] = _checksum(text, arrays)
            for name, array in arrays.items():
                file.create_dataset(name, data=array, track_times=False)
        with atomic.written(path, seekable=False) as output:
            return output.write(image.getbuffer())

    def read(self, source: Source) -> tuple[Any, Arrays]:
        """The description and the arrays, as they were written."""
        root = root_of(source)
        version = root.attribute("version")
        self.expect(isinstance(version, np.integer), "it does not say its version")
        if version > self.version:
            raise MMFError(f"its format, version {version}, is newer than this mmf reads ({self.version}); upgrade mmf")
        items = [item for path, item in items_in(root).items() if path in self.names]
        for item in items:
            is_list = item.dtype and item.dtype.kind in "iuf" and len(item.shape or ()) == 1
            self.expect(is_list, f"{item.path} is no list of numbers")
        memory.require(3 * sum(item.bytes for item in items), "reading it")
        arrays = {item.path: item.read() for item in items}
        text = str(root.attribute("about"))
        is_intact = np.array_equal(root.attribute("checksum"), _checksum(text, arrays))
        self.expect(version == self.version and is_intact, "its checksum does not match")
        with decoding():
            return json.loads(text), arrays

    def expect(self, holds: object, otherwise: str) -> None:
        if not holds:
            raise MMFError(f"the {self.noun} is damaged: {otherwise}")


def _checksum(about: str, arrays: Arrays) -> int:
    checksum = zlib.crc32(about.encode())
    for _, array in sorted(arrays.items()):
        checksum = zlib.crc32(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data, checksum)
    return checksum
