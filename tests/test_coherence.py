"""Coherence, against the SVD and the claims of Mohri and Talwalkar."""

from functools import cache, partial

import h5py
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from mmfcli import Kernel, Matrix, MMFError, OptionError, coherence, gallery
from tests.support import KARATE, dense, path, star


def exact_leverage(x, rank):
    return np.square(np.linalg.svd(dense(x), full_matrices=False)[0][:, :rank]).sum(axis=1)


@cache
def synthetic(gamma, noise):
    return gallery.low_rank(1000, columns=1000, rank=50, coherence=gamma, noise=noise)


MODES = pytest.mark.parametrize("mode", [{}, {"exact": True}], ids=["checked", "exact"])


@MODES
@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 60), st.booleans(), st.integers(0, 999))
@settings(max_examples=60)
def test_against_the_svd_and_within_the_bounds(mode, n, m, rank, sparse, seed):
    x, rank = np.random.default_rng(seed).standard_normal((n, m)) * 0.8 ** np.arange(m), min(rank, n, m)
    found = coherence(sp.csr_array(x) if sparse else x, rank, **mode)
    assert found.rank == rank
    np.testing.assert_allclose(found.leverage, exact_leverage(x, rank), atol=1e-8 if mode else 0.01)
    assert 1 <= found.mu0 <= n / rank + 1e-9


def test_the_bounds_are_reached():
    assert coherence(np.ones((40, 30)), columns=3).mu0 == pytest.approx(1)
    assert coherence(np.diag([3.0, 2, 1] + [0] * 27), 3).mu0 == pytest.approx(10)


@pytest.mark.parametrize("gamma", [0.07, 0.38, 0.9])
def test_observation_1_the_estimate_rises_to_the_truth(gamma):
    found = coherence(synthetic(gamma, 0), "all", columns=[5, 10, 25, 49, 50, 100], trials=3)
    estimates = np.array(list(found.sweep.values()))
    assert (np.diff(estimates, axis=0) > -1e-9).all()
    np.testing.assert_allclose(estimates[-2:], gamma, atol=1e-7)
    assert found.rank == coherence(synthetic(gamma, 0), columns=100).rank == 50


@pytest.mark.parametrize("gamma", [0.07, 0.38, 0.9])
@pytest.mark.parametrize("noise", [0.1, 0.9])
def test_noise_needs_a_larger_sample_and_does_not_fool_the_default(gamma, noise):
    x = synthetic(gamma, noise)
    few, many = (
        abs(np.median(values) - gamma) for values in coherence(x, 50, columns=[50, 500], trials=3).sweep.values()
    )
    assert many < min(few, 0.12 if noise > 0.5 else 0.02)
    assert coherence(x, 50).gamma == pytest.approx(gamma, rel=0.01)


def test_observation_2_one_column_hides_from_a_sample_but_not_from_the_default():
    x = np.zeros((300, 5000))
    x[1:, 1:] = gallery.low_rank(299, columns=4999, rank=9)
    x[0, 0] = 0.5
    assert coherence(x, 10, columns=50).gamma < 0.04
    assert coherence(x, 10).gamma == pytest.approx(1)


@MODES
def test_the_default_rank_holds_99_percent_up_to_a_cap(mode):
    x = gallery.low_rank(400, columns=300, rank=120)
    shares = np.cumsum(np.linalg.svd(x, compute_uv=False) ** 2) / np.square(x).sum()
    assert coherence(x, **mode).rank == np.searchsorted(shares, 0.99) + 1
    flat = coherence(path(300), **mode)
    assert (flat.rank, flat.rank_rule) == (100, "cap")


@MODES
def test_a_rank_above_the_matrixs_keeps_what_there_is(mode):
    for x in (star(500), dense(star(500)).astype(np.float32)):
        found = coherence(x, 10, **mode)
        assert (found.rank, found.gamma) == (2, pytest.approx(1))


def test_a_tie_in_the_spectrum_is_flagged():
    assert coherence(path(50), 3).ill_defined  # eigenvalues come in opposite pairs
    assert not coherence(path(10), 4).ill_defined


@pytest.mark.parametrize("mode", [{}, {"exact": True}, {"columns": 20}])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales(mode, scale):
    x = gallery.low_rank(80, columns=60, rank=5, coherence=0.5)
    assert coherence(x * scale, 5, **mode).gamma == pytest.approx(0.5)


def test_a_sample_reads_only_its_columns():
    sizes = []

    class Counting(Matrix):
        def block(self, rows, columns):
            block = np.cos(np.outer(np.arange(500)[rows], columns))
            sizes.append(block.size)
            return block

    assert coherence(Counting((500, 10**6), np.dtype(float)), 5, columns=30).status == "sampled"
    assert sum(sizes) == 500 * 30


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("kind", ["linear", "polynomial"])
def test_one_far_point_among_very_many_is_found(kind, form):
    points = np.random.default_rng(0).uniform(-1, 1, (60_000, 3)) * [1, 1, 0]
    points[7, 2] = 1000
    found = coherence(Kernel(form(points), kind))
    assert (found.status, found.settled, found.advice) == ("checked", True, "pivoted")
    assert (found.gamma, found.leverage.argmax()) == (pytest.approx(1, abs=1e-3), 7)


