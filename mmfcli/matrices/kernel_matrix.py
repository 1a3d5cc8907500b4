"""Kernel matrices of points, computed where they are asked for."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import OptionError, option
from mmfcli.matrices.conversion import MatrixLike, as_matrix
from mmfcli.matrices.kernel_functions import Gaussian, KernelFunction, Linear, Points, Polynomial, median_distance
from mmfcli.matrices.matrix import Matrix, Size
from mmfcli.matrices.symmetry import tiles
from mmfcli.matrices.validation import as_float64, require_finite, safe_exponent, scaled
from mmfcli.options import KERNELS, integer, one_of
from mmfcli.runtime.arrays import STRIP_ENTRIES, Array, Floats, Ints, strips
from mmfcli.runtime.threads import blas_threads, each, workers

# The centre of the points is found among about this many of them.
CENTRE_SAMPLE = 256


class Kernel(Matrix):
    """The kernel matrix of the rows of `points`.

    Args:
        points: one point of d coordinates a row, in any form that `as_matrix` takes. Their ids are kept.
        kind: "linear" for `x·y`, "polynomial" for `(x·y / d + 1)^degree`, or "rbf" for
            `exp(−‖x − y‖² / 2 bandwidth²)`.
        bandwidth: of "rbf"; by default the median distance between distinct points.
        degree: of "polynomial".

    >>> Kernel([[0.0], [2.0]], "rbf").bandwidth
    2.0
    """

    is_symmetric = True

    def __init__(self, points: MatrixLike, kind: str = "rbf", bandwidth: float | None = None, degree: int = 3):
        one_of("kind", kind, KERNELS)
        if bandwidth is not None and not 0 < bandwidth < np.inf:
            raise OptionError(f"{option('bandwidth')} must be positive, not {bandwidth}")
        table = as_matrix(points)
        super().__init__((table.n, table.n), np.dtype(np.float64))
        self.nodes = self.column_ids = table.nodes
        self.kind = "graph"
        self.bandwidth = bandwidth
        self.is_linear = kind == "linear"
        coordinates = as_float64(table.matrix)
        require_finite(coordinates)
        self._function: KernelFunction
        if kind == "linear":
            self._function = Linear()
        elif kind == "polynomial":
            self._function = Polynomial(integer("degree", degree, 1))
        else:
            coordinates = _centred(coordinates)
            self.bandwidth = bandwidth or median_distance(coordinates)
            # Dividing by a power of two is exact, so differences of far points keep all their digits.
            mantissa, exponent = np.frexp(self.bandwidth)
            coordinates = scaled(coordinates, -int(exponent))
            self._function = Gaussian(float(mantissa))
        self._points = Points.at(coordinates)

    def block(self, rows: slice, columns: Ints | slice) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._function.between(self._points[rows], self._points[columns])

    def rows(self, which: Ints) -> Floats:
        return self.columns(which).T

    def diagonal(self) -> Floats:
        with np.errstate(over="ignore"):
            return self._function.diagonal(self._points)

    def toarray(self) -> Floats:
        """All of the matrix, exactly symmetric."""
        self.require_memory()
        array = np.empty(self.shape)

        def fill(tile: tuple[slice, slice]) -> None:
            rows, columns = tile
            values = self.block(rows, columns)
            if rows == columns:
                values = np.triu(values) + np.triu(values, 1).T
            array[rows, columns] = values
            array[columns, rows] = values.T

        with workers(), blas_threads(1):
            each(fill, tiles(self.n))
        np.fill_diagonal(array, self.diagonal())
        return array

    # The linear kernel X Xᵀ is measured and multiplied through its points, however many they are.

    @property
    def is_worth_loading(self) -> bool:
        return not self.is_linear and super().is_worth_loading

    @cached_property
    def size(self) -> Size:
        if not self.is_linear:
            return super().size
        x = self._unit_points
        if x.shape[0] > x.shape[1]:  # X Xᵀ and Xᵀ X have one norm
            x = x.T if isinstance(x, np.ndarray) else sp.csr_array(x.T)
        products = (x[rows] @ x.T for rows in strips(x.shape[0], STRIP_ENTRIES // x.shape[0]))
        squared_norm = float(sum((product * product).sum() for product in products))
        return Size(2 * safe_exponent(self._points.coordinates), squared_norm)

    @cached_property
    def _unit_points(self) -> Array:
        return scaled(self._points.coordinates, -safe_exponent(self._points.coordinates))

    def times(self, x: Floats) -> Floats:
        return self._unit_points @ (self._unit_points.T @ x) if self.is_linear else super().times(x)

    def transposed_times(self, y: Floats) -> Floats:
        return self.times(y)


def _centred(points: Array) -> Array:
    """Distances come from products of points where they can, which are most accurate around the centre."""
    if not isinstance(points, np.ndarray):
        return points
    return points - np.median(points[:: 1 + len(points) // CENTRE_SAMPLE], axis=0)
