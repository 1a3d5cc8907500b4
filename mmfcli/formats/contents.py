"""What a reader returns, and picking one matrix from a file that holds several."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.matrices.matrix import LazyMatrix
from mmfcli.runtime.arrays import Matrix

LISTED = 20


@dataclass
class Contents:
    """A matrix, the ids of its rows if the file names them, and how the file was taken."""

    matrix: Matrix | LazyMatrix
    nodes: NDArray[Any] | None = None
    about: dict[str, Any] = field(default_factory=dict)
    flat: bool = False  # the file held a vector, which is now one column

    def loaded(self) -> Matrix:
        return self.matrix.toarray() if isinstance(self.matrix, LazyMatrix) else self.matrix


class Entry(NamedTuple):
    shape: tuple[int, ...]
    load: Callable[[], Any]


def choose(entries: Mapping[str, Entry], dataset: str | None) -> Contents:
    """Load the entry that is named, or the only matrix. Vectors count only where there is no matrix."""
    usable = {name: entry for name, entry in entries.items() if len(entry.shape) in (1, 2) and 0 not in entry.shape}
    matrices = [name for name, (shape, _) in usable.items() if len(shape) == 2 and min(shape) > 1]
    candidates = matrices or [name for name, entry in usable.items() if max(entry.shape) > 1] or list(usable)
    if dataset is not None:
        spellings = (dataset, dataset.strip("/"), dataset.replace(".", "/"), dataset.replace("/", "."))
        found = [name for name in spellings if name in entries]
    else:  # SuiteSparse keeps right-hand sides and coordinates beside the matrix
        found = [name for name in ("Problem.A", "Problem/A") if name in entries] or candidates
    if len(found) == 1 or (found and dataset is not None):
        return Contents(entries[found[0]].load(), about={"dataset": found[0]}, flat=len(entries[found[0]].shape) == 1)
    names = sorted(usable, key=lambda name: name not in matrices) or list(entries)
    listing = ", ".join(
        f"{name} ({' × '.join(map(str, entries[name].shape)) or 'a number'})" for name in names[:LISTED]
    )
    listing += f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    if not candidates:
        raise MMFError("it holds no matrix of numbers" + (f", only {listing}" if listing else ""))
    if dataset is not None:
        raise MMFError(f"it has no matrix named {dataset!r}; it holds {listing}")
    raise MMFError(f"it holds several matrices; pick one with --dataset: {listing}")
