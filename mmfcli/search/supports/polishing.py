"""The best wavelet on given rows. A, G and v are on those rows alone, and hold floats or lanes.

A cost here is half of what retiring the wavelet discards.
"""

from math import sqrt

import numpy as np

from mmfcli.runtime.arrays import TINY, Int
from mmfcli.runtime.jit import subroutine
from mmfcli.runtime.lanes import Number, Numbers, any_lane, where, zero_like

# Settling ends when a round saves less than this share, over the square of the rounds allowed.
SETTLED = 1e-2
# This share of G's diagonal is rounding, and is added to it as a ridge.
RIDGE = 1e-15
# A NumPy integer, since Numba compiles a callee afresh for each literal.
SETTLING_STEPS = np.int64(3)


@subroutine
def wavelet_cost(a: Numbers, g: Numbers, v: Numbers, size: Int) -> tuple[Number, Number]:
    """`vᵀGv − s²`, and `s = vᵀAv`."""
    image = s = zero_like(v)
    for p in range(size):
        av = 0.5 * a[p, p] * v[p]
        gv = 0.5 * g[p, p] * v[p]
        for q in range(p):
            av += a[p, q] * v[q]
            gv += g[p, q] * v[q]
        s += 2 * v[p] * av
        image += 2 * v[p] * gv
    return max(image - s * s, 0.0), s


@subroutine
def polish(a: Numbers, g: Numbers, v: Numbers, size: Int, s: Number, steps: Int, factor: Numbers) -> None:
    """Move v towards the lowest eigenvector of (A − s)², by inverse iteration. `factor` has a line more than A.

    This never raises the cost, since the cost of v is the least `‖(A − s) v‖²` over all s. Where G is
    nothing but rounding it may be indefinite, and if the iteration then breaks down, v stays as it was.
    """
    ridge = zero_like(v) + sqrt(TINY)
    for p in range(size):
        ridge += RIDGE * (abs(g[p, p]) + s * s)
    for p in range(size):  # L D Lᵀ, with L below the diagonal, 1 / D on it, and D Lᵀ above it
        pivot = g[p, p] - 2 * s * a[p, p] + s * s
        for q in range(p):
            value = g[p, q] - 2 * s * a[p, q]
            for t in range(q):
                value -= factor[t, p] * factor[q, t]
            factor[q, p] = value
            factor[p, q] = value * factor[q, q]
            pivot -= value * factor[p, q]
        factor[p, p] = 1 / max(pivot + ridge, ridge)
    last = len(factor) - 1  # the line for the next v
    for _ in range(steps):
        for p in range(size):
            value = v[p] * ridge
            for t in range(p):
                value -= factor[p, t] * factor[last, t]
            factor[last, p] = value
        squared_length = zero_like(v)
        for p in range(size - 1, -1, -1):
            value = factor[last, p] * factor[p, p]
            for t in range(size - 1, p, -1):
                value -= factor[t, p] * factor[last, t]
            factor[last, p] = value
            squared_length += value * value
        is_sound = (squared_length > TINY) & (squared_length < np.inf)
        scale = 1 / sqrt(squared_length)
        for p in range(size):
            v[p] = where(is_sound, factor[last, p] * scale, v[p])


@subroutine
def settle(a: Numbers, g: Numbers, v: Numbers, size: Int, rounds: Int, factor: Numbers) -> Number:
    """Alternate between s and v until the cost stops falling, and return it."""
    cost, s = wavelet_cost(a, g, v, size)
    for _ in range(rounds):
        before = cost
        polish(a, g, v, size, s, SETTLING_STEPS, factor)
        cost, s = wavelet_cost(a, g, v, size)
        if not any_lane(before - cost > cost * (SETTLED / rounds**2)):
            break
    return cost
