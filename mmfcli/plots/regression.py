"""Pictures of a regression."""

import numpy as np
from matplotlib.figure import Figure

from mmfcli.errors import OptionError, option, printable
from mmfcli.plots.canvas import drawing
from mmfcli.regression.model import Label, Model
from mmfcli.regression.regress import INTERVAL, Predictions, Regression
from mmfcli.runtime.arrays import Floats, Ints

# A curve has this many points, and a map this many a side. Both reach this share past the points.
CURVE_POINTS = 400
MAP_POINTS = 90
MARGIN = 0.03
# At most this many points are drawn.
MOST_DOTS = 3000


def draw_regression(result: Regression) -> Figure:
    model = result.model
    points = model.points if result.new is None else np.vstack([model.points, result.new.points])
    if points.shape[1] == 1:
        return _band(model, _spanning(points[:, 0], CURVE_POINTS))
    if points.shape[1] == 2:
        return _maps(model, *(_spanning(column, MAP_POINTS) for column in points.T))
    scored = [found for found in (result.new, result.held_out) if found and found.scores]
    if not scored:
        raise needs_targets()
    return _against_actual(model, scored[0])


def needs_targets() -> OptionError:
    return OptionError(
        f"with over two features, the plot sets predictions against targets; give {option('holdout', 0.1)}, "
        "or new points that have theirs"
    )


def _spanning(values: Floats, count: int) -> Floats:
    margin = MARGIN * (np.ptp(values) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, count)


def _text(label: Label) -> str:
    """With a backslash, matplotlib takes a dollar sign for itself and not for mathematics."""
    return printable(label).replace("$", r"\$") if isinstance(label, str) else f"column {label}"


def _some(n: int) -> Ints:
    return np.random.default_rng(0).permutation(n)[:MOST_DOTS]


def _band(model: Model, x: Floats) -> Figure:
    mean = model.mean_at(x[:, None])
    half_width = INTERVAL * model.std_at(x[:, None])
    shown = _some(len(model.points))
    with drawing(8, 4.5) as figure:
        ax = figure.subplots()
        ax.fill_between(x, mean - half_width, mean + half_width, alpha=0.25, linewidth=0, label="95% of observations")
        ax.plot(model.points[shown, 0], model.targets[shown], ".", color="grey", markersize=3, label="training rows")
        ax.plot(x, mean, color="C0", label="mean")
        ax.set(xlabel=_text(model.columns.features[0]), ylabel=_text(model.columns.target))
        ax.legend(frameon=False)
    return figure


def _maps(model: Model, x: Floats, y: Floats) -> Figure:
    grid = np.column_stack([axis.ravel() for axis in np.meshgrid(x, y)])
    maps = {"Mean": (model.mean_at(grid), "viridis"), "Standard deviation": (model.std_at(grid), "magma")}
    across, up = map(_text, model.columns.features)
    with drawing(11, 4.5) as figure:
        for ax, (title, (values, colours)) in zip(figure.subplots(1, 2), maps.items(), strict=True):
            image = ax.pcolormesh(x, y, values.reshape(len(y), len(x)), cmap=colours, rasterized=True)
            figure.colorbar(image, label=_text(model.columns.target))
            ax.set(title=title, xlabel=across, ylabel=up)
    return figure


def _against_actual(model: Model, found: Predictions) -> Figure:
    assert found.actual is not None and found.scores
    shown = _some(len(found.mean))
    target = _text(model.columns.target)
    with drawing(6, 5.5) as figure:
        ax = figure.subplots()
        dots = ax.scatter(found.actual[shown], found.mean[shown], 6, found.std[shown], cmap="magma")
        figure.colorbar(dots, label="standard deviation")
        ax.axline((model.prior.mean, model.prior.mean), slope=1, color="grey", linestyle="--")
        ax.set(xlabel=f"actual {target}", ylabel=f"predicted {target}")
        ax.set_title(f"RMSE {found.scores.rmse:.3g}, and {found.scores.coverage:.0%} within their 95% intervals")
    return figure
