"""MMF against low-rank approximations, at equal rank and at equal bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmfcli.engine.factorize import FORMED_BYTES
from mmfcli.engine.large.from_points import takes_points
from mmfcli.errors import MMFError, OptionError, option
from mmfcli.lowrank.contenders import Contenders, Result
from mmfcli.lowrank.leverage import chosen_rank, of_scores
from mmfcli.lowrank.measurement import ErrorMeter
from mmfcli.lowrank.sampled_contenders import SampledContenders
from mmfcli.lowrank.svd import numerical_rank
from mmfcli.matrices.conversion import MatrixLike, symmetric
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.matrix import Matrix
from mmfcli.options import Options, integer
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import squared_rows
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import workers

# Those of these ranks that are at most half of the rows; on a smaller matrix, these shares of the rows.
DEFAULT_RANKS = (25, 50, 100)
SMALL_RANK_SHARES = (1 / 8, 1 / 4)
# Errors that differ by less than this factor are a tie. So are those below the second figure, or below the
# third times the input's precision, which are rounding.
TIE = 1.05
ROUNDING = 1e-11
ROUNDED_ERROR = 16
RESULTS_PER_RANK = 8
# A kernel of more points than this is compared on samples of its rows.
LARGEST_FORMED = 15_000
# The singular vectors take as many bytes as this many Nyström factors.
WORKING_FACTORS = 8


@dataclass(frozen=True)
class RankCoherence:
    rank: int
    gamma: float
    mu0: float
    ill_defined: bool
    estimated: bool


@dataclass(frozen=True)
class Comparison:
    results: list[Result]
    left_out: dict[str, str]  # why a method has no result
    coherence: list[RankCoherence]
    winner: str  # at equal bytes: "mmf", "nystrom", "mixed" or "tie"
    winner_at_equal_rank: str
    verdict: str


class Duel(NamedTuple):
    winner: str
    words: str


def compare_nystrom(
    a: MatrixLike,
    ranks: Sequence[int] | None = None,
    *,
    trials: int = 5,
    order: int | None = None,
    symmetrize: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Approximate a symmetric matrix by MMF, Nyström and column sampling at each rank, and judge the errors.

    `mmf` has a core of the rank's size; `mmf-equal-bytes` may take the 8nr bytes of a Nyström factor. A large
    `Kernel` is not formed: errors are then estimates, and the methods that need all of it are left out.

    Args:
        a: the matrix, in any form that `as_matrix` takes.
        ranks: by default 25, 50 and 100, up to half of the rows.
        trials: the runs of each random method.
        order: the most rows in one of MMF's rotations; by default as in `factorize`.
        symmetrize: average A with its transpose, or mirror a lone triangle, instead of refusing it.
        seed: for the random choices.
        threads: by default all cores.
        progress: called with what is being done and the share of it that is finished.
    """
    trials = integer("trials", trials, 1)
    rng = np.random.default_rng(integer("seed", seed, 0))
    tell = progress or silent
    with workers(threads):
        matrix: Matrix
        contenders: Contenders | SampledContenders
        if isinstance(a, Kernel) and order is None and _is_too_large(a):
            matrix = a
            ranks = _checked_ranks(ranks, matrix.n)
            memory.require(8 * matrix.n * ranks[-1] * WORKING_FACTORS, "the comparison", f"lower {option('ranks')}")
            contenders = SampledContenders(a, rng)
        else:
            matrix = _bare(symmetric(a, symmetrize))
            ranks = _checked_ranks(ranks, matrix.n)
            if matrix.squared_norm == 0:
                raise MMFError("the matrix is zero, so every method is exact")
            factors = WORKING_FACTORS if matrix.is_sparse else WORKING_FACTORS + 2 * trials
            memory.require(8 * matrix.n * ranks[-1] * factors, "the comparison", f"lower {option('ranks')}")
            tell("Finding the leading singular vectors", 0)
            contenders = Contenders(matrix, ranks[-1], rng)
        results = []
        for number, rank in enumerate(ranks):
            for done, result in enumerate(contenders.results_at(rank, trials, order), 1):
                results.append(result)
                tell("Comparing", (sum(ranks[:number]) + rank * done / RESULTS_PER_RANK) / sum(ranks))
    floor = max(ROUNDING, ROUNDED_ERROR * matrix.precision)
    by_bytes = duel(results, "mmf-equal-bytes", floor)
    by_rank = duel(results, "mmf", floor)
    verdict = f"At equal bytes {by_bytes.words}. At equal rank {by_rank.words}."
    if any(row.method == "mmf-equal-bytes" and row.relative_error == 0 for row in results):
        verdict += " The matrix itself can be stored exactly in the bytes of a Nyström factor."
    coherences = [_coherence_at(rank, contenders.meter) for rank in ranks] if isinstance(contenders, Contenders) else []
    return Comparison(results, contenders.left_out, coherences, by_bytes.winner, by_rank.winner, verdict)


