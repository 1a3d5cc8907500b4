"""The pictures of a coherence estimate, and of the comparison with Nyström."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from mmfcli.lowrank.comparison import Comparison
from mmfcli.lowrank.contenders import Result
from mmfcli.lowrank.leverage import Coherence
from mmfcli.plots.canvas import drawing, plain_ticks

# The curve of leverage scores goes through at most this many rows.
CURVE_POINTS = 500
# Errors are drawn no lower than this, which is rounding.
LEAST_ERROR = 1e-16
REFERENCE_LINES = {"best-rank": "--", "diagonal": ":"}


def draw_coherence(found: Coherence) -> Figure:
    has_sweep = len(found.sweep) > 1
    with drawing(9 if has_sweep else 5.5, 4) as figure:
        if has_sweep:
            sweep, scores = figure.subplots(1, 2)
            _draw_sweep(sweep, found.sweep)
        else:
            scores = figure.subplots()
        n = len(found.leverage)
        places = np.unique(np.geomspace(1, n, CURVE_POINTS).astype(int))
        scores.semilogx(places, np.sort(found.leverage)[::-1][places - 1])
        scores.axhline(found.rank / n, color="grey", linestyle="--", label="an even spread")
        scores.set(xlabel="rows, by falling leverage", ylabel="leverage", ylim=(0, None))
        scores.legend(frameon=False)
        figure.suptitle(f"γ = {found.gamma:.3g} at rank {found.rank} ({found.status})")
    return figure


def _draw_sweep(ax: Axes, sweep: dict[int, list[float]]) -> None:
    least, median, greatest = np.quantile(list(sweep.values()), [0, 0.5, 1], axis=1)
    ax.fill_between(list(sweep), least, greatest, alpha=0.25, label="all trials")
    ax.plot(list(sweep), median, "o-", label="median")
    ax.set(xlabel="sampled columns", ylabel="estimated γ", ylim=(0, None))
    ax.legend(frameon=False)


def draw_comparison(comparison: Comparison) -> Figure:
    methods = dict.fromkeys(row.method for row in comparison.results)
    with drawing(10, 4.2) as figure:
        by_rank, by_bytes = figure.subplots(1, 2, sharey=True)
        for number, method in enumerate(methods):
            # An exact result has no place on a logarithmic scale.
            rows = [row for row in comparison.results if row.method == method and row.relative_error > 0]
            colour = "grey" if method in REFERENCE_LINES else f"C{number}"
            look = {"color": colour, "linestyle": REFERENCE_LINES.get(method, "-"), "label": method}
            if rows and method == "diagonal":
                by_rank.axhline(rows[0].relative_error, **look)
                by_bytes.axhline(rows[0].relative_error, **look)
            elif rows:
                _draw_errors(by_bytes, [row.stored_bytes for row in rows], rows, look)
                if method != "mmf-equal-bytes":
                    _draw_errors(by_rank, [row.rank for row in rows], rows, look)
        ranks = sorted({row.rank for row in comparison.results})
        by_rank.set(xlabel="rank, or core size", ylabel="relative error", xticks=ranks)
        by_rank.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        by_bytes.set(xlabel="stored bytes")
        plain_ticks(by_bytes.xaxis, "B")
        figure.legend(*by_bytes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _draw_errors(ax: Axes, places: list[int], rows: list[Result], look: dict[str, Any]) -> None:
    median, least, greatest = np.maximum([(row.relative_error, *row.error_spread) for row in rows], LEAST_ERROR).T
    ax.loglog(places, median, marker="o", markersize=4, **look)
    ax.fill_between(places, least, greatest, color=look["color"], alpha=0.15)
