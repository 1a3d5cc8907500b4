"""Looking into an HDF5 file without being led to any other file, and blaming the file only for h5py's own errors."""

from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.source import Source, decoding

FACTOR_FORMAT = "mmf-factors"
MODEL_FORMAT = "mmf-model"


@dataclass(frozen=True)
class Item:
    """A group or a dataset. A group has no shape and no type."""

    path: str
    shape: tuple[int, ...] | None
    dtype: np.dtype[Any] | None
    handle: Any

    @property
    def size(self) -> int:
        return int(np.prod(self.shape or 0, dtype=object))

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize if self.dtype else 0

    @decoding()
    def attribute(self, name: str) -> Any:
        """None if there is none. Text comes as `str`."""
        value = self.handle.attrs.get(name)
        return value.decode() if isinstance(value, bytes) else value

    def require_local(self) -> None:
        with decoding():
            is_elsewhere = self.handle.is_virtual or self.handle.external
        if is_elsewhere:
            raise MMFError(f"/{self.path} keeps its data in external files, which are never read; copy the data in")

    def read(self, index: Any = ()) -> NDArray[Any]:
        self.require_local()
        with decoding():
            try:
                return self.handle[index]
            except OSError:
                self._require_filters()
                raise

    def _require_filters(self) -> None:
        properties = self.handle.id.get_create_plist()
        for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                raise MMFError(
                    f"/{self.path} is compressed with the filter {name.decode(errors='replace')[:20] or code}, "
                    "which is not installed; save it with gzip, or point HDF5_PLUGIN_PATH at the filter"
                )

    @decoding()
    def plain_offset(self) -> int | None:
        """Where a dataset starts in its file, if it lies there in one piece as it would in memory."""
        identifier = self.handle.id
        if identifier.get_storage_size() and identifier.get_type() == h5py.h5t.py_create(self.dtype):
            return identifier.get_offset()
        return None


@decoding()
def root_of(source: Source) -> Item:
    """The file stays open for as long as its items are in use and the source is open."""
    return Item("", None, None, h5py.File(source.rewound(), "r"))


@decoding()
def items_in(root: Item) -> dict[str, Item]:
    """Every group and dataset by its path. Only hard links are followed."""
    found = {"": root}

    def note(path: str, handle: object) -> None:
        if isinstance(handle, h5py.Group):
            found[path] = Item(path, None, None, handle)
        elif isinstance(handle, h5py.Dataset):
            found[path] = Item(path, handle.shape or (), handle.dtype, handle)

    root.handle.visititems(note)
    return found


@decoding()
def has_external_links(root: Item) -> bool:
    return bool(root.handle.visititems_links(lambda _, link: isinstance(link, h5py.ExternalLink) or None))


def own_format(root: Item) -> str:
    """What our own files say that they are."""
    return str(root.attribute("format"))
