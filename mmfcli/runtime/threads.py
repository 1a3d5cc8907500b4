"""Running work on all cores.

Kernels are serial and release the GIL. Each job writes its own slice of the output, so results do not
depend on the number of threads.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

from mmfcli.runtime.arrays import Ints
from mmfcli.runtime.limits import usable_threads, visible_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Handing work to a thread takes about as long as reading this many matrix entries.
GRAIN = 25_000
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


@contextmanager
def workers(threads: int | None) -> Iterator[None]:
    """Let `each`, `split` and BLAS use this many threads; None means an outer setting, or all usable cores."""
    if threads is None and _pool.get():
        yield
        return
    count = usable_threads(threads)
    pool = ThreadPoolExecutor(count)
    token = _pool.set((pool, count))
    try:
        with blas_threads(count) if count < visible_cores() else nullcontext():
            yield
    finally:
        _pool.reset(token)
        pool.shutdown(wait=False, cancel_futures=True)


class _BlasLimits:
    """BLAS has one setting for the whole process, and calls may overlap in any order.

    So the lowest limit that anyone holds applies, and the last to leave restores what the first found.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: list[int] = []
        self._original: list[int] = []

    @cached_property
    def _libraries(self) -> list[LibController]:
        import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be loaded to be found)

        return ThreadpoolController().select(user_api="blas").lib_controllers

    @contextmanager
    def limit(self, threads: int) -> Iterator[None]:
        """Limit BLAS within a `with` block. With one thread its sums have a fixed order."""
        with self._lock:
            if not self._held:
                self._original = [library.num_threads for library in self._libraries]
            self._held.append(threads)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._held.remove(threads)
                self._apply()

    def _apply(self) -> None:
        for library, original in zip(self._libraries, self._original, strict=True):
            wanted = min([original, *self._held])
            if library.num_threads != wanted:
                library.set_num_threads(wanted)


blas_threads = _BlasLimits().limit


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
