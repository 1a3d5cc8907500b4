"""The ids of rows and columns, where AnnData, 10x and we ourselves keep them in an HDF5 file."""

from posixpath import join

from mmfcli.formats.datasets import ids_of_array
from mmfcli.formats.hdf5.objects import Item
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Ids

Items = dict[str, Item]

# By the first parts of a matrix's path: AnnData's tables that name its rows and its columns.
ANNDATA_AXES = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "raw/X": ("obs", "raw/var"),
    "obsp": ("obs", "obs"),
    "obsm": ("obs", None),
    "varp": ("var", "var"),
    "varm": ("var", None),
}
# What an id takes as a Python string.
ID_BYTES = 100


def ids_for(path: str, items: Items) -> tuple[Ids | None, Ids | None]:
    """Of the rows and the columns of the matrix at this path."""
    if join(path, "barcodes") in items:  # 10x, of version 3 or 2
        features = items.get(join(path, "features/id")) or items.get(join(path, "genes"))
        return ids_in(features), ids_in(items[join(path, "barcodes")])
    if path == "matrix":
        return ids_in(items.get("nodes")), ids_in(items.get("columns"))
    for start, (rows, columns) in ANNDATA_AXES.items():
        if path == start or path.startswith(f"{start}/"):
            return _index_of(rows, items), _index_of(columns, items)
    return None, None


def ids_in(item: Item | None) -> Ids | None:
    if item is None or item.shape is None or len(item.shape) != 1:
        return None
    memory.require(ID_BYTES * item.size, "the ids")
    return ids_of_array(item.read())


def _index_of(table: str | None, items: Items) -> Ids | None:
    """A data frame's index is a list of text, or a group with that list in it."""
    if table not in items:
        return None
    path = f"{table}/{items[table].attribute('_index')}"
    return ids_in(items.get(f"{path}/values") or items.get(path))
