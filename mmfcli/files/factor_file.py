"""The factor file, which docs/factor-file.md specifies."""

import io
import json
import zlib
from os import PathLike
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from mmfcli.coarsening.haar import MergeTree
from mmfcli.errors import MMFError
from mmfcli.factors import packing as storage
from mmfcli.factors.factorization import Factorization
from mmfcli.files import atomic
from mmfcli.formats.hdf5 import FACTOR_FORMAT, local_objects, require_local, text
from mmfcli.formats.source import Source, opened
from mmfcli.matrices.validation import finite_result
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Index

VERSION = 1


def stored_nodes(nodes: NDArray[Any]) -> NDArray[Any]:
    """Ids as the file holds them: integers, or UTF-8 text with a newline after each id."""
    if nodes.dtype.kind in "iu":
        return storage.narrow(nodes) if nodes.min() >= 0 else nodes
    return np.frombuffer("".join(f"{node}\n" for node in nodes.tolist()).encode(), np.uint8)


def save(factors: Factorization, path: str | PathLike[str]) -> int:
    """Write the factor file, and return its size."""
    arrays = {name: finite_result(array) for name, array in factors.arrays().items()}
    if factors.nodes is not None:
        arrays["node_numbers" if factors.nodes.dtype.kind in "iu" else "node_names"] = stored_nodes(factors.nodes)
    about = json.dumps(
        {
            name: getattr(factors, name)
            for name in ("norm", "diagonal_error", "stopped_by", "options", "fingerprint", "precision")
        }
    )
    # HDF5 reports a full disk late or not at all, so the file is built in memory. Its 1.8 layout has
    # checksums on the metadata.
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v108", "v108"), track_times=False) as file:
        file.attrs.update(format=np.bytes_(FACTOR_FORMAT), version=VERSION, about=np.bytes_(about))
        file.attrs["checksum"] = _checksum(about, arrays)
        for name, array in arrays.items():
            file.create_dataset(name, data=array, track_times=False)
    with atomic.written(path, seekable=False) as output:
        return output.write(image.getbuffer())


def _checksum(about: str, arrays: dict[str, NDArray[Any]]) -> int:
    checksum = zlib.crc32(about.encode())
    for _, array in sorted(arrays.items()):
        checksum = zlib.crc32(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data, checksum)
    return checksum


def holds_factors(source: Source) -> bool:
    if source.format != "hdf5":
        return False
    with source.explaining(), h5py.File(source.rewound(), "r") as file:
        return text(file.attrs.get("format")) == FACTOR_FORMAT


def load(path: str | PathLike[str]) -> Factorization:
    """Read a factor file. A damaged, foreign or newer one raises `MMFError`."""
    with opened(path) as source:
        return read_factors(source)


def read_factors(source: Source) -> Factorization:
    if not holds_factors(source):
        raise MMFError(f"{source.name} is not a factor file; `mmf factorize INPUT -o FILE` writes one")
    with source.explaining():
        return _read(source.rewound())


def _read(stream: IO[bytes]) -> Factorization:
    with h5py.File(stream, "r") as file:
        version = int(file.attrs["version"])
        if version > VERSION:
            raise MMFError(f"its format, version {version}, is newer than this mmf reads ({VERSION}); upgrade mmf")
        datasets = {name: require_local(item) for name, item in local_objects(file).items() if name in NAMES}
        memory.require(3 * sum(dataset.nbytes for dataset in datasets.values()), "reading it")
        arrays = {name: dataset[()] for name, dataset in datasets.items()}
        about, checksum = text(file.attrs["about"]), file.attrs["checksum"]
    _expect(version == VERSION and checksum == _checksum(about, arrays), "its checksum does not match")
    _check(arrays)
    diagonal, retired_at = arrays["diagonal"], arrays["retired_at"].astype(Index)
    nodes = arrays.get("node_numbers")
    if "node_names" in arrays:
        nodes = np.array(arrays["node_names"].tobytes().decode().split("\n")[:-1], dtype=object)
    _expect(nodes is None or len(nodes) == len(diagonal), "the node ids do not match the rows")
    rows, starts, sizes = (arrays[f"rotation_{name}"].astype(Index) for name in ("rows", "starts", "sizes"))
    return Factorization(
        Rotations(rows, starts, sizes, arrays["rotation_values"]),
        arrays["level_offsets"].astype(np.int64),
        retired_at,
        diagonal,
        storage.unpacked_core(
            diagonal[retired_at == 0], arrays["core_values"], arrays.get("core_indices"), arrays.get("core_indptr")
        ),
        arrays["level_errors"],
        nodes=nodes.astype(np.int64) if nodes is not None and nodes.dtype.kind in "iu" else nodes,
        tree=_tree(arrays, len(diagonal)) if "tree_pairs" in arrays else None,
        **json.loads(about),
    )


