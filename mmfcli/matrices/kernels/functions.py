"""Kernel functions, each on two sets of points, dense or sparse."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.matrices.kernels.formulas import GAUSSIAN, dense_distances, evaluate
from mmfcli.matrices.validation import safe_exponent, scaled
from mmfcli.options import RADIAL_KERNELS
from mmfcli.runtime.arrays import Array, Floats, Ints, as_dense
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
# A kernel is tabulated at this many distances a bandwidth, up to this many bandwidths.
STEPS = 16
WIDEST = 48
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


class Falloff(NamedTuple):
    """A radial kernel's values at even steps from zero."""

    values: Floats
    steps: float  # in a distance of 1

    def reach(self, entry: float) -> float:
        """A distance past which all entries are below this one."""
        return int(np.count_nonzero(self.values > entry)) / self.steps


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

    kind: str
    bandwidth: float

    @property
    def formula(self) -> int:
        return RADIAL_KERNELS.index(self.kind)

    @property
    def rate(self) -> float:
        """r² at a distance of 1."""
        return 1 / self.bandwidth**2

    @property
    def is_smooth(self) -> bool:
        """In r², so that rounding in a small r² does no harm."""
        return self.formula == GAUSSIAN

    def of_squares(self, squares: Floats) -> Floats:
        """Its values at these squared distances, which it may overwrite."""
        values = np.ascontiguousarray(squares)
        evaluate(self.formula, self.rate, values.ravel())
        return values

    def falloff(self) -> Falloff:
        distances = np.arange(STEPS * WIDEST + 1) * (self.bandwidth / STEPS)
        return Falloff(self.of_squares(distances**2), STEPS / self.bandwidth)

    def between(self, left: Points, right: Points) -> Floats:
        is_far = left.squared_lengths.max() > FAR * self.bandwidth**2
        if is_far or (left.dimensions <= FEW_DIMENSIONS and isinstance(left.coordinates, np.ndarray)):
            return self.of_squares(squared_distances(left.coordinates, right.coordinates))
        squares = as_dense(left.coordinates @ (-2 * right.coordinates.T))
        squares += left.squared_lengths[:, None]
        squares += right.squared_lengths
        if not self.is_smooth:
            cancelled = np.flatnonzero(squares.min(axis=1) < CANCELLED * left.squared_lengths)
            squares[cancelled] = squared_distances(left.coordinates[cancelled], right.coordinates)
        return self.of_squares(np.maximum(squares, 0, out=squares))

    def diagonal(self, points: Points) -> Floats:
        return np.ones(len(points.squared_lengths))


def squared_distances(left: Array, right: Array) -> Floats:
    """From the differences of the coordinates. `‖x‖² − 2x·y + ‖y‖²` is quicker in many dimensions, but cancels."""
    if isinstance(left, sp.csr_array) and isinstance(right, sp.csr_array):
        return distances_between(SparseRows.of(left), SparseRows.of(right))
    return dense_distances(np.ascontiguousarray(as_dense(left)), np.ascontiguousarray(as_dense(right).T))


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
