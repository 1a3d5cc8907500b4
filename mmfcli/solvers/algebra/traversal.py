"""Walking through a sparse matrix's graph, one component after another."""

import numpy as np

from mmfcli.runtime.arrays import Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows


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
