"""The fewest bytes within an error."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mmfcli.engine.budget import LARGEST_BLOCK, RotationsWithin
from mmfcli.engine.choice import DENSE_ORDER, search_for
from mmfcli.engine.level_loop import Run, Schedule, Stop
from mmfcli.engine.schedules import OverLevels, TowardsCore
from mmfcli.factors import packing
from mmfcli.matrices.in_memory import InMemory
from mmfcli.options import Options
from mmfcli.runtime.progress import Progress
from mmfcli.search.interface import Quota, Search

# A level may retire the first share of the rows, for the second share of the squared error that is left. It is
# the last if it leaves more than the third share of the file's bytes. Benchmark: budget.
MOST_ROWS = 0.92
ERROR_SHARE = 0.35
HARDLY_SMALLER = 0.998
# Past this share of the squared error allowed, it is the tolerance that keeps the file from shrinking.
SPENT = 0.9
# On a sparse matrix, this order is tried if pairs leave less than the first share of the bytes, and yet more than the
# second figure of bytes a row in the core. Benchmark: tolerance.
HIGHER_ORDER = 8
SHRUNK = 0.6
HEAVY_CORE = 25


@dataclass
class WhileShrinking(Schedule):
    """Give each level a share of the error left, for as long as levels make the file smaller."""

    allowance: float
    _previous_bytes: float = field(default=np.inf, init=False)

    def quota(self, run: Run) -> Quota | Stop:
        if run.size == 1:
            return Stop.CORE
        if run.stored_bytes > HARDLY_SMALLER * self._previous_bytes:
            return Stop.TOL if run.lost > SPENT * self.allowance else Stop.FILE_SIZE
        self._previous_bytes = run.stored_bytes
        return Quota(1, max(1, int(MOST_ROWS * run.size)), ERROR_SHARE * (self.allowance - run.lost))


def fewest_bytes(matrix: InMemory, options: Options, allowance: float, progress: Progress) -> Run:
    """The smallest of a few runs."""
    return (_of_sparse if matrix.is_sparse else _of_dense)(matrix, options, allowance, progress)


def _of_dense(matrix: InMemory, options: Options, allowance: float, progress: Progress) -> Run:
    """Double or halve the order of compact blocks while the file shrinks."""

    def attempt(order: int) -> Run:
        schedule = OverLevels(1, allowance, options.levels) if options.levels else WhileShrinking(allowance)
        return _completed(matrix, search_for(matrix, options, order, compact=True), schedule, progress)

    best = attempt(DENSE_ORDER)
    factor = 2 if best.core_bytes > best.rotation_bytes / 2 else 0.5
    while 2 <= (order := int(best.search.order * factor)) <= min(LARGEST_BLOCK, matrix.n):
        run = attempt(order)
        if run.stored_bytes >= best.stored_bytes:
            break
        best = run
    return best


def _of_sparse(matrix: InMemory, options: Options, allowance: float, progress: Progress) -> Run:
    """A rotation may take more bytes than the entries that it saves, so try pairs, half as many, and none."""

    def attempt(search: Search[Any]) -> Run:
        return _completed(matrix, search, TowardsCore(1, allowance, matrix.squared_norm), progress)

    pairs = attempt(search_for(matrix, options, 2))
    runs = [pairs]
    for share in (0.5, 0.0):
        runs.append(attempt(RotationsWithin(pairs.search, matrix.n, pairs.stored_bytes - pairs.core_bytes, share)))
    has_shrunk = pairs.stored_bytes < SHRUNK * packing.core_bytes(matrix.n, matrix.nonzeros)
    if has_shrunk and pairs.core_bytes > HEAVY_CORE * matrix.n:
        runs.append(attempt(search_for(matrix, options, HIGHER_ORDER)))
    return min(runs, key=lambda run: run.stored_bytes)


def _completed(matrix: InMemory, search: Search[Any], schedule: Schedule, progress: Progress) -> Run:
    run = Run(search.activate(matrix.values), search)
    run.complete(schedule, partial(progress, f"Trying order {search.order}"))
    return run
