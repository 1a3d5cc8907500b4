"""The smooth objective gives a multiresolution analysis."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, shortest_path

from mmfcli import factorize, gallery
from mmfcli.coarsening.affinity import affinity_of
from mmfcli.matrices.conversion import symmetric
from mmfcli.matrices.graphs import without_diagonal
from tests.support import kernel, operator_of, random_symmetric

MESH = sp.csr_array(abs(without_diagonal(gallery.grid(400))))
WEIGHTED = sp.csr_array(MESH * abs(random_symmetric(400)))


@pytest.mark.parametrize("order", [2, 6])
def test_what_stays_active_gets_smoother_at_each_level(order):
    diffusion = operator_of(MESH, "diffusion").toarray()
    factors = factorize(MESH, objective="smooth", order=order, core=8)
    q, means, least = factors.basis().toarray(), [], []
    for level in range(factors.levels + 1):
        active = q[(factors.retired_at == 0) | (factors.retired_at > level)]
        values = np.linalg.eigvalsh(active @ diffusion @ active.T)
        means.append(values.mean())
        least.append(values[0])
    assert (np.diff(means) > 0).all()
    assert least[-1] > 0.75


def test_wavelets_are_local():
    factors, distances = factorize(MESH, objective="smooth", core=1), shortest_path(MESH)
    q = factors.basis().toarray()
    supports = [np.flatnonzero(q[i]) for i in np.flatnonzero(factors.retired_at)]
    assert all(distances[np.ix_(rows, rows)].max() <= 4 * np.sqrt(len(rows)) for rows in supports)
    assert np.mean([connected_components(MESH[rows][:, rows])[0] == 1 for rows in supports]) > 0.95


@pytest.mark.parametrize("order", [2, 6])
@pytest.mark.parametrize("graph", [MESH, WEIGHTED], ids=["plain", "weighted"])
@pytest.mark.parametrize("kind", ["adjacency", "laplacian", "normalized-laplacian", "diffusion"])
def test_wavelets_do_not_see_the_smoothest_vector(graph, kind, order):
    a = graph if kind == "adjacency" else operator_of(graph, kind)
    smooth = np.ones(400) if kind == "laplacian" else np.sqrt(graph.sum(axis=1))
    factors = factorize(a, objective="smooth", order=order, core=10)
    assert abs(factors.transform(smooth)[factors.retired_at > 0]).max() < 1e-4


def test_thinning_a_dense_matrix_keeps_its_degrees(monkeypatch):
    monkeypatch.setattr("mmfcli.coarsening.affinity.THINNED", 1000)
    monkeypatch.setattr("mmfcli.coarsening.sparsifying.THINNED", 1000)
    a = kernel(600, 5.0)
    weights = affinity_of(symmetric(a), np.random.default_rng(0)).weights
    assert weights.nnz < a.size / 5
    assert abs(weights - weights.T).max() == 0
    assert np.median(abs(weights.sum(axis=1) / (a.sum(axis=1) - 1) - 1)) < 0.12
