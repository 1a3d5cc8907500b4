"""Gaussian process regression beside scikit-learn's, and the product that it stands on."""

from functools import partial

import numpy as np

import mmfcli
from benchmarks.common import command, named, table, timed
from mmfcli.matrices.kernels.products import Product
from mmfcli.runtime.threads import blas_threads, workers

NOISE = 0.1
NEW = 5000
LARGEST_EXACT = 10_000
LARGEST_NYSTROM = 200_000


def landscape(n, dimensions, rng):
    """Waves at many scales, with noise, as the last column."""
    x = rng.random((n, dimensions))
    frequencies = np.geomspace(3, 300 ** min(2 / dimensions, 1) + 3, 40)
    directions = rng.standard_normal((dimensions, 40)) / dimensions**0.5
    y = np.sin(x @ (directions * frequencies) + rng.uniform(0, 7, 40)) @ (1.5 / frequencies**0.8)
    return np.column_stack([x, y + NOISE * rng.standard_normal(n)])


def _peers(train, new, report):
    """Both get our parameters, so their times leave out the fit."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge

    nu = {"exponential": 0.5, "matern32": 1.5, "matern52": 2.5}[report["kernel"]]
    kernel = report["variance"] * kernels.Matern(report["bandwidth"], nu=nu)
    x, y = train[:, :-1], train[:, -1] - report["mean"]

    def exact():
        process = GaussianProcessRegressor(kernel, alpha=report["noise"], optimizer=None)
        return process.fit(x, y).predict(new[:, :-1], return_std=True)[0]

    def nystrom():
        columns = np.random.default_rng(0).choice(len(x), 1000, replace=False)
        features = Nystroem("precomputed", n_components=1000).fit(kernel(x[columns]))
        ridge = Ridge(report["noise"], fit_intercept=False)
        ridge.fit(kernel(x, x[columns])[:, features.component_indices_] @ features.normalization_.T, y)
        return ridge.predict(
            kernel(new[:, :-1], x[columns])[:, features.component_indices_] @ features.normalization_.T
        )

    for job, largest in ((exact, LARGEST_EXACT), (nystrom, LARGEST_NYSTROM)):
        if len(x) > largest:
            yield "–"
            continue
        seconds, mean = timed(job, 1)
        yield f"{np.sqrt(np.mean((mean + report['mean'] - new[:, -1]) ** 2)):.3g} in {seconds:.2g} s"


def regression(files, folder):
    """Whole commands with no options. Named files are tables whose last column is the target."""
    rng = np.random.default_rng(0)
    sizes = ((1000, 2), (10_000, 2), (100_000, 2), (10**6, 2), (10_000, 8), (40_000, 8))
    tables = [(name, rng.permutation(x)) for name, x in named(files).items()]
    tables = tables or [(f"{dimensions} features", landscape(n + NEW, dimensions, rng)) for n, dimensions in sizes]

    def rows():
        for name, data in tables:
            held = min(NEW, len(data) // 10) if files else NEW
            np.save(folder / "train.npy", train := data[held:])
            np.save(folder / "new.npy", new := data[:held])
            words = "regress", folder / "train.npy", "--target", data.shape[1], "--at", folder / "new.npy"
            seconds, report, peak = command(*words, "-o", folder / "p.csv", repeats=2)
            solver = f"{report['preconditioner']} ({report['iterations']})"
            ours = f"{report['rmse']:.3g} in {seconds:.2g} s"
            yield name, len(train), ours, report["coverage"], solver, peak / 1e9, *_peers(train, new, report)

    ours = "RMSE", "Within 95%", "Preconditioner (iterations)", "Peak GB"
    table("Regression", ("Table", "Rows", *ours, "scikit-learn's exact process", "`Nystroem` and `Ridge`"), rows())


def deviations(files, folder, n=8000):
    """Beside a dense Cholesky factorization, at 200 new points that reach a tenth past the unit cube."""
    rng = np.random.default_rng(0)
    cases = (
        (2, "exponential", 0.3, 1e-3),
        (2, "rbf", 0.1, 0.01),
        (3, "matern52", 0.3, 0.1),
        (6, "rbf", 0.5, 0.01),
        (12, "matern52", 1.0, 0.01),
        (30, "matern32", 5.0, 0.1),
    )

    def rows():
        for dimensions, kind, bandwidth, noise in cases:
            data, new = landscape(n, dimensions, rng), rng.uniform(-0.1, 1.1, (200, dimensions))
            x, y = data[:, :-1], data[:, -1]
            process = mmfcli.GaussianProcess(kind, bandwidth, 1.0, noise).fit(x, y)
            mean, std = process.predict(new, return_std=True)
            kernel = mmfcli.Kernel(np.vstack([x, new]), kind, bandwidth).toarray()
            weights = np.linalg.solve(kernel[:n, :n] + noise * np.eye(n), kernel[:n, n:])
            exact_std = np.sqrt(1 + noise - (kernel[:n, n:] * weights).sum(axis=0))
            distance = abs(mean - y.mean() - (y - y.mean()) @ weights) / exact_std
            excess = std / exact_std - 1
            yield (
                dimensions,
                f"{kind} {bandwidth}",
                noise,
                distance.max(),
                f"{excess.min():+.1%} to {excess.max():+.1%}",
            )

    table(
        "Distance from the exact process", ("Features", "Kernel", "Noise", "Means, in deviations", "Deviations"), rows()
    )


def products(files, folder):
    """One product of a kernel of points in the unit cube with a vector, to the last digits and to 1e-7."""
    rng = np.random.default_rng(0)
    mmfcli.Kernel(rng.random((4000, 2))) @ np.ones(4000)  # compiles the loops

    def rows():
        for n, dimensions in ((10**5, 2), (10**6, 2), (10**5, 3), (40_000, 9)):
            kernel, x = mmfcli.Kernel(rng.random((n, dimensions)), "matern32", 0.1 * dimensions), rng.standard_normal(n)
            with workers(), blas_threads(1):
                rough = Product(kernel.function, kernel.points.coordinates, accuracy=1e-7)
                yield n, dimensions, timed(partial(kernel.times, x), 2)[0], timed(partial(rough, x, True), 2)[0]

    table("Products, in seconds", ("Points", "Dimensions", "To 1e-13", "To 1e-7, in single precision"), rows())
