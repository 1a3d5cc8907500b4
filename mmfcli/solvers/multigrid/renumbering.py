"""Numbering a mesh's rows so that neighbours are near each other. Sweeps then stay in cache, and share the cores."""

import numpy as np

from mmfcli.runtime.arrays import Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.solvers.algebra.sparse import Sparse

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


@compiled
def breadth_first(a: SparseRows, widest: int, queue: Ints) -> bool:
    """Fill in the queue, unless more than `widest` rows wait in it at once, as they soon do in a small world."""
    is_reached = np.zeros(len(queue), np.bool_)
    head = tail = 0
    for root in range(len(queue)):
        if is_reached[root]:
            continue
        is_reached[root] = True
        queue[tail] = root
        tail += 1
        while head < tail:
            if tail - head > widest:
                return False
            i = queue[head]
            head += 1
            for j in a.indices[a.begin[i] : a.end[i]]:
                if not is_reached[j]:
                    is_reached[j] = True
                    queue[tail] = j
                    tail += 1
    return True
