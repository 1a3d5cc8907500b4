"""The basis as a dictionary for signals."""

from functools import partial

import numpy as np
import scipy.linalg

import mmfcli
from benchmarks.common import roads, table, timed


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