def test_a_small_far_cloud_in_a_large_rbf_kernel_is_found():
    points = np.random.default_rng(0).random((60_000, 2))
    points[:40] += 100
    found = coherence(Kernel(points, "rbf", 2.0), 4)
    assert (found.settled, found.gamma) == (True, pytest.approx(1 / 40, rel=0.1))


@pytest.mark.parametrize(("bandwidth", "settled"), [(0.002, False), (0.15, True), (1, True)])
def test_pivots_agree_with_passes_or_do_not_claim_to(monkeypatch, bandwidth, settled):
    kernel = Kernel(np.random.default_rng(0).random((1500, 2)), "rbf", bandwidth)
    by_passes = coherence(kernel)
    monkeypatch.setattr("mmfcli.lowrank.coherence.PIVOTED_FROM", 0)
    monkeypatch.setattr("mmfcli.lowrank.coherence.LARGEST_PASS", 0)
    found = coherence(kernel)
    assert (found.advice, found.rank, found.settled) == (by_passes.advice, by_passes.rank, settled)
    if settled:
        assert (found.gamma, found.energy) == pytest.approx((by_passes.gamma, by_passes.energy), rel=0.02)


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        *[
            (partial(Kernel, np.random.default_rng(0).random((2000, 2)), "rbf", bandwidth), advice)
            for bandwidth, advice in [
                (0.01, "not-low-rank"),
                (0.04, "not-low-rank"),
                (0.08, "uniform"),
                (0.5, "uniform"),
            ]
        ],
        (lambda: Kernel(np.random.default_rng(0).standard_t(2, (2000, 2)), "rbf", 0.5), "uniform"),
        (lambda: synthetic(0.07, 0.1), "uniform"),
        (lambda: synthetic(0.9, 0.1), "pivoted"),
        (lambda: synthetic(0.9, 0), "pivoted"),
    ],
)
def test_the_advice_is_the_same_with_and_without_a_sample(build, advice):
    checked, sampled = coherence(build()), coherence(build(), columns=200)
    assert checked.advice == sampled.advice == advice
    assert not sampled.settled
    assert ("uniform sampling works" in checked.meaning) == (advice == "uniform")
    assert f"{100 * checked.energy:.3g}% of the energy" in checked.meaning


@pytest.mark.parametrize("options", [(), ("--exact",), ("-l", 40)])
def test_files_that_stay_on_disk_give_the_same_answer(cli, monkeypatch, options):
    x = gallery.low_rank(150, columns=90, rank=6, coherence=0.4)
    np.save("rows.npy", x)
    np.save("columns.npy", np.asfortranarray(x))
    with h5py.File("x.h5", "w") as file:
        file["plain"] = x
        file.create_dataset("packed", data=x, compression="gzip")
    monkeypatch.setattr(Matrix, "is_worth_loading", False)
    for source in (["rows.npy"], ["columns.npy"], ["x.h5", "--dataset", "plain"], ["x.h5", "--dataset", "packed"]):
        assert cli("coherence", *source, "-r", 6, *options)["gamma"] == pytest.approx(0.4)


def test_the_report(cli):
    report = cli("coherence", KARATE, "-r", 2, "-l", "10,34", "--trials", 3, "--scores", "s.tsv", "--plot", "p.png")
    scores = np.loadtxt("s.tsv", skiprows=1)[:, 1]
    assert report["top_rows"][0]["node"] == scores.argmax()
    assert report["gamma"] == pytest.approx(scores.max())
    assert [row["columns"] for row in report["sweep"]] == [10, 34]


@pytest.mark.parametrize(
    ("x", "options", "error"),
    [
        (np.zeros((5, 5)), {}, MMFError),
        (np.zeros((5, 5)), {"columns": 2}, MMFError),
        (np.full((5, 5), np.nan), {}, MMFError),
        (np.full((5, 5), np.inf), {"columns": 2}, MMFError),
        (np.eye(5), {"rank": 6}, OptionError),
        (np.eye(5), {"columns": 6}, OptionError),
        (np.eye(5), {"trials": 2}, OptionError),
    ],
)
def test_refusals(x, options, error):
    with pytest.raises(error):
        coherence(x, **options)


@pytest.mark.parametrize("seed", range(12))
def test_a_sample_that_holds_a_lesser_singular_vector_exactly_does_not_end_the_check(seed):
    x = np.diag(np.r_[np.zeros(300), 1.2, np.linspace(0.9, 0, 299)])
    x[:300, :300] = 1 / 300
    assert coherence(x, 1, seed=seed).gamma == pytest.approx(1, abs=0.02)


@MODES
def test_repeated_singular_values_of_a_sparse_matrix_all_count(mode):
    graph = gallery.hubs(150, degree=6)
    x = sp.block_diag([graph, graph, graph, graph / 2], format="csr")
    np.testing.assert_allclose(coherence(x, 3, **mode).leverage, exact_leverage(x, 3), atol=1e-3)
