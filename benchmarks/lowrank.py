"""Coherence and Nyström, each beside its peer."""

from functools import partial

import h5py
import numpy as np
from scipy.sparse.linalg import svds

import mmfcli
from benchmarks.common import command, kernel, named, table, timed
from mmfcli import gallery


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
