"""The result of a factorization, and computing with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import norm
from scipy.sparse.linalg import LinearOperator

from mmfcli.coarsening.haar import MergeTree
from mmfcli.errors import MMFError, OptionError
from mmfcli.factors import packing as storage
from mmfcli.factors.diagonal_error import DiagonalError, worst_on_diagonal
from mmfcli.factors.matrix_functions import Spectrum
from mmfcli.matrices.validation import real_vectors
from mmfcli.options import whole
from mmfcli.rotations.dense_blocks import DenseBlocks
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ints, Matrix, as_array
from mmfcli.runtime.threads import each, workers

# Columns are transformed this many at a time, one block a thread.
COLUMNS = 64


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

    It is a SciPy `LinearOperator` for the approximation. Rows keep their indices throughout.
    """

    rotations: Rotations
    level_offsets: Ints  # level l holds the rotations level_offsets[l − 1] : level_offsets[l]
    retired_at: Ints  # the level at which each row became a wavelet; 0 for the core
    diagonal: Floats  # of H
    core: Matrix  # H over `core_rows`
    level_errors: Floats  # relative, after each level
    norm: float  # ‖A‖, Frobenius
    diagonal_error: float  # relative, of keeping only the diagonal of A
    stopped_by: str
    options: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    precision: float = 2.0**-52  # of the input's entries
    nodes: NDArray[Any] | None = None  # each row's id, if the input had ids
    tree: MergeTree | None = None  # with the smooth objective, the merges up to the root
    input_diagonal: Floats | None = None  # of A; the factor file does not hold it

    def __post_init__(self) -> None:
        super().__init__(np.dtype(np.float64), (self.n, self.n))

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
        """`‖A − QᵀHQ‖ / ‖A‖` in the Frobenius norm, exactly."""
        return float(self.level_errors[-1]) if self.levels else 0.0

    @cached_property
    def worst_on_diagonal(self) -> DiagonalError | None:
        """The largest relative error on A's diagonal, if that is positive. None for factors from a file."""
        return None if self.input_diagonal is None else worst_on_diagonal(self, self.input_diagonal)

    @property
    def per_level(self) -> list[Level]:
        active = self.n - np.cumsum(np.bincount(self.retired_at, minlength=self.levels + 1)[1:])
        columns = (active.tolist(), np.diff(self.level_offsets).tolist(), self.level_errors.tolist())
        return [Level(level, *row) for level, row in enumerate(zip(*columns, strict=True), 1)]

    @property
    def h(self) -> sp.csr_array:
        """H as an n × n sparse array."""
        core, wavelets = sp.coo_array(self.core), np.flatnonzero(self.retired_at)
        rows, columns = (np.append(self.core_rows[index], wavelets) for index in core.coords)
        h = sp.csr_array((np.append(core.data, self.diagonal[wavelets]), (rows, columns)), self.shape)
        h.eliminate_zeros()
        return h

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
        return (
            {name: storage.narrow(array) for name, array in integers.items()} | floats | storage.packed_core(self.core)
        )

    @property
    def stored_bytes(self) -> int:
        """The size of those arrays; a factor file adds a header of a few kilobytes, and any node ids."""
        return sum(array.nbytes for array in self.arrays().values())

    def transform(self, x: ArrayLike) -> Floats:
        """`Q x`: the wavelet coefficients of a vector, or of each column."""
        return self._by_columns(x, self._rotate)

    def inverse_transform(self, w: ArrayLike) -> Floats:
        """`Qᵀ w`: the vector, or columns, with these coefficients."""
        return self._by_columns(w, lambda block: self._rotate(block, inverse=True))

    def solve(self, b: ArrayLike, shift: float = 0.0) -> Floats:
        """`(F + shift · I)⁻¹ b`. Raises `MMFError` if that is singular."""
        return self._through(b, *self._spectrum.power(-1, shift))

    def sqrt(self, x: ArrayLike, shift: float = 0.0) -> Floats:
        """`(F + shift · I)^½ x`. Raises `MMFError` if that is indefinite."""
        return self._through(x, *self._spectrum.power(0.5, shift))

    def inverse_sqrt(self, x: ArrayLike, shift: float = 0.0) -> Floats:
        """`(F + shift · I)^-½ x`. Raises `MMFError` unless that is positive definite."""
        return self._through(x, *self._spectrum.power(-0.5, shift))

    def slogdet(self, shift: float = 0.0) -> tuple[float, float]:
        """The sign of `det(F + shift · I)` and the log of its size; (0, −inf) if it is singular."""
        return self._spectrum.slogdet(shift)

    def logdet(self, shift: float = 0.0) -> float:
        """`log det(F + shift · I)`. Raises `MMFError` unless the determinant is positive."""
        sign, size = self.slogdet(shift)
        if sign <= 0:
            raise MMFError(f"the determinant is {'negative' if sign else 'zero'}; use a shift, or `slogdet`")
        return size

    def error_bound(self, power: float, x: ArrayLike, result: Floats, shift: float = 0.0) -> float:
        """How far `result`, which is `(F + shift · I)^power x`, can be from the same with A, relative to its size.

        `power` is 1, −1, ½ or −½. The bound is infinite where A may be singular. For columns, it is the worst.
        """
        error = self.relative_error * self.norm  # no less than the spectral norm of A − F
        lengths, result_lengths = (np.hypot.reduce(as_array(v).reshape(self.n, -1), dtype=float) for v in (x, result))
        if error == 0 or not lengths.any():
            return 0.0
        with np.errstate(divide="ignore"):
            shrinking = float((lengths[lengths > 0] / result_lengths[lengths > 0]).max())
        if power == 1:
            return error * shrinking
        least = self._spectrum.least_size(shift)
        if least <= error:
            return error**0.5 * shrinking if power > 0 else np.inf
        if power == -1:
            return error / (least - error)
        return abs(least**power - (least - error) ** power) * shrinking  # these powers are monotone for matrices

    def logdet_bound(self, shift: float = 0.0) -> float:
        """How far `slogdet(shift)` can be from that of A. Infinite where A may be singular."""
        error = self.relative_error * self.norm
        if error == 0:
            return 0.0
        least = self._spectrum.least_size(shift)
        return self.n**0.5 * error / (least - error) if least > error else np.inf

    @cached_property
    def _spectrum(self) -> Spectrum:
        return Spectrum(self.diagonal, self.retired_at > 0, self.core, self.precision)

    def compress(self, x: ArrayLike, *, keep: int | None = None, soft: float | None = None) -> Compressed:
        """Approximate a vector, or each column, from few coefficients.

        Either `keep` the largest, or shrink all by `soft`, which minimizes `½‖x − Qᵀw‖² + soft · ‖w‖₁`.
        """
        if (keep is None) == (soft is None) or not 0 <= (soft or 0) < np.inf:
            raise OptionError("give one of --keep, a count, and --soft, a threshold of at least 0")
        full = self.transform(real_vectors(x, self.n))
        if soft is None:
            count, kept = self.n - min(whole("--keep", keep, 0) or 0, self.n), full.copy()
            np.put_along_axis(kept, np.argpartition(abs(full), max(count - 1, 0), axis=0)[:count], 0, axis=0)
        else:
            kept = full - np.clip(full, -soft, soft)
        return Compressed(self.inverse_transform(kept), kept, norm((full - kept).ravel()) / (norm(full.ravel()) or 1))

    def _matmat(self, x: ArrayLike) -> Floats:
        return self._through(x, self.diagonal, self.core.__matmul__)

    _matvec = _rmatvec = _rmatmat = _matmat

    def _adjoint(self) -> "Factorization":
        return self

    _transpose = _adjoint

    @cached_property
    def _expanded(self) -> DenseBlocks:
        return DenseBlocks.of(self.rotations, self.level_offsets)

    def _rotate(self, block: Floats, inverse: bool = False) -> None:
        (self._expanded if block.ndim == 1 else self.rotations).apply(block, inverse)

    def _through(self, x: ArrayLike, weights: Floats, on_core: Any) -> Floats:
        """`Qᵀ M Q x`, where M multiplies wavelets by `weights` and applies `on_core` to the core."""

        def apply(block: Floats) -> None:
            self._rotate(block)
            core = on_core(block[self.core_rows])
            block *= weights if block.ndim == 1 else weights[:, None]
            block[self.core_rows] = core
            self._rotate(block, inverse=True)

        return self._by_columns(x, apply)

    def _by_columns(self, x: Any, overwrite: Any) -> Floats:
        """Apply an operation that works in place to a copy of x."""
        x = as_array(x)
        if x.ndim not in (1, 2) or len(x) != self.n:
            raise MMFError(f"expected a vector or columns of {self.n:,} rows, not an array of shape {x.shape}")
        if x.dtype.kind == "c":
            return self._by_columns(x.real, overwrite) + 1j * self._by_columns(x.imag, overwrite)
        if x.ndim == 1 or x.shape[1] <= COLUMNS:
            result = np.array(x, np.float64, order="C")
            overwrite(result.ravel() if result.size == self.n else result)
            return result
        result = np.empty(x.shape)

        def fill(first: int) -> None:
            result[:, first : first + COLUMNS] = self._by_columns(x[:, first : first + COLUMNS], overwrite)

        with workers(None):
            each(fill, range(0, x.shape[1], COLUMNS))
        return result

    def rows(self, which: Ints) -> Floats:
        """These rows of the approximation."""
        units = np.zeros((self.n, len(which)))
        units[which, np.arange(len(which))] = 1
        return self._matmat(units).T

    def toarray(self) -> Floats:
        """The whole approximation, dense."""
        memory.require(16 * self.n**2, "the dense approximation", "use `rows` or `F @ x`")
        return self._matmat(np.eye(self.n))

    def basis(self) -> sp.csr_array:
        """Q, sparse. Row i is a wavelet, or for a core row a scaling function."""
        from mmfcli.rotations.sparse_basis import sparse_basis

        return sparse_basis(self.n, self.rotations)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the factor file, atomically."""
        from mmfcli.files.factor_file import save

        save(self, path)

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


def abridged(levels: list[Any], most: int = 24) -> Iterator[Any]:
    """The first and last levels of a long list, with None for the gap."""
    yield from levels if len(levels) <= most else [*levels[: most // 2], None, *levels[-most // 2 :]]
