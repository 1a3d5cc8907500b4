"""Coherence from uniformly sampled columns alone (Mohri and Talwalkar 2011)."""

from dataclasses import replace

import numpy as np

from mmfcli.errors import MMFError, option
from mmfcli.lowrank.leverage import Coherence, Rank, chosen_rank, of_scores
from mmfcli.lowrank.svd import GRAM_REACH, numerical_rank, right_singular, row_blocks
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_finite_sample, safe_exponent
from mmfcli.runtime.arrays import Floats, squared_rows
from mmfcli.runtime.progress import Progress

# A sample is plainly of low rank if its singular values fall, by at least the third figure, to below the first
# share of the largest or the second figure times their precision.
NEGLIGIBLE_VALUE = 1e-7
ROUNDED_VALUE = 8
PLAIN_DROP = 100
# Dividing by values below this share of the largest spoils orthogonality.
SMALL_VALUE = 1e-3
FOLDS = 10


def sampled(
    x: Matrix, rank: Rank, sizes: list[int], trials: int, rng: np.random.Generator, progress: Progress
) -> Coherence:
    """The trial whose γ is the median at the largest of the rising `sizes`. Smaller samples are parts of that one."""
    sweep: dict[int, list[float]] = {size: [] for size in sizes}
    results: list[Coherence] = []
    for trial in range(trials):
        progress("Sampling", trial / trials)
        sample = x.columns(rng.choice(x.shape[1], sizes[-1], replace=False))
        require_finite_sample(sample)
        if exponent := safe_exponent(sample):
            np.ldexp(sample, -exponent, out=sample)
        largest = _of_sample(sample, rank, x)
        if largest:
            results.append(replace(largest, rank_rule=results[0].rank_rule) if results else largest)
            if rank is None and largest.rank_rule != "all":
                rank = largest.rank  # estimates compare only at one rank
        for size in sizes:
            found = largest if size == sizes[-1] else _of_sample(sample[:, :size], rank or "all", x)
            sweep[size].append(found.gamma if found else 0.0)
        del sample  # before the next is made
    if not results:
        raise MMFError(f"the {sizes[-1]:,} sampled columns are all zero; raise {option('columns')}, or leave it out")
    median = sorted(results, key=lambda result: result.gamma)[(len(results) - 1) // 2]
    return replace(median, sweep=sweep)


def _of_sample(sample: Floats, rank: Rank, x: Matrix) -> Coherence | None:
    """None if it is zero. With no rank, a sample that is plainly of low rank keeps all of it."""
    rows, size = sample.shape
    values, vectors = right_singular(sample, lambda values: chosen_rank(values, float(values @ values), rank).rank)
    if values[0] == 0:
        return None
    squared_norm = float(values @ values)
    gram = (vectors * values**2) @ vectors.T
    if rank is None and _is_plainly_of_low_rank(values, rows, x.precision):
        values = values[values > GRAM_REACH * values[0]]
        rank = "all"
    values = values[: min(rows, numerical_rank(values, rows, x.precision))]
    chosen = chosen_rank(values, squared_norm, rank)
    turn = vectors[:, : chosen.rank] / values[: chosen.rank]
    if values[chosen.rank - 1] < SMALL_VALUE * values[0]:
        overlaps = sum((left := block @ turn).T @ left for block in row_blocks(sample))
        turn = turn @ np.linalg.inv(np.linalg.cholesky(overlaps)).T
    leverage = np.concatenate([squared_rows(block @ turn) for block in row_blocks(sample)])
    found = of_scores(leverage, values, chosen, squared_norm, size, "sampled")
    energy = found.energy
    if size < x.shape[1]:  # its own columns flatter a subspace about as much as other columns slight it
        energy = min(1.0, (energy + _held_out_energy(gram, chosen.rank)) / 2)
    return replace(found, energy=energy, gap=found.gap if chosen.rank < size else None, settled=False)


def _is_plainly_of_low_rank(values: Floats, rows: int, precision: float) -> bool:
    count = int(np.count_nonzero(values > GRAM_REACH * values[0]))
    floor = max(NEGLIGIBLE_VALUE, ROUNDED_VALUE * precision) * values[0]
    return count < min(rows, len(values)) and values[count] < floor < values[count - 1] / PLAIN_DROP


def _held_out_energy(gram: Floats, count: int) -> float:
    """The share of each column's squared norm that the leading `count` directions of the other columns hold."""
    if len(gram) == 1:
        return 0.0
    folds = np.arange(len(gram)) % FOLDS
    captured = 0.0
    for fold in np.unique(folds):
        others = folds != fold
        squares, vectors = np.linalg.eigh(gram[np.ix_(others, others)])
        leading = np.flatnonzero(squares > GRAM_REACH**2 * squares[-1])[-count:]
        overlaps = vectors[:, leading].T @ gram[np.ix_(others, ~others)]
        captured += (squared_rows(overlaps) / squares[leading]).sum()
    return captured / gram.trace()
