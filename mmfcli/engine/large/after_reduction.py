"""From the first levels on a matrix that is never formed, through the usual levels, to a `Factorization`."""

from dataclasses import asdict

import numpy as np

from mmfcli.active.interface import Step
from mmfcli.engine.from_matrix import bytes_beside_factors, factorize_with, stops_by_default
from mmfcli.engine.level_loop import Stop
from mmfcli.engine.schedules import default_core
from mmfcli.errors import OptionError, option
from mmfcli.factors import packing
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.conversion import symmetric
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.on_disk import DiskMatrix
from mmfcli.options import DEFAULT_TOL, Options
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Index, offsets
from mmfcli.runtime.progress import Progress
from mmfcli.unformed.reduction import Reduction

# Bytes are set aside for the figures of this many levels, and this many for the least rotations and core.
MOST_LEVELS = 100
LEAST_BYTES = 2000


def is_plain(options: Options) -> bool:
    """Whether no option asks for particular rotations."""
    stops = options.levels, options.core, options.tol, options.budget
    return options == Options(*stops, seed=options.seed, sparse_core=options.sparse_core)


def tol_and_core(options: Options, n: int) -> tuple[float, int | None]:
    """Of a run with no budget."""
    if stops_by_default(options):
        return DEFAULT_TOL, default_core(n)
    return np.inf if options.tol is None else options.tol, options.core


def bytes_to_spend(matrix: Kernel | DiskMatrix, options: Options, budget: int) -> int:
    """On the rotations and the core."""
    fixed = bytes_beside_factors(matrix, options) + packing.fixed_bytes(matrix.n, MOST_LEVELS)
    if (least := fixed + LEAST_BYTES) > budget:
        raise OptionError(
            f"{option('budget')} must be at least {least} ({memory.in_words(least)}) to hold the diagonal"
        )
    return budget - fixed


def continued(first: Reduction, tol: float, options: Options, progress: Progress) -> Reduction:
    """By the usual levels on the rows that are left, with these options and within this error in all."""
    matrix = symmetric(first.core)
    if tol < np.inf:
        left = max(tol**2 * first.squared_norm - sum(first.discards), 0)
        options.tol = min(left**0.5 / (matrix.norm or 1), 1.0)
    rest = factorize_with(matrix, options, progress)
    bounds = rest.level_offsets.tolist()
    steps = [
        Step(rest.rotations.part(bounds[level], bounds[level + 1]), np.flatnonzero(rest.retired_at == level + 1))
        for level in range(rest.levels)
    ]
    diagonal = first.diagonal.copy()
    diagonal[first.rows] = rest.diagonal
    return Reduction(
        first.steps + [step.renamed(first.rows) for step in steps],
        first.discards + np.diff((rest.level_errors * rest.norm) ** 2, prepend=0).tolist(),
        diagonal,
        first.rows[rest.core_rows],
        rest.core,
        first.squared_norm,
    )


def assembled(reduced: Reduction, matrix: Kernel | DiskMatrix, options: Options) -> Factorization:
    """With the errors that the search saw, and no `diagonal_error` yet. Levels are joined to keep within `levels`."""
    steps = reduced.steps or [Step(Rotations.none(), reduced.rows[:0])]
    levels = min(len(steps), options.levels or MOST_LEVELS)
    ends = np.arange(1, levels + 1) * len(steps) // levels
    retired_at = np.zeros(matrix.n, Index)
    for number, step in enumerate(steps):
        retired_at[step.retired] = np.searchsorted(ends, number, "right") + 1
    diagonal = reduced.diagonal.copy()
    diagonal[reduced.rows] = reduced.core.diagonal()
    rotations = Rotations.joined([step.rotations for step in steps])
    # An order of 2 would promise that one row of each rotation retires.
    recorded = asdict(options) | {"order": max(int(rotations.sizes.max(initial=0)), 3)}
    if matrix.read_with:
        recorded["input"] = matrix.read_with
    return Factorization(
        rotations=rotations,
        level_offsets=offsets(np.array([len(step.rotations) for step in steps], np.int64))[[0, *ends]],
        retired_at=retired_at,
        diagonal=diagonal,
        core=reduced.core,
        level_errors=np.sqrt(np.cumsum(reduced.discards or [0.0])[ends - 1] / (reduced.squared_norm or 1)),
        norm=reduced.squared_norm**0.5,
        diagonal_error=0.0,
        stopped_by=_reason(len(reduced.rows), options, matrix.n),
        options=recorded,
        fingerprint=matrix.fingerprint,
        precision=matrix.precision,
        nodes=matrix.nodes,
    )


def _reason(core_size: int, options: Options, n: int) -> str:
    if options.budget:
        return str(Stop.BUDGET)
    _, core = tol_and_core(options, n)
    reason = Stop.CORE if core_size <= (core or 0) else Stop.TOL
    return f"default {reason}" if stops_by_default(options) else str(reason)
