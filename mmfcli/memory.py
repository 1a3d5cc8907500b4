"""Refusing, before it starts, a job that cannot fit."""

from pathlib import Path

from mmfcli.errors import MMFError

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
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

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *(limit - used.rss for limit in _container_limits())]
    if hasattr(psutil, "RLIMIT_AS"):
        limits = [(process.rlimit(psutil.RLIMIT_AS)[0], used.vms), (process.rlimit(psutil.RLIMIT_DATA)[0], used.data)]
        room += [limit - taken for limit, taken in limits if limit != psutil.RLIM_INFINITY]
    return max(0, min(room))


def _container_limits() -> list[int]:
    """The memory limits of this process's control group and of those above it, in either version."""
    files = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                files.append(CGROUPS / folder / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdigit()]


def fits(size: float) -> bool:
    return size < SMALL or size <= available()


def require(size: float, job: str, advice: str = "") -> None:
    if not fits(size):
        message = f"{job} needs {in_words(size)} of memory, and {in_words(available())} is available"
        raise MMFError(f"{message}; {advice}" if advice else message)
