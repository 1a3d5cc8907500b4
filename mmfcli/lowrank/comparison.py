"""MMF against low-rank approximations, at equal rank and at equal bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmfcli.errors import MMFError, OptionError
from mmfcli.lowrank.measurement import ErrorMeter, Result
from mmfcli.matrices.in_memory import Intake, take_in
from mmfcli.options import whole
from mmfcli.runtime import memory
from mmfcli.runtime.threads import workers

DEFAULT_RANKS = (25, 50, 100)
# Errors that differ by less than this factor, or are both rounding, are a tie.
TIE, ROUNDING = 1.05, 1e-11


@dataclass(frozen=True)
class Comparison:
    results: list[Result]
    left_out: dict[str, str]
    coherence: list[dict[str, Any]]  # at each rank
    winner: str  # at equal bytes: "mmf", "nystrom", "mixed" or "tie"
    winner_at_equal_rank: str
    verdict: str


def compare_nystrom(
    a: Any,
    ranks: Sequence[int] | None = None,
    *,
    trials: int = 5,
    order: int | None = None,
    seed: int = 0,
    progress: Callable[[str, float], None] | None = None,
) -> Comparison:
    """Approximate a symmetric matrix by MMF, Nyström and column sampling at each rank, and judge the errors.

    `mmf` has a core of the rank's size; `mmf-equal-bytes` may take the 8nr bytes of a Nyström factor.
    """
    with workers(None):
        intake = a if isinstance(a, Intake) else take_in(a)
        n, tell = intake.n, progress or (lambda stage, share: None)
        fitting = [rank for rank in DEFAULT_RANKS if 2 * rank <= n] or [max(1, n // 8), max(1, n // 4)]
        ranks = sorted(
            {whole("each of --ranks", rank, 1) or 1 for rank in (fitting if ranks is None or not len(ranks) else ranks)}
        )
        if ranks[-1] > n:
            raise OptionError(f"--ranks can be at most {n:,}, the number of rows")
        if intake.energy == 0:
            raise MMFError("the matrix is zero, so every method is exact")
        trials = whole("--trials", trials, 1) or 1
        memory.require(8 * n * ranks[-1] * (8 + 2 * trials * intake.dense), "the comparison", "lower --ranks")
        tell("Finding the leading singular vectors", 0)
        referee = ErrorMeter(intake, ranks[-1], np.random.default_rng(whole("--seed", seed, 0)))
        results = []
        for number, rank in enumerate(ranks):
            for done, result in enumerate(referee.results_at(rank, trials, order), 1):
                results.append(result)
                tell("Comparing", (sum(ranks[:number]) + rank * done / 8) / sum(ranks))
    return Comparison(
        results, referee.left_out, [referee.coherence(rank) for rank in ranks], *_judged(results, intake.precision)
    )


def _judged(results: list[Result], precision: float) -> tuple[str, str, str]:
    """The winner at equal bytes, the winner at equal rank, and both in words."""
    floor = max(ROUNDING, 16 * precision)

    def duel(method: str) -> tuple[str, str]:
        ours = {row.rank: row for row in results if row.method == method}
        if not ours:
            return "nystrom", "Nyström wins, because MMF does not fit in so little"
        rivals = [row for row in results if row.method.startswith("nystrom")]
        best = {
            rank: min((row for row in rivals if row.rank == rank), key=lambda row: row.relative_error) for rank in ours
        }
        ratios = {rank: max(ours[rank].relative_error, floor) / max(best[rank].relative_error, floor) for rank in ours}
        won, lost = ([rank for rank, ratio in ratios.items() if ratio**sign > TIE] for sign in (-1, 1))
        last = max(won or lost or ours)
        mine, rival = ours[last].relative_error, best[last]
        figures = f"at rank {last}, errors of {mine:.3g} for MMF and {rival.relative_error:.3g} for {rival.method}"
        if won and lost:
            return (
                "mixed",
                f"MMF wins at rank {', '.join(map(str, won))} and Nyström at rank {', '.join(map(str, lost))}",
            )
        if lost:
            return "nystrom", f"Nyström wins ({figures})"
        return ("mmf", f"MMF wins ({figures})") if won else ("tie", f"MMF and Nyström tie ({figures})")

    (by_bytes, first), (by_rank, second) = duel("mmf-equal-bytes"), duel("mmf")
    whole_matrix = any(row.method == "mmf-equal-bytes" and row.relative_error == 0 for row in results)
    note = " The matrix itself can be stored exactly in the room of a Nyström factor." * whole_matrix
    return by_bytes, by_rank, f"At equal bytes {first}. At equal rank {second}.{note}"
