"""The pictures behind `--plot`."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
import scipy.sparse as sp
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from mmfcli.cli.session import printable
from mmfcli.factors.factorization import Factorization
from mmfcli.files import atomic
from mmfcli.matrices.in_memory import Intake
from mmfcli.runtime.arrays import Floats, Ints, as_array

if TYPE_CHECKING:
    from mmfcli.clustering.communities import Clustering
    from mmfcli.lowrank.coherence import Coherence
    from mmfcli.lowrank.comparison import Comparison

PIXELS = 256
STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "svg.hashsalt": "mmf"}


@contextmanager
def drawn(name: str, width: float, height: float) -> Iterator[Figure]:
    """A figure that is saved when the block ends: SVG or PDF if its name says so, otherwise PNG."""
    kind = name.lower().rpartition(".")[2]
    kind = kind if kind in ("svg", "pdf") else "png"
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
        with atomic.written(name) as file:
            figure.savefig(file, format=kind, dpi=120, metadata=undated)


def plain_ticks(axis: Any, unit: str = "") -> None:
    """Label a logarithmic axis with several ordinary numbers, however narrow its range."""
    low, high = axis.get_data_interval()
    locator = MaxNLocator(4, integer=True) if high < 8 * low else LogLocator(subs=(1, 3) if high < 300 * low else (1,))
    axis.set(major_locator=locator, major_formatter=EngFormatter(unit), minor_formatter=NullFormatter())


def pixels(order: Ints, rows: int) -> sp.csr_array:
    """A row for each pixel, which averages a run of the rows in this order."""
    n = len(order)
    pixel = np.arange(n) * min(n, PIXELS) // n
    return sp.csr_array((1 / np.bincount(pixel)[pixel], (pixel, order)), (pixel[-1] + 1, rows))


def picture_of(subject: Intake | Factorization, average: sp.csr_array) -> Floats:
    """A matrix in its own unit, or an approximation."""
    if isinstance(subject, Intake):
        image = average @ subject.matrix @ average.T
        return as_array(image)
    strips = np.array_split(np.arange(average.shape[0]), 1 + subject.n * average.shape[0] // 2**24)
    return np.hstack([average @ (subject @ average[strip].T) for strip in strips])


def show_matrices(axes: Any, images: dict[str, Floats], n: int) -> None:
    """Images on one colour scale, which a heavy diagonal does not wash out."""
    first = next(iter(images.values()))
    sizes = abs(first[~np.eye(len(first), dtype=bool)])
    sizes = sizes[sizes > 0]
    limit = float(np.quantile(sizes, 0.97)) if len(sizes) else float(abs(first).max()) or 1
    for ax, (title, image) in zip(axes, images.items(), strict=True):
        ax.imshow(
            image / limit, cmap="RdBu_r", vmin=-1, vmax=1, extent=(0, n, n, 0), interpolation="nearest", aspect="auto"
        )
        ax.set_title(title)
        ax.spines[:].set_visible(True)


def plot_factorization(name: str, factors: Factorization, intake: Intake) -> None:
    from mmfcli.rotations.ordering import tree_order

    levels = np.arange(factors.levels + 1)
    marker = "o" if factors.levels <= 40 else None
    average = pixels(tree_order(factors), factors.n)
    with drawn(name, 9, 8) as figure:
        (error, size), images = figure.subplots(2, 2, height_ratios=(2, 3))
        error.plot(levels, np.append(0, factors.level_errors), marker=marker, markersize=4, label="MMF")
        error.axhline(factors.diagonal_error, color="grey", linestyle="--", label="the diagonal alone")
        error.set(xlabel="level", ylabel="relative error")
        error.legend(frameon=False)
        size.semilogy(levels, [factors.n, *(level.active for level in factors.per_level)], marker=marker, markersize=4)
        size.set(xlabel="level", ylabel="active rows")
        plain_ticks(size.yaxis)
        for ax in (error, size):
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        both = {"The matrix, in the tree's order": picture_of(intake, average)}
        both["Its approximation"] = np.ldexp(picture_of(factors, average), -intake.exponent)
        show_matrices(images, both, factors.n)


def plot_coherence(name: str, found: "Coherence") -> None:
    sweep = len(found.sweep) > 1
    with drawn(name, 9 if sweep else 5.5, 4) as figure:
        axes = figure.subplots(1, 1 + sweep, squeeze=False)[0]
        if sweep:
            least, median, greatest = np.quantile(list(found.sweep.values()), [0, 0.5, 1], axis=1)
            axes[0].fill_between(list(found.sweep), least, greatest, alpha=0.25, label="all trials")
            axes[0].plot(list(found.sweep), median, "o-", label="median")
            axes[0].set(xlabel="sampled columns", ylabel="estimated γ", ylim=(0, None))
            axes[0].legend(frameon=False)
        n = len(found.leverage)
        places = np.unique(np.geomspace(1, n, 500).astype(int))
        axes[-1].semilogx(places, np.sort(found.leverage)[::-1][places - 1])
        axes[-1].axhline(found.rank / n, color="grey", linestyle="--", label="an even spread")
        axes[-1].set(xlabel="rows, by falling leverage", ylabel="leverage", ylim=(0, None))
        axes[-1].legend(frameon=False)
        figure.suptitle(f"γ = {found.gamma:.3g} at rank {found.rank} ({found.status})")


def plot_contest(name: str, contest: "Comparison") -> None:
    methods = list(dict.fromkeys(row.method for row in contest.results))
    with drawn(name, 10, 4.2) as figure:
        by_rank, by_bytes = figure.subplots(1, 2, sharey=True)
        for number, method in enumerate(methods):
            rows = [row for row in contest.results if row.method == method]
            errors = np.maximum([(row.relative_error, *row.error_spread) for row in rows], 1e-16)
            reference = method in ("best-rank", "diagonal")
            look = {"color": "grey" if reference else f"C{number}", "marker": "o", "markersize": 4}
            look |= {"linestyle": {"best-rank": "--", "diagonal": ":"}.get(method, "-")}
            shown = [row.relative_error > 0 for row in rows]  # an exact result has no place on a log scale
            for ax, x in ((by_rank, [row.rank for row in rows]), (by_bytes, [row.stored_bytes for row in rows])):
                if method == "diagonal" and any(shown):
                    ax.axhline(errors[0, 0], label=method, **(look | {"marker": ""}))
                elif any(shown) and (ax is by_bytes or method != "mmf-equal-bytes"):
                    ax.loglog(np.array(x)[shown], errors[shown, 0], label=method, **look)
                    ax.fill_between(np.array(x)[shown], *errors[shown, 1:].T, color=look["color"], alpha=0.15)
        by_rank.set(
            xlabel="rank, or core size", ylabel="relative error", xticks=sorted({row.rank for row in contest.results})
        )
        by_rank.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        by_bytes.set(xlabel="stored bytes")
        plain_ticks(by_bytes.xaxis, "B")
        figure.legend(*by_bytes.get_legend_handles_labels(), loc="outside right center", frameon=False)


def plot_clustering(name: str, found: "Clustering", subject: Intake | Factorization, nodes: Any) -> None:
    from matplotlib.collections import LineCollection

    from mmfcli.clustering.linkage import shown_runs

    linkage, leaves = found.linkage, len(nodes)
    order, places, sizes = shown_runs(linkage, ~found.isolated | found.isolated.all())
    n = len(order)
    middles, heights, in_order = places + sizes / 2, np.append(np.zeros(leaves), linkage[:, 2]), found.labels[order]
    merges = np.flatnonzero(sizes[leaves:] > n / PIXELS)  # anything thinner than a pixel would be a blur
    children = linkage[merges, :2].astype(int)
    first, second = np.where(sizes[children] > 0, children, children[:, ::-1]).T  # isolated nodes get no branch
    top = heights[leaves + merges]
    title = f"{len(np.unique(in_order)):,} clusters, modularity {found.modularity:.3f}"
    if n < leaves:
        title += f"; {leaves - n:,} isolated nodes left out"
    lines = np.array(
        [
            (heights[first], middles[first]),
            (top, middles[first]),
            (top, middles[second]),
            (heights[second], middles[second]),
        ]
    )
    starts, ends = in_order[places[leaves + merges]], in_order[places[leaves + merges] + sizes[leaves + merges] - 1]
    colours = [f"C{start % 10}" if start == end else "black" for start, end in zip(starts, ends, strict=True)]
    with drawn(name, 10.5, 7) as figure:
        tree, matrix = figure.subplots(1, 2, width_ratios=(1, 2), sharey=True)
        show_matrices(
            [matrix],
            {title: picture_of(subject, pixels(order, leaves))},
            n,
        )
        tree.add_collection(
            LineCollection(list(lines.transpose(2, 0, 1)), colors=colours, linewidths=1 if n <= PIXELS else 0.6)
        )
        tree.set(xlim=(1.02 * heights[-1] or 1, lines[:, 0].min(initial=heights[-1])), xlabel="halvings")
        tree.spines["left"].set_visible(False)
        tree.tick_params(left=False, labelleft=False)
        bounds = np.flatnonzero(np.diff(in_order, prepend=-1, append=-1))
        for low, high in pairwise(bounds.tolist()):
            if high - low > n / PIXELS:
                matrix.plot(
                    [low, high, high, low, low],
                    [low, low, high, high, low],
                    color=f"C{in_order[low] % 10}",
                    linewidth=1.2,
                )
        if n <= 60:
            names = [printable(node)[:24] for node in nodes[order].tolist()]
            matrix.set_yticks(np.arange(n) + 0.5, names, fontsize=8, parse_math=False)
            matrix.tick_params(labelleft=True)
