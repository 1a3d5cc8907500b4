"""Dropping a core's small entries, for a matrix that is factorized in memory."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from mmfcli.factors import packing
from mmfcli.factors.factorization import Factorization
from mmfcli.options import Options
from mmfcli.runtime.arrays import Floats

# The levels get this share of a tolerance, or this many times a budget, and dropping entries does the rest.
LEVELS_TOL = 0.7
LEVELS_BUDGET = 2
# The allowance is this share below the square of the tolerance, for rounding.
TOL_MARGIN = 1e-9


def with_sparse_core(options: Options, factorize: Callable[[Options], Factorization]) -> Factorization:
    """The better of the usual factors, and those with a larger core of which only the large entries are kept."""
    usual = factorize(replace(options, sparse_core=False))
    if options.budget:
        larger = factorize(replace(options, budget=LEVELS_BUDGET * options.budget, sparse_core=False))
        size = larger.core_size
        others = larger.stored_bytes - sum(array.nbytes for array in packing.packed_core(larger.core).values())
        left = usual.stored_bytes - others - 2 * packing.DATASET_BYTES - packing.START_BYTES * (size + 1)
        thinned = _thinned(larger, lambda squares: len(squares) - max(left // (8 + packing.width(size)), 0))
        is_better = left >= 0 and thinned.relative_error < usual.relative_error
    else:
        assert options.tol is not None
        larger = factorize(replace(options, tol=LEVELS_TOL * options.tol, sparse_core=False))
        allowance = (options.tol**2 - larger.relative_error**2) * (1 - TOL_MARGIN)
        thinned = _thinned(larger, lambda squares: int(np.searchsorted(np.cumsum(squares), allowance, "right")))
        is_better = thinned.stored_bytes < usual.stored_bytes
    if not is_better:
        return usual
    return replace(
        thinned, options=larger.options | {"tol": options.tol, "budget": options.budget, "sparse_core": True}
    )


def _thinned(factors: Factorization, count_dropped: Callable[[Floats], int]) -> Factorization:
    """`count_dropped` is given what each pair of entries adds to the squared relative error, rising."""
    upper = sp.coo_array(sp.triu(sp.coo_array(factors.core), 1))
    squares = 2 * (upper.data / (factors.norm or 1)) ** 2
    rising = np.argsort(squares, kind="stable")
    count = max(count_dropped(squares[rising]), 0)
    kept = rising[count:]
    upper = sp.coo_array((upper.data[kept], (upper.row[kept], upper.col[kept])), upper.shape)
    core = sp.csr_array(upper + upper.T + sp.diags_array(factors.core.diagonal()))
    error = np.sqrt(factors.relative_error**2 + squares[rising[:count]].sum())
    if not factors.levels:  # the error needs a level to belong to
        return replace(factors, core=core, level_errors=np.array([error]), level_offsets=np.zeros(2, np.int64))
    return replace(factors, core=core, level_errors=np.append(factors.level_errors[:-1], error))
