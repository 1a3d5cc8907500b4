"""Kernels from their points and matrices from their files, against the same matrices formed."""

import numpy as np
import pytest
import scipy.sparse as sp

import mmfcli
from mmfcli import Kernel, MMFError, OptionError, factorize, gallery
from mmfcli.engine.large import from_disk, from_points
from mmfcli.factors import verification
from mmfcli.lowrank import comparison
from mmfcli.matrices.kernels.point_tree import near_nodes, tree_of
from mmfcli.matrices.on_disk import DiskMatrix
from mmfcli.runtime import memory
from mmfcli.unformed.blocks import levels
from mmfcli.unformed.blocks.definite import made_semidefinite
from mmfcli.unformed.blocks.skeletons import interpolate, pivoted_cholesky
from tests.support import assert_is_mmf, dense, kernel, random_symmetric

N = 1500
CLOUDS = {
    "square": lambda rng: rng.random((N, 2)),
    "clusters": lambda rng: gallery.points(N)[0] / 10,
    "grid": lambda rng: np.indices((50, 30)).reshape(2, -1).T / 50,
    "duplicates": lambda rng: np.repeat(rng.random((N // 30, 2)), 30, axis=0),
    "heavy tails": lambda rng: rng.standard_t(1.5, (N, 2)) / 10,
    "line": lambda rng: rng.random((N, 1)),
    "embedding": lambda rng: rng.standard_normal((N, 50)) * 0.7 ** np.arange(50) / 8,
}


@pytest.fixture(autouse=True)
def small_kernels_count_as_large(monkeypatch):
    monkeypatch.setattr(from_points, "LARGEST_FORMED", 200)
    monkeypatch.setattr(from_points, "HANDED_OVER", 300)


def true_error(factors, a):
    return np.linalg.norm(dense(a) - factors.toarray()) / np.linalg.norm(dense(a))


def assert_states_its_error(factors, k):
    a = k.toarray()
    assert abs(true_error(factors, a) - factors.relative_error) <= 2 * factors.error_uncertainty + 1e-12
    assert factors.norm == pytest.approx(np.linalg.norm(a), rel=0.03)


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("kind", ["rbf", "exponential"])
@pytest.mark.parametrize("options", [{}, {"core": 60}, {"tol": 0.01}, {"budget": 300_000}], ids=str)
def test_the_result_is_an_ordinary_factorization(rng, tmp_path, cloud, kind, options):
    k = Kernel(CLOUDS[cloud](rng), kind, 0.15)
    factors = factorize(k, **options)
    assert_states_its_error(factors, k)
    x = rng.standard_normal(N)
    assert np.linalg.norm(factors.transform(x)) == pytest.approx(np.linalg.norm(x))
    assert min(np.linalg.eigvalsh(dense(factors.core))[0], factors.diagonal.min()) >= -1e-9
    assert factors.relative_error <= options.get("tol", 1 if options else 0.25)
    assert factors.core_size == options.get("core", factors.core_size)
    assert factors.save(tmp_path / "f.h5") <= options.get("budget", np.inf)
    loaded = mmfcli.load(tmp_path / "f.h5")
    assert loaded.error_uncertainty == factors.error_uncertainty
    np.testing.assert_allclose(loaded @ x, factors @ x, atol=1e-9)


@pytest.mark.parametrize("cloud", CLOUDS)
def test_it_is_never_worse_than_pivoted_nystrom_in_the_same_bytes(rng, cloud):
    k = Kernel(CLOUDS[cloud](rng), "rbf", 0.4)
    left = mmfcli.nystrom(k, 25, sampling="pivoted").left
    rival = np.linalg.norm(k.toarray() - left @ left.T) / k.norm
    assert true_error(factorize(k, budget=8 * N * 25), k.toarray()) <= max(rival, 1e-6)


def test_the_error_does_not_jump_where_the_points_take_over(rng):
    k = Kernel(CLOUDS["square"](rng), "rbf", 0.05)
    formed = factorize(k.toarray(), budget=400_000)
    assert true_error(factorize(k, budget=400_000), k.toarray()) < 1.3 * formed.relative_error


@pytest.mark.parametrize("options", [{"tol": 1e-3}, {"budget": 200_000}, {"tol": 1e-3, "sparse_core": True}], ids=str)
def test_threads_change_nothing(rng, options):
    k = Kernel(CLOUDS["square"](rng), "matern32", 0.1)
    np.testing.assert_equal(factorize(k, threads=1, **options).arrays(), factorize(k, threads=3, **options).arrays())


@pytest.mark.parametrize("levels", [1, 3])
def test_levels_are_joined_to_the_number_asked_for(rng, levels):
    k = Kernel(CLOUDS["square"](rng), "rbf", 0.1)
    factors = factorize(k, levels=levels)
    assert factors.levels == levels
    np.testing.assert_allclose(factors.toarray(), factorize(k).toarray(), atol=1e-12)


@pytest.mark.parametrize("points", [np.zeros((N, 2)), np.arange(N)[:, None] * 1e3], ids=["one place", "all apart"])
@pytest.mark.parametrize("options", [{}, {"tol": 1e-4}, {"budget": 70_000}], ids=str)
def test_points_that_leave_nothing_to_approximate(points, options):
    k = Kernel(points, "rbf", 1.0)
    assert true_error(factorize(k, **options), k.toarray()) < 1e-6


def test_a_few_duplicates_cannot_hide_from_the_estimate(rng):
    points = np.vstack([np.arange(20_000)[:, None] * 1e3, np.full((100, 1), -5e3)])
    factors = factorize(Kernel(points, "rbf", 1.0), tol=0.01)
    assert factors.norm == pytest.approx((20_000 + 100**2) ** 0.5, rel=0.01)
    np.testing.assert_allclose(factors.rows(np.array([20_050]))[0, -100:], 1, atol=0.01)


def test_a_tolerance_that_cannot_fit_is_refused_with_one_that_does(rng, monkeypatch):
    k = Kernel(rng.random((3000, 3)), "exponential", 0.1)
    monkeypatch.setattr(memory, "fits", lambda size: size < 2e7)
    with pytest.raises(MMFError, match="would fit") as refusal:
        factorize(k, tol=1e-4)
    offered = float(str(refusal.value).split("tol=")[1].split()[0])
    assert factorize(k, tol=offered).relative_error <= offered
    with pytest.raises(OptionError, match="at least"):
        factorize(k, budget=1000)


def test_a_tolerance_below_the_reach_of_points_forms_the_kernel(rng):
    factors = factorize(Kernel(rng.random((300, 1)), "rbf", 0.3), tol=1e-10)
    assert (factors.error_uncertainty, factors.relative_error <= 1e-10) == (None, True)


@pytest.mark.parametrize("cloud", ["square", "heavy tails", "duplicates"])
@pytest.mark.parametrize("largest_skeleton", [20, 256])
def test_the_entries_of_a_sparse_core_are_those_of_the_rotated_kernel(rng, monkeypatch, cloud, largest_skeleton):
    monkeypatch.setattr(levels, "LARGEST_SKELETON", largest_skeleton)
    k = Kernel(CLOUDS[cloud](rng), "exponential", 0.2)
    factors = factorize(k, tol=1e-4, sparse_core=True)
    basis = factors.basis()[factors.core_rows]
    exact = basis @ (basis @ k.toarray()).T
    core = dense(factors.core)
    assert abs(core - exact)[core != 0].max() <= 0.2 * factors.absolute_error + 1e-10
    assert np.linalg.norm(core - exact) <= 1.3 * factors.absolute_error + 1e-10


@pytest.mark.parametrize("least", [-0.3, -0.01, 0.2])
def test_a_banded_core_is_raised_until_it_is_definite(rng, least):
    band = sp.diags_array(list(rng.standard_normal((4, 1200))), offsets=[0, 1, 7, 40], shape=(1200, 1200)).tocsr()
    sequence = rng.permutation(1200)
    core = (band + band.T)[sequence][:, sequence]
    core += (least - np.linalg.eigvalsh(core.toarray())[0]) * sp.eye_array(1200)
    raised = np.linalg.eigvalsh(made_semidefinite(core, 1e-8, 1200).toarray())[0]
    assert 0 <= raised <= max(least, -2 * least) + 1e-3


def test_a_sparse_core_is_smaller_or_better_on_a_rough_kernel(rng, tmp_path):
    k = Kernel(rng.random((4000, 2)), "exponential", 0.3)
    a = k.toarray()
    sparse = factorize(k, tol=3e-4, sparse_core=True)
    assert sp.issparse(sparse.core)
    assert sparse.stored_bytes < 0.7 * factorize(k, tol=3e-4).stored_bytes
    assert true_error(sparse, a) <= 3e-4 + 2 * sparse.error_uncertainty
    sparse = factorize(k, budget=3_000_000, sparse_core=True)
    assert sparse.save(tmp_path / "f.h5") <= 3_000_000
    assert true_error(sparse, a) < factorize(k, budget=3_000_000).relative_error


@pytest.mark.parametrize("options", [{"tol": 0.05}, {"budget": 60_000}], ids=str)
def test_a_sparse_core_in_memory_has_an_exact_error(tmp_path, options):
    a = random_symmetric(600, 0.05)
    a.data **= 5
    usual, sparse = (factorize(a, sparse_core=sparse_core, **options) for sparse_core in (False, True))
    assert true_error(sparse, a) == pytest.approx(sparse.relative_error)
    assert sparse.relative_error <= options.get("tol", 0.9 * usual.relative_error)
    assert sparse.save(tmp_path / "f.h5") <= options.get("budget", 0.9 * usual.stored_bytes)
    assert mmfcli.load(tmp_path / "f.h5").relative_error == sparse.relative_error


def test_the_commands_say_what_is_estimated(cli, rng, monkeypatch):
    monkeypatch.setattr(verification, "LARGEST_FORMED", 200)
    monkeypatch.setattr(comparison, "LARGEST_FORMED", 200)
    monkeypatch.setattr(Kernel, "toarray", None)
    np.save("x.npy", CLOUDS["square"](rng))
    kernel_of = ("x.npy", "--as", "rbf", "--bandwidth", 0.1)
    report = cli("factorize", *kernel_of, "--tol", 0.01, "--sparse-core", "-o", "f.h5", "--plot", "f.png")
    assert "semidefinite only to within" in report["notes"][0]
    assert cli("info", "f.h5")["error_uncertainty"] == report["error_uncertainty"] > 0
    check = cli("reconstruct", "f.h5", "--against", "x.npy")
    assert (check["measured_by"], check["same_matrix"]) == ("rows", True)
    assert check["measured_error"] == pytest.approx(report["relative_error"], rel=0.3)
    assert not cli("reconstruct", "f.h5", "--against", "x.npy", "--bandwidth", 0.2)["same_matrix"]
    contest = cli("compare-nystrom", *kernel_of, "--ranks", 30, "--trials", 2, "--plot", "c.png")
    assert contest["winner"] == "mmf"
    assert all("relative_error" in row["estimated"] for row in contest["results"])
    assert "best-rank" in contest["left_out"]


@pytest.fixture
def too_large(monkeypatch):
    monkeypatch.setattr(DiskMatrix, "is_too_large", True)
    monkeypatch.setattr(DiskMatrix, "toarray", None)
    monkeypatch.setattr(from_disk, "LARGEST_ORDER", 40)


@pytest.mark.parametrize("options", [{}, {"core": 30}, {"tol": 0.05}, {"budget": 90_000}], ids=str)
@pytest.mark.parametrize(("name", "layout", "scale"), [("a.npy", "C", 1), ("a.npy", "F", 1e200), ("a.h5", "C", 1)])
def test_a_matrix_is_factorized_from_its_file(tmp_path, too_large, options, name, layout, scale):
    a = np.asarray(kernel(400) * scale, order=layout)
    np.save(tmp_path / name, a) if name == "a.npy" else mmfcli.write(tmp_path / name, a)
    with mmfcli.open_matrix(tmp_path / name) as matrix:
        factors = factorize(matrix, **options)
    assert_is_mmf(a, factors)
    assert factors.relative_error <= options.get("tol", 0.25)
    assert factors.save(tmp_path / "f.h5") <= options.get("budget", np.inf)


def test_a_file_that_is_uneven_or_incompressible_is_refused(cli, too_large):
    a = random_symmetric(300)
    np.save("a.npy", a)
    assert "would fit" in cli.refusal("factorize", "a.npy", "-o", "f.h5")
    a[7, 200] += 0.1
    np.save("a.npy", a)
    assert "row 8 differs from its column" in cli.refusal("factorize", "a.npy", "-o", "f.h5")


@pytest.mark.parametrize("n", [5, 97, 700])
def test_the_tree_holds_every_point_and_misses_no_neighbour(rng, n):
    points = np.round(rng.standard_normal((n, 3)), 1)
    tree = tree_of(points)
    np.testing.assert_equal(tree.points, points[tree.rows])
    assert sorted(tree.rows) == list(range(n))
    nodes = range(1 << (tree.depth + 1) // 2, 2 << (tree.depth + 1) // 2)
    runs = {node: tree.points[tree.firsts[node] : tree.lasts[node]] for node in nodes}
    for node, run in runs.items():
        assert np.linalg.norm(run - tree.centres[node], axis=1).max() <= tree.radii[node] + 1e-12
        near = {
            other for other in nodes if other > node and np.linalg.norm(run[:, None] - runs[other], axis=2).min() < 0.3
        }
        assert near <= set(near_nodes(tree, node, 0.3).tolist())


@pytest.mark.parametrize("allowance", [1e-8, 1e-2, 10])
def test_a_skeleton_stands_for_its_rows(rng, allowance):
    z = rng.standard_normal((30, 12)) * 0.5 ** np.arange(12) @ rng.standard_normal((12, 80))
    weights = rng.standard_normal((7, 30))
    pivots, few, missed = interpolate(pivoted_cholesky(z @ z.T), weights, allowance, 30)
    assert len(pivots) <= 13
    assert np.square(weights @ z - few @ z[pivots]).sum() == pytest.approx(missed, abs=1e-10)
    assert missed <= allowance
