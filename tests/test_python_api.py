"""Each command is one public function, and Python users keep their own labels and words."""

import inspect
import pickle
import re
import subprocess
import sys
from dataclasses import asdict, fields
from pathlib import Path
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse.linalg

import mmfcli
from mmfcli import MMFError, gallery
from mmfcli.cli.app import mmf
from mmfcli.factors import matrix_functions
from mmfcli.formats.read_options import ReadOptions
from tests.support import KARATE, ROOT, kernel

X = np.sin(np.arange(34)) - np.sin(np.arange(34)).mean()
NAMED = nx.relabel_nodes(nx.barbell_graph(5, 0), dict(enumerate("jihgfedcba")))


@pytest.fixture
def karate():
    return mmfcli.read(KARATE)


@pytest.fixture
def factors(cli):
    np.save("x.npy", X)
    cli("factorize", KARATE, "--as", "diffusion", "--core", 8, "-k", 3, "--seed", 2, "-o", "f.h5")
    return mmfcli.load("f.h5")


def assert_reports(report, result, *names):
    np.testing.assert_equal({name: report[name] for name in names}, {name: getattr(result, name) for name in names})


def test_every_command_is_held_to_its_function():
    assert [name for name in mmf.commands if f"test_the_{name.replace('-', '_')}_command" not in globals()] == []


def test_the_factorize_command(factors, karate):
    np.testing.assert_equal(
        factors.arrays(), mmfcli.factorize(mmfcli.diffusion(karate), core=8, order=3, seed=2).arrays()
    )


def test_the_reconstruct_command(cli, factors, karate):
    report = cli("reconstruct", "f.h5", "--rows", "3:6", "--drop", 0.01, "-o", "rows.npy", "--against", KARATE)
    np.testing.assert_equal(np.load("rows.npy"), mmfcli.reconstruct(factors, rows=[3, 4, 5], drop=0.01).toarray())
    assert asdict(mmfcli.verify(factors, mmfcli.diffusion(karate))).items() <= report.items()


def test_the_apply_command(cli, factors):
    report = cli("apply", "f.h5", "x.npy", "--op", "solve", "--shift", 9, "-o", "y.npy")
    result = mmfcli.apply(factors, X, "solve", shift=9)
    np.testing.assert_equal(np.load("y.npy"), result.values)
    assert_reports(report, result, "op", "error_bound")


def test_the_solve_command(cli, karate):
    np.save("b.npy", X)
    report = cli("solve", KARATE, "b.npy", "--as", "laplacian", "-o", "x.npy")
    result = mmfcli.solve(mmfcli.laplacian(karate), X)
    np.testing.assert_equal(np.load("x.npy"), result.x)
    assert_reports(report, result, "residual", "iterations", "method")


def test_the_regress_command(cli):
    train, new = ROOT / "sample_data/terrain.csv", ROOT / "sample_data/terrain-new.csv"
    report = cli("regress", train, "--target", "height", "--at", new, "-o", "p.csv")
    result = mmfcli.regress(mmfcli.read(train, text="table"), "height", mmfcli.read(new, text="table"))
    written = pd.read_csv("p.csv", index_col="site").T.to_dict("list")
    assert written == {site: pytest.approx(values, rel=1e-12) for site, values in result.new.by_node().items()}
    assert_reports(report, result.model.prior, "bandwidth", "variance", "noise")
    assert_reports(report, result.new.scores, "rmse", "mae", "coverage")


def test_the_cluster_command(cli, karate):
    report = cli("cluster", KARATE, "--clusters", 3, "--linkage", "z.npy", "--newick", "t.nwk", "--plot", "shell.svg")
    result = mmfcli.cluster(karate, 3)
    mmfcli.plot(result, karate, path="python.svg")
    assert_reports(report, result, "modularity", "sizes", "conductances")
    np.testing.assert_equal(np.load("z.npy"), result.linkage)
    assert Path("t.nwk").read_text() == result.newick()
    assert Path("shell.svg").read_bytes() == Path("python.svg").read_bytes()


def test_the_coherence_command(cli, karate):
    report = cli("coherence", KARATE, "-r", 4, "-l", 12, "--seed", 5)
    assert_reports(report, mmfcli.coherence(karate, 4, columns=12, seed=5), "gamma", "energy", "advice", "meaning")


def test_the_compare_nystrom_command(cli, karate):
    report = cli("compare-nystrom", KARATE, "--ranks", "4,8")
    result = mmfcli.compare_nystrom(karate, [4, 8])
    assert [row["relative_error"] for row in report["results"]] == [row.relative_error for row in result.results]
    assert_reports(report, result, "verdict")


def test_the_nystrom_command(cli):
    np.save("a.npy", kernel(40))
    cli("nystrom", "a.npy", "-r", 5, "--sampling", "pivoted", "--seed", 2, "-o", "left.npy")
    np.testing.assert_equal(np.load("left.npy"), mmfcli.nystrom(kernel(40), 5, 2, sampling="pivoted").left)


