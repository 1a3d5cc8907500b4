"""From a matrix in memory and options to a `Factorization`."""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.engine.budget import least_error
from mmfcli.engine.choice import default_order, leaves_order_open, search_for
from mmfcli.engine.fewest_bytes import fewest_bytes
from mmfcli.engine.level_loop import Run, Schedule, Stop
from mmfcli.engine.refine import refined_steps, require_refinable
from mmfcli.engine.schedules import FixedSizes, OverLevels, RowByRow, TowardsCore, default_core
from mmfcli.engine.smooth_objective import SmoothSearch
from mmfcli.errors import MMFError
from mmfcli.factors import packing
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import scaled
from mmfcli.options import DEFAULT_TOL, Options
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import offsets
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import put
from mmfcli.search.interface import Search

# The allowance is this share below the square of the tolerance, so that its root is not rounded above that.
TOL_MARGIN = 1e-12


def factorize_with(matrix: InMemory, options: Options, progress: Progress = silent) -> Factorization:
    """`factorize`, for a matrix that is known to be symmetric."""
    options.check_size(matrix.n)
    if options.refine:
        require_refinable(matrix.n)
    progress("Factorizing", 0)
    budget = None if options.budget is None else options.budget - bytes_beside_factors(matrix, options)
    if budget is None:
        run = _run_to_limit(matrix, options, progress)
        search = run.search
    else:
        run, search = least_error(matrix, options, budget, progress)
    stopped_by = _reason(run, options)
    if options.refine and run.lost > 0 and run.rotation_bytes:
        refined = Run(search.activate(matrix.values), search)
        refined.replay(refined_steps(matrix.values, run, options.refine, progress))
        if refined.lost < run.lost and (budget is None or refined.stored_bytes <= budget):
            run = refined
    return _result(matrix, run, search, options, stopped_by)


def bytes_beside_factors(matrix: Matrix, options: Options) -> int:
    """What the file holds that no level changes: how the input was read, its ids, and a tree."""
    total = len(json.dumps(matrix.read_with)) if matrix.read_with else 0
    if matrix.nodes is not None:
        total += packing.packed_nodes(matrix.nodes).nbytes + packing.DATASET_BYTES
    if options.smooth:
        total += packing.tree_bytes(matrix.n)
    return total


def stops_by_default(options: Options) -> bool:
    counted_out = options.sequential and options.levels
    return not (options.core or options.sizes or options.budget or options.tol is not None or counted_out)


def _run_to_limit(matrix: InMemory, options: Options, progress: Progress) -> Run:
    """The run that ends at a core, a tolerance or a list of sizes."""
    order = max(2, min(options.order or default_order(matrix, options), matrix.n))
    core = options.core or 1
    tol = options.tol
    if stops_by_default(options):
        core = default_core(matrix.n)
        tol = None if options.smooth else DEFAULT_TOL
    allowance = np.inf if tol is None else tol**2 * matrix.squared_norm * (1 - TOL_MARGIN)
    if _is_after_fewest_bytes(matrix, options):
        return fewest_bytes(matrix, options, allowance, progress)

    schedule: Schedule
    if options.sizes:
        schedule = FixedSizes(options.sizes)
    elif options.sequential:
        schedule = RowByRow(core, allowance, options.levels)
    elif options.levels:
        schedule = OverLevels(core, allowance, options.levels)
    else:
        schedule = TowardsCore(core, allowance, matrix.squared_norm)
    search = search_for(matrix, options, order)
    run = Run(search.activate(matrix.values), search)
    run.complete(schedule, partial(progress, "Factorizing"))
    return run


def _is_after_fewest_bytes(matrix: InMemory, options: Options) -> bool:
    """Whether a tolerance is all that is asked for. Levels, in a sparse matrix, ask for rotations at any price."""
    if options.tol is None or options.core or options.order or not leaves_order_open(options):
        return False
    return not options.levels if matrix.is_sparse else default_order(matrix, options) > 2


def _reason(run: Run, options: Options) -> str:
    """The limit that stopped the run, as the user knows it."""
    if stops_by_default(options) and run.stopped_by in (Stop.CORE, Stop.TOL):
        return f"default {run.stopped_by}"
    if run.stopped_by == Stop.CORE and not options.core:
        return "rows"
    return str(run.stopped_by)


def _result(matrix: InMemory, run: Run, search: Search[Any], options: Options, stopped_by: str) -> Factorization:
    if not np.isfinite(run.lost):
        raise FloatingPointError("a rotation is not finite; this is a fault in mmf, not in the matrix")
    if matrix.norm == np.inf:
        raise MMFError("the matrix's norm is too large for float64; scale it down")
    core = run.active.matrix(np.argsort(run.rows))
    if matrix.is_sparse:
        core = sp.csr_array(core)
    diagonal = run.diagonal
    diagonal[run.rows] = run.active.diagonal
    retired_at = np.zeros(run.n, np.uint32)
    for level, step in enumerate(run.steps, 1):
        put(retired_at, step.retired, level)

    recorded = asdict(options) | {"order": search.order}
    if matrix.read_with:
        recorded["input"] = matrix.read_with
    tree = None
    if isinstance(search, SmoothSearch):
        tree = search.tree()
        recorded |= {"taken_as": search.affinity.taken_as, "exact_weights": search.affinity.exact}
    return Factorization(
        rotations=Rotations.joined([step.rotations for step in run.steps]),
        level_offsets=offsets(np.array([len(step.rotations) for step in run.steps], np.int64)),
        retired_at=retired_at,
        diagonal=scaled(diagonal, matrix.exponent),
        core=scaled(core, matrix.exponent),
        level_errors=np.sqrt(np.cumsum(run.discards) / (matrix.squared_norm or 1.0)),
        norm=matrix.norm,
        diagonal_error=matrix.diagonal_error,
        stopped_by=stopped_by,
        options=recorded,
        fingerprint=matrix.fingerprint,
        precision=matrix.precision,
        nodes=matrix.nodes,
        tree=tree,
        input_diagonal=scaled(run.first_diagonal, matrix.exponent),
    )
