"""Coherence, Nyström, clustering and solving, each beside its peers."""

from functools import partial

import h5py
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg, splu, svds

import mmfcli
from benchmarks.common import command, kernel, named, roads, table, timed
from mmfcli import gallery
from mmfcli.matrices.graphs import graph_operator


def coherence(files, folder):
    """Against `svds` at rank 50, and memory on inputs that are never loaded."""

    def matrices():
        yield from named(files).items()
        if not files:
            yield "low rank with noise", gallery.low_rank(10_000, columns=10_000, coherence=0.38, noise=0.1)
            yield "kernel", kernel(10_000, 2.0, dimensions=6)

    def rows():
        for name, a in matrices():
            peer, (left, _, _) = timed(partial(svds, a, 50, rng=0), 1)
            runs = [timed(partial(mmfcli.coherence, a, 50, columns=columns), 2) for columns in (None, 200)]
            yield name, np.square(left).sum(axis=1).max(), peer, *(x for s, found in runs for x in (found.gamma, s))

    headings = ("Matrix", "γ by `svds`", "Seconds", "Default γ", "Seconds", "γ with `-l 200`", "Seconds")
    table("Coherence of 10,000 × 10,000 at rank 50", headings, rows())
    np.save(folder / "points.npy", gallery.points(10**6, dimensions=10)[0])
    with h5py.File(folder / "large.h5", "w") as file:
        large, rng = file.create_dataset("x", (25_000, 25_000), float), np.random.default_rng(0)
        for first in range(0, 25_000, 1000):
            large[first : first + 1000] = rng.random((1000, 25_000))
    inputs = {
        "RBF kernel of a million points": (folder / "points.npy", "--as", "rbf"),
        "HDF5 file of 5 GB": (folder / "large.h5",),
    }
    runs = ((name, command("coherence", *words, "-l", 200)) for name, words in inputs.items())
    table(
        "`mmf coherence -l 200`", ("Input", "Seconds", "Peak GB"), ((name, run[0], run[2] / 1e9) for name, run in runs)
    )


def nystrom(files, folder):
    """Uniform Nyström from points, against scikit-learn's."""
    from sklearn.kernel_approximation import Nystroem

    def rows():
        for n, rank in ((5000, 50), (100_000, 200)):
            x = gallery.points(n, dimensions=10)[0]
            part = mmfcli.Kernel(x[:2000], "rbf", 5.0).toarray()
            builders = (
                lambda seed, x=x, rank=rank: mmfcli.nystrom(mmfcli.Kernel(x, "rbf", 5.0), rank, seed).left,
                lambda seed, x=x, rank=rank: Nystroem(gamma=0.02, n_components=rank, random_state=seed).fit_transform(
                    x
                ),
            )
            figures = []
            for build in builders:
                runs = [timed(partial(build, seed), 1) for seed in range(15)]
                errors = [np.linalg.norm(part - left[:2000] @ left[:2000].T) / np.linalg.norm(part) for _, left in runs]
                figures += np.median([seconds for seconds, _ in runs]), np.median(errors)
            yield n, rank, *figures

    table("Uniform Nyström", ("Points", "Rank", "Seconds", "Error", "scikit-learn's seconds", "Its error"), rows())


def cluster(files, folder):
    """Against scikit-network's Paris."""
    from sknetwork.hierarchy import Paris

    builders = {"communities": lambda n: gallery.hierarchical(n, depth=6, degree=10)[0], "roads": lambda n: roads(n)[0]}

    def rows():
        graphs = named(files).items() or (
            (f"{name}, {n:,}", build(n)) for name, build in builders.items() for n in (10**5, 10**6)
        )
        for name, a in graphs:
            sp.save_npz(folder / "a.npz", a, compressed=False)
            whole, report, peak = command("cluster", folder / "a.npz", "-o", folder / "labels.tsv")
            peer = timed(partial(Paris().fit_predict, sp.csr_matrix(a)), 1)[0] if a.shape[0] <= 200_000 else "not run"
            yield name, timed(partial(mmfcli.cluster, a), 1)[0], peer, report["modularity"], whole, peak / 1e9

    table("Clustering", ("Graph", "Seconds", "Paris's", "Modularity", "Whole command", "Peak GB"), rows())


def solve(files, folder):
    """Set-up and conjugate gradients to 1e-8, against PyAMG, Jacobi and a direct solver."""
    import pyamg

    systems = named(files) or {
        "grid, 250,000": gallery.grid(250_000),
        "3D grid, 64,000": gallery.grid(64_000, dimensions=3),
        "roads, 100,000": graph_operator(roads(100_000)[0], "laplacian") + 1e-6 * sp.eye_array(100_000),
        "elasticity, 45,000": sp.csr_array(pyamg.gallery.linear_elasticity((150, 150))[0]),
        "hubs, 100,000": graph_operator(gallery.hubs(100_000), "laplacian") + 1e-3 * sp.eye_array(100_000),
    }
    builders = (
        mmfcli.preconditioner,
        lambda a: pyamg.smoothed_aggregation_solver(sp.csr_matrix(a)).aspreconditioner(),
        lambda a: sp.diags_array(1 / a.diagonal()),
    )

    def iterations(a, b, build):
        steps = []
        cg(a, b, rtol=1e-8, maxiter=20_000, M=build(a), callback=lambda _: steps.append(1))
        return len(steps)

    def direct(a, b):
        return splu(sp.csc_array(a), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(b)

    def rows():
        for name, a in systems.items():
            a = sp.csr_array((a.data, a.indices.astype(np.int32), a.indptr.astype(np.int32)))
            b, hubs = a @ np.random.default_rng(0).standard_normal(a.shape[0]), np.diff(a.indptr).max() > 1000
            runs = ["{:.3g} ({})".format(*timed(partial(iterations, a, b, build), 2)) for build in builders]
            yield name, *runs, "not run" if hubs else timed(partial(direct, a, b), 1)[0]  # hubs fill it in

    table("Solving: seconds (iterations)", ("System", "MMF", "PyAMG", "Jacobi", "`splu`"), rows())
