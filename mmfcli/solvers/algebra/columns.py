"""Arithmetic on one vector, or on `LANES` columns at once, which then share each pass over a matrix.

Either is an array in C order. A number for each column, such as its norm, is a row: an array of the same kind with a
length of 1.
"""

from math import prod, sqrt

import numpy as np

from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.lanes import BYTES, LANES, as_numbers, zero_like


def empty_like(x: Floats, rows: int | None = None) -> Floats:
    """No row of several columns straddles two cache lines, which would halve the speed."""
    shape = (len(x) if rows is None else rows, *x.shape[1:])
    if x.ndim == 1:
        return np.empty(shape)
    floats = np.empty(prod(shape) + LANES)
    first = -floats.ctypes.data % BYTES // 8
    return floats[first : first + prod(shape)].reshape(shape)


def zeros_like(x: Floats) -> Floats:
    zeros = empty_like(x)
    zeros.fill(0)
    return zeros


def copy_of(x: Floats) -> Floats:
    copy = empty_like(x)
    copy[...] = x
    return copy


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Zero in the columns that have nothing left to divide by."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def combination(*terms: tuple[Floats, Floats]) -> Floats:
    """The sum of `row · x` over the terms `(row, x)`."""
    total = zeros_like(terms[0][1])
    for row, x in terms:
        add_multiple(total, row, x)
    return total


def dots(x: Floats, y: Floats) -> Floats:
    row = np.empty((1, *x.shape[1:]))
    _dots(x, y, row)
    return row


def norms(x: Floats, weights: Floats | None = None) -> Floats:
    """Of the columns, with their rows weighted."""
    if weights is None:
        return np.sqrt(dots(x, x))
    row = np.empty((1, *x.shape[1:]))
    _weighted_norms(x, weights, row)
    return row


def weighted(weights: Floats, x: Floats) -> Floats:
    """Each row times its weight."""
    result = empty_like(x)
    np.multiply(weights.reshape(-1, *(1,) * (x.ndim - 1)), x, out=result)
    return result


@compiled
def _dots(x: Floats, y: Floats, row: Floats) -> None:
    xs, ys = as_numbers(x), as_numbers(y)
    total = zero_like(xs)
    for i in range(len(xs)):
        total += xs[i] * ys[i]
    as_numbers(row)[0] = total


@compiled
def _weighted_norms(x: Floats, weights: Floats, row: Floats) -> None:
    xs = as_numbers(x)
    total = zero_like(xs)
    for i in range(len(xs)):
        entry = weights[i] * xs[i]
        total += entry * entry
    as_numbers(row)[0] = sqrt(total)


@compiled
def add_multiple(y: Floats, row: Floats, x: Floats) -> None:
    """`y += row · x`."""
    xs, ys, factor = as_numbers(x), as_numbers(y), as_numbers(row)[0]
    for i in range(len(xs)):
        ys[i] += factor * xs[i]


@compiled
def scale_and_add(y: Floats, row: Floats, x: Floats) -> None:
    """`y = row · y + x`."""
    xs, ys, factor = as_numbers(x), as_numbers(y), as_numbers(row)[0]
    for i in range(len(xs)):
        ys[i] = factor * ys[i] + xs[i]
