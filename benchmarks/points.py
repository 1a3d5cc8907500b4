"""Kernels that are never formed, beside both Nyström methods; and a file that memory cannot hold."""

import resource
from functools import partial

import numpy as np

import mmfcli
from benchmarks.common import command, named, table, timed
from mmfcli import gallery
from mmfcli.factors.estimation import estimate_error
from mmfcli.runtime.progress import silent
from mmfcli.runtime.threads import workers

RANK = 60


def _of_nystrom(kernel, sampling):
    seconds, factor = timed(partial(mmfcli.nystrom, kernel, RANK, sampling=sampling), 1)
    squared_norm = np.square(factor.left.T @ factor.left).sum()
    with workers():
        return estimate_error(factor, squared_norm, kernel, np.random.default_rng(0), silent).relative_error, seconds


def points(files, folder):
    """In the bytes of rank 60. Named files are tables of points, taken with the RBF kernel's default bandwidth."""
    rng = np.random.default_rng(0)
    kernels = [(name, x, "rbf", None) for name, x in named(files).items()] or [
        *(("square, rbf 0.05", rng.random((n, 2)), "rbf", 0.05) for n in (10**4, 10**5, 10**6)),
        ("square, exponential 0.1", rng.random((10**5, 2)), "exponential", 0.1),
        ("cube, matern52 0.2", rng.random((10**5, 3)), "matern52", 0.2),
        ("clouds in 10 dimensions, rbf 3", gallery.points(10**5, dimensions=10)[0], "rbf", 3.0),
        ("300 dimensions, rbf 4", rng.standard_normal((10**5, 300)) * 0.97 ** np.arange(300), "rbf", 4.0),
    ]
    mmfcli.factorize(mmfcli.Kernel(rng.random((6000, 2)), "rbf", 0.05), budget=10**6)  # compiles the loops

    def rows():
        for name, x, kind, bandwidth in kernels:
            kernel = mmfcli.Kernel(x, kind, bandwidth)
            seconds, factors = timed(partial(mmfcli.factorize, kernel, budget=8 * kernel.n * RANK), 1)
            rivals = (*_of_nystrom(kernel, "uniform"), *_of_nystrom(kernel, "pivoted"))
            yield name, kernel.n, factors.relative_error, seconds, *rivals

    errors = ("MMF's error", "Seconds", "Uniform Nyström's", "Seconds", "Pivoted Nyström's", "Seconds")
    table("Kernels from points", ("Kernel", "Points", *errors), rows())


def disk(files, folder, cap=2 * 10**9):
    """A kernel of 25,000 points as a file of 5 GB, with the address space capped at 2 GB."""
    if not files:
        files = [folder / "kernel.npy"]
        mmfcli.write(files[0], mmfcli.Kernel(gallery.points(25_000)[0], "rbf", 1.0))
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (cap, limits[1]))  # which the commands inherit
    try:
        runs = [
            (file.name, f"`{words}`", *command("factorize", file, *words.split(), "-o", folder / "f.h5"))
            for file in files
            for words in ("--core 200", "--budget 12MB")
        ]
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    rows = ((name, words, report["relative_error"], seconds, peak / 1e9) for name, words, seconds, report, peak in runs)
    table("Larger than memory", ("File", "Options", "Error", "Whole command", "Peak GB"), rows)
