"""What the container and `ulimit` leave this process: cores and memory. Loads no numerical library."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from math import ceil, inf
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# A control group's files: its limit, its use, and the keys in memory.stat of the page cache that can be dropped.
MEMORY_FILES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")),
    2: ("memory.max", "memory.current", ("inactive_file", "active_file")),
}
# OpenBLAS and LLVM abort or spin when they cannot map memory, so this is set aside before they load. Both
# figures are a tenth above the peak address space of small runs that compile and draw a plot.
FIRST_THREAD_BYTES = 720_000_000
FURTHER_THREAD_BYTES = 330_000_000
# The part of that which a thread maps only at its first large product.
BLAS_BUFFER_BYTES = 70_000_000


def visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_threads(wanted: int | None = None) -> int:
    """`wanted`, by default the cores within the CPU quota, but no more than the address space can hold."""
    count = wanted or min(visible_cores(), _cpu_quota())
    if address_space() < inf:
        count = min(count, 1 + (address_space() - FIRST_THREAD_BYTES) // FURTHER_THREAD_BYTES)
    return max(1, int(count))


def address_space() -> float:
    """The lower of `ulimit -v` and `ulimit -d`, in bytes."""
    if sys.platform == "win32":
        return inf
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=inf)


def free_in_container() -> float:
    """The bytes that the tightest control group still has, after what all of its processes use."""
    free = inf
    for version, folder in _control_groups("memory"):
        limit_file, usage_file, cache_keys = MEMORY_FILES[version]
        limit = _words(folder / limit_file)
        if limit and limit[0].isdigit():
            words = _words(folder / "memory.stat")
            statistics = dict(zip(words[::2], words[1::2], strict=True))
            page_cache = sum(int(statistics.get(key, 0)) for key in cache_keys)
            used = sum(map(int, _words(folder / usage_file))) - page_cache
            free = min(free, int(limit[0]) - used)
    return free


@cache
def _cpu_quota() -> float:
    """The cores' worth of time that the tightest control group grants, rounded up."""
    cores = inf
    for version, folder in _control_groups("cpu"):
        files = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        words = [word for file in files for word in _words(folder / file)]
        if len(words) == 2 and words[0].isdigit():  # no quota is "max", or -1
            cores = min(cores, ceil(int(words[0]) / int(words[1])))
    return cores


def _control_groups(controller: str) -> Iterator[tuple[int, Path]]:
    """The version and the folder of this process's control group, and of each one above it."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                yield 2, CGROUPS / folder
            elif controller in controllers.split(","):
                yield 1, CGROUPS / controller / folder


def _words(file: Path) -> list[str]:
    return file.read_text().split() if file.exists() else []
