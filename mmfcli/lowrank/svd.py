"""Leading singular vectors, by passes over a matrix, and extreme eigenvalues of operators."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mmfcli.matrices.matrix import Matrix
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, squared_rows, strips

# Singular values below this share of the largest are lost in a Gram matrix's rounding.
GRAM_REACH = 1e-5
# The rounding of an SVD, as a share of the largest value for each root of a row.
SVD_ROUNDING = 2.0**-48
# A tall matrix is worked on in blocks of this many entries, and at least this many times as tall as wide.
BLOCK_ENTRIES = 2**20
LEAST_ASPECT = 4
# A direction is dropped if its squared length is below the first figure once the known ones are taken out, or
# below the second when that is done again.
ONLY_ROUNDING = 1e-12
STILL_DEPENDENT = 0.01
# A Lanczos vector this much shorter than the entries before it has found an invariant subspace.
BREAKDOWN = 1e-10

# The figures from here on trade passes against their width. Benchmark: coherence.
# Triplets are tracked with this many spares, and one more for so many.
SPARES = 8
# The basis restarts from the first figure times the triplets tracked, once it has the second.
RESTART_FROM = 2
RESTART_AT = 3
# For a sparse matrix, a residual below this share of the largest can wait.
SMALL_RESIDUAL = 1e-4
# ARPACK's start: its tolerance and restarts, and the random vectors that join it.
ARPACK_TOL = 1e-4
ARPACK_RESTARTS = 100
RANDOM_STARTS = 3


@dataclass(frozen=True)
class Triplets:
    """`X right = left · values`, and `residuals` are the norms of `Xᵀ left − right · values`."""

    left: Floats
    values: Floats
    right: Floats
    residuals: Floats


def row_blocks(tall: Floats) -> list[Floats]:
    height = max(LEAST_ASPECT * tall.shape[1], BLOCK_ENTRIES // max(1, tall.shape[1]))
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
    noise = max(2 * precision * float(np.linalg.norm(values)), SVD_ROUNDING * np.sqrt(rows) * values[0])
    return int(np.count_nonzero(values > noise))


def orthonormal(tall: Floats, against: Floats | None = None) -> Floats:
    """A basis for what the columns add to the orthonormal `against`, without those that add only rounding."""
    lengths = np.sqrt(squared_rows(tall.T))
    tall = tall[:, lengths > 0] / lengths[lengths > 0]
    for floor in (ONLY_ROUNDING, STILL_DEPENDENT):
        if against is not None:
            tall = tall - against @ (against.T @ tall)
        squares, vectors = np.linalg.eigh(tall.T @ tall)
        tall = tall @ (vectors[:, squares > floor] / np.sqrt(squares[squares > floor]))
    return tall


def with_spares(count: int) -> int:
    """How many triplets to track, so that the leading `count` converge quickly."""
    return count + SPARES + count // SPARES


def improving_triplets(
    x: Matrix, start: Floats, width: Callable[[Floats], int], rng: np.random.Generator
) -> Iterator[Triplets]:
    """Ever better leading singular triplets in the matrix's unit, by restarted block Lanczos; each costs two passes.

    `start` guesses at the right vectors, and `width(values)` says how many to track. Ends when the
    residuals have nothing left to add.
    """
    rows, columns = x.shape
    basis = np.empty((columns, 0))
    images = np.empty((rows, 0))
    fresh = orthonormal(start)
    while fresh.shape[1]:
        vectors = basis.shape[1] + 3 * fresh.shape[1]  # with the new triplets and their residuals
        memory.require(8 * (rows + columns) * vectors, "the singular vectors", "lower the rank")
        basis = np.hstack([basis, fresh])
        images = np.hstack([images, x.times(fresh)])
        values, turn = right_singular(images, width)
        wanted = min(width(values), rows, columns)
        count = min(wanted, numerical_rank(values, max(rows, columns), x.precision))
        left = images @ (turn[:, :count] / values[:count])
        right = basis @ turn[:, :count]
        residuals = x.transposed_times(left) - right * values[:count]
        sizes = np.sqrt(squared_rows(residuals.T))
        yield Triplets(left, values[:count], right, sizes)

        if x.is_sparse:
            residuals = residuals[:, sizes >= SMALL_RESIDUAL * sizes.max(initial=0)]
        if len(values) > RESTART_AT * wanted:
            basis = basis @ turn[:, : RESTART_FROM * wanted]
            images = images @ turn[:, : RESTART_FROM * wanted]
        extra = rng.standard_normal((columns, max(0, wanted - len(values))))
        fresh = orthonormal(np.hstack([residuals, extra]), basis)


def sparse_triplets(x: Matrix, count: int, rng: np.random.Generator) -> Iterator[Triplets]:
    """As `improving_triplets`, from ARPACK's result: with cheap products, one vector at a time is quicker.

    That can skip repeated values, or fail on clustered ones, so random vectors join it.
    """
    from scipy.sparse.linalg import ArpackError, LinearOperator, svds

    start = np.empty((x.shape[1], 0))
    if 2 * count < min(x.shape):
        operator = LinearOperator(x.shape, x.times, x.transposed_times, x.times, np.float64, x.transposed_times)
        first = rng.standard_normal(min(x.shape))
        with suppress(ArpackError):
            start = svds(operator, count, tol=ARPACK_TOL, v0=first, maxiter=ARPACK_RESTARTS)[2].T
    width = start.shape[1] + RANDOM_STARTS if start.size else with_spares(count)
    extra = rng.standard_normal((x.shape[1], width - start.shape[1]))
    return improving_triplets(x, np.hstack([start, extra]), lambda _: width, rng)


def extreme_eigenvalues(
    apply: Callable[[Floats], Floats], n: int, count: int, steps: int, rng: np.random.Generator
) -> Floats:
    """The least and greatest Ritz values of `count` symmetric operators, after some Lanczos steps.

    `apply` takes one column for each, so that a matrix which they share is read once a step.
    """
    current = rng.standard_normal((n, count))
    current /= np.linalg.norm(current, axis=0)
    previous = np.zeros((n, count))
    tridiagonal = np.zeros((count, steps + 1, steps + 1))
    beta = np.zeros(count)
    for step in range(steps):
        following = apply(current) - beta * previous
        alpha = np.einsum("ij,ij->j", following, current)
        following -= alpha * current
        length = np.linalg.norm(following, axis=0)
        beta = np.where(length > BREAKDOWN * (abs(alpha) + beta), length, 0)
        tridiagonal[:, step, step] = alpha
        tridiagonal[:, step + 1, step] = beta
        previous = current
        current = following / np.where(beta > 0, beta, np.inf)
    return np.asarray(np.linalg.eigvalsh(tridiagonal[:, :steps, :steps]))[:, [0, -1]]
