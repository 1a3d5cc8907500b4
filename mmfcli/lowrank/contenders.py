"""Building and timing each approximation of the comparison."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from mmfcli.engine.from_matrix import factorize_with
from mmfcli.factors import packing
from mmfcli.lowrank import nystrom
from mmfcli.lowrank.measurement import ErrorMeter
from mmfcli.lowrank.nystrom import LowRank
from mmfcli.matrices.in_memory import InMemory
from mmfcli.options import Options
from mmfcli.runtime.jit import loading_seconds

Built = TypeVar("Built")

# A factor file has no more levels than this, which sets its least size.
MOST_LEVELS = 60


@dataclass(frozen=True)
class Result:
    """Medians over the trials; a spread is the least and the greatest. Errors are relative.

    `estimated` lists the figures that are not exact.
    """

    method: str
    rank: int
    stored_bytes: int
    relative_error: float
    error_spread: tuple[float, float]
    spectral_error: float
    spectral_spread: tuple[float, float]
    seconds: float
    trials: int
    estimated: list[str]
    core_size: int | None = None


class Trial(NamedTuple):
    error: float
    spectral_error: float
    seconds: float
    exact: bool = True  # whether `error` is


class Contenders:
    """For a matrix that is its own unit. `left_out` says why a method has no result."""

    def __init__(self, matrix: InMemory, largest_rank: int, rng: np.random.Generator) -> None:
        self.matrix = matrix
        self.rng = rng
        self.meter, self._svd_seconds = timed(partial(ErrorMeter, matrix, largest_rank + 1, rng))
        self._semidefinite = self.meter.is_semidefinite()
        self.left_out: dict[str, str] = {}
        if not self._semidefinite:
            reason = "it needs a positive semidefinite matrix, and this one has negative eigenvalues"
            self.left_out["nystrom-pivoted"] = reason

    def results_at(self, rank: int, trials: int, order: int | None) -> Iterator[Result]:
        n = self.matrix.n
        factor_bytes = 8 * n * rank
        yield self._of_mmf("mmf", rank, Options(core=rank, order=order))
        budget = factor_bytes + packing.HEADER_BYTES  # the header is not counted
        if budget >= packing.fixed_bytes(n, MOST_LEVELS):
            yield self._of_mmf("mmf-equal-bytes", rank, Options(budget=budget, order=order))
        else:
            self.left_out["mmf-equal-bytes"] = f"at rank {rank}, a Nyström factor is smaller than MMF's diagonal"
        least_error = np.inf
        for method, build in self._builders(rank).items():
            setup = self._svd_seconds if method == "nystrom-leverage" else 0.0
            size = 2 * factor_bytes if method == "column-sampling" else factor_bytes
            result = summarized(method, rank, size, self._trials(build, trials, setup))
            least_error = min(least_error, result.error_spread[0])
            yield result
        yield self._of_best_rank(rank, least_error)
        diagonal, seconds = timed(lambda: sp.diags_array(self.matrix.diagonal()))
        trial = Trial(self.matrix.diagonal_error, self.meter.spectral([diagonal])[0], seconds)
        yield summarized("diagonal", rank, 8 * n, [trial])

    def _builders(self, rank: int) -> dict[str, Callable[[], LowRank]]:
        a, rng = self.matrix, self.rng
        of_columns = nystrom.of_semidefinite if self._semidefinite else nystrom.of_indefinite
        leading = self.meter.top.left[:, :rank]
        builders: dict[str, Callable[[], LowRank]] = {
            "nystrom-uniform": lambda: of_columns(a, nystrom.uniform(a.n, rank, rng)),
            "nystrom-leverage": lambda: of_columns(a, nystrom.by_leverage(leading, rank, rng)),
            "nystrom-pivoted": lambda: nystrom.randomly_pivoted(a, rank, rng),
            "column-sampling": lambda: nystrom.projection(a, nystrom.uniform(a.n, rank, rng)),
        }
        return {method: build for method, build in builders.items() if method not in self.left_out}

    def _of_mmf(self, method: str, rank: int, options: Options) -> Result:
        factors, seconds = timed(partial(factorize_with, self.matrix, options))
        trial = Trial(factors.relative_error, self.meter.spectral([factors])[0], seconds)
        return summarized(method, rank, factors.stored_bytes, [trial], factors.core_size)

    def _trials(self, build: Callable[[], LowRank], count: int, setup_seconds: float) -> list[Trial]:
        """On a dense matrix, whose passes are dear, all are measured together; on a sparse one, memory is."""
        trials = []
        for together in [1] * count if self.matrix.is_sparse else [count]:
            built = [timed(build) for _ in range(together)]
            errors = [self.meter.frobenius(factor) for factor, _ in built]
            spectral_errors = self.meter.spectral([factor for factor, _ in built])
            for (_, seconds), error, spectral in zip(built, errors, spectral_errors, strict=True):
                trials.append(Trial(error.relative, spectral, setup_seconds + seconds, error.exact))
        return trials

    def _of_best_rank(self, rank: int, least_error: float) -> Result:
        """The other approximations have this rank too, and one may be ahead of it by rounding."""
        top = self.meter.top
        error, exact = self.meter.frobenius(LowRank(top.left[:, :rank], top.values[:rank], top.right[:, :rank]))
        spectral = top.values[rank] / top.values[0] if rank < len(top.values) else 0.0
        trial = Trial(min(error, least_error), spectral, self._svd_seconds, exact and self.meter.converged)
        return summarized("best-rank", rank, 8 * self.matrix.n * rank, [trial], spectral_exact=trial.exact)


def timed(build: Callable[[], Built]) -> tuple[Built, float]:
    """Without the time that goes into compiling code or loading it."""
    start = time.perf_counter() - loading_seconds()
    return build(), max(0.0, time.perf_counter() - loading_seconds() - start)


def summarized(
    method: str, rank: int, size: int, trials: list[Trial], core_size: int | None = None, spectral_exact: bool = False
) -> Result:
    errors, spectral_errors, seconds, exact = zip(*trials, strict=True)
    is_exact = {"relative_error": all(exact), "spectral_error": spectral_exact}
    return Result(
        method=method,
        rank=rank,
        stored_bytes=size,
        relative_error=float(np.median(errors)),
        error_spread=(float(min(errors)), float(max(errors))),
        spectral_error=float(np.median(spectral_errors)),
        spectral_spread=(float(min(spectral_errors)), float(max(spectral_errors))),
        seconds=float(np.median(seconds)),
        trials=len(trials),
        estimated=[figure for figure, known in is_exact.items() if not known],
        core_size=core_size,
    )
