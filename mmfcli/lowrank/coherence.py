"""Matrix coherence: how much of the leading singular subspace sits in single rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import ceil, log
from typing import Any, Literal

import numpy as np

from mmfcli.errors import MMFError, OptionError
from mmfcli.lowrank.pivoted_cholesky import MOST_DRAWS, growing_factors
from mmfcli.lowrank.svd import (
    GRAM_REACH,
    Triplets,
    improving_triplets,
    numerical_rank,
    right_singular,
    row_blocks,
    sparse_triplets,
    with_spares,
)
from mmfcli.matrices.block_access import Operand, require_finite_sample
from mmfcli.matrices.kernel_matrix import Kernel
from mmfcli.matrices.validation import safe_exponent
from mmfcli.options import whole
from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.threads import workers

ENERGY = 0.99
RANK_CAP = 100
# With σ_r and σ_{r+1} closer than this share of σ_r, the subspace is all but arbitrary.
NARROW_GAP = 0.01
# A pass over a kernel with more entries takes too long.
LARGEST_PASS = 2.5e9
# The most rounds of checking, and the rounds in which a hidden direction would have shown itself.
CHECKS, PATIENCE = 40, 12
DIRECT = 1500
# A kernel of more points is first tried by pivoted Cholesky, which reads only some of its columns.
PIVOTED_FROM = 5000
# A direction of weight λ escapes d draws from a residual of trace t with probability exp(−dλ/t).
UNLIKELY_TO_HIDE = 10
# From one round of draws to the next, no score of a settled result moves by more than this share of γ.
STEADY_SCORES = 0.02
# If the rank holds less than this share after this many draws, the kernel is too far from low rank to settle.
HOPELESS_ENERGY, HOPELESS_DRAWS = 0.5, 512
# A rank that holds less of the energy than this leaves an error above 0.22, and is no low rank.
LOW_RANK_ENERGY = 0.95
# Uniform sampling takes μ0 times the columns that pivoting does. Past this factor, or if one row holds most
# of a direction and μ0 is past the second, pivoting is the advice.
EVEN_MU0, EVEN_MU0_WITH_HEAVY_ROW = 10, 3
FOLDS = 10

Rank = int | Literal["all"] | None


@dataclass(frozen=True)
class Coherence:
    """`gamma` is the largest of the `leverage` scores, the squared row norms of the leading left vectors."""

    leverage: Floats = field(repr=False)
    rank: int
    rank_rule: str  # "given", "energy", "cap", or "all" where every direction above rounding is kept
    columns: int
    status: str  # "sampled", "checked" or "exact"
    gap: float | None  # 1 − σ_{r+1} / σ_r, where that is known
    energy: float  # the share of the whole matrix's squared norm that the rank holds
    passes: int = 0
    settled: bool = True  # never, for a sample
    sweep: dict[int, list[float]] = field(default_factory=dict, repr=False)  # γ of each trial, by sample size

    @property
    def gamma(self) -> float:
        return min(1.0, float(self.leverage.max()))

    @property
    def mu0(self) -> float:
        return max(1.0, self.gamma * len(self.leverage) / self.rank)

    @property
    def ill_defined(self) -> bool:
        return self.gap is not None and self.gap < NARROW_GAP

    @property
    def advice(self) -> str:
        """How to approximate the matrix at this rank: "uniform" or "pivoted" columns, or "not-low-rank"."""
        if self.energy < LOW_RANK_ENERGY:
            return "not-low-rank"
        discount = 1.0
        if self.status == "sampled" and self.gap is not None:
            # With no gap below the rank, a sample of l columns overshoots γ by about 1 / (1 − r/l)².
            discount = (1 - self.rank / self.columns * (1 - self.gap) ** 2) ** 2
        even = EVEN_MU0_WITH_HEAVY_ROW if discount * self.gamma > 0.5 else EVEN_MU0
        return "uniform" if discount * self.mu0 <= even else "pivoted"

    @property
    def meaning(self) -> str:
        """The advice in words. A uniform sample needs about μ0 · r · ln r columns to meet every leading direction."""
        n = len(self.leverage)
        needed = ceil(self.mu0 * self.rank * max(1, log(self.rank)))
        sample = f"about {needed:,} of the {n:,} rows" if needed < n else "nearly every row"
        holds = "holds about" if self.status == "sampled" else "holds"
        held = f"Rank {self.rank} {holds} {100 * self.energy:.3g}% of the energy"
        sentences = {
            "not-low-rank": f"{held}, so no choice of columns comes close at that rank. Try MMF.",
            "uniform": f"{held}, and its directions are spread evenly, so uniform sampling works: it finds them "
            f"with {sample}. MMF may still do better.",
            "pivoted": f"{held}, but a few rows carry much of its directions: a uniform sample needs {sample}. "
            "Use pivoted or leverage sampling, or MMF.",
        }
        words = [sentences[self.advice]]
        if self.ill_defined:
            words.append("Singular values r and r + 1 nearly coincide, so γ is ill-defined at this rank.")
        if self.status == "sampled":
            words.append(
                "This is from a sample, which can miss coherence in other columns, and overshoots under noise."
            )
        elif not self.settled:
            words.append("γ had not settled when the check ended, and may be far off.")
        return " ".join(words)


def coherence(
    x: Any,
    rank: Rank = None,
    *,
    columns: int | Sequence[int] | None = None,
    exact: bool = False,
    trials: int = 1,
    seed: int = 0,
    progress: Callable[[str, float], None] | None = None,
) -> Coherence:
    """`γ = max_i ‖U_r[i, :]‖²` and `μ0 = (n / r) γ` of any real matrix, or of a `Kernel`.

    With `columns`, U comes from that many uniformly sampled columns (Mohri and Talwalkar 2011); a list
    gives a sweep over nested samples. With neither that nor `exact`, a sample's estimate is checked
    against the whole matrix until it settles. The default rank holds 99% of the energy, up to 100;
    "all" keeps every direction of a sample.

    >>> round(coherence(np.ones((50, 80)), columns=5).gamma, 6)
    0.02
    """
    operand, rng, tell = (
        Operand(x),
        np.random.default_rng(whole("--seed", seed, 0)),
        progress or (lambda stage, share: None),
    )
    limit = min(operand.shape)
    if rank != "all" and (whole("--rank", rank, 1) or 0) > limit:
        raise OptionError(f"--rank can be at most {limit:,} for this matrix")
    if columns is None and (rank == "all" or whole("--trials", trials, 1) != 1):
        raise OptionError("--trials and --rank all are for samples, and need -l")
    if columns is not None and exact:
        raise OptionError("--exact uses every column; leave out -l")
    with workers(None):
        if columns is not None:
            sizes = sorted({whole("-l", size, 1) or 1 for size in np.ravel(columns).tolist() or [0]})
            if sizes[-1] > operand.shape[1]:
                raise OptionError(f"-l can be at most {operand.shape[1]:,}, the number of columns")
            return _sampled(operand, rank, sizes, whole("--trials", trials, 1) or 1, rng, tell)
        if isinstance(x, Kernel) and x.kind != "linear" and limit > PIVOTED_FROM:
            if exact and limit**2 > LARGEST_PASS:
                raise MMFError(f"--exact takes kernels of at most {LARGEST_PASS**0.5:,.0f} points; leave it out")
            if not exact:
                found = _pivoted(operand, x.diagonal(), rank, rng, tell)
                if found.settled or limit**2 > LARGEST_PASS:
                    return found
        operand.load_if_roomy()
        if operand.energy == 0:
            raise MMFError("the matrix is zero, so it has no singular vectors and no coherence")
        return _exact(operand, rank, rng, tell) if exact else _checked(operand, rank, rng, tell)


def _chosen_rank(values: Floats, energy: float, rank: Rank) -> tuple[int, str]:
    """From leading singular values that stand above rounding, and the energy of all."""
    if rank is not None:
        return (rank, "given") if rank != "all" and rank <= len(values) else (len(values), "all")
    count = int(np.searchsorted(np.cumsum(values**2), ENERGY * energy * (1 - 1e-12))) + 1
    return (min(count, len(values)), "energy") if count <= RANK_CAP else (RANK_CAP, "cap")


def _gap(values: Floats, count: int) -> float:
    return float(1 - values[count] / values[count - 1]) if count < len(values) else 1.0


def _sampled(
    x: Operand, rank: Rank, sizes: list[int], trials: int, rng: np.random.Generator, tell: Callable[[str, float], None]
) -> Coherence:
    """The trial whose γ is the median at the largest size."""
    sweep: dict[int, list[float]] = {size: [] for size in sizes}
    results = []
    for trial in range(trials):
        tell("Sampling", trial / trials)
        sample = x.columns(rng.choice(x.shape[1], sizes[-1], replace=False))
        require_finite_sample(sample)
        if exponent := safe_exponent(sample):
            np.ldexp(sample, -exponent, out=sample)
        largest = _of_sample(sample, rank, x.precision, x.shape[1])
        if largest and rank is None and largest.rank_rule != "all":
            rank = largest.rank  # estimates compare only at one rank
            results.append(largest)
        elif largest:
            results.append(replace(largest, rank_rule=results[0].rank_rule) if results else largest)
        for size in sizes:
            found = largest if size == sizes[-1] else _of_sample(sample[:, :size], rank or "all", x.precision, size)
            sweep[size].append(found.gamma if found else 0.0)
        del sample
    if not results:
        raise MMFError(f"the {sizes[-1]:,} sampled columns are all zero; raise -l, or leave it out")
    return replace(sorted(results, key=lambda result: result.gamma)[(len(results) - 1) // 2], sweep=sweep)


def _of_sample(sample: Floats, rank: Rank, precision: float, columns: int) -> Coherence | None:
    """ESTIMATE-COHERENCE. With no rank, a sample that is plainly of low rank keeps all of it."""
    rows, size = sample.shape

    def plainly_low_rank(values: Floats) -> bool:
        count = int(np.count_nonzero(values > GRAM_REACH * values[0]))
        return (
            count < min(rows, size) and values[count] < max(1e-7, 8 * precision) * values[0] < 1e-2 * values[count - 1]
        )

    def needed(values: Floats) -> int:
        return _chosen_rank(values, float(values @ values), rank)[0]

    values, vectors = right_singular(sample, needed)
    if values[0] == 0:
        return None
    energy, gram = float(values @ values), (vectors * values[: vectors.shape[1]] ** 2) @ vectors.T
    if rank is None and plainly_low_rank(values):
        values, rank = values[values > GRAM_REACH * values[0]], "all"
    values = values[: min(rows, numerical_rank(values, rows, precision))]
    count, rule = _chosen_rank(values, energy, rank)
    turn = vectors[:, :count] / values[:count]
    if values[count - 1] < 1e-3 * values[0]:  # dividing by small values spoils orthogonality; this restores it
        overlaps = sum((left := block @ turn).T @ left for block in row_blocks(sample))
        turn = turn @ np.linalg.inv(np.linalg.cholesky(overlaps)).T
    leverage = np.concatenate([np.square(block @ turn).sum(axis=1) for block in row_blocks(sample)])
    gap = _gap(values, count) if count < size else None
    held = float(values[:count] @ values[:count]) / energy
    if size < columns:  # its own columns flatter a subspace about as much as other columns slight it
        held = (held + _held_out_share(gram, count)) / 2
    return Coherence(leverage, count, rule, size, "sampled", gap, min(1.0, held), settled=False)


def _held_out_share(gram: Floats, count: int) -> float:
    """The share of each column's energy that the leading `count` directions of the other columns hold."""
    folds = np.arange(len(gram)) % FOLDS
    captured = 0.0
    for fold in range(min(FOLDS, len(gram)) if len(gram) > 1 else 0):
        others = folds != fold
        squares, vectors = np.linalg.eigh(gram[np.ix_(others, others)])
        leading = np.flatnonzero(squares > GRAM_REACH**2 * squares[-1])[-count:]
        overlaps = vectors[:, leading].T @ gram[np.ix_(others, ~others)]
        captured += (np.square(overlaps).sum(axis=1) / squares[leading]).sum()
    return captured / gram.trace()


