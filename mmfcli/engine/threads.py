"""Running work on all cores.

Kernels are serial and release the GIL. Each job writes its own slice of the output, so results do not
depend on the number of threads.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from mmfcli.engine.arrays import Ints

Item = TypeVar("Item")
Result = TypeVar("Result")

# Handing work to a thread takes about as long as reading this many matrix entries.
GRAIN = 25_000
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def workers(threads: int | None) -> Iterator[None]:
    """Let `each` and `split` use this many threads; None means an outer setting, or all cores."""
    if threads is None and _pool.get():
        yield
        return
    count = threads or all_cores()
    pool = ThreadPoolExecutor(count)
    token = _pool.set((pool, count))
    try:
        yield
    finally:
        _pool.reset(token)
        pool.shutdown(wait=False, cancel_futures=True)


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()


def blas_threads(threads: int | None) -> Any:
    """Limit BLAS within a `with` block. With one thread its sums have a fixed order."""
    return _libraries().limit(limits=threads, user_api="blas")


def each(job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`job` of each item, in order, on the workers."""
    items = list(items)
    pool = _pool.get()
    if pool is None or pool[1] == 1 or len(items) < 2:
        return [job(item) for item in items]
    return list(pool[0].map(job, items))


def split(job: Callable[..., Result], work: Ints | tuple[int, int], *arguments: Any) -> list[Result]:
    """Run `job(first, last, *arguments)` over one range of items a thread.

    `work` is the number of items and the entries that each reads, or the offsets of their entries.
    """
    pool = _pool.get()
    items, total = (work[0], work[0] * work[1]) if isinstance(work, tuple) else (len(work) - 1, int(work[-1]))
    count = min(pool[1] if pool else 1, total // GRAIN)
    if count < 2:
        return [job(0, items, *arguments)]
    if isinstance(work, tuple):
        cuts = np.arange(1, count) * items // count
    else:
        cuts = np.searchsorted(work, (np.arange(1, count) * total // count).astype(work.dtype))
    return each(lambda bounds: job(*bounds, *arguments), pairwise([0, *cuts.tolist(), items]))
