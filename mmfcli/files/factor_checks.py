"""Everything about a factor file that compiled code takes for granted.

A checksum is no proof of it: anyone can write one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.files.archives import Archive
from mmfcli.formats.hdf5.objects import FACTOR_FORMAT
from mmfcli.runtime.arrays import Ints

ABOUT = {
    "norm": float,
    "diagonal_error": float,
    "stopped_by": str,
    "options": dict,
    "fingerprint": str,
    "precision": float,
}
OPTIONS = {"order": int, "method": str, "search": str, "objective": str}
FLOATS = {"rotation_values", "level_errors", "diagonal", "core_values"}
INDICES = {"rotation_rows", "rotation_starts", "rotation_sizes", "level_offsets", "retired_at"}
SPARSE_CORE = {"core_indices", "core_indptr"}
TREE_FLOATS = {"tree_weights", "tree_degrees"}
TREE = TREE_FLOATS | {"tree_pairs"}
NAMES = FLOATS | INDICES | SPARSE_CORE | TREE | {"node_numbers", "node_names"}


FACTOR_FILE = Archive(FACTOR_FORMAT, 1, "factor file", NAMES)
expect = FACTOR_FILE.expect


def check_about(about: Any) -> None:
    expect(_has_fields(about, ABOUT) and _has_fields(about["options"], OPTIONS), "its `about` is incomplete")
    expect(isinstance(about.get("error_uncertainty", 0.0), float), "its `error_uncertainty` is no number")


def _has_fields(value: object, types: dict[str, Any]) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(name), kind) for name, kind in types.items())


def check_arrays(arrays: dict[str, NDArray[Any]]) -> None:
    required = FLOATS | INDICES
    for together in (SPARSE_CORE, TREE):
        if together & arrays.keys():
            required = required | together
    for name in sorted(required):
        expect(name in arrays, f"{name} is missing")
        array = arrays[name]
        if name in FLOATS | TREE_FLOATS:
            expect(array.dtype == np.float64 and np.isfinite(array).all(), f"{name} must be finite float64")
        else:
            expect(array.dtype.kind in "iu", f"{name} must hold integers")
            expect(array.min(initial=0) >= 0 and array.max(initial=0) < 2**32, f"{name} has an index out of range")
    _check_rotations(arrays)
    _check_core(arrays)
    if "tree_pairs" in arrays:
        _check_tree(arrays)


def _check_rotations(arrays: dict[str, NDArray[Any]]) -> None:
    n = len(arrays["diagonal"])
    levels = len(arrays["level_errors"])
    rows = arrays["rotation_rows"]
    starts = arrays["rotation_starts"].astype(np.int64)
    sizes = arrays["rotation_sizes"].astype(np.int64)
    in_range = len(starts) == len(sizes) and (sizes >= 2).all() and (starts + sizes <= len(rows)).all()
    expect(in_range and (rows < n).all(), "a rotation has an index out of range")
    expect((sizes - 1).sum() == len(arrays["rotation_values"]), "the rotations' sizes do not match their values")
    expect(_are_offsets(arrays["level_offsets"], levels, len(sizes)), "the levels do not match the rotations")
    expect(n and len(arrays["retired_at"]) == n and arrays["retired_at"].max() <= levels, "a row has no level")


def _check_core(arrays: dict[str, NDArray[Any]]) -> None:
    size = int((arrays["retired_at"] == 0).sum())
    stored = len(arrays["core_values"])
    if "core_indices" in arrays:
        indices = arrays["core_indices"]
        fits = (
            _are_offsets(arrays["core_indptr"], size, stored)
            and len(indices) == stored
            and bool((indices < size).all())
        )
    else:
        fits = stored == size * (size - 1) // 2
    expect(size and fits, "the core has an index out of range")


def _check_tree(arrays: dict[str, NDArray[Any]]) -> None:
    n = len(arrays["diagonal"])
    pairs = arrays["tree_pairs"]
    lengths = (len(pairs), len(arrays["tree_weights"]), len(arrays["tree_degrees"]))
    expect(lengths == (2 * (n - 1), n - 1, n) and (pairs < n).all(), "the tree has an index out of range")
    retiring, staying = pairs.reshape(-1, 2).T
    merges = np.arange(n - 1)
    gone_at = np.full(n, n)
    gone_at[retiring] = merges
    expect((gone_at[retiring] == merges).all() and (gone_at[staying] > merges).all(), "the merges form no tree")


def _are_offsets(bounds: Ints, count: int, total: int) -> bool:
    if len(bounds) != count + 1:
        return False
    return bool(bounds[0] == 0 and bounds[-1] == total and (bounds[1:] >= bounds[:-1]).all())
