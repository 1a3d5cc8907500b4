"""The leading eigenvectors of a kernel that is too large for passes over it, by randomly pivoted Cholesky.

`K = L Lᵀ + R`, and R is semidefinite. Its diagonal is known for every row, and pivots are drawn in
proportion to it, so a direction that weighs much in R cannot hide, as it can from a uniform sample.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmfcli.matrices.block_access import Operand, require_finite_sample
from mmfcli.matrices.validation import safe_exponent
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats

# Each round draws as many pivots as all before it, from the first figure up to the second in all.
FIRST_DRAWS = 32
MOST_DRAWS = 2048
# Columns are computed this many at a time, which keeps the draws close to the residual as it falls.
BATCH = 128
# A residual below this share of a row's own diagonal entry is rounding.
ROUNDING = 1e-12


@dataclass(frozen=True)
class PartialCholesky:
    """`L Lᵀ` after a round. Its eigenvectors are `rows.T @ turn`, and its eigenvalues `values`, falling."""

    rows: Floats  # of Lᵀ
    turn: Floats
    values: Floats
    energy: float  # an estimate of ‖K‖², in the unit of `values`
    trace_left: float  # of R
    draws: int


def growing_factors(kernel: Operand, diagonal: Floats, rng: np.random.Generator) -> Iterator[PartialCholesky]:
    """Ever better factors, until R is rounding, the draws run out or no more would fit in memory."""
    n = len(diagonal)
    require_finite_sample(diagonal)
    exponent = safe_exponent(diagonal)
    diagonal = np.ldexp(diagonal, -exponent)
    left = diagonal.copy()
    rows = np.empty((0, n))
    draws = 0
    while draws < MOST_DRAWS and left.any():
        wanted = max(FIRST_DRAWS, draws)
        if draws and not memory.fits(8 * n * (len(rows) + wanted + 2 * BATCH)):
            return
        count = len(rows)
        rows = np.concatenate([rows, np.empty((wanted, n))]) if count else np.empty((wanted, n))
        for _ in range(0, wanted, BATCH):
            if not left.any():
                break
            chances = left / left.sum()
            drawn = rng.choice(n, min(BATCH, wanted), p=chances)
            pivots, repeats = np.unique(drawn, return_counts=True)
            known = rows[:count]
            residual = np.ldexp(kernel.columns(pivots).T, -exponent)
            whole = np.einsum("ij,ij->i", residual, residual)
            approximated = known[:, pivots].T @ known
            missed = whole - np.einsum("ij,ij->i", approximated, approximated)
            energy_missed = missed @ (repeats / chances[pivots]) / len(drawn)
            residual -= approximated
            known_before = count
            fresh = _whitening(residual[:, pivots], diagonal[pivots]) @ residual
            rows[count : count + len(fresh)] = fresh
            count += len(fresh)
            left -= np.einsum("ij,ij->j", fresh, fresh)
            left[left <= ROUNDING * diagonal] = 0
        draws += wanted
        rows = rows[:count]
        gram = rows @ rows.T
        values, turn = np.linalg.eigh(gram)
        kept = np.flatnonzero(values > ROUNDING * values[-1])[::-1]
        energy = np.square(gram[:known_before, :known_before]).sum() + energy_missed
        # ‖K‖² − ‖L Lᵀ‖² = 2⟨L Lᵀ, R⟩ + ‖R‖², which R's trace bounds.
        energy = values @ values + np.clip(energy - values @ values, 0, left.sum() * (2 * values[-1] + left.sum()))
        yield PartialCholesky(rows, turn[:, kept] / np.sqrt(values[kept]), values[kept], energy, left.sum(), draws)


def _whitening(block: Floats, diagonal: Floats) -> Floats:
    """W with `WᵀW` the pseudo-inverse of a block of R, without the directions that are rounding in K."""
    scale = diagonal**-0.5
    values, vectors = np.linalg.eigh(block * scale * scale[:, None])
    kept = values > ROUNDING / 10
    return (vectors[:, kept] / np.sqrt(values[kept])).T * scale
