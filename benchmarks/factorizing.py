"""Speed, error, size and memory of the factorization."""

import time
from functools import partial
from unittest.mock import Mock, patch

import numpy as np
import scipy.io
import scipy.sparse as sp

import mmfcli
from benchmarks.common import command, kernel, named, normalized, pivoted_factors, roads, table, timed
from mmfcli import gallery
from mmfcli.runtime import threads as runtime_threads
from mmfcli.runtime.limits import usable_threads


def _row(a, **options):
    seconds, factors = timed(lambda: mmfcli.factorize(a, **options), 2)
    return factors.relative_error, seconds, factors.stored_bytes // 1000


def orders(files, folder):
    """Each order on each kind of matrix, at a core of 200."""
    matrices = named(files) or {
        "roads, 20,000": normalized(roads(20_000)[0]),
        "communities, 20,000": normalized(gallery.hierarchical(20_000, depth=9, degree=8)[0]),
        "kernel, 4,000": kernel(4000, 0.7),
    }
    rows = ((name, k, *_row(a, core=200, order=k)) for name, a in matrices.items() for k in (2, 4, 8, 16, 32, 64))
    table("Orders, at a core of 200", ("Matrix", "Order", "Error", "Seconds", "kB"), rows)


def tolerance(files, folder):
    """`--tol` on sparse matrices, which seeks the smallest file, beside pairs down to the smallest core."""
    walk = sp.eye_array(10_000) - normalized(roads(10_000)[0]) / 2
    matrices = named(files) or {
        "roads, 20,000": normalized(roads(20_000)[0]),
        "communities, 20,000": normalized(gallery.hierarchical(20_000, depth=9, degree=8)[0]),
        "four steps of diffusion, 10,000": walk @ walk @ walk @ walk,
    }
    rows = (
        (name, tol, *_row(a, tol=tol)[:0:-1], *_row(a, tol=tol, order=2)[:0:-1])
        for name, a in matrices.items()
        for tol in (0.1, 0.2, 0.3)
    )
    table("The smallest file", ("Matrix", "`--tol`", "kB", "Seconds", "kB with `-k 2`", "Seconds"), rows)


def methods(files, folder):
    """Each method and search on 600 rows."""
    matrices = named(files) or {"roads": normalized(roads(600)[0]), "kernel": kernel(600, 0.7)}
    settings = [
        {"order": 2}, {"order": 2, "search": "exact"}, {"order": 2, "search": "random"}, {"order": 2, "refine": 20},
        {"method": "jacobi"}, {"method": "jacobi", "search": "random"}, {"method": "treelet"},
        {"order": 8}, {"order": 8, "refine": 20}, {"order": 8, "method": "jacobi"}, {"order": 2, "objective": "smooth"},
    ]  # fmt: skip

    def rows():
        for options in settings:
            words = " ".join(f"{'-k' if name == 'order' else '--' + name} {value}" for name, value in options.items())
            yield f"`{words}`", *(figure for a in matrices.values() for figure in _row(a, core=50, **options)[:2])

    headings = (f"{what}, {name}" for name in matrices for what in ("Error", "Seconds"))
    table("Methods, at a core of 50", ("Options", *headings), rows())


def scale(files, folder):
    """Pairs on up to a million rows, and blocks on a dense kernel of 20,000."""
    sp.save_npz(folder / "tiny.npz", gallery.grid(100))
    base = command("factorize", folder / "tiny.npz", "-o", folder / "f.h5", repeats=2)[2]

    def rows():
        for name, build in (("grid", gallery.grid), ("hubs", lambda n: normalized(gallery.hubs(n)))):
            for n in (100_000, 1_000_000):
                a = build(n)
                x, size = np.ones(a.shape[0]), 12 * a.nnz + 4 * a.shape[0]
                product = timed(partial(a.__matmul__, x), 9)[0]
                seconds, factors = timed(partial(mmfcli.factorize, a, core=1000))
                sp.save_npz(folder / "a.npz", a, compressed=False)
                whole, _, peak = command("factorize", folder / "a.npz", "--core", 1000, "-o", folder / "f.h5")
                applied = timed(partial(factors.__matmul__, x), 9)[0]
                yield (
                    f"{name}, {n:,}",
                    seconds,
                    round(seconds / product),
                    applied / product,
                    whole,
                    (peak - base) / size,
                )
        for n in (10_000, 20_000):
            a, x = kernel(n, 1.0), np.ones(n)
            np.save(folder / "a.npy", a)
            product = timed(partial(a.__matmul__, x), 5)[0]
            seconds, factors = timed(partial(mmfcli.factorize, a), 2)
            size, a = a.nbytes, None
            whole, _, peak = command("factorize", folder / "a.npy", "-o", folder / "f.h5")
            applied = timed(partial(factors.__matmul__, x), 20)[0]
            yield f"kernel, {n:,}", seconds, round(seconds / product), applied / product, whole, (peak - base) / size

    headings = (
        "Matrix",
        "Seconds",
        "Time over that of `A @ x`",
        "`F @ x` over `A @ x`",
        "Whole command",
        "Peak memory over the matrix's",
    )
    table("Scale", headings, rows())


