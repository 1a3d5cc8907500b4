"""Kernel matrices of points, computed where they are asked for."""

from typing import Any

import numpy as np

from mmfcli.errors import OptionError
from mmfcli.matrices.distances import squared_distances
from mmfcli.matrices.matrix import LazyMatrix
from mmfcli.matrices.symmetry import tiles
from mmfcli.matrices.validation import as_float64, real_matrix, require_finite, safe_exponent, scaled
from mmfcli.options import KERNELS, one_of, whole
from mmfcli.runtime.arrays import Floats, Ints, Matrix, as_array
from mmfcli.runtime.threads import blas_threads, each, workers

BANDWIDTH_SAMPLE = 1000
# Past this squared distance from the centre, in bandwidths, products of points cancel more than four digits.
FAR = 2e4


class Kernel(LazyMatrix):
    """The kernel matrix of the rows of `points`, of dimension d.

    linear: `x·y`. polynomial: `(x·y / d + 1)^degree`. rbf: `exp(−‖x − y‖² / 2 bandwidth²)`, where the
    default bandwidth is the median distance between distinct points.

    >>> Kernel([[0.0], [2.0]], "rbf").bandwidth
    2.0
    """

    def __init__(self, points: Any, kind: str = "rbf", bandwidth: float | None = None, degree: int = 3) -> None:
        one_of("the kernel", kind, KERNELS)
        if bandwidth is not None and not 0 < bandwidth < np.inf:
            raise OptionError(f"--bandwidth must be positive, not {bandwidth}")
        x = as_float64(real_matrix(points))
        require_finite(x)
        self.kind, self.degree, self.bandwidth = kind, whole("--degree", degree, 1), bandwidth
        self.shape, self.dtype, self.points = (x.shape[0], x.shape[0]), np.dtype(np.float64), x
        if kind == "rbf":
            # Distances are differences of squares, which are most accurate around the points' centre.
            x = x - np.median(x[:: 1 + len(x) // 256], axis=0) if isinstance(x, np.ndarray) else x
            exponent = safe_exponent(x)
            self.bandwidth = bandwidth or float(np.ldexp(_median_distance(scaled(x, -exponent)), exponent))
            # Dividing by a power of two is exact, so differences of far points keep all their digits.
            mantissa, exponent = np.frexp(self.bandwidth)
            self.points, self._rate = scaled(x, -int(exponent)), 0.5 / mantissa**2
            with np.errstate(over="ignore"):
                self._squares = (self.points * self.points) @ np.ones(x.shape[1])

    def block(self, rows: slice, columns: Ints | slice) -> Floats:
        left, right = self.points[rows], self.points[columns]
        with np.errstate(over="ignore", invalid="ignore"):
            if self.kind == "rbf" and 2 * self._rate * self._squares[rows].max() > FAR:
                return np.exp(-self._rate * squared_distances(left, right))
            if self.kind != "rbf":
                return self._of_products(as_array(left @ right.T))
            values = as_array(left @ (2 * self._rate * right.T))
            values -= self._rate * self._squares[rows, None]
            values -= self._rate * self._squares[columns]
            return np.exp(np.minimum(values, 0, out=values), out=values)

    def diagonal(self) -> Floats:
        if self.kind == "rbf":
            return np.ones(self.shape[0])
        with np.errstate(over="ignore"):
            return self._of_products((self.points * self.points) @ np.ones(self.points.shape[1]))

    def _of_products(self, products: Floats) -> Floats:
        return products if self.kind == "linear" else (products / self.points.shape[1] + 1) ** self.degree

    def toarray(self) -> Floats:
        """The whole matrix, exactly symmetric."""
        self.require_memory()
        array = np.empty(self.shape)

        def fill(tile: tuple[slice, slice]) -> None:
            rows, columns = tile
            values = self.block(rows, columns)
            array[rows, columns] = values = np.triu(values) + np.triu(values, 1).T if rows == columns else values
            array[columns, rows] = values.T

        with workers(None), blas_threads(1):
            each(fill, tiles(len(array)))
        if self.kind == "rbf":
            np.fill_diagonal(array, 1)
        return array


def _median_distance(x: Matrix) -> float:
    n = x.shape[0]
    sample = x[np.sort(np.random.default_rng(0).choice(n, min(n, BANDWIDTH_SAMPLE), replace=False))]
    with blas_threads(1):
        products = as_array(sample @ sample.T)
    sums = np.add.outer(products.diagonal(), products.diagonal())
    squares = sums - 2 * products
    if np.median(squares) * FAR < np.median(sums):
        squares, sums = squared_distances(sample, sample), np.zeros(1)
    distinct = squares[squares > 1e-14 * sums]
    return float(np.sqrt(np.median(distinct))) if len(distinct) else 1.0
