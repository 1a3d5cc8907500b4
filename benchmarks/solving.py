"""Linear systems, beside other preconditioners and direct solvers."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg, splu

import mmfcli
from benchmarks.common import named, roads, shifted_laplacian, table, timed
from mmfcli import gallery

# Past this many entries in a row, factors and PyAMG's grids fill in.
HUB = 1000
MOST_ITERATIONS = 3000


def solve(files, folder):
    """Set-up and solve to 1e-8, against PyAMG, approximate Cholesky, the diagonal and CHOLMOD."""
    import approx_chol
    import pyamg

    rotated = pyamg.gallery.diffusion_stencil_2d(1e-3, np.pi / 6)
    matrices = named(files) or {
        "grid, 1,000,000": gallery.grid(1_000_000),
        "3D grid, 216,000": gallery.grid(216_000, dimensions=3),
        "anisotropic, 160,000": pyamg.gallery.stencil_grid(rotated, (400, 400)),
        "roads, 100,000": shifted_laplacian(roads(100_000)[0], 1e-6),
        "hubs, 100,000": shifted_laplacian(gallery.hubs(100_000), 1e-3),
    }

    def rows():
        for name, a in matrices.items():
            a, b = _with_right_side(a)
            has_locality = np.diff(a.indptr).max() <= HUB
            is_laplacian = sp.triu(a, 1).max() <= 0
            yield (
                name,
                _ours(a, b),
                _by_cg(a, b, lambda a: pyamg.ruge_stuben_solver(a).aspreconditioner()) if has_locality else "–",
                _by_cg(a, b, lambda a: pyamg.smoothed_aggregation_solver(a).aspreconditioner())
                if has_locality
                else "–",
                _by_cg(a, b, approx_chol.factorize) if is_laplacian else "–",
                _by_cg(a, b, _diagonal),
                _by_cholmod(a, b) if has_locality else "–",
            )

    headings = "System", "Ours", "PyAMG classical", "PyAMG aggregation", "approx-chol", "Diagonal", "CHOLMOD"
    table("Solving: seconds (iterations)", headings, rows())


def elasticity(files, folder):
    """Stiffness matrices, with and without their rigid motions."""
    import pyamg

    bodies = {name: (a, None) for name, a in named(files).items()} or {
        "plate, 45,000": pyamg.gallery.linear_elasticity((150, 150)),
        "beam, 14,700": _elastic_block(101, 7, 7),
        "cube, 46,875": _elastic_block(26, 25, 25),
    }

    def aggregation(motions, a):
        """PyAMG at its best, with the blocks."""
        dimensions = 2 if motions.shape[1] == 3 else 3
        return pyamg.smoothed_aggregation_solver(a.tobsr((dimensions, dimensions)), B=motions).aspreconditioner()

    def rows():
        for name, (a, motions) in bodies.items():
            a, b = _with_right_side(a)
            helped = (
                ("–", "–") if motions is None else (_ours(a, b, motions), _by_cg(a, b, partial(aggregation, motions)))
            )
            yield name, *helped, _ours(a, b), _by_cg(a, b, _diagonal), _by_cholmod(a, b)

    headings = "Body", "Ours with motions", "PyAMG with motions", "Ours", "Diagonal", "CHOLMOD"
    table("Elasticity: seconds (iterations)", headings, rows())


def columns(files, folder):
    """Many right-hand sides."""
    matrices = named(files) or {
        "grid, 250,000": gallery.grid(250_000),
        "3D grid, 216,000": gallery.grid(216_000, dimensions=3),
        "roads, 100,000": shifted_laplacian(roads(100_000)[0], 1e-6),
        "beam, 14,700": _elastic_block(101, 7, 7)[0],
    }

    def rows():
        for name, a in matrices.items():
            b = a @ np.random.default_rng(0).standard_normal((a.shape[0], 64))
            ours = [timed(partial(mmfcli.solve, a, b[:, :count]), 2)[0] for count in (1, 3, 8, 64)]
            yield name, *ours, _by_cholmod(a, b)

    table("Seconds for this many right-hand sides", ("System", "1", "3", "8", "64", "64 by CHOLMOD"), rows())


def _with_right_side(a):
    a = sp.csr_array(a)
    a = sp.csr_matrix((a.data, a.indices.astype(np.int32), a.indptr.astype(np.int32)))
    a.eliminate_zeros()
    return a, a @ np.random.default_rng(0).standard_normal(a.shape[0])


def _ours(a, b, near_null=None):
    seconds, solution = timed(partial(mmfcli.solve, a, b, near_null=near_null))
    return f"{seconds:.2g} ({solution.iterations})"


def _diagonal(a):
    return sp.diags_array(1 / a.diagonal())


def _by_cg(a, b, build):
    def iterations():
        steps = []
        cg(a, b, rtol=1e-8, maxiter=MOST_ITERATIONS, M=build(a), callback=lambda _: steps.append(1))
        return len(steps)

    return "{:.2g} ({})".format(*timed(iterations, 2))


def _by_cholmod(a, b):
    from cvxopt import cholmod, matrix, spmatrix

    lower = sp.tril(a, format="coo")
    converted = spmatrix(matrix(lower.data), matrix(lower.row.astype(int)), matrix(lower.col.astype(int)))
    return f"{timed(lambda: cholmod.linsolve(converted, matrix(b)), 2)[0]:.2g}"


def _elastic_block(*sides):
    """The stiffness of trilinear cubes with Poisson's ratio 0.3, held at one end, and the rigid motions."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    signs = 2 * corners - 1
    element = np.zeros((8, 3, 8, 3))
    for gauss_point in signs / np.sqrt(3):
        factors = 1 + signs * gauss_point
        gradients = signs * factors.prod(axis=1, keepdims=True) / factors
        products = np.einsum("ia,jb->iajb", gradients, gradients)
        element += 1.5 * products + products.transpose(0, 3, 2, 1) + np.einsum("icjc,ab->iajb", products, np.eye(3))
    points = np.indices(sides).reshape(3, -1).T
    origins = points[(points < np.subtract(sides, 1)).all(axis=1)]
    nodes = np.ravel_multi_index((origins[:, None] + corners).T, sides).T
    unknowns = (3 * nodes[:, :, None] + np.arange(3)).reshape(-1, 24).astype(np.int32)
    places = np.repeat(unknowns, 24, axis=1).ravel(), np.tile(unknowns, 24).ravel()
    a = sp.csr_array((np.tile(element.ravel(), len(unknowns)), places))
    a.data[abs(a.data) < 1e-12] = 0
    shifts = [np.broadcast_to(axis, points.shape) for axis in np.eye(3)]
    turns = [np.cross(axis, points) for axis in np.eye(3)]
    free = np.repeat(points[:, 0] > 0, 3)
    return ((a + a.T) / 2)[free][:, free], np.reshape(shifts + turns, (6, -1)).T[free]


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
