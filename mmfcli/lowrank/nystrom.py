"""Low-rank approximations of a symmetric matrix from some of its columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmfcli.errors import MMFError, OptionError
from mmfcli.lowrank.svd import numerical_rank, orthonormal, right_singular
from mmfcli.matrices.block_access import Operand, require_finite_sample
from mmfcli.matrices.kernel_matrix import Kernel
from mmfcli.matrices.validation import require_square
from mmfcli.options import whole
from mmfcli.runtime.arrays import Floats, Ints, as_array
from mmfcli.runtime.threads import blas_threads, each, workers

# Entries that are mirrored within this share of the largest are symmetric.
MIRRORED = 1e-3
# Rounded entries make the approximation of a semidefinite matrix overshoot, but by less than this share.
OVERSHOOT = 0.01


@dataclass(frozen=True)
class LowRank:
    """`left · diag(signs) · rightᵀ`. A symmetric one has the same array on both sides."""

    left: Floats
    signs: Floats
    right: Floats

    def __matmul__(self, x: Floats) -> Floats:
        return self.left @ (self.signs * (x.T @ self.right)).T

    @property
    def T(self) -> "LowRank":
        return LowRank(self.right, self.signs, self.left)


def nystrom(a: Any, rank: int, seed: int = 0) -> LowRank:
    """`C W⁺ Cᵀ` from uniformly sampled columns C, of a positive semidefinite matrix or a `Kernel`.

    Only those columns, the same rows and the diagonal are read. If they show that the matrix is not
    symmetric or not semidefinite, where the result could be far worse than none, it is refused.

    >>> factor = nystrom(np.ones((6, 6)), 2)
    >>> np.allclose(factor.left @ factor.left.T, 1)
    True
    """
    operand = Operand(a)
    require_square(operand.shape)
    if (whole("the rank", rank, 1) or 1) > operand.shape[0]:
        raise OptionError(f"the rank can be at most {operand.shape[0]:,}, the number of rows")
    with workers(None if operand.shape[0] * rank > 2**20 else 1), blas_threads(1):
        which = uniform(operand.shape[0], rank, np.random.default_rng(whole("--seed", seed, 0)))
        factor = from_columns(operand, which, definite=True)
    if not isinstance(a, Kernel):
        _require_semidefinite(operand, which, factor)
    return factor


def _require_semidefinite(a: Operand, which: Ints, factor: LowRank) -> None:
    """What Nyström leaves of a semidefinite matrix is semidefinite too, and zero in the sampled columns."""
    columns, diagonal = a.columns(which), a.matrix.diagonal()
    slack = MIRRORED * abs(columns).max()
    if abs(columns.T - as_array(a.matrix[which])).max() > slack:
        raise MMFError("the matrix is not symmetric, and Nyström needs a positive semidefinite one")
    left_over = diagonal - np.einsum("ij,ij->i", factor.left, factor.left)
    missed = abs(columns - factor.left @ factor.left[which].T).max()
    if left_over.min() < -slack - OVERSHOOT * diagonal.max() or missed > slack + OVERSHOOT * diagonal.max():
        raise MMFError(
            "the matrix has negative eigenvalues, and Nyström needs a positive semidefinite one; "
            "MMF takes any symmetric matrix"
        )


def uniform(n: int, rank: int, rng: np.random.Generator) -> Ints:
    return np.sort(rng.choice(n, rank, replace=False))


def by_leverage(vectors: Floats, rank: int, rng: np.random.Generator) -> Ints:
    scores = np.einsum("ij,ij->i", vectors, vectors) + 1e-12 / len(vectors)
    return np.sort(rng.choice(len(scores), rank, replace=False, p=scores / scores.sum()))


def from_columns(a: Operand, which: Ints, definite: bool) -> LowRank:
    """`C W⁺ Cᵀ`, without the eigenvalues of W that are rounding.

    In an indefinite matrix a small eigenvalue of W need not come with a small column, and can blow the
    error up without bound. There the pseudo-inverse is cut wherever the error is least.
    """
    columns = a.columns(which)
    require_finite_sample(columns[which])
    values, vectors = np.linalg.eigh(columns[which])
    order = np.argsort(-abs(values))
    noise = 2 * a.precision * abs(np.hypot.reduce(values))
    if definite:  # a negative eigenvalue then shows how far the entries were rounded
        order = order[values[order] > max(noise, -2 * values[0])]
    else:
        order = order[abs(values[order]) > noise]
    turn, factor, signs = (
        vectors[:, order] / np.sqrt(abs(values[order])),
        columns[:, : len(order)],
        np.sign(values[order]),
    )

    def multiply(block: Floats) -> None:  # in place, which spares a second array as large
        block[:, : len(order)] = block @ turn

    with blas_threads(1):
        each(multiply, np.array_split(columns, 1 + columns.size // 2**17))
    if not definite:
        overlaps = np.outer(signs, signs) * (factor.T @ factor) ** 2
        changes = (2 * np.tril(overlaps).sum(axis=1) - overlaps.diagonal()) - 2 * signs * (
            factor * a.times(factor)
        ).sum(axis=0)
        count = np.argmin(np.append(0, np.cumsum(changes)))
        factor, signs = factor[:, :count], signs[:count]
    return LowRank(factor, signs, factor)


def randomly_pivoted(a: Operand, diagonal: Floats, rank: int, rng: np.random.Generator) -> LowRank:
    """Cholesky with pivots drawn by the residual diagonal (Chen, Epperly, Tropp and Webber 2022)."""
    rows, left, count = np.zeros((rank, len(diagonal))), np.maximum(diagonal, 0), 0
    for _ in range(rank):
        left[left <= 4 * a.precision * diagonal] = 0
        if not left.any():
            break
        cumulative = np.cumsum(left)
        pivot = int(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))
        row = a.matrix[pivot : pivot + 1]
        column = as_array(row)[0] - rows[:count, pivot] @ rows[:count]
        if column[pivot] > 0:
            rows[count] = column / np.sqrt(column[pivot])
            left = np.maximum(left - rows[count] ** 2, 0)
            count += 1
        left[pivot] = 0
    factor = rows[:count].T
    return LowRank(factor, np.ones(count), factor)


def projection(a: Operand, which: Ints) -> LowRank:
    """`U Uᵀ A`, where U spans the columns: column sampling. It is not symmetric, and takes twice the room."""
    columns = a.columns(which)
    values, vectors = right_singular(columns, len)
    basis = orthonormal(columns @ vectors[:, : numerical_rank(values, len(columns), a.precision)])
    return LowRank(basis, np.ones(basis.shape[1]), a.times(basis))
