"""From a matrix and options to a `Factorization`."""

from collections.abc import Sequence
from dataclasses import asdict
from math import ldexp, sqrt
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.engine.budget import fewest_bytes, least_error
from mmfcli.engine.error_objective import Replay, default_order, start
from mmfcli.engine.level_loop import Progress, Run, Schedule, Stop
from mmfcli.engine.refine import refined, require_refinable
from mmfcli.engine.schedules import FixedSizes, TowardsCore, default_core
from mmfcli.engine.smooth_objective import searcher_for
from mmfcli.errors import MMFError
from mmfcli.factors import packing as storage
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.in_memory import Intake, take_in
from mmfcli.matrices.validation import scaled
from mmfcli.options import DEFAULT_TOL, Options, whole
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import offsets
from mmfcli.runtime.threads import blas_threads, workers


def factorize(
    a: Any,
    *,
    levels: int | None = None,
    core: int | None = None,
    tol: float | None = None,
    budget: int | str | None = None,
    sizes: Sequence[int] | None = None,
    order: int | None = None,
    method: str = "parallel",
    search: str = "greedy",
    objective: str = "error",
    kind: str = "auto",
    refine: int = 0,
    symmetrize: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Factorization:
    """Compute the MMF `A ≈ Qᵀ H Q` of a symmetric NumPy or SciPy sparse matrix (Kondor, Teneva and Garg 2014).

    With no rule for stopping, head for a core of ⌈√n⌉ rows, but never past a relative error of 0.25.

    Args:
        levels: the number of levels in which to get there.
        core: stop at this many active rows.
        tol: stop before the relative error passes this.
        budget: find the least error in a file of at most this many bytes, such as 5_000_000 or "5MB".
        sizes: the rows active after each level.
        order: the most rows in one rotation; by default 2 if the matrix is sparse, 32 if dense.
        method: "parallel", or for one rotation a level "jacobi" or "treelet".
        search: "greedy", "exact" or "random".
        objective: "error" to compress, "smooth" for wavelets and hierarchies.
        kind: for the smooth objective, what the matrix stands for; see `cluster`.
        refine: sweeps that improve the rotations afterwards.
        symmetrize: average A with its transpose, or mirror a lone triangle, instead of refusing it.
        seed: for the random search. The factors do not depend on `threads`, by default all cores.
        progress: called with what is being done and the share of it that is finished.

    >>> F = factorize(np.ones((8, 8)), core=1)
    >>> F.core_size, F.relative_error < 1e-12
    (1, True)
    """
    options = Options(levels, core, tol, budget, sizes, order, method, search, objective, refine, seed)
    with workers(whole("--threads", threads, 1)):
        return factorize_intake(take_in(a, symmetrize).standing_for(kind), options, progress)


def factorize_intake(
    intake: Intake, options: Options, progress: Progress | None = None, reserved: int = 0
) -> Factorization:
    """`reserved` bytes of a budget are for what the caller will add to the file."""
    tell = progress or (lambda stage, share: None)
    options.check_size(intake.n)
    if options.refine:
        require_refinable(intake.n)
    with blas_threads(1):
        run, order, stopped_by = _search(intake, options, tell, reserved)
        if options.refine and run.lost > 0 and run.rotation_bytes:
            steps = refined(intake.matrix, run.steps, run.rows, run.lost, options.refine, lambda s: tell("Refining", s))
            replay = Replay(steps)
            better = start(intake, options, order).complete(replay, replay)
            if better.lost < run.lost and better.stored_bytes + reserved <= (options.budget or np.inf):
                run = better
    recorded = asdict(options) | {"order": order}
    if run.tree:
        recorded |= {"taken_as": run.tree.taken_as, "exact_weights": run.tree.exact}
    return _result(intake, run, recorded, stopped_by)


def _search(intake: Intake, options: Options, tell: Progress, reserved: int) -> tuple[Run, int, str]:
    """The finished run, its order, and the limit that stopped it."""
    smooth = options.objective == "smooth"
    if options.budget:
        reserved += storage.tree_bytes(intake.n) * smooth
        return *least_error(intake, options, options.budget - reserved, tell), "budget"
    order = max(2, min(options.order or default_order(intake, options), intake.n))
    core, tol = options.core or 1, options.tol
    by_default = not (options.core or options.sizes or tol is not None or (options.sequential and options.levels))
    if by_default:
        core, tol = default_core(intake.n), None if smooth else DEFAULT_TOL
    allowance = np.inf if tol is None else tol**2 * intake.energy * (1 - 1e-12)
    if options.tol is not None and not options.core and not options.order and order > 2:
        run, order = fewest_bytes(intake, options, allowance, tell)
    else:
        run, searcher = start(intake, options, order), searcher_for(intake, options, order)
        plan: Schedule = TowardsCore(
            core, intake.energy, searcher.pace, allowance, options.levels, careful=order == 2 and not smooth
        )
        if options.sizes:
            plan = FixedSizes(options.sizes)
        run.complete(searcher, plan, lambda share: tell("Factorizing", share))
        run.tree = searcher.tree(run)
    if by_default and run.stopped_by in (Stop.CORE, Stop.TOL):
        return run, order, f"default {run.stopped_by}"
    if run.stopped_by == Stop.CORE and not options.core:
        return run, order, "rows"
    return run, order, str(run.stopped_by)


def _result(intake: Intake, run: Run, options: dict[str, Any], stopped_by: str) -> Factorization:
    order = np.argsort(run.rows)
    core = run.active.matrix(order)
    if not intake.dense:
        core = sp.csr_array(core)
    diagonal, retired_at = run.diagonal, np.zeros(run.n, np.uint32)
    diagonal[run.rows] = run.active.diagonal
    for level, step in enumerate(run.steps, 1):
        retired_at[step.retired] = level
    energy = intake.energy or 1.0
    if not np.isfinite(run.lost):
        raise FloatingPointError("a rotation is not finite; this is a fault in mmf, not in the matrix")
    try:
        norm = ldexp(sqrt(intake.energy), intake.exponent)
    except OverflowError:
        raise MMFError("the matrix's norm is too large for float64; scale it down") from None
    return Factorization(
        rotations=Rotations.joined([step.rotations for step in run.steps]),
        level_offsets=offsets(np.array([len(step.rotations) for step in run.steps], np.int64)),
        retired_at=retired_at,
        diagonal=np.ldexp(diagonal, intake.exponent),
        core=scaled(core, intake.exponent),
        level_errors=np.sqrt(np.cumsum(run.discards) / energy),
        norm=norm,
        diagonal_error=sqrt(intake.off_diagonal / energy),
        stopped_by=stopped_by,
        options=options,
        fingerprint=intake.fingerprint,
        precision=intake.precision,
        tree=run.tree,
        input_diagonal=np.ldexp(intake.matrix.diagonal(), intake.exponent),
    )
