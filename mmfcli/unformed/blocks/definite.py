"""Keeping a core semidefinite, though its blocks come from different approximations."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from mmfcli.runtime.arrays import Array, Floats, as_dense, strips
from mmfcli.runtime.threads import each

# The diagonal is first raised by this many times the root of a block's squared error, then by the second figure
# times as much each time. Where that cannot be checked, by the third figure.
FIRST_SHIFT = 1.5
SHIFT_GROWTH = 3
UNCHECKED_SHIFT = 4.5
# A core of up to this many rows is first checked as it is.
SMALL_CORE = 1000
# A check may take this many multiplications a point, and always the second figure.
CHECK_PER_POINT = 5 * 10**4
LEAST_CHECK = 10**10
# It takes this many rows at a time.
STRIP = 192


def made_semidefinite(core: Array, squared_error: float, points: int) -> Array:
    """With its diagonal raised by enough to outweigh errors of this size in each block. A dense one is overwritten."""
    n = core.shape[0]
    rounding = n * np.finfo(float).eps * core.diagonal().max(initial=1)
    if n <= SMALL_CORE and _is_definite(as_dense(core), n, rounding):
        return core
    banded, width = (core, n) if isinstance(core, np.ndarray) else _narrowed(core)
    shift = FIRST_SHIFT * squared_error**0.5 + rounding
    if isinstance(core, np.ndarray) or n * width**2 <= max(LEAST_CHECK, CHECK_PER_POINT * points):
        while not _is_definite(banded, width, shift):
            shift *= SHIFT_GROWTH
    else:
        shift *= UNCHECKED_SHIFT / FIRST_SHIFT
    if isinstance(core, np.ndarray):
        np.fill_diagonal(core, core.diagonal() + shift)
        return core
    return sp.csr_array(core + shift * sp.eye_array(n))


def _is_definite(a: Array, width: int, shift: float) -> bool:
    """`a + shift · I`, whose entries lie within `width` of the diagonal, by Cholesky's method on strips of its rows.

    LAPACK's own would take one core, and for a band it would hold the interpreter, so that Ctrl-C had to wait.
    """
    n = a.shape[0]
    left = each(lambda rows: np.array(as_dense(a[rows, rows.start : rows.stop + width])), strips(n, STRIP))

    def eliminate(panel: Floats, later: int) -> None:
        columns = panel[:, later * STRIP :]
        left[later][: columns.shape[1], : columns.shape[1]] -= columns[:, :STRIP].T @ columns

    while left:
        strip = left.pop(0)
        size = len(strip)
        try:
            lower = np.linalg.cholesky(strip[:, :size] + shift * np.eye(size))
        except np.linalg.LinAlgError:
            return False
        panel = solve_triangular(lower, strip[:, size:], lower=True, check_finite=False)
        each(partial(eliminate, panel), range(len(strips(panel.shape[1], STRIP))))
    return True


def _narrowed(core: sp.csr_array) -> tuple[sp.csr_array, int]:
    """In a sequence that keeps its entries near the diagonal, and how near."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    sequence = reverse_cuthill_mckee(core, symmetric_mode=True)
    places = np.argsort(sequence).astype(np.int32)
    rows = core[sequence]
    banded = sp.csr_array((rows.data, places[rows.indices], rows.indptr), core.shape)
    own = np.repeat(np.arange(len(places), dtype=np.int32), np.diff(banded.indptr))
    return banded, int((banded.indices - own).max(initial=0))
