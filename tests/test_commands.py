"""factorize, reconstruct, apply and info, through the command line."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import mmfcli
from mmfcli import gallery
from mmfcli.factors import verification
from tests.support import KARATE, dense, kernel, operator_of, path, reference_q

EDGES = "ann bob 2\nbob cy 1\ncy dee 3\ndee ann 1\ncy cy 5\n"


@pytest.fixture
def factors(cli):
    cli("factorize", KARATE, "--core", 8, "-o", "f.h5")
    return mmfcli.load("f.h5")


def test_the_report_on_a_factorization(cli):
    report = cli(
        "factorize", KARATE, "--as", "laplacian", "-L", 5, "-o", "out", "--report", "r.json", "--plot", "p.png"
    )
    assert (report["n"], report["levels"], len(report["per_level"])) == (34, 5, 5)
    assert report["relative_error"] == report["per_level"][-1]["relative_error"] < report["diagonal_error"]
    assert report["file_bytes"] == Path("out").stat().st_size
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    described = cli("info", "out")
    assert all(described[key] == report[key] for key in ("core_size", "relative_error", "per_level", "stopped_by"))
    checked = cli("reconstruct", "out", "--against", KARATE)
    assert checked["measured_error"] == pytest.approx(report["relative_error"])
    assert checked["same_matrix"]


@pytest.mark.parametrize("name", ["x.mtx", "x.npz", "x.npy", "x.h5", "x.csv", "x"])
def test_every_part_in_every_format(cli, factors, name):
    q, h = reference_q(factors), factors.h.toarray()
    parts = {"approximation": q.T @ h @ q, "basis": q, "h": h, "core": h[np.ix_(factors.core_rows, factors.core_rows)]}
    for part, expected in parts.items():
        for options, rows in (((), slice(None)), (("--rows", "5,1:3"), [5, 1, 2])):
            cli("reconstruct", "f.h5", "--part", part, "-o", name, *options)
            np.testing.assert_allclose(dense(mmfcli.read(name, text="table").matrix), expected[rows], atol=1e-13)


def test_dropping_small_entries(cli, factors):
    cli("reconstruct", "f.h5", "--drop", 0.3, "-o", "x.npz")
    whole = factors.toarray()
    np.testing.assert_allclose(sp.load_npz("x.npz").toarray(), whole * (abs(whole) > 0.3))


def test_what_cannot_fit_is_refused_with_the_alternatives(cli):
    mmfcli.factorize(sp.eye_array(3_000_000, format="csr"), core=3_000_000).save("f.h5")
    message = cli.refusal("reconstruct", "f.h5", "-o", "x.npy")
    assert all(word in message for word in ("72 TB", "--rows", "--drop", "--part"))


@pytest.mark.parametrize(("order", "method", "tolerance"), [(2, "basis", 1e-10), (4, "probes", 0.03)])
def test_large_sparse_matrices_are_checked_without_their_square(cli, monkeypatch, order, method, tolerance):
    monkeypatch.setattr(verification, "ENTRYWISE", 100)
    monkeypatch.setattr(verification, "FEWEST_BY_BASIS", 100)
    sp.save_npz("a.npz", gallery.grid(400) * 1e150)
    stated = cli("factorize", "a.npz", "--core", 20, "-k", order, "-o", "f.h5")["relative_error"]
    report = cli("reconstruct", "f.h5", "--against", "a.npz")
    assert (report["measured_by"], report["measured_error"]) == (method, pytest.approx(stated, rel=tolerance))


def test_the_error_against_another_matrix_is_that_matrixs(cli, factors):
    other = dense(path(34))
    np.save("other.npy", other)
    report = cli("reconstruct", "f.h5", "--against", "other.npy")
    assert report["measured_error"] == pytest.approx(np.linalg.norm(other - factors.toarray()) / np.linalg.norm(other))
    assert not report["same_matrix"]


def test_ids_reach_the_outputs_and_order_the_inputs(cli):
    report = cli("factorize", "-", "--core", 4, "-o", "f.h5", stdin=EDGES)
    assert (report["input"]["edges"], report["input"]["self_loops"]) == (5, 1)
    cli("reconstruct", "f.h5", "--nodes", "cy,ann", "-o", "rows.tsv", "--ids", "ids.txt")
    assert Path("rows.tsv").read_text().splitlines()[1] == "cy\t0.0\t1.0\t5.0\t3.0"
    assert Path("ids.txt").read_text() == "cy\nann\n"
    result = cli.run("apply", "f.h5", "-", "-o", "-", stdin="node,x\ndee,0\ncy,0\nbob,0\nann,1\n")
    assert result.stdout == "node\tx\nann\t0.0\nbob\t2.0\ncy\t0.0\ndee\t1.0\n"


def test_ids_count_towards_the_budget(cli):
    edges = "".join(
        f"a-long-name-{i} a-long-name-{j}\n" for i, j in zip(*gallery.hubs(500, degree=40).nonzero(), strict=True)
    )
    assert cli("factorize", "-", "--budget", "40kB", "-o", "f.h5", stdin=edges)["file_bytes"] <= 40_000


def test_apply(cli, factors):
    x = np.random.default_rng(0).standard_normal(34)
    np.save("x.npy", x)
    expected = {
        ("--shift", 2): factors @ x + 2 * x,
        ("--op", "transform"): factors.transform(x),
        ("--op", "inverse-transform"): factors.inverse_transform(x),
        ("--op", "solve", "--shift", 9): factors.solve(x, 9),
        ("--op", "sqrt", "--shift", 9): factors.sqrt(x, 9),
        ("--op", "inverse-sqrt", "--shift", 9): factors.inverse_sqrt(x, 9),
        ("--keep", 4): factors.compress(x, keep=4).signal,
        ("--op", "transform", "--soft", 1): factors.compress(x, soft=1).coefficients,
    }
    for options, values in expected.items():
        cli("apply", "f.h5", "x.npy", "-o", "y.npy", *options)
        np.testing.assert_array_equal(np.load("y.npy"), values, strict=True)
    assert "indefinite" in cli.refusal("apply", "f.h5", "x.npy", "-o", "z.npy", "--op", "sqrt")
    assert cli("info", "f.h5", "--shift", 9)["logdet"] == factors.logdet(9)


def test_info_on_matrices_of_any_shape(cli):
    report = cli("info", KARATE)
    assert (report["n"], report["nonzeros"], report["symmetric"], report["components"]) == (34, 156, True, 1)
    np.save("wide.npy", np.array([[1, np.nan, 0]]))
    report = cli("info", "wide.npy")
    assert (report["shape"], report["non_finite"], report["symmetric"]) == ([1, 3], 1, False)
    np.save("points.npy", np.array([[0.0], [3.0]]))
    assert cli("info", "points.npy", "--as", "rbf")["input"]["bandwidth"] == 3


@pytest.mark.parametrize(
    ("mirror", "symmetry"),
    [(0.3, "symmetric"), (0.1 + 0.2, "symmetric up to rounding"), (0, "only one triangle is stored")],
)
def test_info_tells_symmetry_and_components(cli, mirror, symmetry):
    stored = sp.csc_array(([0.3, mirror, 0, 0], ([0, 1, 2, 3], [1, 0, 3, 2])), (4, 4))
    sp.save_npz("a.npz", stored)
    report = cli("info", "a.npz")
    assert (report["symmetry"], report["components"], report["isolated"]) == (symmetry, 3, 2)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (("factorize", "missing.mtx", "-o", "x"), 1, "No such file"),
        (("factorize", ".", "-o", "x"), 1, "directory"),
        (("factorize", "f.h5", "-o", "x"), 1, "factor file"),
        (("compare-nystrom", "f.h5"), 1, "factor file"),
        (("factorize", KARATE, "-o", "no/folder/x"), 1, "cannot write"),
        (("factorize", KARATE, "-o", "."), 1, "folder"),
        (("factorize", KARATE, "-o", "x", "--report", "x"), 2, "two outputs"),
        (("factorize", KARATE, "-o", "-", "--json"), 2, "--report"),
        (("factorize", KARATE, "-o", "x", "--dataset", "a"), 1, "--dataset does not apply"),
        (("factorize", KARATE, "-o", "x", "--bandwidth", 1), 2, "--as rbf"),
        (("reconstruct", "f.h5", "-o", "./f.h5"), 2, "also an input"),
        (("reconstruct", KARATE, "-o", "x"), 1, "not a factor file"),
        (("reconstruct", "f.h5"), 2, "nothing to do"),
        (("reconstruct", "f.h5", "-o", "x", "--rows", "30:35"), 2, "0:34"),
        (("apply", "-", "-", "-o", "x"), 2, "only one input"),
        (("apply", "f.h5", KARATE, "-o", "x", "--op", "transform", "--shift", 1), 2, "--shift goes with"),
    ],
)
def test_refusals_leave_nothing_behind(cli, factors, words, status, cause):
    assert cause in cli.refusal(*words, status=status)
    assert [file.name for file in Path().iterdir()] == ["f.h5"]


def test_the_derived_matrix_serves_as_well_as_the_original(cli):
    stated = cli("factorize", KARATE, "--as", "laplacian", "-o", "f.h5")["relative_error"]
    sp.save_npz("derived.npz", operator_of(mmfcli.read(KARATE).matrix, "laplacian"))
    report = cli("reconstruct", "f.h5", "--against", "derived.npz", "--as", "none")
    assert (report["measured_error"], report["same_matrix"]) == (pytest.approx(stated), True)


def test_tables_by_node_follow_their_name(cli):
    cli("cluster", KARATE, "-o", "labels.csv")
    assert Path("labels.csv").read_text().startswith("node,cluster\n0,")
    assert ".tsv or .csv" in cli.refusal("cluster", KARATE, "--memberships", "m.npy", status=2)


@pytest.mark.parametrize(
    "words",
    [("factorize", "-o", "f.h5"), ("cluster",), ("info",), ("coherence",), ("compare-nystrom",)],
    ids=lambda words: words[0],
)
@pytest.mark.parametrize("density", [0.05, 0.6])
def test_symmetrizing_states_its_change(cli, words, density):
    a = sp.random_array((300, 300), density=density, rng=0).toarray()
    sp.save_npz("a.npz", sp.csr_array(a)) if density < 0.25 else np.savez("a.npz", a)
    taken = cli(*words, "a.npz", "--symmetrize")["input"]
    assert taken["asymmetry"] == pytest.approx(np.linalg.norm(a - a.T) / 2 / np.linalg.norm(a))


@pytest.mark.parametrize("name", ["y.npy", "y.tsv", "y.mtx"])
def test_a_result_that_overflows_is_not_written(cli, factors, name):
    np.save("x.npy", np.full(34, 1e308))
    assert "too large for float64" in cli.refusal("apply", "f.h5", "x.npy", "-o", name)
    assert not Path(name).exists()


@pytest.mark.parametrize("option", ["--newick", "--plot", "--report"])
def test_a_later_output_that_fails_replaces_no_earlier_one(cli, option):
    Path("labels.tsv").write_text("earlier")
    assert "No space left" in cli.refusal("cluster", KARATE, "-o", "labels.tsv", option, "/dev/full")
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("labels.tsv", "earlier")]


def test_results_of_the_approximation_say_how_far_they_hold(cli):
    np.save("a.npy", kernel(200))
    np.save("x.npy", np.ones(200))
    cli("factorize", "a.npy", "--tol", 0.01, "-o", "f.h5")
    close, vague = (cli("apply", "f.h5", "x.npy", "--op", "solve", "--shift", s, "-o", "y.npy") for s in (50, 1e-3))
    assert (close["of"], close["notes"]) == ("approximation", [])
    assert close["error_bound"] < 0.02
    assert vague["error_bound"] is None
    assert "nothing like the matrix's" in vague["notes"][0]
    assert "nothing like" in cli.run("apply", "f.h5", "x.npy", "--op", "solve", "--shift", 1e-3, "-o", "-").stderr
    described = cli("info", "f.h5", "--shift", 1e-3)
    assert (described["logdet_of"], described["logdet_bound"]) == ("approximation", None)


def test_the_report_says_when_factors_are_no_compression(cli):
    sp.save_npz("graph.npz", gallery.hubs(2000))
    (note,) = cli("factorize", "graph.npz", "-o", "f.h5")["notes"]
    assert all(words in note for words in ("larger than the input", "Laplacian", "--objective smooth"))
    np.save("points.npy", gallery.points(400)[0])
    assert cli("factorize", "points.npy", "--as", "rbf", "-o", "f.h5")["notes"] == []


def test_the_report_shows_variances_that_the_error_hides(cli):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((500, 60)) @ rng.standard_normal((60, 60)) * 10 ** rng.uniform(-3, 3, 60)
    np.save("a.npy", a := np.cov(x.T))
    report = cli("factorize", "a.npy", "--objective", "smooth", "--kind", "graph", "--core", 30, "-o", "f.h5")
    worst = abs(mmfcli.load("f.h5").toarray().diagonal() / a.diagonal() - 1).max()
    assert report["worst_on_diagonal"]["worst"] == pytest.approx(worst)
    assert "unit diagonal" in report["notes"][-1]
