"""Numbering a mesh's rows so that neighbours are near each other. Sweeps then stay in cache, and share the cores."""

import numpy as np

from mmfcli.runtime.arrays import Ints
from mmfcli.solvers.algebra.sparse import Sparse
from mmfcli.solvers.algebra.traversal import breadth_first

# A band is narrow if it has less than this share of the rows. That matters from the second figure in rows.
# Benchmark: solve.
NARROW = 1 / 16
FEWEST_ROWS = 200_000


def banded_sequence(a: Sparse) -> Ints | None:
    """The rows in a sequence that gives a narrow band; None if they have one already, or none is found."""
    widest = int(NARROW * a.n)
    if a.n < FEWEST_ROWS or a.bandwidth <= widest:
        return None
    sequence = np.empty(a.n, np.int32)
    return sequence if breadth_first(a.rows, widest, sequence) else None
