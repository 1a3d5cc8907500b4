"""The basis as a dictionary for signals, and Gaussian process regression."""

from functools import partial

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, cg

import mmfcli
from benchmarks.common import pivoted_factors, roads, table, timed
from mmfcli import gallery


def diffusion_wavelets(operator, precision=1e-4):
    """An orthonormal basis as rows (Coifman and Maggioni 2006).

    At each level, a pivoted QR splits the space into the numerical range of the operator and the rest,
    the wavelets; the operator is then squared on that range.
    """
    scaling, wavelets = np.eye(len(operator)), []
    for _ in range(20):
        q, r, _ = scipy.linalg.qr(operator, pivoting=True)
        rank = max(1, int((abs(r.diagonal()) > precision).sum()))
        wavelets.append(q[:, rank:].T @ scaling)
        scaling, operator = q[:, :rank].T @ scaling, q[:, :rank].T @ operator @ operator @ q[:, :rank]
    return np.concatenate([*wavelets, scaling])


def piecewise_smooth(places, rng, pieces=6):
    """A different plane wave on each cell of a random Voronoi partition."""
    centres = places[rng.choice(len(places), pieces, replace=False)]
    cell = np.linalg.norm(places[:, None] - centres, axis=2).argmin(axis=1)
    waves = np.sin((places * rng.normal(0, 2, (pieces, 2))[cell]).sum(axis=1) + rng.uniform(0, 6.3, pieces)[cell])
    return waves + rng.standard_normal(pieces)[cell]


def wavelets(files, folder):
    """The best 5% of coefficients on a road graph. A named file is a MAT file with `A` and `xy`."""
    graph, places = (mmfcli.read(files[0], dataset=name).matrix for name in ("A", "xy")) if files else roads(2500)
    graph, places = (graph != 0).astype(float), (places - places.min(axis=0)) / np.ptp(places, axis=0)
    laplacian = mmfcli.laplacian(graph).matrix
    diffusion = mmfcli.diffusion(graph).matrix
    rng = np.random.default_rng(0)
    x = np.column_stack([piecewise_smooth(places, rng) for _ in range(50)])
    bases = {
        "MMF, smooth, pairs": partial(mmfcli.factorize, laplacian, objective="smooth", core=1),
        "MMF, smooth, order 8": partial(mmfcli.factorize, laplacian, objective="smooth", core=1, order=8),
        "Treelets": partial(mmfcli.factorize, diffusion, method="treelet", core=1),
        "Laplacian eigenbasis": lambda: np.linalg.eigh(laplacian.toarray())[1].T,
        "Diffusion wavelets": lambda: diffusion_wavelets(diffusion.toarray()),
    }

    def rows():
        for name, build in bases.items():
            seconds, basis = timed(build, 2)
            basis = basis if isinstance(basis, np.ndarray) else basis.basis().toarray()
            dropped = np.sort(np.square(basis @ x), axis=0)[: -(len(x) // 20)].sum(axis=0)
            yield name, np.sqrt(dropped / np.square(x).sum(axis=0)).mean(), seconds, int((abs(basis) > 1e-12).sum())

    table("The best 5% of coefficients", ("Basis", "Mean error", "Seconds to build", "Nonzeros"), rows())


def regression(files, folder, noise=0.1):
    """Predict the last coordinate of points from the others. Both methods approximate the whole kernel."""
    rng = np.random.default_rng(0)
    if files:
        data = rng.permutation(mmfcli.read(files[0]).matrix)
        x, y = data[:, :-1], data[:, -1]
    else:
        x = gallery.points(4000)[0] / 3
        y = np.sin(3 * x).sum(axis=1) + np.sqrt(noise) * rng.standard_normal(len(x))
    n, train = len(x), 3 * len(x) // 4

    def test_error(solve):
        """With P the inverse of the noisy covariance, the mean at the test points t is `−P_tt⁻¹ (P y)_t`."""
        block = LinearOperator((n - train,) * 2, lambda z: solve(np.pad(z, (train, 0)))[train:], dtype=float)
        mean = cg(block, -solve(np.pad(y[:train], (0, n - train)))[train:], rtol=1e-8)[0]
        return np.sqrt(np.mean(np.square(mean - y[train:])))

    def woodbury(left):
        small = np.linalg.inv(left.T @ left + noise * np.eye(left.shape[1]))
        return lambda b: (b - left @ (small @ (b @ left))) / noise

    def rows():
        for bandwidth in (0.5, 2.0):
            k = mmfcli.Kernel(x, "rbf", bandwidth).toarray()
            exact = test_error(np.linalg.inv(k + noise * np.eye(n)).__matmul__)
            for rank in (20, 60):
                ours = test_error(partial(mmfcli.factorize(k, budget=8 * n * rank).solve, shift=noise))
                rivals = pivoted_factors(k, rank, rng)
                yield bandwidth, rank, exact, ours, np.median([test_error(woodbury(left)) for left in rivals])

    headings = ("Bandwidth", "Rank", "Exact", "MMF", "Nyström")
    table("Regression: root mean square test error at equal bytes", headings, rows())
