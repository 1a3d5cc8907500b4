"""What every kind of matrix can do, wherever its entries come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from math import sqrt
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmfcli.errors import OptionError, option
from mmfcli.matrices.validation import precision_of, require_finite_sample, safe_exponent
from mmfcli.options import KINDS, one_of
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import STRIP_ENTRIES, Array, Floats, Ids, Ints, strips
from mmfcli.runtime.threads import blas_threads, each

# A matrix whose squared norm is in this range needs no scaling: fourth powers of its entries are still floats.
SAFE_SQUARED_NORMS = (2.0**-120, 2.0**160)
# Columns are gathered in strips of this many entries, which stay in cache.
GATHERED_ENTRIES = 2**16


class Size(NamedTuple):
    """The matrix divided by `2^exponent` has this squared Frobenius norm."""

    exponent: int
    squared_norm: float


class Matrix(ABC):
    """A real matrix that knows its own norm, scale and precision, and the ids of its rows.

    Entries may be of any size. Computations work on the matrix divided by `2^exponent`, which is exact, and is
    called its *unit*. `block`, `rows`, `columns`, `diagonal` and `@` give the entries as they are; `squared_norm`,
    `scaled_strips`, `times` and `transposed_times` are in the unit.
    """

    is_sparse = False
    is_symmetric = False  # known to be, without looking
    smaller_ways = ""  # advice for when it is too large to write

    def __init__(self, shape: tuple[int, int], dtype: np.dtype[Any]) -> None:
        self.shape = shape
        self.dtype = dtype
        self.precision = precision_of(dtype)  # the relative rounding of the entries as they were first given
        self.nodes: Ids | None = None
        self.column_ids: Ids | None = None
        self.kind = "auto"  # what it stands for, one of `options.KINDS`
        self.degrees: Floats | None = None  # of the graph whose operator it is, where they are known
        self.about: dict[str, Any] = {}  # how it was taken from its file
        self.read_with: dict[str, Any] = {}  # the options that would take it so again
        self.is_vector = False  # whether it was given with one dimension, and is now one column

    @abstractmethod
    def block(self, rows: slice, columns: Ints | slice) -> NDArray[Any]:
        """These entries. A list of columns is rising."""

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.shape[0]

    @property
    def matrix(self) -> Array:
        """The entries as a NumPy array or a SciPy CSR array, loaded or computed if need be."""
        return self.toarray()

    def toarray(self) -> NDArray[Any]:
        self.require_memory()
        array = np.empty(self.shape, self.dtype.newbyteorder("="))
        for rows, block in self.strips():
            array[rows] = block
        return array

    def require_memory(self) -> None:
        rows, columns = self.shape
        memory.require(rows * columns * self.dtype.itemsize, f"a dense {rows:,} × {columns:,} matrix")

    def strips(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        """All rows, dense, a few at a time."""
        for rows in strips(self.n, STRIP_ENTRIES // self.shape[1]):
            yield rows, self.block(rows, slice(None))

    def columns(self, which: Ints) -> Floats:
        """These distinct columns, in this sequence. No other entry is read."""
        memory.require(8 * self.n * len(which), f"a sample of {len(which):,} columns")
        sample = np.empty((self.n, len(which)))
        rising = np.sort(which)
        places = slice(None) if (which == rising).all() else np.searchsorted(rising, which)

        def fill(rows: slice) -> None:
            sample[rows] = self.block(rows, rising)[:, places]

        with blas_threads(1):
            each(fill, strips(self.n, GATHERED_ENTRIES // len(which)))
        return sample

    def rows(self, which: Ints) -> Floats:
        """These rows, dense."""
        return np.vstack([self.block(slice(i, i + 1), slice(None)) for i in which.tolist()], dtype=np.float64)

    def diagonal(self) -> Floats:
        squares = strips(min(self.shape), int(GATHERED_ENTRIES**0.5))
        return np.concatenate([self.block(rows, rows).diagonal() for rows in squares]).astype(np.float64)

    @cached_property
    def size(self) -> Size:
        """Found in one pass, which also checks that every entry is finite."""
        with np.errstate(over="ignore", invalid="ignore"):
            squared_norm = self._sum_of_squares(0)
        exponent = self._exponent_for(squared_norm)
        return Size(exponent, self._sum_of_squares(exponent) if exponent else squared_norm)

    @property
    def exponent(self) -> int:
        return self.size.exponent

    @property
    def squared_norm(self) -> float:
        return self.size.squared_norm

    @property
    def norm(self) -> float:
        """The Frobenius norm, which may be infinite though the entries are not."""
        with np.errstate(over="ignore"):
            return float(np.ldexp(sqrt(self.squared_norm), self.exponent))

    def _sum_of_squares(self, exponent: int) -> float:
        flat_strips = (block.ravel("K") for _, block in self._strips_over(exponent))
        return sum(float(np.vdot(flat, flat)) for flat in flat_strips)

    def _exponent_for(self, squared_norm: float) -> int:
        """Given the squared norm as it came out without scaling."""
        least, most = SAFE_SQUARED_NORMS
        return 0 if least < squared_norm < most else safe_exponent(self._finite_extremes())

    def _finite_extremes(self) -> NDArray[Any]:
        """Some entries that include the least and the greatest. Refuses a matrix that is not finite."""
        extremes = np.array([(block.min(), block.max()) for _, block in self.strips()], np.float64)
        require_finite_sample(extremes)
        return extremes

    def _strips_over(self, exponent: int) -> Iterator[tuple[slice, Floats]]:
        for rows, block in self.strips():
            block = np.asarray(block, np.float64)
            yield rows, np.ldexp(block, -exponent) if exponent else block

    def scaled_strips(self) -> Iterator[tuple[slice, Floats]]:
        return self._strips_over(self.exponent)

    def times(self, x: Floats) -> Floats:
        return np.concatenate([block @ x for _, block in self.scaled_strips()])

    def transposed_times(self, y: Floats) -> Floats:
        return np.transpose(sum(y[rows].T @ block for rows, block in self.scaled_strips()))

    def __matmul__(self, x: ArrayLike) -> Floats:
        return np.ldexp(self.times(np.asarray(x, np.float64)), self.exponent)

    @property
    def is_worth_loading(self) -> bool:
        """Whether several passes would be quicker over a copy in memory, and there is memory to spare for one."""
        return memory.fits(3 * 8 * self.shape[0] * self.shape[1])

    def described_as(self, other: "Matrix") -> Self:
        """Take over all that is known of another matrix with the same rows, but for its entries."""
        self.precision = other.precision
        self.nodes = other.nodes
        self.column_ids = other.column_ids
        self.kind = other.kind
        self.degrees = other.degrees
        self.about = other.about
        self.read_with = other.read_with
        self.is_vector = other.is_vector
        return self

    def standing_for(self, kind: str) -> Self:
        """With what the user says that it stands for, unless that is "auto"."""
        one_of("kind", kind, KINDS)
        if kind == "auto":
            return self
        if self.kind not in ("auto", kind):
            raise OptionError(f"the matrix was made as a {self.kind}; leave out {option('kind')}")
        stated = copy(self)
        stated.kind = kind
        return stated

    def afresh(self) -> Self:
        """A view that remembers nothing of the entries, which their owner may have changed."""
        view = copy(self)
        for remembered in ("size", "values", "scan", "_by_column"):
            view.__dict__.pop(remembered, None)
        return view

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.shape[0]:,} × {self.shape[1]:,}, {self.dtype.name}>"
