"""Kernel functions, each on two sets of points, dense or sparse."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from mmfcli.matrices.validation import safe_exponent, scaled
from mmfcli.runtime.arrays import Array, Floats, Ints, as_dense
from mmfcli.runtime.threads import blas_threads

# The default bandwidth is found among this many points.
BANDWIDTH_SAMPLE = 1000
# Past this squared distance from the origin, in bandwidths, products of points cancel more than four digits.
FAR = 2e4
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
class Gaussian(KernelFunction):
    """`exp(−‖x − y‖² / 2 bandwidth²)`."""

    bandwidth: float

    def between(self, left: Points, right: Points) -> Floats:
        rate = 0.5 / self.bandwidth**2
        if left.squared_lengths.max() > FAR * self.bandwidth**2:
            return np.exp(-rate * squared_distances(left.coordinates, right.coordinates))
        exponents = as_dense(left.coordinates @ (2 * rate * right.coordinates.T))
        exponents -= rate * left.squared_lengths[:, None]
        exponents -= rate * right.squared_lengths
        return np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)

    def diagonal(self, points: Points) -> Floats:
        return np.ones(len(points.squared_lengths))


def squared_distances(left: Array, right: Array) -> Floats:
    """From the differences of the coordinates. `‖x‖² − 2x·y + ‖y‖²` is several times quicker, but cancels."""
    if isinstance(left, sp.csr_array) and isinstance(right, sp.csr_array):
        from mmfcli.runtime.sparse_rows import SparseRows, distances_between

        return distances_between(SparseRows.of(left), SparseRows.of(right))
    from scipy.spatial.distance import cdist

    return cdist(as_dense(left), as_dense(right), "sqeuclidean")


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
