"""The factor file, which docs/factor-file.md specifies."""

import io
import json
import zlib
from os import PathLike
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError, either, naming
from mmfcli.factors import packing
from mmfcli.factors.factorization import Factorization
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.files import atomic
from mmfcli.files.factor_checks import ABOUT, NAMES, check_about, check_arrays, expect
from mmfcli.formats.hdf5.objects import FACTOR_FORMAT, holds_factors, items_in, root_of
from mmfcli.formats.source import Source, decoding, opened
from mmfcli.matrices.validation import finite_result
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Ids, Index

VERSION = 1

Arrays = dict[str, NDArray[Any]]


def save(factors: Factorization, path: str | PathLike[str]) -> int:
    """Write the factor file, and return its size."""
    arrays = {name: finite_result(array) for name, array in factors.arrays().items()}
    if factors.nodes is not None:
        name = "node_numbers" if factors.nodes.dtype.kind in "iu" else "node_names"
        arrays[name] = packing.packed_nodes(factors.nodes)
    estimated = {} if factors.error_uncertainty is None else {"error_uncertainty": factors.error_uncertainty}
    about = json.dumps({name: getattr(factors, name) for name in ABOUT} | estimated)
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


def _checksum(about: str, arrays: Arrays) -> int:
    checksum = zlib.crc32(about.encode())
    for _, array in sorted(arrays.items()):
        checksum = zlib.crc32(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data, checksum)
    return checksum


def load(path: str | PathLike[str]) -> Factorization:
    """Read a factor file. A damaged, foreign or newer one raises `MMFError`.

    Args:
        path: the file; "-" is standard input.
    """
    with opened(path) as source:
        return factors_in(source)


def is_factor_file(source: Source) -> bool:
    with naming(source.name):
        return source.format == "hdf5" and holds_factors(root_of(source))


def factors_in(source: Source) -> Factorization:
    if not is_factor_file(source):
        writer = either(python="`Factorization.save`", shell="`mmf factorize INPUT -o FILE`")
        raise MMFError(f"{source.name} is not a factor file; {writer} writes one")
    with naming(source.name):
        return _unpacked(*_stored(source))


def _stored(source: Source) -> tuple[dict[str, Any], Arrays]:
    """The file's `about` and its datasets, checked."""
    root = root_of(source)
    version = root.attribute("version")
    expect(isinstance(version, np.integer), "it does not say its version")
    if version > VERSION:
        raise MMFError(f"its format, version {version}, is newer than this mmf reads ({VERSION}); upgrade mmf")
    items = [item for path, item in items_in(root).items() if path in NAMES]
    for item in items:
        expect(
            item.dtype and item.dtype.kind in "iuf" and len(item.shape or ()) == 1, f"{item.path} is no list of numbers"
        )
    memory.require(3 * sum(item.bytes for item in items), "reading it")
    arrays = {item.path: item.read() for item in items}
    text = str(root.attribute("about"))
    is_intact = np.array_equal(root.attribute("checksum"), _checksum(text, arrays))
    expect(version == VERSION and is_intact, "its checksum does not match")
    with decoding():
        about = json.loads(text)
    check_about(about)
    check_arrays(arrays)
    return about, arrays


def _unpacked(about: dict[str, Any], arrays: Arrays) -> Factorization:
    diagonal = arrays["diagonal"]
    retired_at = arrays["retired_at"].astype(Index)
    rows, starts, sizes = (arrays[f"rotation_{name}"].astype(Index) for name in ("rows", "starts", "sizes"))
    core = packing.unpacked_core(
        diagonal[retired_at == 0], arrays["core_values"], arrays.get("core_indices"), arrays.get("core_indptr")
    )
    tree = None
    if "tree_pairs" in arrays:
        tree = MergeTree(
            arrays["tree_pairs"].astype(Index).reshape(-1, 2), arrays["tree_weights"], arrays["tree_degrees"]
        )
    return Factorization(
        rotations=Rotations(rows, starts, sizes, arrays["rotation_values"]),
        level_offsets=arrays["level_offsets"].astype(np.int64),
        retired_at=retired_at,
        diagonal=diagonal,
        core=core,
        level_errors=arrays["level_errors"],
        nodes=_nodes(arrays),
        tree=tree,
        error_uncertainty=about.get("error_uncertainty"),
        **{name: about[name] for name in ABOUT},
    )


def _nodes(arrays: Arrays) -> Ids | None:
    if "node_names" in arrays:
        with decoding():
            text = arrays["node_names"].tobytes().decode()
        nodes = np.array(text.split("\n")[:-1], dtype=object)
    elif "node_numbers" in arrays:
        nodes = arrays["node_numbers"].astype(np.int64)
    else:
        return None
    expect(len(nodes) == len(arrays["diagonal"]), "the node ids do not match the rows")
    return nodes
