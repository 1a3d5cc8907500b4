"""Kernel matrices of points, computed where they are asked for."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import OptionError, option
from mmfcli.matrices.conversion import MatrixLike, as_matrix
from mmfcli.matrices.kernels.functions import KernelFunction, Linear, Points, Polynomial, Radial, median_distance
from mmfcli.matrices.matrix import Matrix, Size
from mmfcli.matrices.symmetry import tiles
from mmfcli.matrices.validation import as_float64, require_finite, safe_exponent, scaled
from mmfcli.options import KERNELS, integer, one_of
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import STRIP_ENTRIES, Array, Floats, Ints, as_dense, strips
from mmfcli.runtime.threads import blas_threads, each, workers

if TYPE_CHECKING:
    from mmfcli.matrices.kernels.products import Product

# The centre of the points is found among about this many of them.
CENTRE_SAMPLE = 256
# A kernel of up to this many points is multiplied by strips of its entries. For several passes it is formed unless a
# product takes this many times fewer entries. Benchmark: products.
LARGEST_BY_STRIPS = 3000
WORTH_FORMING = 4
# Points are in a tree only within this distance of their centre.
FARTHEST = 1e100


class Kernel(Matrix):
    """The kernel matrix of the rows of `points`.

    Args:
        points: one point of d coordinates a row, in any form that `as_matrix` takes. Their ids are kept.
        kind: "linear" for `x·y`; "polynomial" for `(x·y / d + 1)^degree`; or, with r the distance in bandwidths,
            "rbf" for `exp(−r² / 2)`, "exponential" for `exp(−r)`, "matern32" or "matern52".
        bandwidth: one, or one for each column; by default the median distance between distinct points.
        degree: of "polynomial".

    >>> Kernel([[0.0], [2.0]], "rbf").bandwidth
    2.0
    """

    is_symmetric = True

    def __init__(
        self, points: MatrixLike, kind: str = "rbf", bandwidth: float | Sequence[float] | None = None, degree: int = 3
    ) -> None:
        one_of("kind", kind, KERNELS)
        table = as_matrix(points)
        super().__init__((table.n, table.n), np.dtype(np.float64))
        self.nodes = self.column_ids = table.nodes
        self.kind = "graph"
        self.bandwidth = checked_bandwidth(bandwidth, table.shape[1])
        self.is_linear = kind == "linear"
        coordinates = as_float64(table.matrix)
        require_finite(coordinates)
        self.function: KernelFunction
        if kind == "linear":
            self.function = Linear()
        elif kind == "polynomial":
            self.function = Polynomial(integer("degree", degree, 1))
        else:
            coordinates = _centred(coordinates)
            if isinstance(self.bandwidth, list):
                coordinates = _in_bandwidths(coordinates, self.bandwidth)
                width = 1.0
            else:
                self.bandwidth = width = self.bandwidth or median_distance(coordinates)
            # Dividing by a power of two is exact, so differences of far points keep all their digits.
            mantissa, exponent = np.frexp(width)
            coordinates = scaled(coordinates, -int(exponent))
            self.function = Radial(kind, float(mantissa))
        self.points = Points.at(coordinates)

    def block(self, rows: slice, columns: Ints | slice) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.function.between(self.points[rows], self.points[columns])

    @property
    def fingerprint(self) -> str:
        """A hash of the points and the function, for a kernel that is too large to hash by its entries."""
        coordinates = np.ascontiguousarray(as_dense(self.points.coordinates))
        return hashlib.sha256(repr((self.function, coordinates.shape)).encode() + coordinates.tobytes()).hexdigest()[
            :16
        ]

    def rows(self, which: Ints) -> Floats:
        return self.columns(which).T

    def diagonal(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.function.diagonal(self.points)

    def require_memory(self) -> None:
        advice = "factorizing forms no radial kernel of dense points, unless an option asks for particular rotations"
        memory.require(8 * self.n**2, f"the dense kernel of {self.n:,} points", advice)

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

    # The linear kernel X Xᵀ is measured and multiplied through its points, however many they are. So is a radial one.

    @cached_property
    def radial_points(self) -> Floats | None:
        """In bandwidths, if the kernel is radial, and they are dense and have squares."""
        coordinates = self.points.coordinates
        if not isinstance(self.function, Radial) or not isinstance(coordinates, np.ndarray):
            return None
        return coordinates / self.function.bandwidth if self.points.squared_lengths.max() < FARTHEST**2 else None

    @cached_property
    def product(self) -> "Product | None":
        """To the last digits, for a radial kernel of many points."""
        if self.n <= LARGEST_BY_STRIPS or self.radial_points is None:
            return None
        from mmfcli.matrices.kernels.products import Product

        assert isinstance(self.function, Radial)
        with workers():
            return Product(self.function, as_dense(self.points.coordinates))

    @property
    def entries_per_pass(self) -> int:
        """Those that a product computes."""
        return self.product.entries if self.product else self.n**2

    @property
    def is_worth_loading(self) -> bool:
        return not self.is_linear and super().is_worth_loading and WORTH_FORMING * self.entries_per_pass > self.n**2

    @property
    def exponent(self) -> int:
        return 0 if isinstance(self.function, Radial) else super().exponent

    @cached_property
    def size(self) -> Size:
        if self.product:
            with workers(), blas_threads(1):
                return Size(0, float(self.product(np.ones(self.n), squared=True).sum()))
        if not self.is_linear:
            return super().size
        x = self._unit_points
        if x.shape[0] > x.shape[1]:  # X Xᵀ and Xᵀ X have one norm
            x = x.T if isinstance(x, np.ndarray) else sp.csr_array(x.T)
        products = (x[rows] @ x.T for rows in strips(x.shape[0], STRIP_ENTRIES // x.shape[0]))
        squared_norm = float(sum((product * product).sum() for product in products))
        return Size(2 * safe_exponent(self.points.coordinates), squared_norm)

    @cached_property
    def _unit_points(self) -> Array:
        return scaled(self.points.coordinates, -safe_exponent(self.points.coordinates))

    def times(self, x: Floats) -> Floats:
        if self.is_linear:
            return self._unit_points @ (self._unit_points.T @ x)
        if not self.product:
            return super().times(x)
        with workers(), blas_threads(1):
            return self.product(x)

    def transposed_times(self, y: Floats) -> Floats:
        return self.times(y)


def checked_bandwidth(bandwidth: float | Sequence[float] | None, columns: int) -> float | list[float] | None:
    if bandwidth is None:
        return None
    widths = np.asarray(bandwidth, np.float64).ravel()
    if not ((widths > 0) & (widths < np.inf)).all():
        raise OptionError(f"{option('bandwidth')} must be positive, not {bandwidth}")
    if len(widths) not in (1, columns):
        raise OptionError(f"{option('bandwidth')} takes one value, or one for each of the {columns:,} columns")
    return widths.tolist() if len(widths) > 1 else float(widths[0])


def _in_bandwidths(points: Array, widths: list[float]) -> Array:
    if isinstance(points, np.ndarray):
        return points / widths
    return sp.csr_array(points @ sp.diags_array(1 / np.array(widths)))


def _centred(points: Array) -> Array:
    """Distances come from products of points where they can, which are most accurate around the centre."""
    if not isinstance(points, np.ndarray):
        return points
    return points - np.median(points[:: 1 + len(points) // CENTRE_SAMPLE], axis=0)
