"""Refusing, before it starts, a job that cannot fit."""

from math import inf

from mmfcli.errors import MMFError
from mmfcli.runtime import limits

# Jobs below this size are not worth the system calls.
SMALL = 32 * 2**20


def in_words(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if size < 999.5 or unit == "PB":
            break
        size /= 1000
    return f"{size:.3g} {unit}"


def available() -> int:
    """The bytes that this process can still take: free memory, within container and `ulimit` limits."""
    import psutil

    free = min(psutil.virtual_memory().available, limits.free_in_container())
    if limits.address_space() < inf:
        mapped = psutil.Process().memory_info().vms
        free = min(free, limits.address_space() - mapped - limits.usable_threads() * limits.BLAS_BUFFER_BYTES)
    return max(0, int(free))


def require_enough_to_start() -> None:
    if limits.address_space() < limits.FIRST_THREAD_BYTES:
        raise MMFError(
            f"mmf needs {in_words(limits.FIRST_THREAD_BYTES)} of virtual memory to start, and ulimit allows "
            f"{in_words(limits.address_space())}; raise ulimit -v and -d"
        )


def fits(size: float) -> bool:
    return size < SMALL or size <= available()


def require(size: float, job: str, advice: str = "") -> None:
    if not fits(size):
        message = f"{job} needs {in_words(size)} of memory, and {in_words(available())} is available"
        raise MMFError(f"{message}; {advice}" if advice else message)
