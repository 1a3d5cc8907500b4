"""Factorizing a large kernel from its points: by blocks or by a low rank, and with an estimate of the error."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mmfcli.engine.large.after_reduction import assembled, bytes_to_spend, continued, is_plain, tol_and_core
from mmfcli.errors import MMFError, option
from mmfcli.factors import packing
from mmfcli.factors.estimation import estimate_error
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.kernels.functions import Radial
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.options import Options
from mmfcli.runtime import memory
from mmfcli.runtime.progress import Progress
from mmfcli.unformed.blocks.cloud import Cloud
from mmfcli.unformed.blocks.goals import BeforeSparseCore, Goal, TowardsRows, WithinBytes, WithinError
from mmfcli.unformed.blocks.levels import Climb, TooLarge
from mmfcli.unformed.low_rank import least_errors, low_rank
from mmfcli.unformed.reduction import LEAST_TOL, Reduction

# The figures here are measured by the benchmark `points`.
# A kernel of more points than this is not formed, if at most this share of them is to stay in the core.
LARGEST_FORMED = 5000
LARGEST_CORE_SHARE = 0.2
# Blocks of points give a far sparser core than the levels on a formed matrix do.
LARGEST_FORMED_IF_SPARSE = 1000
# Towards a core, the blocks hand this many rows to the usual levels, or this many times the core's, and spend at
# most the third share of a tolerance.
HANDED_OVER = 500
HANDED_OVER_CORES = 1.1
HANDED_TOL = 0.7
# Those rows are already orthogonal within their blocks, so only rotations that span several blocks gain anything.
# That order is affordable for up to this many rows.
HANDED_ORDER = 128
LARGEST_FOR_ORDER = 3000
# Before a sparse core they spend this share of a tolerance, or leave this many times the rows of a dense one.
SPARSE_TOL = 0.75
SPARSE_ROWS = 2.5
# Its small entries take this share of the squared error that is left, as those of far blocks go uncounted.
DROPPED_SHARE = 0.7
# A search sees a little less error than there is, so it aims at this share of the tolerance. An attempt that
# misses a limit is made again, this many times in all, aiming at this share of what would just have kept it.
TOL_AIM = 0.88
ATTEMPTS = 4
RETRY_AIM = 0.9
# A low rank is tried where a sample foretells that it leaves under this many times the blocks' error.
WORTH_TRYING = 1.15
# For a tolerance, that rank grows by this factor up to the second figure, unless its error is the third times as large.
RANK_GROWTH = 1.4
MOST_RANK = 750
HOPELESS = 4
# Finding a low rank takes this many times the bytes of its rotations.
RANK_WORKSPACE = 6
# A point takes at most this many bytes in the first level, and this many more for each coordinate.
BYTES_PER_POINT = 1500
BYTES_PER_COORDINATE = 24


class OutOfReach(MMFError):
    """A tolerance that cannot be kept without forming the kernel."""


def takes_points(kernel: Kernel, options: Options) -> bool:
    """Whether the kernel is large, falls with distance, and has dense points, and the options leave the choice."""
    is_radial = isinstance(kernel.function, Radial) and isinstance(kernel.points.coordinates, np.ndarray)
    is_modest = (options.core or 1) <= LARGEST_CORE_SHARE * kernel.n
    largest_formed = LARGEST_FORMED_IF_SPARSE if options.sparse_core else LARGEST_FORMED
    return is_plain(options) and is_radial and is_modest and kernel.n > largest_formed


def factorize_points(kernel: Kernel, options: Options, progress: Progress) -> Factorization:
    job = _Job(kernel, options, progress, np.random.default_rng(options.seed))
    progress("Factorizing", 0)
    if options.budget:
        return job.least_error(bytes_to_spend(kernel, options, options.budget))
    tol, core = tol_and_core(options, kernel.n)
    if tol < LEAST_TOL:
        raise OutOfReach(f"the least {option('tol')} for a kernel of {kernel.n:,} points is {LEAST_TOL:g}")
    return job.within(tol, core)


@dataclass
class _Job:
    kernel: Kernel
    options: Options
    progress: Progress
    rng: np.random.Generator

    @cached_property
    def cloud(self) -> Cloud:
        coordinates = self.kernel.points.coordinates
        assert isinstance(self.kernel.function, Radial) and isinstance(coordinates, np.ndarray)
        memory.require(BYTES_PER_POINT * self.kernel.n + BYTES_PER_COORDINATE * coordinates.size, "the factorization")
        return Cloud.of(self.kernel.function, coordinates)

    def least_error(self, budget: int) -> Factorization:
        """With at most these bytes of rotations and core."""
        rank = _affordable_rank(self.kernel.n, budget)
        errors = least_errors(self.kernel, rank, self.rng)
        foretold = errors[rank] if 0 < rank < len(errors) else np.inf
        candidates = self._blocks_within_bytes(budget, WORTH_TRYING * foretold, sparse_core=False)
        if self.options.sparse_core:
            candidates += self._blocks_within_bytes(budget, WORTH_TRYING * foretold, sparse_core=True)
        if rank and all(WORTH_TRYING * factors.relative_error > foretold for factors in candidates):
            candidates.append(self._by_low_rank(rank))
        if not candidates:
            raise MMFError(f"no factors were found within {option('budget')}; raise it")
        return min(candidates, key=lambda factors: factors.relative_error)

    def _blocks_within_bytes(self, budget: int, to_beat: float, sparse_core: bool) -> list[Factorization]:
        """One result, or none if the blocks cannot beat this error."""
        aim = budget
        for _ in range(ATTEMPTS):
            goal = BeforeSparseCore(None, SPARSE_ROWS * (aim / 4) ** 0.5) if sparse_core else WithinBytes(aim)
            try:
                climb = self._climbed(goal, to_beat)
            except TooLarge:
                aim //= 4
                continue
            if climb is None:
                break
            reduced = climb.with_sparse_core(0, aim) if sparse_core else climb.with_whole_core()
            if reduced.stored_bytes <= budget:
                return [self._finished(reduced, sparse_core)]
            aim = int(RETRY_AIM * aim * budget / reduced.stored_bytes)
        return []

    def within(self, tol: float, core: int | None) -> Factorization:
        errors = least_errors(self.kernel, 0, self.rng)
        rank = int(np.count_nonzero(errors > TOL_AIM * tol))
        try:
            found = self._blocks_within_error(tol, core)
        except OutOfReach:
            if by_rank := self._low_rank_within(tol, max(rank, core or 1), np.inf):
                return by_rank
            raise
        if core or rank == len(errors):
            return found
        return self._low_rank_within(tol, max(rank, 1), found.stored_bytes) or found

    def _blocks_within_error(self, tol: float, core: int | None) -> Factorization:
        aim = TOL_AIM * tol
        for _ in range(ATTEMPTS):
            try:
                found = self._finished(self._blocks_aiming_at(aim, core), self.options.sparse_core)
            except TooLarge as too_large:
                reachable = min(too_large.reachable * tol / aim / RETRY_AIM, 1)
                raise OutOfReach(
                    f"an error of {tol:g} needs a core of {too_large.rows:,} rows, which memory cannot hold; "
                    f"{option('tol', float(f'{reachable:.2g}'))} would fit"
                ) from None
            if found.relative_error <= tol:
                return found
            aim *= max(RETRY_AIM * tol / found.relative_error, 1 / HOPELESS)
            self.cloud = self.cloud._replace(halves_wide_nodes=True)
        raise OutOfReach(f"the error stays at {found.relative_error:.2g}; allow a larger {option('tol')} than that")

    def _blocks_aiming_at(self, tol: float, core: int | None) -> Reduction:
        goal: Goal = WithinError(tol)
        if self.options.sparse_core:
            goal = BeforeSparseCore(SPARSE_TOL * tol)
        elif core:
            goal = TowardsRows(max(HANDED_OVER, int(HANDED_OVER_CORES * core)), WithinError(HANDED_TOL * tol))
        climb = self._climbed(goal, np.inf)
        assert climb
        if self.options.sparse_core:
            left = tol**2 * climb.account.squared_norm - climb.account.discarded
            return climb.with_sparse_core(DROPPED_SHARE * left, np.inf)
        if not core:
            return climb.with_whole_core()
        order = HANDED_ORDER if climb.account.rows <= LARGEST_FOR_ORDER else None
        later = Options(core=core, order=order, seed=self.options.seed)
        return continued(climb.with_whole_core(), tol, later, self.progress)

    def _low_rank_within(self, tol: float, rank: int, most_bytes: float) -> Factorization | None:
        n = self.kernel.n
        while 8 * n * rank < most_bytes and rank <= MOST_RANK and memory.fits(RANK_WORKSPACE * 8 * n * rank):
            found = self._by_low_rank(rank)
            if found.relative_error <= tol:
                return found
            if found.relative_error > HOPELESS * tol:
                break
            rank = int(np.ceil(RANK_GROWTH * rank))
        return None

    def _climbed(self, goal: Goal, to_beat: float) -> Climb | None:
        climb = Climb(self.cloud)
        return climb if climb.reach(goal, to_beat, partial(self.progress, "Factorizing")) else None

    def _by_low_rank(self, rank: int) -> Factorization:
        reduced = low_rank(self.kernel, rank, self.rng, partial(self.progress, f"Trying rank {rank}"))
        return self._finished(reduced, sparse_core=False)

    def _finished(self, reduced: Reduction, sparse_core: bool) -> Factorization:
        """With the error that unseen rows show, shared among the levels as the search saw it."""
        draft = assembled(reduced, self.kernel, self.options)
        estimate = estimate_error(draft, draft.squared_norm_of_h, self.kernel, self.rng, self.progress)
        shares = draft.level_errors / draft.relative_error if draft.relative_error else np.ones(draft.levels)
        return replace(
            draft,
            level_errors=estimate.relative_error * shares,
            error_uncertainty=estimate.uncertainty,
            norm=estimate.squared_norm**0.5,
            diagonal_error=max(1 - self.kernel.n / estimate.squared_norm, 0) ** 0.5,
            options=draft.options | {"sparse_core": sparse_core},
        )


def _affordable_rank(n: int, budget: int) -> int:
    ranks = np.arange(1.0, MOST_RANK)
    stored = packing.rotation_bytes(n, n, support=n, count=ranks, values=ranks * n)
    return int(np.count_nonzero(stored <= budget))
