"""Running work on all cores.

Compiled functions are serial and release the GIL. Each job writes its own slice of the output, so results do not
depend on the number of threads.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import Context, ContextVar, copy_context
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import LibController, ThreadpoolController

from mmfcli.options import optional_integer
from mmfcli.runtime.arrays import Ints
from mmfcli.runtime.limits import usable_threads, visible_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
Scalar = TypeVar("Scalar", bound=np.generic)

# Handing work to a thread takes about as long as reading this many matrix entries.
GRAIN = 25_000
BATCHES_PER_THREAD = 8
# Reading this many entries takes a few tenths of a second at most.
BRIEF = 50_000_000


class _Pool(NamedTuple):
    executor: ThreadPoolExecutor
    threads: int


_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def workers(threads: int | None = None) -> Iterator[None]:
    """Let `each`, `split` and BLAS use this many threads; None means an outer setting, or all usable cores."""
    if threads is None and _pool.get():
        yield
        return
    count = usable_threads(optional_integer("threads", threads, 1))
    executor = ThreadPoolExecutor(count)
    token = _pool.set(_Pool(executor, count))
    try:
        with blas_threads(count) if count < visible_cores() else nullcontext():
            yield
    finally:
        _pool.reset(token)
        executor.shutdown(wait=False, cancel_futures=True)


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
    if pool is None or pool.threads == 1 or len(items) < 2:
        return [job(item) for item in items]
    return list(pool.executor.map(partial(_in_context, copy_context(), job), items))


def each_of_many(job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As `each`, for items that may be too many and too small to be handed to the workers one by one."""
    size = 1 + len(items) // (BATCHES_PER_THREAD * thread_count())
    batches = (items[first : first + size] for first in range(0, len(items), size))
    return list(chain.from_iterable(each(lambda batch: [job(item) for item in batch], batches)))


def run_each(job: Callable[[Item], None], items: Sequence[Item]) -> None:
    """As `each`, for brief jobs with no result. The caller works too, so that it need not be woken."""
    waiting = iter(items)

    def work(_: int) -> None:
        try:
            for item in waiting:
                job(item)
        finally:
            deque(waiting, maxlen=0)  # after an error, nothing is left for the others

    _each_with_caller(work, range(min(thread_count(), len(items))))


def _each_with_caller(job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As `each`, but the caller takes the first item itself."""
    pool = _pool.get()
    if pool is None or not items:
        return each(job, items)
    run = partial(_in_context, copy_context(), job)
    later = pool.executor.map(run, items[1:])
    return [run(items[0]), *later]


def _in_context(context: Context, job: Callable[[Item], Result], item: Item) -> Result:
    """In the caller's context, so that a job's errors are worded as the caller's are."""
    return context.copy().run(_alone, job, item)


def _alone(job: Callable[[Item], Result], item: Item) -> Result:
    """A job that waited for jobs of its own would take a worker from them, so it runs those itself."""
    pool = _pool.get()
    assert pool is not None
    _pool.set(pool._replace(threads=1))
    return job(item)


def split(job: Callable[..., Result], bounds: Ints, *arguments: Any) -> list[Result]:
    """Run `job(first, last, *arguments)` over one range of rows a thread. `bounds` are the offsets of their entries."""
    total = int(bounds[-1])
    count = threads_worth(total)
    if count == 1:
        return [job(0, len(bounds) - 1, *arguments)]
    cuts = np.searchsorted(bounds, (np.arange(1, count) * total // count).astype(bounds.dtype))
    return _over_ranges(job, [0, *cuts.tolist(), len(bounds) - 1], total, arguments)


def split_evenly(job: Callable[..., Result], items: int, cost: int, *arguments: Any) -> list[Result]:
    """As `split`, for items that each take as long as reading `cost` entries."""
    count = threads_worth(items * cost)
    if count == 1:
        return [job(0, items, *arguments)]
    cuts = [part * items // count for part in range(count + 1)]
    return _over_ranges(job, cuts, items * cost, arguments)


def _over_ranges(job: Callable[..., Result], cuts: list[int], entries: int, arguments: Sequence[Any]) -> list[Result]:
    """Of brief work the caller takes the first range itself. Of long work it takes none, and so can be interrupted."""

    def run(ends: tuple[int, int]) -> Result:
        return job(*ends, *arguments)

    ranges = list(pairwise(cuts))
    return each(run, ranges) if entries > BRIEF else _each_with_caller(run, ranges)


def take(values: NDArray[Scalar], indices: Ints) -> NDArray[Scalar]:
    """`values[indices]` of a vector, on the workers."""
    if len(indices) < 2 * GRAIN:
        return values.take(indices)
    taken = np.empty_like(values, shape=len(indices))
    split_evenly(
        lambda first, last: values.take(indices[first:last], out=taken[first:last], mode="clip"), len(indices), 1
    )
    return taken


def put(target: NDArray[Scalar], indices: Ints, values: NDArray[Scalar] | float) -> None:
    """`target[indices] = values` of a vector, on the workers. The indices are distinct."""

    def put_some(first: int, last: int) -> None:
        target[indices[first:last]] = values[first:last] if isinstance(values, np.ndarray) else values

    split_evenly(put_some, len(indices), 1)


def threads_worth(entries: int) -> int:
    """How many threads should share the reading of this many entries."""
    return 1 if entries < 2 * GRAIN else min(thread_count(), entries // GRAIN)


def thread_count() -> int:
    """How many threads the caller may use."""
    pool = _pool.get()
    return pool.threads if pool else 1