def _pivoted(
    kernel: Operand, diagonal: Floats, rank: Rank, rng: np.random.Generator, tell: Callable[[str, float], None]
) -> Coherence:
    """Draw pivots until the scores stop moving, and no leading direction can still be hidden."""
    result: Coherence | None = None
    for factor in growing_factors(kernel, diagonal, rng):
        before = result
        count, rule = _chosen_rank(factor.values, factor.energy, rank)
        count = min(count, len(factor.values))
        leverage = np.concatenate(
            [np.square(block @ factor.turn[:, :count]).sum(axis=1) for block in row_blocks(factor.rows.T)]
        )
        held = min(1.0, float(factor.values[:count] @ factor.values[:count]) / factor.energy)
        result = Coherence(leverage, count, rule, len(diagonal), "checked", _gap(factor.values, count), held, 1)
        steady = (
            before is not None
            and before.rank == count < len(factor.values)
            and abs(before.leverage - leverage).max() <= STEADY_SCORES * result.gamma
        )
        nothing_hidden = factor.draws * factor.values[count - 1] >= UNLIKELY_TO_HIDE * factor.trace_left
        if factor.trace_left == 0 or (steady and nothing_hidden):
            return result
        if factor.draws >= HOPELESS_DRAWS and held < HOPELESS_ENERGY:
            break
        tell("Checking against the whole diagonal", factor.draws / MOST_DRAWS)
    assert result is not None
    return replace(result, settled=False)


