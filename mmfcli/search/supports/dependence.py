"""Wavelets that are free to retire because their rows depend on each other. Greedy growth can miss those."""

from math import sqrt

import numpy as np

from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled

# Once less than this share of G's largest diagonal entry is left of a row, it depends on the others.
DEPENDENT = 1e-14


@compiled
def null_vector(g: Floats, live: Int, rows: Ints, v: Floats, factor: Floats) -> tuple[float, int]:
    """If the rank of G is below both `len(rows)` and `live`, fill in a null vector on that many rows and one more.

    Returns its cost and its size, which is 0 if there is none. Pivoted Cholesky picks rows that are well
    conditioned. `factor` is scratch, with a line more than there are `rows`.
    """
    left = factor[len(rows)]
    largest = 0.0
    for j in range(live):
        left[j] = g[j, j]
        largest = max(largest, g[j, j])
    for rank in range(min(len(rows), live)):
        pivot = 0
        for j in range(live):
            pivot = j if left[j] > left[pivot] else pivot
        rows[rank] = pivot
        if left[pivot] <= DEPENDENT * largest:
            squared_length = _substitute_back(factor, rows, v, rank)
            return max(left[pivot], 0.0) / squared_length, rank + 1
        scale = 1 / sqrt(left[pivot])
        for j in range(live):
            factor[rank, j] = g[pivot, j] * scale
        for t in range(rank):
            share = factor[t, pivot] * scale
            for j in range(live):
                factor[rank, j] -= share * factor[t, j]
        for j in range(live):
            left[j] -= factor[rank, j] ** 2
        left[pivot] = -np.inf
    return np.inf, 0


@compiled
def _substitute_back(factor: Floats, rows: Ints, v: Floats, rank: int) -> float:
    """Fill in the unit vector that the factor takes to zero. Return its squared length when its last entry is 1."""
    v[rank] = 1.0
    squared_length = 1.0
    for p in range(rank - 1, -1, -1):
        total = 0.0
        for q in range(p + 1, rank + 1):
            total += factor[p, rows[q]] * v[q]
        v[p] = -total / factor[p, rows[p]]
        squared_length += v[p] ** 2
    for p in range(rank + 1):
        v[p] /= sqrt(squared_length)
    return squared_length
