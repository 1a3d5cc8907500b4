"""A factorization's parts as matrices."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import OptionError, option
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.vectors import ids_or_numbers
from mmfcli.options import PARTS, one_of
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import STRIP_ENTRIES, Array, Floats, Ids, Ints, strips
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import workers

# Fewer rows than this at a time would not fill the vector units.
FEWEST_ROWS = 8
# What an entry takes while a sparse matrix is stacked from strips.
BYTES_PER_KEPT_ENTRY = 30


class Approximation(Matrix):
    """Some rows of `Qᵀ H Q`, computed when they are asked for."""

    def __init__(self, factors: Factorization, rows: Ints) -> None:
        super().__init__((len(rows), factors.n), np.dtype(np.float64))
        self.is_symmetric = np.array_equal(rows, np.arange(factors.n))
        self.strip_height = max(FEWEST_ROWS, STRIP_ENTRIES // factors.n)
        self.smaller_ways = (
            f"pick rows with {option('rows')}, drop small entries with {option('drop')}, "
            f"or write the sparse {option('part', 'basis')} and {option('part', 'h')}"
        )
        self._factors = factors
        self._rows = rows

    def block(self, rows: slice, columns: Ints | slice) -> Floats:
        return self._factors.rows(self._rows[rows])[:, columns]

    def strips(self) -> Iterator[tuple[slice, Floats]]:
        for rows in strips(self.n, self.strip_height):
            yield rows, self.block(rows, slice(None))


def reconstruct(
    factors: Factorization,
    part: str = "approximation",
    *,
    rows: Sequence[int] | Ints | None = None,
    nodes: Sequence[Any] | None = None,
    drop: float | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Matrix:
    """The approximation or a factor, as a `Matrix` with the rows' ids.

    A dense approximation is computed only as it is read, so `write` can save one that is larger than memory.

    Args:
        factors: from `factorize` or `load`.
        part: "approximation" for `Qᵀ H Q`, "basis" for Q, "h", or "core" for the core block of H.
        rows: only these rows of the part, counted from 0.
        nodes: only the rows with these ids.
        drop: leave out entries of this size or less, which makes the result sparse.
        threads: by default all cores.
        progress: called with what is being done and the share of it that is finished.
    """
    one_of("part", part, PARTS)
    own_rows = factors.core_rows if part == "core" else np.arange(factors.n)
    ids = ids_or_numbers(factors.nodes, factors.n)[own_rows]
    chosen = _chosen(ids, rows, nodes)
    matrix: Matrix
    with workers(threads):
        if part != "approximation":
            array = factors.basis() if part == "basis" else factors.h if part == "h" else factors.core
            if rows is not None or nodes is not None:
                array = array[chosen]
            matrix = in_memory(array if drop is None else _above(array, drop))
        elif drop is None:
            matrix = Approximation(factors, chosen)
        else:
            matrix = in_memory(_large_entries(factors, chosen, drop, progress or silent))
    if factors.nodes is not None or part == "core":
        matrix.nodes = ids[chosen]
        matrix.column_ids = ids
    return matrix


def _chosen(ids: Ids, rows: Sequence[int] | Ints | None, nodes: Sequence[Any] | None) -> Ints:
    """Places among the part's rows."""
    if rows is not None and nodes is not None:
        raise OptionError(f"give {option('rows')} or {option('nodes')}, not both")
    if nodes is not None:
        places = {str(name): place for place, name in enumerate(ids.tolist())}
        if missing := [name for name in nodes if str(name) not in places]:
            raise OptionError(f"{option('nodes')}: there is no row for the node {missing[0]!r}")
        rows = [places[str(name)] for name in nodes]
    if rows is None:
        return np.arange(len(ids))
    chosen = np.asarray(rows)
    if chosen.ndim != 1 or chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= len(ids):
        raise OptionError(f"{option('rows')} must list some rows within 0:{len(ids)}")
    return chosen


def _large_entries(factors: Factorization, rows: Ints, drop: float, progress: Progress) -> sp.csr_array:
    approximation = Approximation(factors, rows)
    sample = rows[:: max(1, len(rows) // approximation.strip_height)]
    expected = _above(factors.rows(sample), drop).nnz * len(rows) / len(sample)
    advice = f"raise {option('drop')}, or pick rows with {option('rows')}"
    memory.require(BYTES_PER_KEPT_ENTRY * expected, f"keeping about {expected:.2g} entries", advice)
    kept = []
    for strip, block in approximation.strips():
        kept.append(_above(block, drop))
        progress("Reconstructing", strip.stop / len(rows))
    return sp.vstack(kept, format="csr")


def _above(array: Array, size: float) -> sp.csr_array:
    if isinstance(array, np.ndarray):
        return sp.csr_array(np.where(abs(array) > size, array, 0))
    return sp.csr_array(array.multiply(abs(array) > size))
