"""Describing many rows of a kernel through a few of its points."""

from typing import NamedTuple

import numpy as np

from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.cholesky import back_substitute
from mmfcli.runtime.jit import compiled

# Rounding in a Gram matrix, as a share of its largest entry.
ROUNDING = 1e-15


class Pivoted(NamedTuple):
    """Some rows Z have the Gram matrix `factorᵀ factor`. On the `pivots`, the factor is upper triangular."""

    pivots: Ints
    factor: Floats


@compiled
def interpolate(gram: Pivoted, weights: Floats, allowance: float, most: int) -> tuple[Ints, Floats, float]:
    """Few of the rows Z with this Gram matrix, weights on them that nearly give `weights @ Z`, and the squared error.

    That is within the allowance, unless it would take more than `most` rows.
    """
    pivots, factor = gram
    coefficients = factor @ weights.T
    count = len(pivots)
    missed = 0.0
    while count:
        share = 0.0
        for row in range(len(weights)):
            share += coefficients[count - 1, row] ** 2
        if count <= most and missed + share > allowance:
            break
        missed += share
        count -= 1
    upper = np.empty((count, count))
    for i in range(count):
        for j in range(i, count):
            upper[i, j] = factor[i, pivots[j]]
    back_substitute(upper, coefficients[:count])
    return pivots[:count], coefficients[:count].T.copy(), missed


@compiled
def pivoted_cholesky(gram: Floats) -> Pivoted:
    """Until what is left is rounding."""
    size = len(gram)
    left = np.empty(size)
    floor = 0.0
    for i in range(size):
        left[i] = gram[i, i]
        floor = max(floor, ROUNDING * left[i])
    pivots = np.empty(size, np.int64)
    factor = np.empty((size, size))
    for step in range(size):
        pivot = np.argmax(left)
        if left[pivot] <= floor:
            return Pivoted(pivots[:step], factor[:step].copy())
        pivots[step] = pivot
        row = factor[step]
        for i in range(size):
            row[i] = gram[pivot, i]
        for earlier in range(step):
            share = factor[earlier, pivot]
            for i in range(size):
                row[i] -= share * factor[earlier, i]
        scale = left[pivot] ** -0.5
        for i in range(size):
            row[i] = row[i] * scale if left[i] > 0 else 0.0
            left[i] -= row[i] ** 2
        row[pivot] = 1 / scale
        left[pivot] = 0.0
    return Pivoted(pivots, factor)
