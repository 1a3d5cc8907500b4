"""The generators make what they say."""

import numpy as np
import pytest
import scipy.sparse as sp

import mmfcli
from mmfcli import Kernel, factorize, gallery
from tests.support import dense, operator_of, random_symmetric


@pytest.mark.parametrize("columns", [None, 70, 150])
@pytest.mark.parametrize("gamma", [None, 0.38, 1])
def test_low_rank_has_its_coherence_and_spectrum(columns, gamma):
    left, values, _ = np.linalg.svd(gallery.low_rank(100, columns=columns, rank=8, coherence=gamma, noise=0.3))
    assert np.square(left[:, :8]).sum(axis=1).max() == pytest.approx(gamma or 0.08, abs=1e-6)
    np.testing.assert_allclose(values[7:], [0.01] + [0.003] * (len(values) - 8))


def test_a_kronecker_matrix_factorizes_far_better_than_a_random_one():
    assert (
        factorize(gallery.kronecker(64), core=1, order=2).relative_error
        < 0.3 * factorize(random_symmetric(64), core=1).relative_error
    )


def test_a_factorizable_matrix_is_recovered():
    assert factorize(gallery.factorizable(40, core=4), core=4, method="jacobi").relative_error < 1e-7


def test_edges_thin_out_up_the_hierarchy():
    a, labels = gallery.hierarchical(800, depth=2)
    counts = np.eye(4)[labels].T @ a @ np.eye(4)[labels]
    assert counts[0, 0] > 3 * counts[0, 1] > 9 * counts[0, 2] > 0


@pytest.mark.parametrize("kind", ["kronecker", "hierarchical", "factorizable", "low-rank", "points", "grid", "hubs"])
def test_the_command_writes_the_generators_matrix(cli, kind):
    cli("generate", kind, "-n", 64, "-o", "a.mtx")
    made = getattr(gallery, kind.replace("-", "_"))(64)
    np.testing.assert_equal(dense(mmfcli.read("a.mtx").matrix), dense(made[0] if isinstance(made, tuple) else made))


def test_planted_labels_serve_as_the_truth(cli):
    cli("generate", "hierarchical", "-o", "g.npz", "--labels", "truth.tsv")
    assert cli("cluster", "g.npz", "--truth", "truth.tsv", "--clusters", 8)["agreement"]["ami"] == 1
    assert "--rank does not apply" in cli.refusal("generate", "grid", "-r", 3, "-o", "a.mtx", status=2)
    assert "power of two" in cli.refusal("generate", "kronecker", "-n", 100, "-o", "a.mtx", status=2)
    assert "memory" in cli.refusal("generate", "kronecker", "-n", 2**22, "-o", "a.mtx")


@pytest.mark.parametrize("offset", [0, 1e9])
def test_kernels_against_their_formulas(offset):
    x = np.round(gallery.points(300)[0] * 64) / 64
    squares = np.square(x[:, None] - x).sum(axis=2)
    rbf = Kernel(x + offset)
    assert rbf.bandwidth == pytest.approx(np.sqrt(np.median(squares[squares > 0])))
    np.testing.assert_allclose(rbf.toarray(), np.exp(-squares / 2 / rbf.bandwidth**2), atol=1e-12)
    np.testing.assert_allclose(Kernel(x + offset, bandwidth=0.01).toarray(), np.exp(-squares / 2e-4), atol=1e-10)
    np.testing.assert_allclose(Kernel(x, "linear").toarray(), x @ x.T)
    np.testing.assert_allclose(Kernel(x, "polynomial", degree=2).toarray(), (x @ x.T / 3 + 1) ** 2)


@pytest.mark.parametrize("density", [0.05, 1])
def test_graph_operators_against_scipy(density):
    from scipy.sparse.csgraph import laplacian

    a = abs(random_symmetric(30, density))
    np.testing.assert_allclose(dense(operator_of(a, "laplacian")), dense(laplacian(a)), atol=1e-13)
    np.testing.assert_allclose(
        dense(operator_of(a, "normalized-laplacian")), dense(laplacian(a, normed=True)), atol=1e-15
    )
    np.testing.assert_allclose(
        dense(operator_of(a, "diffusion")), np.eye(30) - dense(laplacian(a, normed=True)) / 2, atol=1e-15
    )


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("bandwidth", [None, 30.0])
@pytest.mark.parametrize("spread", [0, 1e8])
def test_the_rbf_kernel_of_points_far_from_the_origin(form, bandwidth, spread):
    rng = np.random.default_rng(0)
    times = 1.7e9 + rng.uniform(0, 100, 300) + spread * (rng.random(300) < 0.2)
    x = np.c_[times, np.eye(20)[rng.integers(0, 20, 300)]]
    squares = np.square(x[:, None] - x).sum(axis=2)
    rbf = Kernel(form(x), "rbf", bandwidth)
    assert rbf.bandwidth == pytest.approx(
        bandwidth or np.sqrt(np.median(squares[squares > 0])), rel=1e-6 if not spread else 0.1
    )
    np.testing.assert_allclose(rbf.toarray(), np.exp(-squares / 2 / rbf.bandwidth**2), atol=1e-10)
