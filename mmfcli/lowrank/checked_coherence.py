"""Coherence from passes over all of a matrix, until it settles or to rounding."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from mmfcli.lowrank.leverage import ENERGY, RANK_CAP, Coherence, chosen_rank, of_scores
from mmfcli.lowrank.svd import (
    GRAM_REACH,
    Triplets,
    improving_triplets,
    numerical_rank,
    right_singular,
    sparse_triplets,
    with_spares,
)
from mmfcli.matrices.in_memory import DenseMatrix
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import safe_exponent
from mmfcli.runtime.arrays import TINY, Floats, squared_rows
from mmfcli.runtime.progress import Progress

# The figures here are all measured by the benchmark `coherence`.
# The most rounds of two passes, to check and to be exact.
CHECKED_ROUNDS = 40
EXACT_ROUNDS = 400
# Turning the subspace by θ moves γ by about 2θ√γ, which may be this share of γ.
GAMMA_RTOL = 0.02
# Scores have stopped moving if over this many rounds none moved by more than this share of γ.
STEADY_ROUNDS = 4
STEADY_SHARE = 0.003
# A direction may still rise by this many times its residual, unless this many rounds have passed. It is hidden
# if it would then pass the last one kept by this factor.
RISE = 4
PATIENCE = 12
OVERTAKES = 1.001
# A first round is enough if its rank holds this energy.
ALL_ENERGY = 1 - 1e-6
ENERGY_ROUNDING = 1e-9
# Exact triplets have residuals below the first share of the largest value, or an angle below the second.
EXACT_RESIDUAL = 1e-13
EXACT_ANGLE = 1e-10
# A dense matrix with a side this short goes to LAPACK.
DIRECT = 1500
# With no rank given, this many triplets are tracked at first. While all of them count, their number doubles, up to
# the second figure, and the third is added.
FIRST_WIDTH = 34
MOST_DOUBLED = RANK_CAP + 15
GROWTH_SPARES = 10
# At least this many of the first vectors are random, and the others come from twice as many sampled columns.
RANDOM_VECTORS = 4
# The progress shown assumes that each round leaves this share of the work, in a check and in an exact run.
CHECK_DECAY = 0.7
EXACT_DECAY = 0.95


def checked(x: Matrix, rank: int | None, rng: np.random.Generator, progress: Progress) -> Coherence:
    recent: deque[Coherence] = deque(maxlen=STEADY_ROUNDS)
    for rounds, triplets in enumerate(islice(_rounds(x, rank, rng), CHECKED_ROUNDS), 1):
        passes = 2 * rounds + (1 if x.is_sparse else 2)
        result = replace(_of_vectors(x, triplets.left, triplets.values, rank, "checked"), passes=passes)
        recent.append(result)
        progress("Checking against all of the matrix", 1 - CHECK_DECAY**rounds)
        if not _holds_enough_energy(result) or _hidden_direction_may_rise(triplets, result.rank, rounds):
            continue
        if _angle_bounds_gamma(triplets, result, rounds) or _scores_have_stopped_moving(recent):
            return result
    return replace(result, settled=rounds < CHECKED_ROUNDS)  # rounds end early only with nothing left to find


def exact(x: Matrix, rank: int | None, rng: np.random.Generator, progress: Progress) -> Coherence:
    progress("Truncated SVD", 0)
    if isinstance(x, DenseMatrix) and min(x.shape) <= DIRECT:
        left, values, _ = np.linalg.svd(x.values, full_matrices=False)
        return _of_vectors(x, left, values[: numerical_rank(values, max(x.shape), x.precision)], rank, "exact")
    for rounds, triplets in enumerate(islice(_rounds(x, rank, rng), EXACT_ROUNDS), 1):
        result = _of_vectors(x, triplets.left, triplets.values, rank, "exact")
        progress("Truncated SVD", 1 - EXACT_DECAY**rounds)
        if (
            rounds <= 2
            or not _holds_enough_energy(result)
            or _hidden_direction_may_rise(triplets, result.rank, rounds // 2)
        ):
            continue
        if triplets.residuals[: result.rank].max() < EXACT_RESIDUAL * triplets.values[0]:
            return result
        if _angle(triplets, result.rank) < EXACT_ANGLE:
            return result
    if rounds < EXACT_ROUNDS:
        return result
    return replace(result, status="checked", passes=2 * rounds, settled=False)


def _rounds(x: Matrix, rank: int | None, rng: np.random.Generator) -> Iterator[Triplets]:
    """Start from what a sample of columns shows, and from random vectors, which no column can hide from."""
    if x.is_sparse:  # a sample of sparse columns shows next to nothing
        return sparse_triplets(x, (rank or RANK_CAP) + 1, rng)

    def width(values: Floats) -> int:
        if rank:
            return with_spares(rank)
        count = chosen_rank(values, x.squared_norm, None).rank
        return min(2 * count, MOST_DOUBLED) + GROWTH_SPARES if count >= len(values) - 1 else with_spares(count)

    columns = x.shape[1]
    start = rng.standard_normal((columns, with_spares(rank) if rank else FIRST_WIDTH))
    sample = x.columns(rng.choice(columns, min(columns, 2 * start.shape[1]), replace=False))
    sample = np.ldexp(sample, -safe_exponent(sample))
    values, vectors = right_singular(sample, lambda _: 1)
    count = min(start.shape[1] - RANDOM_VECTORS, int(np.count_nonzero(values > GRAM_REACH * values[0])))
    start[:, :count] = x.transposed_times(sample @ (vectors[:, :count] / values[:count]))
    return improving_triplets(x, start, width, rng)


def _of_vectors(x: Matrix, left: Floats, values: Floats, rank: int | None, status: str) -> Coherence:
    chosen = chosen_rank(values, x.squared_norm, rank)
    return of_scores(squared_rows(left[:, : chosen.rank]), values, chosen, x.squared_norm, x.shape[1], status)


def _holds_enough_energy(result: Coherence) -> bool:
    return result.rank_rule != "energy" or result.energy >= ENERGY - ENERGY_ROUNDING


def _hidden_direction_may_rise(triplets: Triplets, count: int, rounds: int) -> bool:
    """Whether a direction may still be on its way up into the leading `count`.

    Small residuals do not show that: a sample can hold a singular vector exactly, and miss a larger one.
    """
    reach = triplets.values[count:] + RISE * triplets.residuals[count:]
    return rounds < PATIENCE and bool(reach.max(initial=0) > OVERTAKES * triplets.values[count - 1])


def _angle(triplets: Triplets, count: int) -> float:
    """About the sine of the angle between the leading `count` vectors and the true ones (Wedin)."""
    following = triplets.values[count] if count < len(triplets.values) else 0
    residuals = triplets.residuals[:count]
    return float(np.linalg.norm(residuals / np.maximum(triplets.values[:count] - following, TINY + residuals)))


def _angle_bounds_gamma(triplets: Triplets, result: Coherence, rounds: int) -> bool:
    is_small = 2 * _angle(triplets, result.rank) <= GAMMA_RTOL * np.sqrt(result.gamma)
    return bool(is_small) and (rounds > 1 or result.energy > ALL_ENERGY)


def _scores_have_stopped_moving(recent: Sequence[Coherence]) -> bool:
    latest = recent[-1]
    return len(recent) == STEADY_ROUNDS and all(
        earlier.rank == latest.rank and abs(earlier.leverage - latest.leverage).max() <= STEADY_SHARE * latest.gamma
        for earlier in recent
    )