FLOATS = {"rotation_values", "level_errors", "diagonal", "core_values", "tree_weights", "tree_degrees"}
INDICES = {
    "rotation_rows",
    "rotation_starts",
    "rotation_sizes",
    "level_offsets",
    "retired_at",
    "core_indices",
    "core_indptr",
    "tree_pairs",
}
NAMES = FLOATS | INDICES | {"node_numbers", "node_names"}


def _expect(holds: Any, otherwise: str) -> None:
    if not holds:
        raise MMFError(f"the factor file is damaged: {otherwise}")


def _check(arrays: dict[str, NDArray[Any]]) -> None:
    """Everything that the kernels take for granted. A checksum is no proof of it: anyone can write one."""
    for name, array in arrays.items():
        _expect(array.ndim == 1, f"{name} is not flat")
        if name in FLOATS:
            _expect(array.dtype == np.float64 and np.isfinite(array).all(), f"{name} must be finite float64")
        if name in INDICES:
            _expect(array.dtype.kind in "iu", f"{name} must hold integers")
            _expect(array.min(initial=0) >= 0 and array.max(initial=0) < 2**32, f"{name} has an index out of range")
    n, levels, rows = len(arrays["diagonal"]), len(arrays["level_errors"]), arrays["rotation_rows"]
    starts, sizes, bounds = (
        arrays[name].astype(np.int64) for name in ("rotation_starts", "rotation_sizes", "level_offsets")
    )
    _expect(
        len(starts) == len(sizes) and (sizes >= 2).all() and (starts + sizes <= len(rows)).all() and (rows < n).all(),
        "a rotation has an index out of range",
    )
    _expect((sizes - 1).sum() == len(arrays["rotation_values"]), "the rotations' sizes do not match their values")
    _expect(_are_offsets(bounds, levels, len(sizes)), "the levels do not match the rotations")
    _expect(n and len(arrays["retired_at"]) == n and arrays["retired_at"].max() <= levels, "a row has no level")
    size, stored = int((arrays["retired_at"] == 0).sum()), len(arrays["core_values"])
    if "core_indices" in arrays:
        indices = arrays["core_indices"]
        fits = (
            _are_offsets(arrays["core_indptr"], size, stored)
            and len(indices) == stored
            and bool((indices < size).all())
        )
    else:
        fits = stored == size * (size - 1) // 2
    _expect(size and fits, "the core has an index out of range")


def _tree(arrays: dict[str, NDArray[Any]], n: int) -> MergeTree:
    tree = MergeTree(arrays["tree_pairs"].astype(Index).reshape(-1, 2), arrays["tree_weights"], arrays["tree_degrees"])
    whole = len(tree.degrees) == n and len(tree.pairs) == len(tree.weights) == n - 1 and (tree.pairs < n).all()
    _expect(whole, "the tree has an index out of range")
    merges, gone_at = np.arange(n - 1), np.full(n, n)
    gone_at[tree.pairs[:, 0]] = merges
    _expect(
        (gone_at[tree.pairs[:, 0]] == merges).all() and (gone_at[tree.pairs[:, 1]] > merges).all(),
        "the merges form no tree",
    )
    return tree


def _are_offsets(bounds: NDArray[Any], count: int, total: int) -> bool:
    return (
        len(bounds) == count + 1 and bounds[0] == 0 and bounds[-1] == total and bool((bounds[1:] >= bounds[:-1]).all())
    )
