"""Kernel functions, each on two sets of points, dense or sparse."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from mmfcli.matrices.validation import safe_exponent, scaled
from mmfcli.runtime.arrays import Array, Floats, Ints, as_dense
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows, distances_between
from mmfcli.runtime.threads import blas_threads

# The default bandwidth is found among this many points.
BANDWIDTH_SAMPLE = 1000
# Past this squared distance from the origin, in bandwidths, products of points cancel more than four digits.
FAR = 2e4
# In up to this many dimensions, differences are as quick as products.
FEW_DIMENSIONS = 12
# A squared distance below this share of a point's squared length has lost too many digits for its root.
CANCELLED = 1e-4
# At this r², every kernel is zero.
VANISHED = 1e6
# Points whose squared distance is below this share of their squared lengths may be one point.
SAME_POINT = 1e-14


@dataclass(frozen=True)
class Points:
    """One point a row. Their lengths are found once, and go with every selection of them."""

    coordinates: Array
    squared_lengths: Floats

    @classmethod
    def at(cls, coordinates: Array) -> "Points":
        with np.errstate(over="ignore"):
            return cls(coordinates, (coordinates * coordinates) @ np.ones(coordinates.shape[1]))

    def __getitem__(self, which: Ints | slice) -> "Points":
        return Points(self.coordinates[which], self.squared_lengths[which])

    @property
    def dimensions(self) -> int:
        return self.coordinates.shape[1]


class KernelFunction(ABC):
    @abstractmethod
    def between(self, left: Points, right: Points) -> Floats:
        """The kernel of each point of `left` with each point of `right`."""

    @abstractmethod
    def diagonal(self, points: Points) -> Floats:
        """The kernel of each point with itself."""


class Linear(KernelFunction):
    """`x·y`."""

    def of_products(self, products: Floats, dimensions: int) -> Floats:
        return products

    def between(self, left: Points, right: Points) -> Floats:
        return self.of_products(as_dense(left.coordinates @ right.coordinates.T), left.dimensions)

    def diagonal(self, points: Points) -> Floats:
        return self.of_products(points.squared_lengths.copy(), points.dimensions)


@dataclass(frozen=True)
class Polynomial(Linear):
    """`(x·y / d + 1)^degree`, in d dimensions."""

    degree: int

    def of_products(self, products: Floats, dimensions: int) -> Floats:
        return (products / dimensions + 1) ** self.degree


@dataclass(frozen=True)
class Radial(KernelFunction):
    """A function that falls from 1 with r, the distance between two points in bandwidths."""

    bandwidth: float
    is_smooth: ClassVar[bool] = False  # in r², so that rounding in a small r² does no harm

    @abstractmethod
    def of_squares(self, squares: Floats) -> Floats:
        """Its values at these r², which it may overwrite."""

    def between(self, left: Points, right: Points) -> Floats:
        is_far = left.squared_lengths.max() > FAR * self.bandwidth**2
        if is_far or (not self.is_smooth and left.dimensions <= FEW_DIMENSIONS):
            return self.by_differences(left.coordinates, right.coordinates)
        rate = 1 / self.bandwidth**2
        squares = as_dense(left.coordinates @ (-2 * rate * right.coordinates.T))
        squares += rate * left.squared_lengths[:, None]
        squares += rate * right.squared_lengths
        if not self.is_smooth:
            cancelled = np.flatnonzero(squares.min(axis=1) < CANCELLED * rate * left.squared_lengths)
            squares[cancelled] = rate * squared_distances(left.coordinates[cancelled], right.coordinates)
        return self.of_squares(np.maximum(squares, 0, out=squares))

    def by_differences(self, left: Array, right: Array) -> Floats:
        squares = squared_distances(left, right)
        squares *= 1 / self.bandwidth**2
        return self.of_squares(squares)

    def diagonal(self, points: Points) -> Floats:
        return np.ones(len(points.squared_lengths))


class Gaussian(Radial):
    """`exp(−r² / 2)`."""

    is_smooth = True

    def of_squares(self, squares: Floats) -> Floats:
        squares *= -0.5
        return np.exp(squares, out=squares)


class Exponential(Radial):
    """`exp(−r)`."""

    def of_squares(self, squares: Floats) -> Floats:
        r = np.sqrt(squares, out=squares)
        return np.exp(np.negative(r, out=r), out=r)


class Matern32(Radial):
    """`(1 + s) exp(−s)`, for `s = √3 r`."""

    def of_squares(self, squares: Floats) -> Floats:
        s = np.sqrt(3 * np.minimum(squares, VANISHED))
        return (1 + s) * np.exp(-s)


class Matern52(Radial):
    """`(1 + s + s² / 3) exp(−s)`, for `s = √5 r`."""

    def of_squares(self, squares: Floats) -> Floats:
        s = np.sqrt(5 * np.minimum(squares, VANISHED))
        return (1 + s * (1 + s / 3)) * np.exp(-s)


RADIAL: dict[str, Callable[[float], Radial]] = {
    "rbf": Gaussian,
    "exponential": Exponential,
    "matern32": Matern32,
    "matern52": Matern52,
}


def squared_distances(left: Array, right: Array) -> Floats:
    """From the differences of the coordinates. `‖x‖² − 2x·y + ‖y‖²` is quicker in many dimensions, but cancels."""
    if isinstance(left, sp.csr_array) and isinstance(right, sp.csr_array):
        return distances_between(SparseRows.of(left), SparseRows.of(right))
    return dense_distances(np.ascontiguousarray(as_dense(left)), np.ascontiguousarray(as_dense(right).T))


@compiled
def dense_distances(left: Floats, by_dimension: Floats) -> Floats:
    """The right points are columns, so that the inner loop is vectorized."""
    squares = np.zeros((len(left), by_dimension.shape[1]))
    for i in range(len(left)):
        for dimension in range(left.shape[1]):
            own = left[i, dimension]
            for j in range(squares.shape[1]):
                squares[i, j] += (by_dimension[dimension, j] - own) ** 2
    return squares


def median_distance(points: Array) -> float:
    """Between distinct points of a fixed sample; 1 if there are none."""
    n = points.shape[0]
    sample = points[np.sort(np.random.default_rng(0).choice(n, min(n, BANDWIDTH_SAMPLE), replace=False))]
    exponent = safe_exponent(sample)
    sample = scaled(sample, -exponent)
    with blas_threads(1):
        products = as_dense(sample @ sample.T)
    sums = np.add.outer(products.diagonal(), products.diagonal())
    squares = sums - 2 * products
    rounding = SAME_POINT * sums
    if np.median(squares) * FAR < np.median(sums):
        squares = squared_distances(sample, sample)
        rounding[:] = 0
    distinct = squares[squares > rounding]
    return float(np.ldexp(np.sqrt(np.median(distinct)), exponent)) if len(distinct) else 1.0
