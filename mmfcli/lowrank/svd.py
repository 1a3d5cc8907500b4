"""Leading singular vectors, by passes over a matrix, and extreme eigenvalues of operators."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mmfcli.matrices.block_access import Operand
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, strips

# Singular values below this share of the largest are lost in a Gram matrix's rounding.
GRAM_REACH = 1e-5


def row_blocks(tall: Floats) -> list[Floats]:
    height = max(4 * tall.shape[1], 2**20 // max(1, tall.shape[1]))
    return [tall[rows] for rows in strips(len(tall), height)]


def right_singular(tall: Floats, needed: Callable[[Floats], int]) -> tuple[Floats, Floats]:
    """Singular values, falling, and right vectors as columns. The first `needed(values)` are accurate."""
    squares, vectors = np.linalg.eigh(tall.T @ tall)
    values = np.sqrt(np.maximum(squares[::-1], 0))
    if values[min(needed(values), len(values)) - 1] > GRAM_REACH * values[0]:
        return values, vectors[:, ::-1]
    triangles = np.concatenate([np.linalg.qr(block, mode="r") for block in row_blocks(tall)])
    _, values, rows = np.linalg.svd(np.linalg.qr(triangles, mode="r"))
    return np.pad(values, (0, tall.shape[1] - len(values))), rows.T


def numerical_rank(values: Floats, rows: int, precision: float) -> int:
    """How many singular values stand above the rounding of the entries and of the arithmetic."""
    noise = max(2 * precision * float(np.linalg.norm(values)), 2.0**-48 * np.sqrt(rows) * values[0])
    return int(np.count_nonzero(values > noise))


def orthonormal(tall: Floats, against: Floats | None = None) -> Floats:
    """A basis for what the columns add to the orthonormal `against`, without those that add only rounding."""
    for floor in (1e-12, 0.01):
        lengths = np.sqrt(np.einsum("ij,ij->j", tall, tall))
        tall = tall[:, lengths > 0] / lengths[lengths > 0] if floor < 0.01 else tall
        if against is not None:
            tall = tall - against @ (against.T @ tall)
        squares, vectors = np.linalg.eigh(tall.T @ tall)
        tall = tall @ (vectors[:, squares > floor] / np.sqrt(squares[squares > floor]))
    return tall


@dataclass(frozen=True)
class Triplets:
    """`X right = left · values`, and `residuals` are the norms of `Xᵀ left − right · values`."""

    left: Floats
    values: Floats
    right: Floats
    residuals: Floats


def with_spares(count: int) -> int:
    """How many triplets to track, so that the leading `count` converge quickly."""
    return count + 8 + count // 8


def improving_triplets(
    x: Operand, start: Floats, width: Callable[[Floats], int], rng: np.random.Generator
) -> Iterator[Triplets]:
    """Ever better leading singular triplets, by restarted block Lanczos; each costs two passes.

    `start` guesses at the right vectors, and `width(values)` says how many to track. Ends when the
    residuals have nothing left to add.
    """
    basis, images, fresh = np.empty((x.shape[1], 0)), np.empty((x.shape[0], 0)), orthonormal(start)
    while fresh.shape[1]:
        memory.require(
            8 * sum(x.shape) * (basis.shape[1] + 3 * fresh.shape[1]), "the singular vectors", "lower the rank"
        )
        basis, images = np.hstack([basis, fresh]), np.hstack([images, x.times(fresh)])
        values, turn = right_singular(images, width)
        wanted = min(width(values), min(x.shape))
        count = min(wanted, numerical_rank(values, max(x.shape), x.precision))
        left, right = images @ (turn[:, :count] / values[:count]), basis @ turn[:, :count]
        residual = x.transposed_times(left) - right * values[:count]
        sizes = np.sqrt(np.einsum("ij,ij->j", residual, residual))
        yield Triplets(left, values[:count], right, sizes)
        residual = residual[:, sizes >= 1e-4 * sizes.max(initial=0)] if x.sparse else residual  # the others can wait
        if len(values) > 3 * wanted:
            basis, images = basis @ turn[:, : 2 * wanted], images @ turn[:, : 2 * wanted]
        extra = rng.standard_normal((x.shape[1], max(0, wanted - len(values))))
        fresh = orthonormal(np.hstack([residual, extra]), basis)


def sparse_triplets(x: Operand, count: int, rng: np.random.Generator) -> Iterator[Triplets]:
    """As `improving_triplets`, from ARPACK's result: with cheap products, one vector at a time is quicker.

    That can skip repeated values, or fail on clustered ones, so random vectors join it.
    """
    from scipy.sparse.linalg import ArpackError, LinearOperator, svds

    start = np.empty((x.shape[1], 0))
    if 2 * (count + 2) < min(x.shape):
        operator = LinearOperator(x.shape, x.times, x.transposed_times, x.times, np.float64, x.transposed_times)
        with suppress(ArpackError):
            start = svds(operator, count + 2, tol=1e-4, v0=rng.standard_normal(min(x.shape)), maxiter=100)[2].T
    width = count + 5 if start.size else with_spares(count)
    extra = rng.standard_normal((x.shape[1], width - start.shape[1]))
    return improving_triplets(x, np.hstack([start, extra]), lambda _: width, rng)


def extreme_eigenvalues(
    apply: Callable[[Floats], Floats], n: int, count: int, steps: int, rng: np.random.Generator
) -> Floats:
    """The least and greatest Ritz values of `count` symmetric operators, after some Lanczos steps.

    `apply` takes one column for each, so that a matrix which they share is read once a step.
    """
    current, previous = rng.standard_normal((n, count)), np.zeros((n, count))
    current /= np.linalg.norm(current, axis=0)
    tridiagonal, beta = np.zeros((count, steps + 1, steps + 1)), np.zeros(count)
    for step in range(steps):
        following = apply(current) - beta * previous
        tridiagonal[:, step, step] = alpha = np.einsum("ij,ij->j", following, current)
        following -= alpha * current
        size = np.linalg.norm(following, axis=0)
        tridiagonal[:, step + 1, step] = beta = np.where(size > 1e-10 * (abs(alpha) + beta), size, 0)
        previous, current = current, following / np.where(beta > 0, beta, np.inf)
    return np.asarray(np.linalg.eigvalsh(tridiagonal[:, :steps, :steps]))[:, [0, -1]]