def _of_vectors(x: Operand, left: Floats, values: Floats, rank: Rank, status: str) -> Coherence:
    count, rule = _chosen_rank(values, x.energy, rank)
    leverage = np.einsum("ij,ij->i", left[:, :count], left[:, :count])
    held = min(1.0, float(values[:count] @ values[:count]) / x.energy)
    return Coherence(leverage, count, rule, x.shape[1], status, _gap(values, count), held)


def _doubt(found: Triplets, count: int) -> float:
    """About the sine of the angle between the leading `count` vectors and the true ones (Wedin)."""
    following = found.values[count] if count < len(found.values) else 0
    return float(
        np.linalg.norm(
            found.residuals[:count] / np.maximum(found.values[:count] - following, 1e-300 + found.residuals[:count])
        )
    )


def _unchallenged(found: Triplets, count: int, checks: int) -> bool:
    """Whether no direction is still on its way up into the leading `count`.

    Small residuals do not show that: a sample can hold a singular vector exactly, and miss a larger one.
    """
    reach = found.values[count:] + 4 * found.residuals[count:]
    return checks >= PATIENCE or bool(reach.max(initial=0) <= 1.001 * found.values[count - 1])


def _passes(x: Operand, rank: Rank, rng: np.random.Generator) -> Iterator[Triplets]:
    """Start from what a sample of columns shows, and from random vectors, which no column can hide from."""

    def width(values: Floats) -> int:
        count = int(rank or _chosen_rank(values, x.energy, None)[0])
        return min(2 * count, RANK_CAP + 15) + 10 if not rank and count >= len(values) - 1 else with_spares(count)

    if x.sparse:  # a sample of sparse columns shows next to nothing
        return sparse_triplets(x, int(rank or RANK_CAP) + 1, rng)
    start = rng.standard_normal((x.shape[1], width(np.ones(1) if rank else np.full(12, 1e-150))))
    sample = x.columns(rng.choice(x.shape[1], min(x.shape[1], 2 * start.shape[1]), replace=False))
    sample = np.ldexp(sample, -safe_exponent(sample))
    values, vectors = right_singular(sample, lambda _: 1)
    count = min(start.shape[1] - 4, int(np.count_nonzero(values > GRAM_REACH * values[0])))
    start[:, :count] = x.transposed_times(sample @ (vectors[:, :count] / values[:count]))
    return improving_triplets(x, start, width, rng)


