"""The radial kernels as functions of r², for r the distance in bandwidths, in a form that compiles to vector code."""

from math import factorial, log

import numpy as np

from mmfcli.options import RADIAL_KERNELS
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.jit import compiled, inline

# Compiled code knows a kernel by its place among the names.
GAUSSIAN = RADIAL_KERNELS.index("rbf")
EXPONENTIAL = RADIAL_KERNELS.index("exponential")
MATERN32 = RADIAL_KERNELS.index("matern32")

# At this r², every kernel is zero.
VANISHED = 1e6
# Past this x, exp(−x) is below the normal floats.
UNDERFLOW = 708.0
# The series of 2^f, the highest power first. For |f| ≤ ½ it is exact to rounding.
POWER_SERIES = tuple(log(2) ** power / factorial(power) for power in range(12, -1, -1))
LOG2_E = 1 / log(2)
EXPONENT_BIAS = 1023
MANTISSA_BITS = 52


@compiled
def evaluate(formula: int, rate: float, squares: Floats) -> None:
    """Overwrite a vector of squared distances with the kernel's values, at `r² = rate · square`."""
    if formula == GAUSSIAN:
        for i in range(len(squares)):
            squares[i] = decay(rate * squares[i] / 2)
    elif formula == EXPONENTIAL:
        for i in range(len(squares)):
            squares[i] = decay(np.sqrt(rate * squares[i]))
    elif formula == MATERN32:
        for i in range(len(squares)):
            s = np.sqrt(3 * at_most(VANISHED, rate * squares[i]))
            squares[i] = (1 + s) * decay(s)
    else:
        for i in range(len(squares)):
            s = np.sqrt(5 * at_most(VANISHED, rate * squares[i]))
            squares[i] = (1 + s + s * s * (1 / 3)) * decay(s)


@inline
def at_most(limit: float, x: float) -> float:
    """Unlike `min`, this lets a NaN through."""
    return limit if x > limit else x


@inline
def decay(x: float) -> float:
    """`exp(−x)` for x ≥ 0. A call to the C library's `exp` would keep a loop from being vectorized."""
    power = -LOG2_E * at_most(UNDERFLOW, x)
    whole = np.rint(power)
    fraction = power - whole
    series = 0.0
    for term in range(len(POWER_SERIES)):
        series = series * fraction + POWER_SERIES[term]
    bits = np.int64(np.int32(whole) + EXPONENT_BIAS) << MANTISSA_BITS
    return 0.0 if x > UNDERFLOW else series * np.int64(bits).view(np.float64)


@compiled
def dense_distances(left: Floats, by_dimension: Floats) -> Floats:
    """Squared. The right points are columns, so that the inner loop is vectorized."""
    squares = np.zeros((len(left), by_dimension.shape[1]))
    for i in range(len(left)):
        for dimension in range(left.shape[1]):
            own = left[i, dimension]
            for j in range(squares.shape[1]):
                squares[i, j] += (by_dimension[dimension, j] - own) ** 2
    return squares
