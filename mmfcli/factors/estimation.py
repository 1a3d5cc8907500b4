"""Estimating an approximation's error from some rows of a symmetric matrix, which no search has seen."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.matrix import Matrix
from mmfcli.runtime.arrays import TINY, Floats, Ints, squared_rows, strips
from mmfcli.runtime.progress import Progress
from mmfcli.runtime.threads import each

# Rows are drawn this many at a time, and compared in batches of the second figure.
ROUND = 64
BATCH = 16
# A batch has fewer rows if it would have more than this many entries.
BATCH_ENTRIES = 2**23
# Drawing stops when the uncertainty is this share of the error, or after this many rounds.
CERTAIN_ENOUGH = 0.15
MOST_ROUNDS = 8
# One round may miss the worst rows and seem certain, so it is enough only if it compares this many entries.
AMPLE_ENTRIES = 2 * 10**7
# The uncertainty is this many standard errors.
STANDARD_ERRORS = 2
# The chances of this share of the draws go by how crowded a point's surroundings are, and as many by how lonely.
TILTED_SHARE = 0.2


class Estimate(NamedTuple):
    relative_error: float
    uncertainty: float  # of that
    squared_norm: float  # of the matrix


class Approximation(Protocol):
    def __matmul__(self, x: Any, /) -> Any: ...


def estimate_error(
    approximation: Approximation, own_squared_norm: float, matrix: Matrix, rng: np.random.Generator, progress: Progress
) -> Estimate:
    """Whole rows are compared. They are drawn unevenly, so that a few lone or duplicated points cannot hide."""
    sequence, chances = _chances(approximation, matrix.n)
    cumulative = np.cumsum(chances[sequence])
    batches = strips(ROUND, min(BATCH, BATCH_ENTRIES // matrix.n))
    missed: Floats = np.empty(0)
    gained: Floats = np.empty(0)

    def compare(rows: Ints) -> tuple[Floats, Floats]:
        """Each row's squared error, and how much its squared norm exceeds the approximation's, over its chance."""
        distinct, places = np.unique(rows, return_inverse=True)
        exact = matrix.rows(distinct).T
        approximate = _columns_of(approximation, distinct, matrix.n)
        excess = squared_rows(exact.T) - squared_rows(approximate.T)
        exact -= approximate
        return squared_rows(exact.T)[places] / chances[rows], excess[places] / chances[rows]

    for done in range(MOST_ROUNDS):
        progress("Estimating the error", done / MOST_ROUNDS)
        evenly = (np.arange(ROUND) + rng.random(ROUND)) / ROUND * cumulative[-1]
        rows = sequence[np.searchsorted(cumulative[:-1], evenly)]
        errors, excesses = zip(*each(compare, [rows[batch] for batch in batches]), strict=True)
        missed = np.concatenate([missed, *errors])
        gained = np.concatenate([gained, *excesses])
        squared_norm = max(own_squared_norm + gained.mean(), missed.mean() / 4, TINY)
        error = np.sqrt(missed.mean() / squared_norm)
        spread = STANDARD_ERRORS * missed.std(ddof=1) / np.sqrt(len(missed))
        uncertainty = np.sqrt((missed.mean() + spread) / squared_norm) - error
        if uncertainty <= CERTAIN_ENOUGH * error and (done or ROUND * matrix.n > AMPLE_ENTRIES):
            break
    return Estimate(float(error), float(uncertainty), float(squared_norm))


def _columns_of(approximation: Approximation, which: Ints, n: int) -> Floats:
    if isinstance(approximation, Factorization):
        return approximation.rows(which).T
    units = np.zeros((n, len(which)))
    units[which, np.arange(len(which))] = 1
    return approximation @ units


def _chances(approximation: Approximation, n: int) -> tuple[Ints, Floats]:
    """The rows from the loneliest point to the most crowded, and each row's chance. A row's sum tells the crowd."""
    crowd = np.maximum((approximation @ np.ones((n, 2)))[:, 0], 1)
    chances = (1 - 2 * TILTED_SHARE) / n + TILTED_SHARE * (crowd / crowd.sum() + 1 / crowd / (1 / crowd).sum())
    return np.argsort(crowd, kind="stable"), chances
