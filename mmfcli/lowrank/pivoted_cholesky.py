"""A Nyström factor, and the coherence of a large kernel, from randomly pivoted Cholesky."""

from dataclasses import replace

import numpy as np

from mmfcli.lowrank.leverage import Coherence, chosen_rank, of_scores
from mmfcli.lowrank.svd import row_blocks
from mmfcli.matrices.matrix import Matrix
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, squared_rows
from mmfcli.runtime.progress import Progress
from mmfcli.unformed.pivoted_cholesky import PartialCholesky

# A residual below this many times the precision of its row's diagonal entry is rounding. For coherence, which needs
# only the leading directions, it is below the second share of that entry.
ROUNDED_RESIDUAL = 4
NEGLIGIBLE = 1e-12
# The figures from here on are measured by the benchmark `coherence`.
# Each round draws as many pivots as all before it, from the first figure up to the second in all. They are drawn
# the third figure at a time, which keeps them close to the residual as it falls.
FIRST_DRAWS = 32
MOST_DRAWS = 2048
BATCH = 128
# A direction of weight λ escapes d draws from a residual of trace t with probability exp(−dλ/t).
UNLIKELY_TO_HIDE = 10
# From one round to the next, no score of a settled result moves by more than this share of γ.
STEADY_SCORES = 0.02
# If the rank holds less than this energy after this many draws, the kernel is too far from low rank to settle.
HOPELESS_ENERGY = 0.5
HOPELESS_DRAWS = 512


def cholesky_factor(kernel: Matrix, rank: int, rng: np.random.Generator) -> Floats:
    """L, of at most `rank` columns, with one pivot drawn at a time."""
    factor = PartialCholesky(kernel, ROUNDED_RESIDUAL * kernel.precision, rank)
    for _ in range(rank):
        if factor.left.any():
            factor.extend(1, rng)
    return factor.rows.T * 2.0 ** (factor.exponent / 2)


def pivoted(kernel: Matrix, rank: int | None, rng: np.random.Generator, progress: Progress) -> Coherence:
    """Draw pivots until the scores stop moving, and no leading direction can still be hidden."""
    factor = PartialCholesky(kernel, NEGLIGIBLE, 0)
    draws = 0
    before = None
    while True:
        wanted = max(FIRST_DRAWS, draws)
        draws += wanted
        result, least_value = _after_round(factor, wanted, rank, rng)
        progress("Checking against all of the diagonal", draws / MOST_DRAWS)
        nothing_hidden = draws * least_value >= UNLIKELY_TO_HIDE * factor.left.sum()
        if not factor.left.any() or (nothing_hidden and _is_steady(before, result)):
            return result
        is_hopeless = draws >= HOPELESS_DRAWS and result.energy < HOPELESS_ENERGY
        if is_hopeless or draws >= MOST_DRAWS or not memory.fits(8 * kernel.n * (2 * draws + 3 * BATCH)):
            return replace(result, settled=False)
        before = result


def _after_round(
    factor: PartialCholesky, draws: int, rank: int | None, rng: np.random.Generator
) -> tuple[Coherence, float]:
    """The coherence of `L Lᵀ` after so many more draws, and the least eigenvalue within its rank."""
    factor.reserve(draws)
    for _ in range(0, draws, BATCH):
        if factor.left.any():
            known = len(factor.rows)
            missed = factor.extend(min(BATCH, draws), rng)
    gram = factor.rows @ factor.rows.T
    values, turn = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > NEGLIGIBLE * values[-1])[::-1]
    values, turn = values[kept], turn[:, kept]

    # ‖K‖² − ‖L Lᵀ‖² = 2⟨L Lᵀ, R⟩ + ‖R‖², which R's trace bounds.
    trace = factor.left.sum()
    estimate = np.square(gram[:known, :known]).sum() + missed
    squared_norm = values @ values + np.clip(estimate - values @ values, 0, trace * (2 * values[0] + trace))
    chosen = chosen_rank(values, squared_norm, rank)
    to_vectors = turn[:, : chosen.rank] / np.sqrt(values[: chosen.rank])
    leverage = np.concatenate([squared_rows(block @ to_vectors) for block in row_blocks(factor.rows.T)])
    result = of_scores(leverage, values, chosen, squared_norm, factor.kernel.n, "checked")
    return replace(result, passes=1), float(values[chosen.rank - 1])


def _is_steady(before: Coherence | None, result: Coherence) -> bool:
    """Not if the rank takes every direction found, which a gap of 1 shows."""
    if before is None or before.rank != result.rank or result.gap == 1:
        return False
    return bool(abs(before.leverage - result.leverage).max() <= STEADY_SCORES * result.gamma)