def budget(files, folder):
    """`--budget` against randomly pivoted Nyström of the same size."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((3000, 100)) * 0.93 ** np.arange(100)
    matrices = named(files) or {
        "narrow kernel": kernel(3000, 0.5),
        "wide kernel": kernel(3000, 4.0),
        "very smooth kernel": mmfcli.Kernel(rng.random((3000, 3)), "rbf", 1.5).toarray(),
        "kernel in 50 dimensions": mmfcli.Kernel(rng.standard_normal((3000, 50))).toarray(),
        "linear kernel": features @ features.T,
    }

    def rows():
        for name, a in matrices.items():
            for rank in (20, 60):
                seconds, factors = timed(partial(mmfcli.factorize, a, budget=8 * len(a) * rank), 2)
                once = _row(a, core=factors.core_size, order=factors.order)[1]
                rivals = pivoted_factors(a, rank, rng)
                rival = np.median([np.linalg.norm(a - left @ left.T) for left in rivals]) / np.linalg.norm(a)
                yield name, rank, factors.relative_error, rival, factors.order, seconds, seconds / once

    headings = (
        "Matrix",
        "Rank",
        "MMF's error",
        "Nyström's",
        "Order chosen",
        "Seconds",
        "Time over a run at that order",
    )
    table("Equal bytes", headings, rows())


def reading(files, folder):
    """Matrix Market files of 10 million entries, against SciPy's reader."""
    if not files:
        rng = np.random.default_rng(0)
        a = sp.random_array((10**6, 10**6), density=1e-5, rng=rng, format="csr")
        scipy.io.mmwrite(folder / "general.mtx", a)
        lower = sp.tril(sp.random_array((10**6, 10**6), density=2e-5, rng=rng, format="csr"))
        scipy.io.mmwrite(folder / "symmetric.mtx", lower, symmetry="symmetric")
        scipy.io.mmwrite(folder / "array.mtx", rng.standard_normal((3163, 3163)))
        order = rng.permutation(lower.nnz)
        shuffled = sp.coo_array((lower.data[order], (lower.row[order], lower.col[order])), lower.shape)
        scipy.io.mmwrite(folder / "shuffled.mtx", shuffled, symmetry="symmetric")
        files = [folder / f"{name}.mtx" for name in ("general", "symmetric", "shuffled", "array")]

    def rows():
        for file in files:
            plain, matrix = timed(partial(scipy.io.mmread, file))
            converting = timed(matrix.tocsr, 2)[0] if sp.issparse(matrix) else 0
            yield file.name, timed(partial(mmfcli.read, file))[0], plain, plain + converting

    table("Reading, in seconds", ("File", "`mmfcli.read`", "`mmread`", "`mmread` and `tocsr`"), rows())


def threads(files, folder):
    """Seconds by thread count, up to the machine's cores."""
    counts = [count for count in (1, 2, 4, 8, 16, 32) if count <= usable_threads()]
    hubs = normalized(gallery.hubs(10**6))
    jobs = {name: partial(mmfcli.factorize, a) for name, a in named(files).items()} or {
        "grid, 1,000,000, pairs": partial(mmfcli.factorize, gallery.grid(10**6), core=1000),
        "hubs, 1,000,000, pairs": partial(mmfcli.factorize, hubs, core=1000),
        "roads, 200,000, order 8": partial(mmfcli.factorize, normalized(roads(200_000)[0]), core=1000, order=8),
        "kernel, 15,000, order 32": partial(mmfcli.factorize, kernel(15_000, 1.0)),
    }
    for job in jobs.values():
        job()  # compiles the loops
    rows = (
        (name, *(timed(partial(job, threads=count), 2)[0] for count in counts), f"{_serial_share(job):.1%}")
        for name, job in jobs.items()
    )
    table("Seconds by threads", ("Matrix", *map(str, counts), "Serial share"), rows)


def _serial_share(job, cut_for=16):
    """The share of the time outside the workers' jobs, when they are cut for many threads and run on one."""
    in_jobs = []
    alone = runtime_threads._alone

    def measured(work, item):
        start = time.perf_counter()
        result = alone(work, item)
        in_jobs.append(time.perf_counter() - start)
        return result

    def share():
        in_jobs.clear()
        seconds, _ = timed(partial(job, threads=cut_for), 1)
        return 1 - sum(in_jobs) / seconds

    in_turn = Mock(map=lambda work, items: list(map(work, items)))
    with patch.multiple(runtime_threads, _alone=measured, ThreadPoolExecutor=lambda _: in_turn):
        return np.median([share() for _ in range(3)])
