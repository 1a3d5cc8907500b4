"""The factor file, which docs/factor-file.md specifies."""

from os import PathLike
from typing import Any

import numpy as np

from mmfcli.errors import MMFError, either, naming
from mmfcli.factors import packing
from mmfcli.factors.factorization import Factorization
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.files.archives import Arrays
from mmfcli.files.factor_checks import ABOUT, FACTOR_FILE, check_about, check_arrays, expect
from mmfcli.formats.source import Source, decoding, opened
from mmfcli.matrices.validation import finite_result
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Ids, Index


def save(factors: Factorization, path: str | PathLike[str]) -> int:
    """Write the factor file, and return its size."""
    arrays = {name: finite_result(array) for name, array in factors.arrays().items()}
    if factors.nodes is not None:
        name = "node_numbers" if factors.nodes.dtype.kind in "iu" else "node_names"
        arrays[name] = packing.packed_nodes(factors.nodes)
    estimated = {} if factors.error_uncertainty is None else {"error_uncertainty": factors.error_uncertainty}
    return FACTOR_FILE.write(path, {name: getattr(factors, name) for name in ABOUT} | estimated, arrays)


def load(path: str | PathLike[str]) -> Factorization:
    """Read a factor file. A damaged, foreign or newer one raises `MMFError`.

    Args:
        path: the file; "-" is standard input.
    """
    with opened(path) as source:
        return factors_in(source)


def is_factor_file(source: Source) -> bool:
    return FACTOR_FILE.holds(source)


def factors_in(source: Source) -> Factorization:
    if not is_factor_file(source):
        writer = either(python="`Factorization.save`", shell="`mmf factorize INPUT -o FILE`")
        raise MMFError(f"{source.name} is not a factor file; {writer} writes one")
    with naming(source.name):
        about, arrays = FACTOR_FILE.read(source)
        check_about(about)
        check_arrays(arrays)
        return _unpacked(about, arrays)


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
