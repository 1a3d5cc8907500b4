"""Low-rank approximations of a symmetric matrix from some of its columns."""

from dataclasses import dataclass, field, replace

import numpy as np

from mmfcli.errors import MMFError, OptionError, option
from mmfcli.lowrank.pivoted_cholesky import cholesky_factor
from mmfcli.lowrank.svd import numerical_rank, orthonormal, right_singular
from mmfcli.matrices.conversion import MatrixLike, as_matrix
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_finite_sample, require_square
from mmfcli.options import SAMPLINGS, integer, one_of
from mmfcli.runtime.arrays import Floats, Ids, Ints, squared_rows
from mmfcli.runtime.threads import blas_threads, each, workers

# Entries that are mirrored within this share of the largest are symmetric.
MIRRORED = 1e-3
# Rounded entries make the approximation of a semidefinite matrix overshoot, but by less than this share.
OVERSHOOT = 0.01
# Rows with no leverage share this chance of being drawn, so that there are always enough to draw.
LEAST_CHANCE = 1e-12
# A factor with fewer entries than the first figure is not worth threads, and a thread takes the second at a time.
# Benchmark: nystrom.
SMALL_FACTOR = 2**20
BLOCK_ENTRIES = 2**17


@dataclass(frozen=True)
class LowRank:
    """`left · diag(signs) · rightᵀ`. A symmetric one has the same array on both sides."""

    left: Floats
    signs: Floats
    right: Floats
    nodes: Ids | None = field(default=None, repr=False)

    def __matmul__(self, x: Floats) -> Floats:
        return self.left @ (self.signs * (x.T @ self.right)).T

    @property
    def T(self) -> "LowRank":
        return replace(self, left=self.right, right=self.left)


def nystrom(
    a: MatrixLike, rank: int, seed: int = 0, *, sampling: str = "uniform", threads: int | None = None
) -> LowRank:
    """`C W⁺ Cᵀ` from some columns C, as `left @ left.T`.

    Only those columns, the same rows and the diagonal are read. If they show that the matrix is not
    symmetric or not semidefinite, where the result could be far worse than none, it is refused.

    Args:
        a: a positive semidefinite matrix, such as a `Kernel`, in any form that `as_matrix` takes.
        rank: the number of columns.
        seed: for the sample.
        sampling: "uniform", or "pivoted" to draw each column by what the others leave of the diagonal.
        threads: by default all cores.

    >>> factor = nystrom(np.ones((6, 6)), 2)
    >>> np.allclose(factor.left @ factor.left.T, 1)
    True
    """
    matrix = as_matrix(a)
    require_square(matrix.shape)
    if integer("rank", rank, 1) > matrix.n:
        raise OptionError(f"{option('rank')} can be at most {matrix.n:,}, the number of rows")
    one_of("sampling", sampling, SAMPLINGS)
    rng = np.random.default_rng(integer("seed", seed, 0))
    which = uniform(matrix.n, rank, rng)
    with workers(threads if matrix.n * rank > SMALL_FACTOR else 1), blas_threads(1):
        factor = of_semidefinite(matrix, which)
        if not isinstance(matrix, Kernel):
            _require_semidefinite(matrix, which, factor.left)
        if sampling == "pivoted":
            factor = randomly_pivoted(matrix, rank, rng)
    return replace(factor, nodes=matrix.nodes)


def _require_semidefinite(a: Matrix, which: Ints, factor: Floats) -> None:
    """What Nyström leaves of a semidefinite matrix is semidefinite too, and zero in the sampled columns."""
    columns = a.columns(which)
    diagonal = a.diagonal()
    require_finite_sample(columns)
    slack = MIRRORED * abs(columns).max()
    rows = a.rows(which)
    if abs(columns.T - rows).max() > slack:
        raise MMFError("the matrix is not symmetric, and Nyström needs a positive semidefinite one")
    slack += OVERSHOOT * diagonal.max()
    if (diagonal - squared_rows(factor)).min() < -slack or abs(columns - factor @ factor[which].T).max() > slack:
        raise MMFError(
            "the matrix has negative eigenvalues, and Nyström needs a positive semidefinite one; "
            "MMF takes any symmetric matrix"
        )


def uniform(n: int, rank: int, rng: np.random.Generator) -> Ints:
    return np.sort(rng.choice(n, rank, replace=False))


def by_leverage(vectors: Floats, rank: int, rng: np.random.Generator) -> Ints:
    scores = squared_rows(vectors) + LEAST_CHANCE / len(vectors)
    return np.sort(rng.choice(len(scores), rank, replace=False, p=scores / scores.sum()))


def of_semidefinite(a: Matrix, which: Ints) -> LowRank:
    """`C W⁺ Cᵀ`, without the eigenvalues of W that are rounding. A negative one shows how large that is."""
    columns, values, vectors = _sample(a, which)
    kept = values > max(_rounding(values, a.precision), -2 * values.min())
    factor = _times_in_place(columns, vectors[:, kept] / np.sqrt(values[kept]))
    return LowRank(factor, np.ones(factor.shape[1]), factor)


def of_indefinite(a: Matrix, which: Ints) -> LowRank:
    """`C W⁺ Cᵀ` for a matrix that is its own unit, with W⁺ cut wherever the error is least.

    Here a small eigenvalue of W need not come with a small column, and can blow the error up without bound.
    """
    columns, values, vectors = _sample(a, which)
    kept = abs(values) > _rounding(values, a.precision)
    signs = np.sign(values[kept])
    factor = _times_in_place(columns, vectors[:, kept] / np.sqrt(abs(values[kept])))
    overlaps = np.outer(signs, signs) * (factor.T @ factor) ** 2
    added_norm = 2 * np.tril(overlaps).sum(axis=1) - overlaps.diagonal()
    added_match = signs * (factor * a.times(factor)).sum(axis=0)
    count = np.argmin(np.append(0, np.cumsum(added_norm - 2 * added_match)))
    factor = factor[:, :count]
    return LowRank(factor, signs[:count], factor)


def _sample(a: Matrix, which: Ints) -> tuple[Floats, Floats, Floats]:
    """C, and the eigenvalues of W by falling size, with their vectors."""
    columns = a.columns(which)
    require_finite_sample(columns[which])
    values, vectors = np.linalg.eigh(columns[which])
    by_size = np.argsort(-abs(values))
    return columns, values[by_size], vectors[:, by_size]


def _rounding(values: Floats, precision: float) -> float:
    return 2 * precision * abs(float(np.hypot.reduce(values)))


def _times_in_place(columns: Floats, turn: Floats) -> Floats:
    """`columns @ turn`, over the leading columns, which spares a second array as large."""
    width = turn.shape[1]

    def multiply(block: Floats) -> None:
        block[:, :width] = block @ turn

    with blas_threads(1):
        each(multiply, np.array_split(columns, 1 + columns.size // BLOCK_ENTRIES))
    return columns[:, :width]


def randomly_pivoted(a: Matrix, rank: int, rng: np.random.Generator) -> LowRank:
    factor = cholesky_factor(a, rank, rng)
    return LowRank(factor, np.ones(factor.shape[1]), factor)


def projection(a: Matrix, which: Ints) -> LowRank:
    """`U Uᵀ A`, where U spans the columns: column sampling. It is not symmetric, and takes twice the bytes."""
    columns = a.columns(which)
    values, vectors = right_singular(columns, len)
    basis = orthonormal(columns @ vectors[:, : numerical_rank(values, len(columns), a.precision)])
    return LowRank(basis, np.ones(basis.shape[1]), a.times(basis))
