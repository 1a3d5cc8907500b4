"""The result of a factorization, and computing with it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import PathLike
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import norm
from scipy.sparse.linalg import LinearOperator

from mmfcli.errors import MMFError, OptionError, option
from mmfcli.factors import packing
from mmfcli.factors.diagonal_error import DiagonalError, Parts, worst_on_diagonal
from mmfcli.factors.matrix_functions import Diagonalized, Spectrum
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.matrices.validation import FLOAT64_PRECISION
from mmfcli.matrices.vectors import real_vectors
from mmfcli.options import integer
from mmfcli.rotations.dense_blocks import DenseBlocks
from mmfcli.rotations.reflectors import Rotations
from mmfcli.rotations.sparse_basis import sparse_basis
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Array, Floats, Ids, Ints, as_dense, strips
from mmfcli.runtime.threads import each, workers

Row = TypeVar("Row")

# Columns are transformed this many at a time, one block a thread.
COLUMNS = 64
# A table of levels shows at most this many.
SHOWN_LEVELS = 24


class Level(NamedTuple):
    level: int
    active: int  # rows still active after the level
    rotations: int
    relative_error: float  # were the factorization to stop here


class Compressed(NamedTuple):
    signal: Floats
    coefficients: Floats
    relative_error: float


@dataclass(eq=False, repr=False)
class Factorization(LinearOperator):
    """`A ≈ Qᵀ H Q`, with Q a product of sparse rotations and H diagonal outside its core block.

    It is a SciPy `LinearOperator` for the approximation, F. Rows keep their indices throughout, and each
    method takes a vector, or columns, in that sequence.
    """

    rotations: Rotations
    level_offsets: Ints  # level l holds the rotations level_offsets[l − 1] : level_offsets[l]
    retired_at: Ints  # the level at which each row became a wavelet; 0 for the core
    diagonal: Floats  # of H
    core: Array  # H over `core_rows`
    level_errors: Floats  # relative, after each level
    norm: float  # ‖A‖, Frobenius
    diagonal_error: float  # relative, of keeping only the diagonal of A
    stopped_by: str
    options: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    precision: float = FLOAT64_PRECISION  # of the input's entries
    error_uncertainty: float | None = None  # two standard errors of `relative_error`, if that is an estimate
    nodes: Ids | None = None  # each row's id, if the input had ids
    tree: MergeTree | None = None  # with the smooth objective, the merges up to the root
    input_diagonal: Floats | None = None  # of A; the factor file does not hold it

    def __post_init__(self) -> None:
        super().__init__(np.dtype(np.float64), (self.n, self.n))  # type: ignore[call-arg]  # the stubs lack it

    @property
    def n(self) -> int:
        return len(self.diagonal)

    @property
    def levels(self) -> int:
        return len(self.level_errors)

    @property
    def order(self) -> int:
        """The most rows that one rotation may act on."""
        return int(self.options["order"])

    @property
    def core_size(self) -> int:
        return self.core.shape[0]

    @cached_property
    def core_rows(self) -> Ints:
        return np.flatnonzero(self.retired_at == 0)

    @property
    def relative_error(self) -> float:
        """`‖A − QᵀHQ‖ / ‖A‖` in the Frobenius norm. It is exact unless there is an `error_uncertainty`."""
        return float(self.level_errors[-1]) if self.levels else 0.0

    @property
    def absolute_error(self) -> float:
        return self.relative_error * self.norm

    @property
    def squared_norm_of_h(self) -> float:
        core = self.core if isinstance(self.core, np.ndarray) else self.core.data
        wavelets = self.diagonal[self.retired_at > 0]
        return float(np.vdot(core, core) + wavelets @ wavelets)

    @cached_property
    def worst_on_diagonal(self) -> DiagonalError | None:
        """The largest relative error on A's diagonal, if that is positive. None for factors from a file."""
        if self.input_diagonal is None:
            return None
        parts = Parts(self.rotations, self.order, self.diagonal, self.core, self.core_rows)
        return worst_on_diagonal(parts, self.input_diagonal)

    @property
    def per_level(self) -> list[Level]:
        active = self.n - np.cumsum(np.bincount(self.retired_at, minlength=self.levels + 1)[1:])
        columns = (active.tolist(), np.diff(self.level_offsets).tolist(), self.level_errors.tolist())
        return [Level(level, *row) for level, row in enumerate(zip(*columns, strict=True), 1)]

    @property
    def h(self) -> sp.csr_array:
        """H as an n × n sparse array."""
        core = sp.coo_array(self.core)
        wavelets = np.flatnonzero(self.retired_at)
        rows, columns = (np.append(self.core_rows[index], wavelets) for index in core.coords)
        h = sp.csr_array((np.append(core.data, self.diagonal[wavelets]), (rows, columns)), (self.n, self.n))
        h.eliminate_zeros()
        return h

    def basis(self) -> sp.csr_array:
        """Q, sparse. Row i is a wavelet, or for a core row a scaling function."""
        with workers():
            return sparse_basis(self.n, self.rotations)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Everything that grows with the matrix, flat and narrow, as the factor file holds it."""
        integers = {
            "rotation_rows": self.rotations.support,
            "rotation_starts": self.rotations.starts,
            "rotation_sizes": self.rotations.sizes,
            "level_offsets": self.level_offsets,
            "retired_at": self.retired_at,
        }
        floats = {
            "rotation_values": self.rotations.values,
            "level_errors": self.level_errors,
            "diagonal": self.diagonal,
        }
        if self.tree:
            integers["tree_pairs"] = self.tree.pairs.ravel()
            floats |= {"tree_weights": self.tree.weights, "tree_degrees": self.tree.degrees}
        narrowed = {name: packing.narrow(array) for name, array in integers.items()}
        return {**narrowed, **floats, **packing.packed_core(self.core)}

    @property
    def stored_bytes(self) -> int:
        """The size of those arrays; a factor file adds a header of a few kilobytes, and any node ids."""
        return sum(array.nbytes for array in self.arrays().values())

    def save(self, path: str | PathLike[str]) -> int:
        """Write the factor file at `path`, atomically, and return its size. Ids that are not integers become text."""
        from mmfcli.files.factor_file import save

        return save(self, path)

    def transform(self, x: ArrayLike) -> Floats:
        """`Q x`: the wavelet coefficients of `x`."""
        return self._by_columns(x, self._rotate)

    def inverse_transform(self, w: ArrayLike) -> Floats:
        """`Qᵀ w`: what has the coefficients `w`."""
        return self._by_columns(w, partial(self._rotate, inverse=True))

    def solve(self, b: ArrayLike, shift: float = 0.0) -> Floats:
        """`(F + shift · I)⁻¹ b`. Raises `MMFError` if that is singular. Calls with one `shift` factor the core once."""
        return self._through(b, self.spectrum.at(shift).inverse)

    def sqrt(self, x: ArrayLike, shift: float = 0.0) -> Floats:
        """`(F + shift · I)^½ x`. Raises `MMFError` if that is indefinite."""
        return self._through(x, self.spectrum.at(shift).root(0.5))

    def inverse_sqrt(self, x: ArrayLike, shift: float = 0.0) -> Floats:
        """`(F + shift · I)^-½ x`. Raises `MMFError` unless that is positive definite."""
        return self._through(x, self.spectrum.at(shift).root(-0.5))

    def slogdet(self, shift: float = 0.0) -> tuple[float, float]:
        """The sign of `det(F + shift · I)` and the log of its size; (0, −inf) if it is singular."""
        return self.spectrum.at(shift).slogdet()

    def logdet(self, shift: float = 0.0) -> float:
        """`log det(F + shift · I)`. Raises `MMFError` unless the determinant is positive."""
        sign, size = self.slogdet(shift)
        if sign <= 0:
            raise MMFError(f"the determinant is {'negative' if sign else 'zero'}; use a shift, or `slogdet`")
        return size

    def logdet_bound(self, shift: float = 0.0) -> float:
        """How far `slogdet(shift)` can be from that of A. Infinite where A may be singular."""
        error = self.absolute_error
        if error == 0:
            return 0.0
        least = self.spectrum.at(shift).least_size()
        return self.n**0.5 * error / (least - error) if least > error else np.inf

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.diagonal, self.retired_at > 0, self.core, self.precision)

    def compress(self, x: ArrayLike, *, keep: int | None = None, soft: float | None = None) -> Compressed:
        """Approximate `x` from few coefficients.

        Either `keep` the largest, or shrink all by `soft`, which minimizes `½‖x − Qᵀw‖² + soft · ‖w‖₁`.
        """
        full = self.transform(real_vectors(x, self.n))
        if keep is not None and soft is None:
            dropped = self.n - min(integer("keep", keep, 0), self.n)
            kept = full.copy()
            np.put_along_axis(kept, np.argpartition(abs(full), max(dropped - 1, 0), axis=0)[:dropped], 0, axis=0)
        elif keep is None and soft is not None and 0 <= soft < np.inf:
            kept = full - np.clip(full, -soft, soft)
        else:
            raise OptionError(f"give one of {option('keep')}, a count, and {option('soft')}, a threshold of at least 0")
        error = norm((full - kept).ravel(), check_finite=False) / (norm(full.ravel(), check_finite=False) or 1)
        return Compressed(self.inverse_transform(kept), kept, error)

    def rows(self, which: Ints) -> Floats:
        """The rows `which` of the approximation."""
        units = np.zeros((self.n, len(which)))
        units[which, np.arange(len(which))] = 1
        if len(which) > COLUMNS:
            return self._matmat(units).T
        self.rotations.reaching(np.asarray(which), self.n).apply(units)
        self._from_coefficients(units, Diagonalized(self.diagonal, self.core.__matmul__))
        return units.T

    def toarray(self) -> Floats:
        """All of the approximation, dense."""
        memory.require(2 * 8 * self.n**2, "the dense approximation", "use `rows` or `F @ x`")
        return self._matmat(np.eye(self.n))

    def _matmat(self, x: ArrayLike) -> Floats:
        return self._through(x, Diagonalized(self.diagonal, self.core.__matmul__))

    _matvec = _rmatvec = _rmatmat = _matmat

    def _adjoint(self) -> Self:
        return self

    _transpose = _adjoint

    @cached_property
    def _dense_blocks(self) -> DenseBlocks:
        return DenseBlocks.of(self.rotations, self.level_offsets)

    def _rotate(self, block: Floats, inverse: bool = False) -> None:
        if block.ndim == 1:
            self._dense_blocks.apply(block, inverse)
        else:
            self.rotations.apply(block, inverse)

    def _through(self, x: ArrayLike, function: Diagonalized) -> Floats:
        """`Qᵀ f(H) Q x`."""

        def apply(block: Floats) -> None:
            self._rotate(block)
            self._from_coefficients(block, function)

        return self._by_columns(x, apply)

    def _from_coefficients(self, block: Floats, function: Diagonalized) -> None:
        """Overwrite w with `Qᵀ f(H) w`."""
        core = function.on_core(block[self.core_rows])
        block *= function.weights if block.ndim == 1 else function.weights[:, None]
        block[self.core_rows] = core
        self._rotate(block, inverse=True)

    def _by_columns(self, given: ArrayLike, overwrite: Callable[[Floats], None]) -> Floats:
        """Apply an operation that works in place to a copy of a vector, or of columns."""
        x = as_dense(given)
        if x.ndim not in (1, 2) or len(x) != self.n:
            raise MMFError(f"expected a vector or columns of {self.n:,} rows, not an array of shape {x.shape}")
        if x.dtype.kind == "c":
            complex_result: Any = self._by_columns(x.real, overwrite) + 1j * self._by_columns(x.imag, overwrite)
            return complex_result
        if x.ndim == 1 or x.shape[1] <= COLUMNS:
            result = np.array(x, np.float64, order="C")
            overwrite(result.ravel() if result.size == self.n else result)
            return result
        result = np.empty(x.shape)

        def fill(columns: slice) -> None:
            result[:, columns] = self._by_columns(x[:, columns], overwrite)

        with workers():
            each(fill, strips(x.shape[1], COLUMNS))
        return result

    def __repr__(self) -> str:
        return (
            f"<Factorization of {self.n:,} rows: {self.levels:,} levels, core of {self.core_size:,}, "
            f"relative error {self.relative_error:.4g}>"
        )

    def __str__(self) -> str:
        lines = [repr(self), f"{'level':>6} {'active':>10} {'rotations':>10} {'error':>10}"]
        for row in abridged(self.per_level):
            lines.append(f"{'...':>6}" if row is None else "{:>6} {:>10,} {:>10,} {:>10.4g}".format(*row))
        return "\n".join(lines)


def abridged(levels: Sequence[Row]) -> Iterator[Row | None]:
    """The first and last levels of a long list, with None for the gap."""
    if len(levels) <= SHOWN_LEVELS:
        yield from levels
    else:
        yield from [*levels[: SHOWN_LEVELS // 2], None, *levels[-SHOWN_LEVELS // 2 :]]