def _checked(x: Operand, rank: Rank, rng: np.random.Generator, tell: Callable[[str, float], None]) -> Coherence:
    history: list[Coherence] = []
    for checks, found in enumerate(islice(_passes(x, rank, rng), CHECKS), 1):
        result = replace(_of_vectors(x, found.left, found.values, rank, "checked"), passes=2 * checks + 2 - x.sparse)
        history = [*history[-3:], result]
        doubt, complete = _doubt(found, result.rank), result.rank_rule != "energy" or result.energy >= ENERGY - 1e-9
        certain = doubt <= 0.01 * np.sqrt(result.gamma) and (checks > 1 or result.energy > 1 - 1e-6)
        steady = len(history) == 4 and all(
            earlier.rank == result.rank and abs(earlier.leverage - result.leverage).max() <= 0.003 * result.gamma
            for earlier in history
        )
        if complete and (certain or steady) and _unchallenged(found, result.rank, checks):
            return result
        tell("Checking against the whole matrix", 1 - 0.7**checks)
    return replace(result, settled=checks < CHECKS)


def _exact(x: Operand, rank: Rank, rng: np.random.Generator, tell: Callable[[str, float], None]) -> Coherence:
    tell("Truncated SVD", 0)
    if isinstance(x.matrix, np.ndarray) and min(x.shape) <= DIRECT:
        left, values, _ = np.linalg.svd(np.concatenate([block for _, block in x.blocks()]), full_matrices=False)
        return _of_vectors(x, left, values[: numerical_rank(values, max(x.shape), x.precision)], rank, "exact")
    for checks, found in enumerate(islice(_passes(x, rank, rng), 10 * CHECKS), 1):
        result = _of_vectors(x, found.left, found.values, rank, "exact")
        complete = result.rank_rule != "energy" or result.energy >= ENERGY - 1e-9
        converged = found.residuals[: result.rank].max() < 1e-13 * found.values[0] or _doubt(found, result.rank) < 1e-10
        if checks > 2 and complete and converged and _unchallenged(found, result.rank, checks // 2):
            return result
        tell("Truncated SVD", 1 - 0.95**checks)
    return result if checks < 10 * CHECKS else replace(result, status="checked", passes=2 * checks, settled=False)
