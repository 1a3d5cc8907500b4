"""The parts of the preconditioners, against dense algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import cg

from mmfcli import gallery, preconditioner
from mmfcli.runtime import threads
from mmfcli.solvers.algebra.sparse import Sparse
from mmfcli.solvers.incomplete_cholesky import incomplete_cholesky
from mmfcli.solvers.multigrid import relaxation, renumbering
from mmfcli.solvers.multigrid.aggregation import Aggregation
from mmfcli.solvers.multigrid.classical.interpolation import Interpolation
from mmfcli.solvers.multigrid.classical.splitting import coarse_rows, dependence_in
from mmfcli.solvers.multigrid.fields import Layout, layout_of
from mmfcli.solvers.multigrid.galerkin import triple_product
from tests.support import dense, operator_of, path, truss


def iterations(a, **options):
    steps = []
    b = a @ np.random.default_rng(0).standard_normal(a.shape[0])
    assert cg(a, b, rtol=1e-8, M=preconditioner(a, **options), callback=steps.append)[1] == 0
    return len(steps)


def random_laplacian(n, rng):
    weights = sp.random_array((n, n), density=min(1, 4 / n), rng=rng).power(4) + path(n)
    return sp.csr_array(sp.csgraph.laplacian(sp.csr_array(weights + weights.T)))


@pytest.mark.parametrize("shape", [(400,), (400, 8)])
def test_sweeps_on_threads_are_gauss_seidel_in_one_sequence(shape, rng, monkeypatch):
    monkeypatch.setattr(relaxation, "LOWEST_STRIP", 1)
    monkeypatch.setattr(threads, "GRAIN", 1)
    a, chosen = gallery.grid(400), rng.random(400) < 0.4
    b, x = rng.standard_normal((2, *shape))
    strips = np.arange(400) // 40
    place = np.argsort(np.lexsort((~chosen, strips, strips % 2)))
    lower = dense(a) * (place[:, None] >= place)
    improved = x + np.linalg.solve(lower.T, b - a @ x)
    with threads.workers(3):
        sweeps = relaxation.Relaxation(Sparse(a), 1 / a.diagonal())
        sweeps.start_with(chosen)
        first, residual = sweeps.from_zero(b)
        sweeps.improve(x, b)
    np.testing.assert_allclose((first, residual, x), (np.linalg.solve(lower, b), b - a @ first, improved), atol=1e-12)


@given(seed=st.integers(0, 999), n=st.integers(1, 60), m=st.integers(1, 60), density=st.sampled_from([0.02, 0.5]))
@settings(max_examples=40)
def test_the_triple_product(seed, n, m, density):
    rng = np.random.default_rng(seed)
    shapes = ((m, n), density), ((n, n), 0.03), ((n, m), density)
    down, a, up = (sp.random_array(shape, density=share, rng=rng, format="csr") for shape, share in shapes)
    product = triple_product(Sparse(down), Sparse(a), Sparse(up))
    np.testing.assert_allclose(dense(product), dense(down) @ dense(a) @ dense(up), atol=1e-13)


@given(seed=st.integers(0, 999), n=st.integers(2, 80), width=st.sampled_from([1, 4]))
@settings(max_examples=40)
def test_interpolation_holds_a_null_vector_of_any_signs_and_units(seed, n, width):
    rng = np.random.default_rng(seed)
    null = rng.choice([-1, 1], n) * 10 ** rng.uniform(-2, 2, n)
    a = sp.csr_array(sp.diags_array(1 / null) @ random_laplacian(n, rng) @ sp.diags_array(1 / null))
    dependence = dependence_in(Sparse(a), null, np.zeros(n, np.uint8))
    coarse = coarse_rows(dependence)
    p = Interpolation(dependence, coarse, null, a.indptr).of_width(width)
    assert 0 < coarse.sum() < n
    assert np.diff(p.indptr).max() <= width
    np.testing.assert_array_equal(dense(p)[coarse], np.eye(coarse.sum()))
    np.testing.assert_allclose(p @ null[coarse], null, rtol=1e-9)


def test_a_tree_is_solved_by_elimination_alone(rng):
    n = 3000
    edges = sp.csr_array((rng.uniform(0.1, 1, n - 1), (np.arange(1, n), rng.integers(np.arange(1, n)))), (n, n))
    a, x = operator_of(edges + edges.T, "laplacian") + 1e-3 * sp.eye_array(n), rng.standard_normal(n)
    np.testing.assert_allclose(preconditioner(a) @ (a @ x), x, atol=1e-9)


def test_aggregates_hold_the_rigid_motions_of_a_free_body():
    a, motions = truss(9, 9)
    inner = np.arange(a.shape[0]) >= 4 * 18  # beyond what relaxing and smoothing carry from the held end
    coarsening = Aggregation(motions.T.copy(), np.arange(a.shape[0]) // 2)
    grid, coarser = coarsening.coarsen(Sparse(a), 1 / a.diagonal(), a.diagonal())
    p = dense(grid.transfers.up.matrix)
    np.testing.assert_allclose(dense(coarser), p.T @ dense(a) @ p, atol=1e-12)
    held = (p @ coarsening.vectors.T)[inner]
    np.testing.assert_allclose(held / abs(held).max(axis=0), motions[inner] / abs(motions).max(axis=0), atol=1e-12)


@pytest.mark.parametrize("sides", [(12, 12), (6, 5, 5)])
def test_fields_are_found_in_either_numbering(sides):
    a, count = truss(*sides)[0], len(sides)
    by_field = np.argsort(np.arange(a.shape[0]) % count, kind="stable")
    assert layout_of(a) == Layout(count, by_node=True)
    assert layout_of(a[by_field][:, by_field]) == Layout(count, by_node=False)
    assert layout_of(gallery.grid(900)) == layout_of(gallery.grid(900) @ gallery.grid(900)) == Layout(1)


def test_fields_and_rigid_motions_each_help():
    a, motions = truss(100, 8)
    shuffled = np.random.default_rng(0).permutation(a.shape[0])
    assert iterations(a, near_null=motions) < iterations(a) < iterations(a[shuffled][:, shuffled])


@pytest.mark.parametrize("with_motions", [False, True])
def test_shuffled_nodes_are_renumbered(with_motions, rng, monkeypatch):
    a, motions = truss(200, 5)
    rows = (2 * rng.permutation(a.shape[0] // 2)[:, None] + [0, 1]).ravel()
    shuffled = sp.csr_array(a[rows][:, rows])
    moved = motions[rows] if with_motions else None
    as_they_come = iterations(shuffled, near_null=moved)
    monkeypatch.setattr(renumbering, "FEWEST_ROWS", 0)
    sequence = renumbering.banded_sequence(Sparse(shuffled))
    assert Sparse(sp.csr_array(shuffled[sequence][:, sequence])).bandwidth < 60
    assert iterations(shuffled, near_null=moved) < 1.3 * as_they_come
    assert renumbering.banded_sequence(Sparse(a)) is None
    assert renumbering.banded_sequence(Sparse(gallery.hubs(2000))) is None


def test_a_graph_without_locality_does_not_fill_in(rng):
    links = sp.random_array((20_000, 20_000), density=5e-4, rng=rng, data_sampler=lambda size: np.ones(size))
    table = str(preconditioner(operator_of(sp.csr_array(links + links.T), "laplacian"))).splitlines()[1:]
    entries = [int(line.split()[2].replace(",", "")) for line in table]
    assert sum(entries) < 2.5 * entries[0]


@given(seed=st.integers(0, 999), n=st.integers(1, 40), density=st.sampled_from([0.1, 0.5]))
@settings(max_examples=40)
def test_incomplete_factors_exist_and_are_no_less_than_the_matrix(seed, n, density):
    rng = np.random.default_rng(seed)
    root = sp.random_array((n, n), density=density, rng=rng, data_sampler=lambda size: rng.standard_normal(size) ** 3)
    a = sp.csr_array(root @ root.T + 1e-4 * sp.eye_array(n))
    factors = incomplete_cholesky(Sparse(a))
    values = np.linalg.eigvals(np.column_stack([factors.solve(column.copy()) for column in dense(a)]))
    assert values.real.min() > 0 and values.real.max() < 1 + 1e-6


def test_incomplete_factors_of_a_band_are_exact_or_show_it_to_be_indefinite(rng):
    a, x = sp.csr_array(path(50) + 2.1 * sp.eye_array(50)), rng.standard_normal((50, 8))
    np.testing.assert_allclose(incomplete_cholesky(Sparse(a)).solve(a @ x), x, atol=1e-12)
    assert incomplete_cholesky(Sparse(sp.csr_array(a - sp.eye_array(50)))) is None