def _is_too_large(kernel: Kernel) -> bool:
    is_large = kernel.n > LARGEST_FORMED or not memory.fits(FORMED_BYTES * kernel.n**2)
    return is_large and takes_points(kernel, Options())


def _bare(matrix: InMemory) -> InMemory:
    """As its own unit, and without the ids and the notes that a factor file would be charged for."""
    bare = matrix.with_values(matrix.values, 0, matrix.scan)
    bare.nodes = None
    bare.read_with = {}
    return bare


def _checked_ranks(ranks: Sequence[int] | None, n: int) -> list[int]:
    if ranks is None or not len(ranks):
        ranks = [rank for rank in DEFAULT_RANKS if 2 * rank <= n]
        ranks = ranks or [max(1, int(share * n)) for share in SMALL_RANK_SHARES]
    rising = sorted({integer("ranks", rank, 1) for rank in ranks})
    if rising[-1] > n:
        raise OptionError(f"{option('ranks')} can be at most {n:,}, the number of rows")
    return rising


def _coherence_at(rank: int, meter: ErrorMeter) -> RankCoherence:
    matrix = meter.matrix
    values = meter.top.values[: numerical_rank(meter.top.values, matrix.n, matrix.precision)]
    chosen = chosen_rank(values, matrix.squared_norm, rank)
    leverage = squared_rows(meter.top.left[:, : chosen.rank])
    found = of_scores(leverage, values, chosen, matrix.squared_norm, matrix.n, "checked")
    return RankCoherence(rank, found.gamma, found.mu0, found.ill_defined, estimated=not meter.converged)


def duel(results: list[Result], method: str, floor: float) -> Duel:
    """One of MMF's methods against the best Nyström at each rank. Errors below `floor` count as that."""
    ours = {row.rank: row.relative_error for row in results if row.method == method}
    if not ours:
        return Duel("nystrom", "Nyström wins, because MMF does not fit in so little")
    rivals = [row for row in results if row.method.startswith("nystrom")]
    best = {rank: min((row for row in rivals if row.rank == rank), key=lambda row: row.relative_error) for rank in ours}
    ratios = {rank: max(error, floor) / max(best[rank].relative_error, floor) for rank, error in ours.items()}
    won = [rank for rank, ratio in ratios.items() if ratio < 1 / TIE]
    lost = [rank for rank, ratio in ratios.items() if ratio > TIE]
    if won and lost:
        return Duel(
            "mixed", f"MMF wins at rank {', '.join(map(str, won))} and Nyström at rank {', '.join(map(str, lost))}"
        )
    quoted = max(won or lost or ours)
    rival = best[quoted]
    figures = (
        f"at rank {quoted}, errors of {ours[quoted]:.3g} for MMF and {rival.relative_error:.3g} for {rival.method}"
    )
    if lost:
        return Duel("nystrom", f"Nyström wins ({figures})")
    if won:
        return Duel("mmf", f"MMF wins ({figures})")
    return Duel("tie", f"MMF and Nyström tie ({figures})")
