"""The comparison with Nyström is fair."""

import numpy as np
import pytest

import mmfcli
from mmfcli import Kernel, compare_nystrom, gallery
from mmfcli.lowrank import nystrom
from mmfcli.lowrank.comparison import duel
from mmfcli.lowrank.contenders import Result
from mmfcli.lowrank.measurement import ErrorMeter
from mmfcli.matrices.conversion import symmetric
from tests.support import KARATE, dense, kernel, random_symmetric


def by_method(contest):
    return {row.method: row for row in contest.results}


def as_array(factor):
    return factor.left * factor.signs @ factor.right.T


def test_the_approximations_follow_their_formulas():
    a, which = kernel(60), np.array([3, 17, 20, 41, 55])
    c, matrix = a[:, which], symmetric(a)
    np.testing.assert_allclose(
        as_array(nystrom.of_semidefinite(matrix, which)), c @ np.linalg.pinv(c[which]) @ c.T, atol=1e-10
    )
    np.testing.assert_allclose(as_array(nystrom.projection(matrix, which)), c @ np.linalg.pinv(c) @ a, atol=1e-10)
    residual = a - as_array(nystrom.randomly_pivoted(matrix, 5, np.random.default_rng(0)))
    assert (abs(residual).max(axis=1) < 1e-12).sum() == 5
    assert np.linalg.eigvalsh(residual)[0] > -1e-12


def test_a_kernel_needs_only_its_columns():
    points = Kernel(gallery.points(80)[0])
    np.testing.assert_allclose(
        as_array(mmfcli.nystrom(points, 10)), as_array(mmfcli.nystrom(points.toarray(), 10)), atol=1e-9
    )


@pytest.mark.parametrize("a", [kernel(120), random_symmetric(120, 0.1)], ids=["dense", "sparse"])
def test_errors_are_measured_truly(a):
    meter = ErrorMeter(symmetric(a), 8, np.random.default_rng(0))
    for factor in (nystrom.of_indefinite(meter.matrix, np.arange(8)), nystrom.projection(meter.matrix, np.arange(8))):
        residual = dense(a) - as_array(factor)
        assert meter.frobenius(factor) == (pytest.approx(np.linalg.norm(residual) / np.linalg.norm(dense(a))), True)
        assert meter.spectral([factor]) == [
            pytest.approx(np.linalg.norm(residual, 2) / np.linalg.norm(dense(a), 2), rel=0.02)
        ]


def test_the_references_and_the_bytes():
    a = kernel(300, 1.0)
    contest, values = compare_nystrom(a, [20]), np.linalg.eigvalsh(a)[::-1]
    rows = by_method(contest)
    assert rows["best-rank"].relative_error == pytest.approx(
        np.linalg.norm(values[20:]) / np.linalg.norm(values), rel=1e-4
    )
    assert rows["best-rank"].spectral_error == pytest.approx(values[20] / values[0], rel=1e-4)
    assert all(
        row.error_spread[0] >= rows["best-rank"].relative_error for name, row in rows.items() if "nystrom" in name
    )
    assert rows["mmf"].core_size == 20
    assert rows["mmf-equal-bytes"].stored_bytes <= rows["nystrom-uniform"].stored_bytes + 6000
    assert contest.winner == "mmf"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_nystrom_wins_on_an_exactly_low_rank_matrix(dtype):
    contest = compare_nystrom(gallery.low_rank(300, rank=10).astype(dtype), [10, 11], trials=3)
    assert not contest.left_out
    assert all(
        row.relative_error < 1e4 * np.finfo(dtype).eps for row in contest.results if row.method == "nystrom-pivoted"
    )
    assert contest.winner == "nystrom"
    assert "Nyström wins" in contest.verdict


@pytest.mark.parametrize(
    "a", [random_symmetric(150), gallery.hubs(300) * 1e200, -kernel(60)], ids=["dense", "graph", "negative"]
)
def test_indefinite_matrices_do_not_blow_up(a):
    contest = compare_nystrom(a, [30], trials=3)
    assert "semidefinite" in contest.left_out["nystrom-pivoted"]
    assert all(row.error_spread[1] <= 1 + 1e-12 for row in contest.results)


def test_the_command(cli):
    report = cli("compare-nystrom", KARATE, "--as", "diffusion", "--plot", "p.pdf")
    assert {"mmf", "nystrom-uniform", "nystrom-pivoted", "best-rank"} <= {row["method"] for row in report["results"]}
    assert [row["rank"] for row in report["coherence"]] == [4, 8]
    assert "at most 34" in cli.refusal("compare-nystrom", KARATE, "--ranks", 35, status=2)


def test_nystrom_checks_its_input_and_takes_any_scale():
    np.testing.assert_allclose(
        as_array(mmfcli.nystrom(kernel(40) * 1e200, 9)) / 1e200, as_array(mmfcli.nystrom(kernel(40), 9)), atol=1e-9
    )
    for a, rank in ((np.eye(4), 9), (np.eye(4), 0), (np.ones((9, 5)), 2), (np.full((4, 4), np.nan), 2)):
        with pytest.raises(mmfcli.MMFError):
            mmfcli.nystrom(a, rank)


def test_a_kernel_is_compared_as_its_matrix_is():
    points = Kernel(gallery.points(50)[0])
    lazy, formed = (compare_nystrom(a, np.array([5, 10]), trials=1) for a in (points, points.toarray()))
    assert [row.relative_error for row in lazy.results] == [row.relative_error for row in formed.results]


@pytest.mark.parametrize(
    "a",
    [random_symmetric(150), gallery.hubs(3000), -kernel(150), kernel(150) - 0.5 * np.eye(150), np.triu(kernel(150))],
    ids=["random", "graph", "negative", "shifted", "triangle"],
)
def test_nystrom_refuses_what_is_not_semidefinite(a):
    with pytest.raises(mmfcli.MMFError, match="needs a positive semidefinite"):
        mmfcli.nystrom(a, 30)


@pytest.mark.parametrize("digits", [4, 6, 8])
@pytest.mark.parametrize("rank", [10, 100, 300])
def test_nystrom_takes_a_kernel_that_was_rounded(digits, rank):
    a = kernel(300, 10.0)
    exact, rounded = (np.linalg.norm(a - as_array(mmfcli.nystrom(x, rank))) for x in (a, np.round(a, digits)))
    assert rounded < exact + 0.02 * np.linalg.norm(a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("build", [lambda: kernel(400, 30.0), lambda: gallery.low_rank(300, rank=10)])
def test_no_approximation_of_a_rank_beats_the_best(build, dtype):
    a = build().astype(dtype)
    rows = by_method(compare_nystrom(a, [60], trials=2))
    values = np.sort(abs(np.linalg.eigvalsh(a.astype(float))))
    best = rows["best-rank"].relative_error
    assert best == pytest.approx(np.linalg.norm(values[:-60]) / np.linalg.norm(values), rel=0.05, abs=1e-12)
    assert all(row.error_spread[0] >= best for name, row in rows.items() if "nystrom" in name)


def test_the_verdict_quotes_a_rank_that_the_winner_won():
    def row(method, rank, error):
        return Result(method, rank, 0, error, (error, error), error, (error, error), 0, 1, [])

    results = [row(method, *figures) for method in ("mmf", "mmf-equal-bytes") for figures in ((10, 0.1), (20, 0.052))]
    results += [row("nystrom-uniform", 10, 0.3), row("nystrom-uniform", 20, 0.05)]
    assert "MMF wins (at rank 10, errors of 0.1 for MMF and 0.3 for" in duel(results, "mmf", 1e-16).words
