"""Linear systems, beside PyAMG and SciPy."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg, splu

import mmfcli
from benchmarks.common import named, roads, shifted_laplacian, table, timed
from mmfcli import gallery

# Past this many entries in a row, LU factors fill in.
HUB = 1000


def solve(files, folder):
    """Set-up and conjugate gradients to 1e-8, against PyAMG, Jacobi and a direct solver."""
    import pyamg

    elasticity, rigid_motions = pyamg.gallery.linear_elasticity((150, 150))
    matrices = named(files) or {
        "grid, 250,000": gallery.grid(250_000),
        "3D grid, 64,000": gallery.grid(64_000, dimensions=3),
        "roads, 100,000": shifted_laplacian(roads(100_000)[0], 1e-6),
        "elasticity, 45,000": sp.csr_array(elasticity),
        "hubs, 100,000": shifted_laplacian(gallery.hubs(100_000), 1e-3),
    }

    def aggregation(name, a):
        """PyAMG at its best: for elasticity, with the blocks and the near-null space."""
        if name == "elasticity, 45,000":
            return pyamg.smoothed_aggregation_solver(elasticity, B=rigid_motions).aspreconditioner()
        return pyamg.smoothed_aggregation_solver(sp.csr_matrix(a)).aspreconditioner()

    def jacobi(a):
        return sp.diags_array(1 / a.diagonal())

    def iterations(a, b, build):
        steps = []
        cg(a, b, rtol=1e-8, maxiter=20_000, M=build(a), callback=lambda _: steps.append(1))
        return len(steps)

    def direct(a, b):
        return splu(sp.csc_array(a), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(b)

    def rows():
        for name, a in matrices.items():
            a = sp.csr_array((a.data, a.indices.astype(np.int32), a.indptr.astype(np.int32)))
            b = a @ np.random.default_rng(0).standard_normal(a.shape[0])
            builders = (mmfcli.preconditioner, partial(aggregation, name), jacobi)
            runs = ["{:.3g} ({})".format(*timed(partial(iterations, a, b, build), 2)) for build in builders]
            has_hubs = np.diff(a.indptr).max() > HUB
            yield name, *runs, "not run" if has_hubs else timed(partial(direct, a, b), 1)[0]

    table("Solving: seconds (iterations)", ("System", "MMF", "PyAMG", "Jacobi", "`splu`"), rows())


def systems(files, folder):
    """`mmfcli.solve` on systems that are badly scaled, indefinite or not symmetric, against a direct solver."""

    def direct(a, b):
        return splu(sp.csc_array(a)).solve(b)

    def rows():
        for name, a in (named(files) or _hard_systems(300)).items():
            b = a @ np.random.default_rng(0).standard_normal(a.shape[0])
            seconds, solution = timed(partial(mmfcli.solve, a, b), 2)
            yield name, solution.method, solution.iterations, seconds, timed(partial(direct, a, b), 1)[0]

    table("Harder systems", ("System", "Method", "Iterations", "Seconds", "`splu`"), rows())


def _hard_systems(side):
    """On a square grid with this many points a side."""
    n = side**2
    poisson = gallery.grid(n)
    identity = sp.eye_array(side)
    central = sp.diags_array([-1.0, 1.0], offsets=[-1, 1], shape=(side, side))
    along_x = sp.kron(central, identity)
    along_y = sp.kron(identity, central)
    x, y = np.indices((side, side)).reshape(2, -1) / side - 0.5
    whirl = sp.diags_array(y) @ along_x - sp.diags_array(x) @ along_y
    row_units = sp.diags_array(10 ** np.random.default_rng(0).uniform(-3, 3, n))
    constraints = sp.kron(sp.eye_array(n // 10), np.ones((1, 10)))
    matrices = {
        "rows in unlike units": row_units @ poisson,
        "straight flow": poisson + 0.01 * along_x,
        "fast circular flow": poisson + 2 * whirl,
        "saddle point": sp.block_array([[poisson, constraints.T], [constraints, None]]),
        "Helmholtz": poisson - 1e-3 * sp.eye_array(n),
    }
    return {name: sp.csr_array(a) for name, a in matrices.items()}
