"""The comparison on a kernel that is too large to form, where every error is estimated from some rows."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mmfcli.engine.factorize import factorize
from mmfcli.errors import OptionError
from mmfcli.factors import packing
from mmfcli.factors.estimation import estimate_error
from mmfcli.lowrank import nystrom
from mmfcli.lowrank.contenders import Result, Trial, summarized, timed
from mmfcli.lowrank.nystrom import LowRank
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.runtime.progress import silent


class SampledContenders:
    """As `Contenders`, with no spectral errors."""

    def __init__(self, kernel: Kernel, rng: np.random.Generator) -> None:
        self.kernel = kernel.afresh()
        self.kernel.nodes = None  # which a factor file would be charged for
        self.kernel.read_with = {}
        self.rng = rng
        methods = ("nystrom-leverage", "column-sampling", "best-rank")
        self.left_out = dict.fromkeys(methods, "it needs the whole kernel")

    def results_at(self, rank: int, trials: int, order: int | None) -> Iterator[Result]:
        kernel, rng = self.kernel, self.rng
        factor_bytes = 8 * kernel.n * rank
        result, diagonal_error = self._of_mmf("mmf", rank, core=rank)
        yield result
        try:
            yield self._of_mmf("mmf-equal-bytes", rank, budget=factor_bytes + packing.HEADER_BYTES)[0]
        except OptionError:
            self.left_out["mmf-equal-bytes"] = f"at rank {rank}, a Nyström factor is smaller than MMF's diagonal"
        builders: dict[str, Callable[[], LowRank]] = {
            "nystrom-uniform": lambda: nystrom.of_semidefinite(kernel, nystrom.uniform(kernel.n, rank, rng)),
            "nystrom-pivoted": lambda: nystrom.randomly_pivoted(kernel, rank, rng),
        }
        for method, build in builders.items():
            yield summarized(method, rank, factor_bytes, [self._trial(build) for _ in range(trials)])
        yield summarized("diagonal", rank, 8 * kernel.n, [Trial(diagonal_error, np.nan, 0.0, exact=False)])

    def _of_mmf(
        self, method: str, rank: int, core: int | None = None, budget: int | None = None
    ) -> tuple[Result, float]:
        """And the error of the diagonal alone."""
        factors, seconds = timed(partial(factorize, self.kernel, core=core, budget=budget))
        trial = Trial(factors.relative_error, np.nan, seconds, exact=factors.error_uncertainty is None)
        return summarized(method, rank, factors.stored_bytes, [trial], factors.core_size), factors.diagonal_error

    def _trial(self, build: Callable[[], LowRank]) -> Trial:
        factor, seconds = timed(build)
        squared_norm = float(np.square(factor.left.T @ factor.left).sum())
        estimate = estimate_error(factor, squared_norm, self.kernel, self.rng, silent)
        return Trial(estimate.relative_error, np.nan, seconds, exact=False)
