"""The radial kernels as functions of r², for r the distance in bandwidths, in a form that compiles to vector code."""

from typing import Any, TypeAlias

import numpy as np

from mmfcli.matrices.kernels.decay import decay
from mmfcli.options import RADIAL_KERNELS
from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.jit import compiled, inline

Real: TypeAlias = Any  # a float of either precision

# Compiled code knows a kernel by its place among the names.
GAUSSIAN = RADIAL_KERNELS.index("rbf")
EXPONENTIAL = RADIAL_KERNELS.index("exponential")
MATERN32 = RADIAL_KERNELS.index("matern32")

# Long before this r², every kernel is zero.
VANISHED = 1e6


@compiled
def evaluate(formula: int, rate: float, squares: Floats) -> None:
    """Overwrite a vector of squared distances with the kernel's values at `r² = rate · square`, in its precision."""
    real = squares.dtype.type
    one = real(1)
    if formula == GAUSSIAN:
        for i in range(len(squares)):
            squares[i] = decay(real(rate / 2) * squares[i])
    elif formula == EXPONENTIAL:
        for i in range(len(squares)):
            squares[i] = decay(np.sqrt(real(rate) * squares[i]))
    elif formula == MATERN32:
        for i in range(len(squares)):
            s = np.sqrt(at_most(real(VANISHED), real(3 * rate) * squares[i]))
            squares[i] = (one + s) * decay(s)
    else:
        for i in range(len(squares)):
            s = np.sqrt(at_most(real(VANISHED), real(5 * rate) * squares[i]))
            squares[i] = (one + s + s * s * real(1 / 3)) * decay(s)


@inline
def at_most(limit: Real, x: Real) -> Real:
    """Unlike `min`, this lets a NaN through."""
    return limit if x > limit else x


@compiled
def entries_among(formula: int, rate: float, points: Floats, rows: Ints, columns: Ints) -> Floats:
    left = np.empty((len(rows), points.shape[1]))
    by_dimension = np.empty((points.shape[1], len(columns)))
    for i in range(len(rows)):
        for k in range(points.shape[1]):
            left[i, k] = points[rows[i], k]
    for j in range(len(columns)):
        for k in range(points.shape[1]):
            by_dimension[k, j] = points[columns[j], k]
    values = dense_distances(left, by_dimension)
    evaluate(formula, rate, values.ravel())
    return values


@compiled
def dense_distances(left: Floats, by_dimension: Floats) -> Floats:
    """Squared. The right points are columns, so that the inner loops are vectorized."""
    dimensions, count = by_dimension.shape
    squares = np.empty((len(left), count), left.dtype)
    for i in range(len(left)):
        first = left[i, 0]
        for j in range(count):
            squares[i, j] = square(by_dimension[0, j] - first)
        for k in range(1, dimensions - 3, 4):  # four at a time, which share the loads and stores of the sums
            a, b, c, d = left[i, k], left[i, k + 1], left[i, k + 2], left[i, k + 3]
            for j in range(count):
                squares[i, j] += (square(by_dimension[k, j] - a) + square(by_dimension[k + 1, j] - b)) + (
                    square(by_dimension[k + 2, j] - c) + square(by_dimension[k + 3, j] - d)
                )
        for k in range(dimensions - (dimensions - 1) % 4, dimensions):
            own = left[i, k]
            for j in range(count):
                squares[i, j] += square(by_dimension[k, j] - own)
    return squares


@inline
def square(x: Real) -> Real:
    return x * x
