"""Picking one matrix from a file that holds several."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mmfcli.errors import MMFError, option
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.matrix import Matrix

# An error lists at most this many of a file's datasets.
LISTED = 20
# SuiteSparse keeps right-hand sides and coordinates beside this matrix.
SUITESPARSE_NAMES = ("Problem.A", "Problem/A")


class Dataset(NamedTuple):
    shape: tuple[int, ...]
    load: Callable[[], Matrix]


def matrix_or_column(array: Any) -> Matrix:
    """Of a NumPy or SciPy array with one dimension or two."""
    matrix = in_memory(array.reshape(-1, 1) if array.ndim == 1 else array)
    matrix.is_vector = array.ndim == 1
    return matrix


def choose(datasets: Mapping[str, Dataset], wanted: str | None) -> Matrix:
    """Load the dataset that is named, or the only matrix. Vectors count only where there is no matrix."""
    usable = {name: shape for name, (shape, _) in datasets.items() if len(shape) in (1, 2) and 0 not in shape}
    matrices = [name for name, shape in usable.items() if len(shape) == 2 and min(shape) > 1]
    vectors = [name for name, shape in usable.items() if max(shape) > 1]
    candidates = matrices or vectors or list(usable)
    if wanted is None:
        found = [name for name in SUITESPARSE_NAMES if name in datasets] or candidates
    else:
        spellings = (wanted, wanted.strip("/"), wanted.replace(".", "/"), wanted.replace("/", "."))
        found = [name for name in spellings if name in datasets][:1]
    if len(found) == 1:
        matrix = datasets[found[0]].load()
        matrix.about["dataset"] = found[0]
        return matrix

    listing = _listing(datasets, sorted(usable, key=lambda name: name not in matrices) or list(datasets))
    if not candidates:
        raise MMFError(f"it holds no matrix of numbers, only {listing}" if listing else "it holds no matrix of numbers")
    if wanted is not None:
        raise MMFError(f"it has no matrix named {wanted!r}; it holds {listing}")
    raise MMFError(f"it holds several matrices; pick one with {option('dataset')}: {listing}")


def _listing(datasets: Mapping[str, Dataset], names: list[str]) -> str:
    shown = (f"{name} ({' × '.join(map(str, datasets[name].shape)) or 'a number'})" for name in names[:LISTED])
    listing = ", ".join(shown)
    return f"{listing} and {len(names) - LISTED} more" if len(names) > LISTED else listing
