"""Factorizing a dense matrix that stays in its file."""

from dataclasses import replace

import numpy as np

from mmfcli.engine.budget import LEVELS_TO_COME
from mmfcli.engine.large.after_reduction import assembled, bytes_to_spend, continued, tol_and_core
from mmfcli.errors import MMFError, OptionError, option
from mmfcli.factors import packing
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.on_disk import DiskMatrix
from mmfcli.matrices.validation import require_square, scaled
from mmfcli.options import Options
from mmfcli.runtime import memory
from mmfcli.runtime.progress import Progress
from mmfcli.runtime.threads import thread_count
from mmfcli.unformed.on_disk import first_pass, reduced_to
from mmfcli.unformed.reduction import LEAST_TOL, Reduction

# The figures here are measured by the benchmark `disk`.
# The first level leaves this many rows, or the second figure times the core's, and at most the third share.
HANDED_OVER = 3500
HANDED_OVER_CORES = 1.5
MOST_ROWS = 0.5
# Its blocks have at most this many rows. Within a budget, their values take at most the second share of it.
LARGEST_ORDER = 256
ROTATION_SHARE = 0.55
# The usual levels need this many bytes for each entry that they are handed, and a thread this many copies of a block.
BYTES_PER_ENTRY = 24
BLOCK_COPIES = 4
# Errors found by subtraction need this much of a margin.
TOL_AIM = 0.999
# The tolerance that a refusal offers is this many times the least, so that rounding it does no harm.
REACHABLE_MARGIN = 1.1


def factorize_file(given: DiskMatrix, options: Options, progress: Progress) -> Factorization:
    require_square(given.shape)
    matrix = given.as_stored
    n = matrix.n
    tol, core = tol_and_core(options, n)
    if tol < LEAST_TOL:
        raise MMFError(f"the least {option('tol')} for a matrix that is larger than memory is {LEAST_TOL:g}")
    spendable = bytes_to_spend(matrix, options, options.budget) if options.budget else None
    order = max(2, min(LARGEST_ORDER, memory.available() // (2 * BLOCK_COPIES * 8 * n * thread_count())))
    most = int(min((memory.available() / 2 / BYTES_PER_ENTRY) ** 0.5, MOST_ROWS * n))
    size = min(max(HANDED_OVER, int(HANDED_OVER_CORES * (core or 0))), most)
    if size < (core or 1):
        raise MMFError(f"memory allows a core of at most {most:,} rows; lower {option('core')}")
    if spendable is not None:
        order = max(2, min(order, int(ROTATION_SHARE * spendable / 8 / size)))

    progress("Measuring", 0)
    found = first_pass(matrix, np.random.default_rng(options.seed), progress)
    first = reduced_to(matrix, found, size, order, progress)
    allowance = (TOL_AIM * tol) ** 2 * first.squared_norm
    if spendable is None and first.discards[0] > allowance and size < most:
        del first
        first = reduced_to(matrix, found, most, order, progress)
    if spendable is None and first.discards[0] > allowance:
        reachable = min(REACHABLE_MARGIN * (first.discards[0] / first.squared_norm) ** 0.5, 1)
        raise MMFError(
            f"an error of {tol:g} needs a core of over {most:,} rows, which memory cannot hold; "
            f"{option('tol', float(f'{reachable:.2g}'))} would fit"
        )

    if spendable is None:
        reduced = continued(first, TOL_AIM * tol, Options(core=core or 1, seed=options.seed), progress)
    else:
        reduced = _within_bytes(first, spendable, options, progress)
    factors = assembled(reduced, matrix, options)
    off_diagonal = max(1 - float(found.diagonal @ found.diagonal) / (matrix.squared_norm or 1), 0)
    return replace(
        factors,
        diagonal=np.ldexp(factors.diagonal, matrix.exponent),
        core=scaled(factors.core, matrix.exponent),
        norm=matrix.norm,
        diagonal_error=off_diagonal**0.5,
    )


def _within_bytes(first: Reduction, spendable: int, options: Options, progress: Progress) -> Reduction:
    """The later levels count bytes as for a matrix of their own, whose rows have shorter numbers."""
    size = len(first.rows)
    aim = spendable - first.rotation_bytes
    while aim > 0:
        budget = aim + packing.fixed_bytes(size, 2 * LEVELS_TO_COME)
        reduced = continued(first, np.inf, Options(budget=budget, seed=options.seed), progress)
        if reduced.stored_bytes <= spendable:
            return reduced
        aim -= 2 * (reduced.stored_bytes - spendable)
    raise OptionError(f"{option('budget')} leaves nothing beside the first level's rotations; raise it")
