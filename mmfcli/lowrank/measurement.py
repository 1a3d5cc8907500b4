"""Building each approximation of the comparison, and measuring them all in the same way."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from mmfcli.engine.factorize import factorize_intake
from mmfcli.factors import packing as storage
from mmfcli.factors.factorization import Factorization
from mmfcli.lowrank import nystrom
from mmfcli.lowrank.coherence import NARROW_GAP
from mmfcli.lowrank.nystrom import LowRank
from mmfcli.lowrank.svd import (
    Triplets,
    extreme_eigenvalues,
    improving_triplets,
    numerical_rank,
    sparse_triplets,
    with_spares,
)
from mmfcli.matrices.block_access import Operand
from mmfcli.matrices.in_memory import Intake
from mmfcli.options import Options
from mmfcli.runtime.arrays import Floats

LANCZOS_STEPS = 24
PASSES = 25
Built = TypeVar("Built")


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


def _timed(build: Callable[[], Built]) -> tuple[Built, float]:
    start = time.perf_counter()
    return build(), time.perf_counter() - start


class ErrorMeter:
    def __init__(self, intake: Intake, largest_rank: int, rng: np.random.Generator) -> None:
        self.intake, self.a, self.rng, self.n = intake, Operand(intake.matrix), rng, intake.n
        # The best approximation of the matrix as given spends its rank on rounding too, if nothing else is left.
        (self.top, self.converged), self.top_seconds = _timed(lambda: self._leading(largest_rank + 1))
        self.a.precision, self.diagonal = intake.precision, intake.matrix.diagonal()
        self.norm = float(self.top.values[0])
        self.left_out: dict[str, str] = {}
        quotients = np.einsum("ij,ij->j", self.top.left, self.top.right) * self.top.values
        least = min(
            extreme_eigenvalues(self.a.times, self.n, 1, 2 * LANCZOS_STEPS, rng)[0, 0],
            self.diagonal.min(),
            quotients.min(),
        )
        self.definite = least >= -max(1e-9, 8 * intake.precision) * np.sqrt(intake.energy)
        if not self.definite:
            self.left_out["nystrom-pivoted"] = (
                "it needs a positive semidefinite matrix, and this one has negative eigenvalues"
            )

    def _leading(self, count: int) -> tuple[Triplets, bool]:
        if self.a.sparse:
            passes = sparse_triplets(self.a, count, self.rng)
        else:
            width = min(self.n, with_spares(count))
            start = self.a.times(self.rng.standard_normal((self.n, width)))
            start = np.hstack([start, self.rng.standard_normal((self.n, 4))])
            passes = improving_triplets(self.a, start, lambda _: width, self.rng)
        for done, found in enumerate(islice(passes, PASSES), 1):
            if done > 1 and (found.residuals[:count] <= 1e-3 * found.values[:count] + 1e-14 * found.values[0]).all():
                break
        return found, done < PASSES

    def coherence(self, rank: int) -> dict[str, Any]:
        values = self.top.values[: numerical_rank(self.top.values, self.n, self.intake.precision)]
        count = min(rank, len(values))
        gamma = min(1.0, float(np.square(self.top.left[:, :count]).sum(axis=1).max()))
        narrow = count < len(values) and values[count] > (1 - NARROW_GAP) * values[count - 1]
        return {
            "rank": rank,
            "gamma": gamma,
            "mu0": gamma * self.n / count,
            "ill_defined": narrow,
            "estimated": not self.converged,
        }

    def results_at(self, rank: int, trials: int, order: int | None) -> Iterator[Result]:
        a, n, rng, factor_bytes = self.a, self.n, self.rng, 8 * self.n * rank
        yield self._of_mmf("mmf", rank, Options(core=rank, order=order))
        if factor_bytes + storage.HEADER_BYTES >= storage.fixed_bytes(n, 60):  # the header is not counted
            yield self._of_mmf(
                "mmf-equal-bytes", rank, Options(budget=factor_bytes + storage.HEADER_BYTES, order=order)
            )
        else:
            self.left_out["mmf-equal-bytes"] = f"at rank {rank}, a Nyström factor is smaller than MMF's diagonal"
        leading, least = self.top.left[:, :rank], np.inf
        builders: dict[str, Callable[[], LowRank]] = {
            "nystrom-uniform": lambda: nystrom.from_columns(a, nystrom.uniform(n, rank, rng), self.definite),
            "nystrom-leverage": lambda: nystrom.from_columns(a, nystrom.by_leverage(leading, rank, rng), self.definite),
            "nystrom-pivoted": lambda: nystrom.randomly_pivoted(a, self.diagonal, rank, rng),
            "column-sampling": lambda: nystrom.projection(a, nystrom.uniform(n, rank, rng)),
        }
        for method, build in builders.items():
            if method not in self.left_out:
                size = factor_bytes * (2 if method == "column-sampling" else 1)
                setup = self.top_seconds if method == "nystrom-leverage" else 0.0
                yield (result := self._of_trials(method, rank, size, build, trials, setup))
                least = min(least, result.error_spread[0])
        error, exact = self._frobenius(LowRank(leading, self.top.values[:rank], self.top.right[:, :rank]))
        error = min(error, least)  # they all have this rank, and one may be ahead by rounding
        spectral = self.top.values[rank] / self.norm if rank < len(self.top.values) else 0.0
        doubts = ["relative_error", "spectral_error"] * (not (self.converged and exact))
        yield _summarized("best-rank", rank, factor_bytes, [error], [spectral], [self.top_seconds], doubts)
        only_diagonal, seconds = _timed(lambda: sp.diags_array(self.intake.matrix.diagonal()))
        error = np.sqrt(self.intake.off_diagonal / self.intake.energy)
        yield _summarized(
            "diagonal", rank, 8 * n, [error], self._spectral([only_diagonal]), [seconds], ["spectral_error"]
        )

    def _of_mmf(self, method: str, rank: int, options: Options) -> Result:
        unscaled = self.intake.in_own_unit()
        factors, seconds = _timed(partial(factorize_intake, unscaled, options))
        if seconds > 0.5 and self.n < 2000:  # that was loading or compiling kernels
            factors, seconds = _timed(partial(factorize_intake, unscaled, options))
        figures = [factors.relative_error], self._spectral([factors]), [seconds]
        return _summarized(method, rank, factors.stored_bytes, *figures, ["spectral_error"], factors.core_size)

    def _of_trials(
        self, method: str, rank: int, size: int, build: Callable[[], LowRank], trials: int, setup: float
    ) -> Result:
        errors, spectral, seconds, doubts = [], [], [], {"spectral_error"}
        for count in [trials] if self.intake.dense else [1] * trials:
            built = [_timed(build) for _ in range(count)]
            for factor, elapsed in built:
                error, exact = self._frobenius(factor)
                errors.append(error)
                seconds.append(setup + elapsed)
                doubts |= set() if exact else {"relative_error"}
            spectral += self._spectral([factor for factor, _ in built])
        return _summarized(method, rank, size, errors, spectral, seconds, sorted(doubts))

    def _frobenius(self, factor: LowRank) -> tuple[float, bool]:
        """The relative error, and whether it is exact."""
        left, right, energy = factor.left * factor.signs, factor.right, self.intake.energy
        share = 1 + (np.vdot(left.T @ left, right.T @ right) - 2 * np.vdot(left, self.a.times(right))) / energy
        if share > 1e-9:  # below that, the difference is mostly rounding
            return float(np.sqrt(share)), True
        if self.intake.dense or self.n <= 10_000:
            missed = sum(np.square(block - left[rows] @ right.T).sum() for rows, block in self.a.blocks())
            return float(np.sqrt(missed / energy)), True
        probes = self.rng.standard_normal((self.n, 64)) / 8
        return float(np.linalg.norm(self.a.times(probes) - factor @ probes) / np.sqrt(energy)), False

    def _spectral(self, approximations: Sequence[LowRank | Factorization | sp.dia_array]) -> list[float]:
        first = approximations[0]
        symmetric = not isinstance(first, LowRank) or first.left is first.right

        def residual(x: Floats, transposed: bool = False) -> Floats:
            parts = [
                (item.T if transposed else item) @ column for item, column in zip(approximations, x.T, strict=True)
            ]
            return self.a.times(x) - np.column_stack(parts)

        apply = residual if symmetric else lambda x: residual(residual(x), transposed=True)
        steps = LANCZOS_STEPS if symmetric else LANCZOS_STEPS // 2
        sizes = abs(extreme_eigenvalues(apply, self.n, len(approximations), steps, self.rng)).max(axis=1)
        return ((sizes if symmetric else np.sqrt(sizes)) / self.norm).tolist()


def _summarized(
    method: str, rank: int, size: int, errors: list[float], spectral: list[float], seconds: list[float],
    estimated: list[str], core_size: int | None = None,
) -> Result:  # fmt: skip
    frobenius, second = (
        (float(np.median(values)), (float(min(values)), float(max(values)))) for values in (errors, spectral)
    )
    return Result(method, rank, size, *frobenius, *second, float(np.median(seconds)), len(errors), estimated, core_size)
