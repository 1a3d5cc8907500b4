"""Containers, `ulimit`, and calls that share one process."""

import gzip
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_info

import mmfcli
from mmfcli import MMFError
from mmfcli.runtime import limits
from tests.support import kernel

pytestmark = pytest.mark.usefixtures("cli")


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Lays out a control group's files, and makes this process a member."""

    def enter(membership, files):
        for name, text in (files | {"cgroup": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(limits, "CGROUPS", tmp_path)
        monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "cgroup")
        limits._cpu_quota.cache_clear()

    yield enter
    limits._cpu_quota.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/step/memory.max": "max",
                "job/memory.max": 8_000_000_000,
                "job/memory.current": 7_999_000_000,
                "job/memory.stat": "anon 5\ninactive_file 2000000",
            },
        ),
        (
            "4:cpu,memory:/job",
            {
                "memory/memory.limit_in_bytes": 8_000_000_000,
                "memory/memory.usage_in_bytes": 7_999_000_000,
                "memory/memory.stat": "total_inactive_file 2000000",
            },
        ),
    ],
)
def test_a_containers_memory_is_what_its_processes_leave(container, membership, files):
    container(membership, files)
    with pytest.raises(MMFError, match="3 MB is available"):
        mmfcli.factorize(sp.eye_array(10**6, format="csr"))


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/job", {"job/cpu.max": "250000 100000"}, 3),
        ("0::/job", {"job/cpu.max": "max 100000"}, 64),
        ("1:cpu,cpuacct:/job", {"cpu/cpu.cfs_quota_us": 50_000, "cpu/cpu.cfs_period_us": 100_000}, 1),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}, 64),
    ],
)
def test_a_cpu_quota_sets_the_default_threads(container, monkeypatch, membership, files, threads):
    monkeypatch.setattr(limits, "visible_cores", lambda: 64)
    container(membership, files)
    assert (limits.usable_threads(), limits.usable_threads(5)) == (threads, 5)


def test_calls_that_overlap_change_neither_each_other_nor_blas():
    a = kernel(500, 1.0)
    alone = mmfcli.factorize(a, core=100, order=128).arrays()
    before = [library["num_threads"] for library in threadpool_info()]
    started, may_end = threading.Event(), threading.Event()

    def wait(stage, share):
        started.set()
        may_end.wait()

    def end_the_other(stage, share):
        may_end.set()
        other.join()

    other = threading.Thread(target=lambda: mmfcli.factorize(a[:200, :200], core=9, progress=wait))
    other.start()
    started.wait()
    np.testing.assert_equal(mmfcli.factorize(a, core=100, order=128, progress=end_the_other).arrays(), alone)
    assert [library["num_threads"] for library in threadpool_info()] == before


def peak_of_refusal(name, cause):
    tracemalloc.start()
    try:
        with pytest.raises(MMFError, match=cause):
            mmfcli.read(name)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("start", "cause"), [("", "1,000,000 columns"), ("%%MatrixMarket matrix array real\n", "size")]
)
def test_a_long_line_takes_a_small_multiple_of_its_size(start, cause):
    Path("line.txt").write_text(start + "1 " * 10**6)
    assert peak_of_refusal("line.txt", cause) < 20 * 2 * 10**6


def test_compressed_zeros_are_refused_before_they_are_unpacked():
    Path("zeros.gz").write_bytes(gzip.compress(bytes(2**24)) * 8)
    assert peak_of_refusal("zeros.gz", "its format is none") < 2**22
