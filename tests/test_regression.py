"""Gaussian process regression, against dense linear algebra and scikit-learn."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import approx_fprime
from sklearn.base import clone, is_regressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mmfcli
from mmfcli import GaussianProcess, MMFError, OptionError, regress
from mmfcli.regression.likelihood import loss_of
from tests.support import ROOT
from tests.test_kernels import SMOOTHNESS

SAMPLES = ROOT / "sample_data"
TERRAIN = (SAMPLES / "terrain.csv", "--target", "height")
NEW = SAMPLES / "terrain-new.csv"
LARGE = 3500


def exactly(x, y, new, kind, bandwidth, variance, noise):
    kernel = Matern(bandwidth, nu=SMOOTHNESS[kind])
    across = variance * kernel(x, new)
    weights = cho_solve(cho_factor(variance * kernel(x) + noise * np.eye(len(x))), across)
    return y.mean() + (y - y.mean()) @ weights, np.sqrt(variance + noise - (across * weights).sum(axis=0))


def waves(rng, n, dimensions=2, noise=0.1):
    x = rng.random((n, dimensions))
    return x, 5 + np.sin(6 * x).sum(axis=1) + noise * rng.standard_normal(n)


@pytest.mark.parametrize(
    ("n", "dimensions", "kind", "bandwidth", "noise"),
    [
        (200, 3, "matern32", [0.3, 0.5, 2], 0.01),
        (LARGE, 1, "matern52", 0.2, 0.01),
        (LARGE, 2, "rbf", 0.15, 0.01),
        (LARGE, 2, "exponential", [0.3, 0.6], 1e-4),
        (LARGE, 4, "matern32", 0.7, 0.01),
        (LARGE, 12, "matern52", 2.0, 0.1),
    ],
)
def test_given_parameters_give_the_exact_process(rng, n, dimensions, kind, bandwidth, noise):
    x, y = waves(rng, n, dimensions)
    new = np.vstack([rng.uniform(-0.1, 1.1, (60, dimensions)), x[:5], np.full((1, dimensions), 1e6)])
    mean, std = GaussianProcess(kind, bandwidth, 2.0, noise).fit(x, y).predict(new, return_std=True)
    exact_mean, exact_std = exactly(x, y, new, kind, bandwidth, 2.0, noise)
    assert abs((mean - exact_mean) / exact_std).max() < (0.05 if n == LARGE else 1e-8)
    assert abs(std / exact_std - 1).max() < (1e-8 if n < LARGE else 0.05 if dimensions <= 4 else 0.08)


@pytest.mark.parametrize("kind", SMOOTHNESS)
def test_the_likelihood_and_its_gradient(rng, kind):
    x, y = waves(rng, 60)
    groups, logs = np.arange(60).reshape(2, 30), np.log([0.3, 0.8, 2.0, 0.05])
    prior = ConstantKernel(2.0) * Matern([0.3, 0.8], nu=SMOOTHNESS[kind]) + WhiteKernel(0.05)
    fits = (GaussianProcessRegressor(prior, optimizer=None).fit(x[rows], y[rows]) for rows in groups)
    expected = -2 * sum(fit.log_marginal_likelihood() for fit in fits) - 60 * np.log(2 * np.pi)
    loss = loss_of(kind, x, y, groups, logs)
    assert loss.value == pytest.approx(expected)
    np.testing.assert_allclose(loss.gradient, approx_fprime(logs, lambda t: loss_of(kind, x, y, groups, t).value), 1e-3)


@pytest.mark.parametrize(("n", "kind"), [(500, "matern52"), (2500, "exponential")])
def test_the_fit_finds_the_process_that_made_the_data(rng, n, kind):
    x = rng.random((n, 3)) * [1, 1000, 1]
    covariance = 9 * mmfcli.Kernel(x, kind, [0.1, 300, 1e9]).toarray() + 0.25 * np.eye(n)
    prior = GaussianProcess().fit(x, 100 + np.linalg.cholesky(covariance) @ rng.standard_normal(n)).model_.prior
    assert prior.kind == kind
    np.testing.assert_allclose([*prior.bandwidth[:2], prior.noise], [0.1, 300, 0.25], rtol=0.6)
    assert prior.bandwidth[2] > 3


def test_units_do_not_matter(rng):
    x, y = waves(rng, 150)
    plain = GaussianProcess().fit(x, y).predict(x[:9] + 0.01, return_std=True)
    units = np.array([1e-40, 1e3])
    moved = GaussianProcess().fit(x * units + [0, 1e9], 1e30 * y).predict((x[:9] + 0.01) * units + [0, 1e9], True)
    np.testing.assert_allclose(np.array(moved) / 1e30, plain, rtol=1e-3)


@pytest.mark.parametrize("n", [100, LARGE])
class TestAwkwardTables:
    def test_a_constant_target(self, rng, n):
        found = regress(np.column_stack([rng.random(n), np.full(n, 0.1)]), 2, [[0.5], [9.0]])
        assert (found.new.mean.tolist(), found.new.std.tolist()) == ([0.1, 0.1], [0, 0])

    def test_a_constant_column_has_no_effect(self, rng, n):
        x, y = waves(rng, n, 1)
        found = regress(np.column_stack([x, np.full(n, 0.3), y]), 3, [[0.5, 0.3], [0.5, 7]])
        np.testing.assert_allclose(found.new.mean, GaussianProcess().fit(x, y).predict([[0.5]])[0], atol=0.01)
        assert "constant" in found.notes[0]

    def test_only_constant_columns(self, rng, n):
        y = rng.standard_normal(n)
        mean, std = GaussianProcess().fit(np.ones((n, 2)), y).predict([[1, 1]], return_std=True)
        assert (mean[0], std[0]) == pytest.approx((y.mean(), y.std()))

    @pytest.mark.parametrize("noise", [None, 0])
    @pytest.mark.parametrize("kind", [None, "rbf"])
    def test_no_noise(self, rng, n, noise, kind):
        x, y = waves(rng, n + 30, noise=0)
        mean, std = GaussianProcess(kind, noise=noise).fit(x[30:], y[30:]).predict(x[:60], return_std=True)
        np.testing.assert_allclose(mean[30:], y[30:60], atol=1e-3)
        assert (abs(mean - y[:60]) <= 4 * std + 1e-3).all()

    def test_duplicated_points(self, rng, n):
        x = np.repeat(rng.random((10, 2)), n // 10, axis=0)
        y = 10 * x[:, 0] + 0.1 * rng.standard_normal(n)
        mean, std = GaussianProcess().fit(x, y).predict(x[:: n // 10], return_std=True)
        np.testing.assert_allclose(mean, y.reshape(10, -1).mean(axis=1), atol=0.06)
        np.testing.assert_allclose(std, 0.1, rtol=0.25)

    def test_rows_that_are_there_twice_do_not_hide_the_noise(self, rng, n):
        x, y = waves(rng, n // 2, 1)
        assert GaussianProcess().fit(np.tile(x, (2, 1)), np.tile(y, 2)).model_.prior.noise == pytest.approx(
            0.01, rel=0.5
        )

    def test_far_points_get_the_prior(self, rng, n):
        estimator = GaussianProcess().fit(*waves(rng, n))
        prior = estimator.model_.prior
        mean, std = estimator.predict([[1e4, 0], [-1e308, 1e308]], return_std=True)
        np.testing.assert_allclose(mean, prior.mean)
        np.testing.assert_allclose(std**2, prior.variance + prior.noise)

    def test_the_threads_and_the_other_new_points_do_not_matter(self, rng, n):
        x, y = waves(rng, n)
        alone, together = (GaussianProcess("exponential", threads=count).fit(x, y) for count in (1, 3))
        np.testing.assert_equal(alone.predict(x[:200] / 2, True), together.predict(x[:200] / 2, True))
        np.testing.assert_allclose(
            alone.predict(x[:1] / 2, True), np.array(alone.predict(x[:200] / 2, True))[:, :1], 1e-4
        )


@pytest.mark.parametrize("n", [1, 2, 3])
def test_a_few_rows(n):
    mean, std = GaussianProcess().fit(np.arange(n)[:, None], np.arange(n)).predict([[0.5]], return_std=True)
    assert 0 <= mean[0] <= n - 1
    assert 0 <= std[0] < 2


def test_no_convergence_is_a_failure_that_writes_nothing(cli, rng):
    np.save("t.npy", np.column_stack(waves(rng, LARGE)))
    given = "--as", "exponential", "--bandwidth", 1, "--variance", 1, "--noise", 1e-6, "--max-iterations", 1
    assert "did not converge" in cli.refusal("regress", "t.npy", "--target", 3, "--at", "t.npy", "-o", "p.csv", *given)
    assert not Path("p.csv").exists()


def test_it_works_in_scikit_learn(rng):
    x, y = waves(rng, 120)
    assert is_regressor(GaussianProcess())
    assert clone(GaussianProcess(noise=0.5)).get_params() == GaussianProcess(noise=0.5).get_params()
    pipeline = make_pipeline(StandardScaler(), GaussianProcess())
    assert cross_val_score(pipeline, x, y, cv=3).min() > 0.9
    search = GridSearchCV(pipeline, {"gaussianprocess__noise": [0.01, 100]}, cv=2).fit(x, y)
    assert search.best_params_ == {"gaussianprocess__noise": 0.01}
    fitted = pickle.loads(pickle.dumps(search.best_estimator_))
    assert fitted.score(x, y) == pytest.approx(r2_score(y, fitted.predict(x, return_std=True)[0]))
    with pytest.raises(MMFError, match="not fitted"):
        GaussianProcess().predict(x)
    with pytest.raises(MMFError, match="3 columns"):
        fitted[-1].predict(np.ones((4, 3)))


def test_a_frame_is_matched_by_name(rng):
    frame = pd.read_csv(TERRAIN[0], index_col="site")
    estimator = GaussianProcess().fit(frame[["east", "north"]], frame["height"])
    assert estimator.feature_names_in_.tolist() == ["east", "north"]
    np.testing.assert_equal(
        estimator.predict(frame[["north", "height", "east"]]), estimator.predict(frame.to_numpy()[:, :2])
    )
    with pytest.raises(MMFError, match=r"lacks.*'east'"):
        estimator.predict(frame[["north", "height"]])


@pytest.fixture
def expected(cli):
    cli("regress", *TERRAIN, "--at", NEW, "-o", "expected.csv")
    return pd.read_csv("expected.csv")


@pytest.mark.parametrize(
    "change",
    [
        lambda new: new[["north", "site", "height", "east"]],
        lambda new: new.drop(columns="height"),
        lambda new: new.rename(columns={"east": "EAST", "height": "Height"}),
        lambda new: new.assign(height=None),
        lambda new: new.assign(remark="by the river", depth=None, rain=1.5),
    ],
)
def test_new_columns_are_matched_by_name(cli, expected, change):
    change(pd.read_csv(NEW)).to_csv("new.csv", index=False)
    cli("regress", *TERRAIN, "--at", "new.csv", "-o", "p.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), expected)


def test_tables_without_names_are_matched_by_position(cli, expected):
    train, new = (pd.read_csv(file, index_col="site").to_numpy()[:, [0, 2, 1]] for file in (TERRAIN[0], NEW))
    np.save("train.npy", train)
    np.savetxt("train.txt", train)
    np.save("features.npy", new[:, [0, 2]])
    np.savetxt("whole.txt", new)
    for table, at, is_scored in (("train.npy", "whole.txt", True), ("train.txt", "features.npy", False)):
        report = cli("regress", table, "--target", 2, "--at", at, "-o", "p.csv")
        assert (report["matched_by"], report["rmse"] is not None) == ("position", is_scored)
        pd.testing.assert_frame_equal(pd.read_csv("p.csv"), expected[["mean", "std"]])
    assert "no header" in cli("regress", *TERRAIN, "--at", "features.npy", "-o", "p.csv")["notes"][0]
    assert "give both a header" in cli.refusal("regress", *TERRAIN, "--at", "whole.txt", "-o", "p.csv")


def test_the_reported_parameters_can_be_passed_back(cli, expected):
    report = cli("regress", *TERRAIN)
    given = "--as", report["kernel"], "--bandwidth", ",".join(map(str, report["bandwidth"]))
    cli(
        "regress",
        *TERRAIN,
        *given,
        "--variance",
        report["variance"],
        "--noise",
        report["noise"],
        "--at",
        NEW,
        "-o",
        "p.csv",
    )
    assert Path("p.csv").read_text() == Path("expected.csv").read_text()


def test_held_out_rows_are_scored_without_being_seen(cli):
    report = cli("regress", *TERRAIN, "--holdout", 0.2, "-o", "held.csv")
    held, frame = (pd.read_csv(file, index_col="site") for file in ("held.csv", TERRAIN[0]))
    seen = regress(frame.drop(held.index), "height", frame.loc[held.index]).new
    np.testing.assert_allclose(held["mean"], seen.mean)
    errors = abs(held["mean"] - frame["height"][held.index])
    scores = {"rmse": (errors**2).mean() ** 0.5, "mae": errors.mean(), "coverage": (errors < 1.96 * held["std"]).mean()}
    assert report["scores"]["holdout"] == pytest.approx({"rows": 60} | scores)
    assert (report["rmse"], report["n"]) == (pytest.approx(scores["rmse"]), 300)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--target", "depth"], 1, "no column 'depth'"),
        (["--target", "site"], 1, "holds text"),
        (["--target", "east,north"], 2, "one column"),
        (["--target", "height", "--ignore", "height"], 1, "left out"),
        (["--target", "height", "--use", "height"], 1, "no column beside"),
        (["--target", "height", "--bandwidth", "1,2,3"], 2, "each of the 2"),
        (["--target", "height", "--noise", "nan"], 2, "--noise"),
        (["--target", "height", "--holdout", "0.0001"], 2, "splits the 300"),
        (["--target", "height", "-o", "p.csv"], 2, "--save"),
        (["--target", "height", "--at", SAMPLES / "karate-sides.txt"], 1, "karate-sides.txt"),
        ([], 2, "--target"),
    ],
)
def test_refusals(cli, words, status, message):
    assert message in cli.refusal("regress", TERRAIN[0], *words, status=status)


def test_use_names_the_features(cli):
    assert cli("regress", *TERRAIN, "--use", "north")["features"] == ["north"]
    assert cli("regress", TERRAIN[0], "--target", 4, "--ignore", "north")["features"] == ["east"]


def test_a_saved_model_predicts_without_solving(cli, expected, monkeypatch):
    cli("regress", *TERRAIN, "--save", "m.h5")
    monkeypatch.delattr("mmfcli.regression.training.KernelSystem")
    cli("regress", "m.h5", "--at", NEW, "-o", "p.csv")
    assert Path("p.csv").read_text() == Path("expected.csv").read_text()
    assert "fitted already" in cli.refusal("regress", "m.h5", "--noise", 1, status=2)
    assert "regression model" in cli.refusal("info", "m.h5")
    with pytest.raises(MMFError, match="not a factor file"):
        mmfcli.load("m.h5")


def test_a_model_file_of_version_1_opens():
    model = mmfcli.load_model(Path(__file__).parent / "model_files" / "v1.h5")
    new = pd.read_csv(NEW, index_col="site")
    found = regress(model, at=new).new
    mean, std = exactly(model.points, model.targets, found.points, *model.prior[:4])
    np.testing.assert_allclose([found.mean, found.std], [mean, std], rtol=1e-6)
    assert (model.columns.features, found.scores.rows) == (["east", "north"], 50)


@pytest.mark.parametrize(("change", "message"), [("version", "newer"), ("weights", "checksum")])
def test_a_changed_model_file_is_refused(cli, change, message):
    cli("regress", *TERRAIN, "--save", "m.h5")
    with h5py.File("m.h5", "a") as file:
        if change == "version":
            file.attrs["version"] = 2
        else:
            file["weights"][3] = 0
    assert message in cli.refusal("regress", "m.h5", "--at", NEW, "-o", "p.csv")


@pytest.mark.parametrize(("dimensions", "label"), [(1, r"\$a_\$"), (2, r"\$a_\$"), (3, "actual y")])
def test_the_plot_suits_the_dimensions(rng, tmp_path, dimensions, label):
    x, y = waves(rng, 80, dimensions)
    frame = pd.DataFrame(x, columns=["$a_$", "b", "c"][:dimensions]).assign(y=y)
    figure = mmfcli.plot(regress(frame, "y", holdout=0.2), path=tmp_path / "p.png")
    assert figure.axes[0].get_xlabel() == label
    if dimensions == 1:
        at, mean = figure.axes[0].lines[-1].get_data()
        assert abs(mean - 5 - np.sin(6 * at)).max() < 0.4
    if dimensions == 3:
        with pytest.raises(OptionError, match="holdout"):
            mmfcli.plot(regress(frame, "y"))


@pytest.mark.parametrize("target", ["rounded", "rare", "counts"])
def test_coarse_targets_keep_their_frequencies(rng, target):
    x = rng.integers(5, size=(2000, 2))
    y = {
        "rounded": np.round(x @ [1, 2] + 0.3 * rng.standard_normal(2000)),
        "rare": rng.random(2000) < 0.04,
        "counts": rng.poisson(20 + 5 * x[:, 0]),
    }[target]
    within = pd.Series(1.0 * y).groupby(x @ [1, 5]).var().mean()
    assert GaussianProcess().fit(x, y).model_.prior.noise == pytest.approx(within, rel=0.25)


def test_notes_name_a_wild_target_and_a_noise_that_is_too_small(rng):
    table = np.column_stack(waves(rng, 200, noise=0))
    assert regress(table, 3).notes == []
    assert "solved with a noise" in regress(table, 3, noise=0).notes[0]
    table[17, 2] = -999
    assert "row 18" in regress(table, 3).notes[0]


def test_a_time_is_a_feature_and_new_ids_may_repeat(cli):
    pd.DataFrame({"t": np.arange(1, 41), "y": np.sin(np.arange(1, 41) / 4)}).to_csv("t.csv", index=False)
    Path("new.csv").write_text("id,t\n7,2.5\n7,30.5\n")
    cli("regress", "t.csv", "--target", "y", "--at", "new.csv", "-o", "p.csv")
    np.testing.assert_allclose(
        pd.read_csv("p.csv")[["id", "mean"]], [[7, np.sin(2.5 / 4)], [7, np.sin(30.5 / 4)]], 1e-2
    )
    Path("new.csv").write_text("t\n1,5\n2,25\n")
    assert "decimal" in cli.refusal("regress", "t.csv", "--target", "y", "--at", "new.csv", "-o", "p.csv")


def test_each_table_names_its_own_dataset(cli, rng):
    table = np.column_stack(waves(rng, 50))
    np.savez("both.npz", old=table[:40], new=table[40:])
    words = "regress", "both.npz", "--dataset", "old", "--target", 3, "--at", "both.npz"
    assert cli(*words, "--at-dataset", "new")["predicted"] == 10
    assert "--at-dataset" in cli.refusal(*words)


def test_a_new_frame_may_hold_anything_else():
    train, new = (pd.read_csv(file, index_col="site") for file in (TERRAIN[0], NEW))
    found = regress(train, "height", new.assign(remark="wet", height="unknown")).new
    np.testing.assert_equal(found.mean, regress(train, "height", new).new.mean)
