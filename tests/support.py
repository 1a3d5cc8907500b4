"""Matrices and plain reference computations that several test files use."""

from itertools import combinations
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from hypothesis import reject
from hypothesis import strategies as st
from scipy.spatial import KDTree

from mmfcli import Kernel, MMFError, factorize, gallery
from mmfcli.matrices.graphs import graph_operator

ROOT = Path(__file__).parents[1]
KARATE = ROOT / "sample_data" / "karate.mtx"


def dense(a):
    return a.toarray() if sp.issparse(a) else np.asarray(a, float)


def random_symmetric(n, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.standard_normal((n, n)) * (rng.random((n, n)) < density))
    a = upper + np.triu(upper, 1).T
    return a if density == 1 else sp.csr_array(a)


def kernel(n, bandwidth=2.0):
    return Kernel(gallery.points(n)[0], "rbf", bandwidth).toarray()


def operator_of(graph, kind):
    """As a bare array, which does not say what it is."""
    return graph_operator(graph, kind).matrix


def path(n):
    return sp.csr_array(sp.eye_array(n, k=1) + sp.eye_array(n, k=-1))


def star(n):
    a = sp.coo_array((np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), (n, n))
    return sp.csr_array(a + a.T)


def cliques(*sizes):
    return sp.csr_array(sp.block_diag([np.ones((size, size)) - np.eye(size) for size in sizes]))


matrices = st.builds(random_symmetric, st.integers(1, 45), st.sampled_from([0.02, 0.1, 0.2, 1.0]), st.integers(0, 999))


def factorized(a, **options):
    """For generated matrices, a few of which stand for no graph that the smooth objective could use."""
    try:
        return factorize(a, **options)
    except MMFError as error:
        if "unclear what the matrix stands for" in str(error):
            reject()
        raise


def reference_q(factors):
    """Q as the product of dense Householder matrices."""
    q, values, rotations = np.eye(factors.n), iter(factors.rotations.values), factors.rotations
    for start, size in zip(rotations.starts, rotations.sizes, strict=True):
        v = np.zeros(factors.n)
        v[rotations.support[start : start + size]] = [1, *(next(values) for _ in range(size - 1))]
        q -= 2 * np.outer(v, v @ q) / (v @ v)
    return q


def assert_is_mmf(a, factors):
    """Check the definition, and the stated error at every level, by dense arithmetic."""
    a, q, rotations = dense(a), reference_q(factors), factors.rotations
    scale = abs(a).max() or 1
    rotated = q @ (a / scale) @ q.T
    norm = np.linalg.norm(rotated) or 1
    levels = np.where(factors.retired_at == 0, np.inf, factors.retired_at)
    dropped_at = np.minimum.outer(levels, levels)
    np.fill_diagonal(dropped_at, np.inf)
    np.testing.assert_allclose(factors.h.toarray() / scale, rotated * (dropped_at == np.inf), atol=1e-12 * norm)
    errors = [np.linalg.norm(rotated[dropped_at <= level]) / norm for level in range(1, factors.levels + 1)]
    np.testing.assert_allclose(factors.level_errors, errors, atol=1e-12)
    np.testing.assert_allclose(factors.transform(np.eye(len(a))), q, atol=1e-12)
    assert rotations.sizes.max(initial=0) <= factors.order
    rotation_levels = np.repeat(np.arange(1, factors.levels + 1), np.diff(factors.level_offsets))
    for level, start, size in zip(rotation_levels, rotations.starts, rotations.sizes, strict=True):
        assert levels[rotations.support[start : start + size]].min() >= level, "a wavelet was rotated again"


class Plate:
    """Heat flow on a square grid that is held at 0 along one side and at 1 along the opposite one."""

    def __init__(self, side):
        self.side, self.n = side, side * side
        step = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
        self.edges = sp.vstack([sp.kron(sp.eye_array(side), step), sp.kron(step, sp.eye_array(side))]).tocsr()
        row = np.arange(self.n) // side
        self.held = 1.0 * ((row == 0) | (row == side - 1))
        self.values = 1.0 * (row == side - 1)

    def free(self, jump=1.0):
        """The Laplacian, with islands that conduct `jump` times as well."""
        island = (np.indices((self.side, self.side)) * 6 // self.side % 2).all(axis=0).ravel()
        return self.edges.T @ sp.diags_array(np.where(abs(self.edges) @ island == 2, jump, 1.0)) @ self.edges

    def wind(self, speed, turning=False):
        """Central differences along a straight or a circular flow."""
        across = sp.diags_array([-1.0, 1.0], offsets=[-1, 1], shape=(self.side, self.side))
        dx, dy = sp.kron(across, sp.eye_array(self.side)), sp.kron(sp.eye_array(self.side), across)
        x, y = np.indices((self.side, self.side)).reshape(2, -1) / self.side - 0.5
        return speed * (sp.diags_array(y) @ dx - sp.diags_array(x) @ dy if turning else dx)

    def by_penalty(self, a, penalty):
        return sp.csr_array(a + sp.diags_array(penalty * self.held)), penalty * self.values

    def by_identity_rows(self, a):
        return sp.csr_array(sp.diags_array(1 - self.held) @ a + sp.diags_array(self.held)), self.values


def truss(*sides):
    """The stiffness of bars between all neighbours in a lattice that is held at one end, and its rigid motions."""
    points = np.indices(sides).reshape(len(sides), -1).T.astype(float)
    ends = KDTree(points).query_pairs(1.8, output_type="ndarray")
    along = points[ends[:, 0]] - points[ends[:, 1]]
    unknowns = len(sides) * ends[:, :, None] + np.arange(len(sides))
    bars = np.repeat(np.arange(len(ends)), 2 * len(sides))
    strains = sp.csr_array((np.stack([along, -along], axis=1).ravel(), (bars, unknowns.ravel())))
    axes = np.eye(len(sides))
    shifts = [np.broadcast_to(axis, points.shape) for axis in axes]
    turns = [points @ (np.outer(u, v) - np.outer(v, u)) for u, v in combinations(axes, 2)]
    free = np.repeat(points[:, 0] > 0, len(sides))
    return sp.csr_array(strains.T @ strains)[free][:, free], np.reshape(shifts + turns, (-1, points.size)).T[free]
