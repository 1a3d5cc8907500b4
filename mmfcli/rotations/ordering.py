"""An order of the rows that puts those which were rotated together side by side."""

import numpy as np

from mmfcli.factors.factorization import Factorization
from mmfcli.rotations.groups import root
from mmfcli.runtime.arrays import Ints
from mmfcli.runtime.jit import compiled


def tree_order(factors: Factorization) -> Ints:
    rotations = factors.rotations
    return joined_order(factors.n, rotations.support, rotations.starts, rotations.sizes)


@compiled
def joined_order(n: int, support: Ints, starts: Ints, sizes: Ints) -> Ints:
    """Each rotation strings together the runs of rows that it touches."""
    parent, following, last = np.arange(n), np.full(n, -1), np.arange(n)
    for r in range(len(sizes)):
        for p in range(starts[r] + 1, starts[r] + sizes[r]):
            a, b = root(parent, np.int64(support[p - 1])), root(parent, np.int64(support[p]))
            if a != b:
                following[last[a]], last[a], parent[b] = b, last[b], a
    order, count = np.empty(n, np.int64), 0
    for first in range(n):
        i = first if parent[first] == first else -1
        while i >= 0:
            order[count], i = i, following[i]
            count += 1
    return order