def test_the_info_command(cli, karate):
    assert_reports(cli("info", KARATE), mmfcli.describe(karate), "nonzeros", "norm", "symmetry", "components")


def test_the_generate_command(cli):
    cli("generate", "hubs", "-n", 50, "--seed", 3, "-o", "a.npy")
    np.testing.assert_equal(np.load("a.npy"), gallery.generate("hubs", n=50, seed=3)[0].toarray())


def public_functions():
    named = [getattr(mmfcli, name) for name in mmfcli.__all__]
    made = [getattr(gallery, name.replace("-", "_")) for name in mmfcli.options.FAMILIES]
    return [*filter(inspect.isfunction, named), mmfcli.Kernel, gallery.generate, *made]


@pytest.mark.parametrize("function", public_functions(), ids=lambda function: function.__name__)
def test_every_argument_is_documented(function):
    names = list(inspect.signature(function).parameters)
    if function is mmfcli.read:
        names += [field.name for field in fields(ReadOptions)]
    assert [name for name in names if not re.search(rf"^ +{name}: \S", function.__doc__, re.MULTILINE)] == []


def test_the_gallery_needs_no_import_of_its_own():
    script = "import mmfcli; print(mmfcli.gallery.grid(9).shape)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "(9, 9)\n"


def test_a_networkx_graph_gets_its_labels_back(tmp_path):
    clusters = mmfcli.cluster(NAMED, 2).by_node()
    assert {frozenset(node for node in NAMED if clusters[node] == label) for label in (0, 1)} == {
        frozenset("abcde"),
        frozenset("fghij"),
    }
    currents = dict.fromkeys(sorted(NAMED), 0) | {"a": 1, "j": -1}
    volts = mmfcli.solve(mmfcli.laplacian(NAMED), currents, tol=1e-12).by_node()
    assert volts["a"] - volts["j"] == pytest.approx(nx.resistance_distance(NAMED, "a", "j"))
    mmfcli.factorize(NAMED).save(tmp_path / "f.h5")
    assert mmfcli.load(tmp_path / "f.h5").nodes.tolist() == list(NAMED)


def test_nodes_may_be_any_objects():
    graph = nx.grid_2d_graph(3, 4)
    assert list(mmfcli.cluster(graph).by_node()) == list(graph)


def test_a_data_frame_is_matched_by_its_labels():
    frame = pd.DataFrame(kernel(6) + np.eye(6), index=list("uvwxyz"), columns=list("uvwxyz"))
    b = pd.Series(np.arange(6.0), index=list("zyxwvu"))
    x = pd.Series(mmfcli.solve(frame[list("xzyuwv")], b, tol=1e-12).by_node())
    np.testing.assert_allclose((frame @ x)[b.index], b, atol=1e-9)
    assert list(mmfcli.coherence(mmfcli.Kernel(frame), 2).by_node()) == list("uvwxyz")
    with pytest.raises(MMFError, match="the column 'species' holds"):
        mmfcli.Kernel(frame.assign(species="setosa"))


def test_repeated_solves_factor_the_core_once(monkeypatch):
    monkeypatch.setattr(matrix_functions, "QUICK_CORE", 10)
    factor = Mock(wraps=scipy.sparse.linalg.splu)
    monkeypatch.setattr(scipy.sparse.linalg, "splu", factor)
    factors, b = mmfcli.factorize(gallery.grid(900), core=300), np.ones(900)
    for _ in range(3):
        x = factors.solve(b, shift=0.5)
    factors.logdet(0.5)
    assert factor.call_count == 1
    np.testing.assert_allclose(factors @ x + 0.5 * x, b)
    np.testing.assert_allclose(factors @ factors.solve(b, shift=2) + 2 * factors.solve(b, shift=2), b)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(factors)).solve(b, shift=0.5), x)


def test_each_interface_is_advised_in_its_own_words(cli):
    with pytest.raises(MMFError, match="symmetrize=True"):
        mmfcli.factorize([[1, 2], [3, 4]])
    np.save("a.npy", [[1, 2], [3, 4]])
    assert "--symmetrize" in cli.refusal("factorize", "a.npy", "-o", "f.h5")


@pytest.mark.parametrize(
    ("name", "ours"), [("a.npz", "mmfcli.formats.npy.choose"), ("a.h5", "mmfcli.formats.hdf5.matrices.choose")]
)
def test_our_own_bug_is_not_blamed_on_the_file(tmp_path, monkeypatch, name, ours):
    mmfcli.write(tmp_path / name, np.eye(2))
    monkeypatch.setattr(ours, Mock(side_effect=KeyError("a bug")))
    with pytest.raises(KeyError):
        mmfcli.read(tmp_path / name)
