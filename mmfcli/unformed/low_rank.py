"""One level of rotations on all rows, which equals a low-rank approximation. It serves in many dimensions."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import qr

from mmfcli.active.interface import Step
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Index, squared_rows
from mmfcli.unformed.pivoted_cholesky import PartialCholesky
from mmfcli.unformed.reduction import Reduction

# Errors are foretold from a sample of this many points, or of the second figure times the rank, up to the third.
SAMPLE = 500
SAMPLE_PER_RANK = 4
LARGEST_SAMPLE = 3000
# The best approximation of a rank is taken from one of this many times that rank, and this many more.
OVERSAMPLING = 2
SPARE_COLUMNS = 16
# Pivots are drawn in this many rounds. A residual below the second figure is rounding.
ROUNDS = 8
ROUNDING = 1e-14


def least_errors(kernel: Kernel, rank: int, rng: np.random.Generator) -> Floats:
    """About the least relative error at each rank from 0, as far as a sample shows it: to `rank` if that is modest."""
    size = min(kernel.n, max(SAMPLE, SAMPLE_PER_RANK * rank), LARGEST_SAMPLE)
    points = kernel.points[np.sort(rng.choice(kernel.n, size, replace=False))]
    squares = np.linalg.eigvalsh(kernel.function.between(points, points)) ** 2
    return np.sqrt(np.cumsum(squares)[::-1] / squares.sum())[: size // SAMPLE_PER_RANK + 1]


def low_rank(kernel: Kernel, rank: int, rng: np.random.Generator, tell: Callable[[float], None]) -> Reduction:
    """The leading part of a randomly pivoted Cholesky factorization, and what that leaves of the diagonal."""
    n = kernel.n
    draws = -(-(OVERSAMPLING * rank + SPARE_COLUMNS) // ROUNDS)
    memory.require(8 * n * (ROUNDS * draws + 3 * rank), f"an approximation of rank {rank:,}")
    cholesky = PartialCholesky(kernel, ROUNDING, ROUNDS * draws)
    for done in range(ROUNDS):
        if cholesky.left.any():
            cholesky.extend(draws, rng)
        tell(done / ROUNDS)
    vectors = np.linalg.eigh(cholesky.rows @ cholesky.rows.T).eigenvectors
    factor = vectors[:, -rank:].T @ cholesky.rows * 2.0 ** (cholesky.exponent / 2)
    del cholesky
    rank = len(factor)
    diagonal = np.maximum(kernel.diagonal() - squared_rows(factor.T), 0)

    # The core takes the rows that the factor explains best, so the others keep what is left of their diagonal.
    is_core = np.zeros(n, bool)
    is_core[np.argsort(diagonal, kind="stable")[:rank]] = True
    rows = np.argsort(~is_core, kind="stable").astype(Index)
    factor = factor.take(rows, axis=1)
    (reflectors, scales), triangle = qr(factor.T, overwrite_a=True, mode="raw", check_finite=False)
    reflecting = np.flatnonzero(scales)  # LAPACK skips a column that is zero below its diagonal
    values = np.concatenate([np.empty(0), *(reflectors[column + 1 :, column] for column in reflecting)])
    rotations = Rotations(rows, reflecting.astype(Index), (n - reflecting).astype(Index), values)
    core = triangle @ triangle.T
    return Reduction([Step(rotations, rows[rank:])], [1.0], diagonal, rows[:rank], core, float(np.vdot(core, core)))
