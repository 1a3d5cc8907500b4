"""The picture of a clustering: its dendrogram, beside the matrix in that order."""

from itertools import cycle, pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from mmfcli.clustering.linkage import Dendrogram, dendrogram
from mmfcli.clustering.result import Clustering
from mmfcli.errors import printable
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.vectors import ids_or_numbers
from mmfcli.plots.canvas import PIXELS, drawing, image_of, show_images
from mmfcli.runtime.arrays import Floats, Ints

# Matplotlib's colours, but for its grey.
COLOURS = [f"C{number}" for number in range(10) if number != 7]
# Up to this many nodes are named, each by at most this many letters.
MOST_NAMES = 60
NAME_LETTERS = 24
# The tree's axis reaches this far past its root.
HEADROOM = 1.02


def draw_clustering(found: Clustering, subject: InMemory | Factorization) -> Figure:
    layout = dendrogram(found.linkage, found.isolated)
    labels = found.labels[layout.leaves]
    shown = len(labels)
    title = f"{len(np.unique(labels)):,} clusters, modularity {found.modularity:.3f}"
    if shown < len(found.labels):
        title += f"; {len(found.labels) - shown:,} isolated nodes left out"
    with drawing(10.5, 7) as figure:
        tree, matrix = figure.subplots(1, 2, width_ratios=(1, 2), sharey=True)
        show_images([matrix], {title: image_of(subject, layout.leaves)}, shown)
        colours = _colours_of(labels)
        _draw_tree(tree, found.linkage, layout, labels, colours)
        _outline_clusters(matrix, labels, colours)
        if shown <= MOST_NAMES:
            nodes = ids_or_numbers(found.nodes, len(found.labels))[layout.leaves]
            names = [printable(node)[:NAME_LETTERS] for node in nodes.tolist()]
            matrix.set_yticks(np.arange(shown) + 0.5, names, fontsize=8, parse_math=False)
            matrix.tick_params(labelleft=True)
    return figure


def _draw_tree(ax: Axes, linkage: Floats, layout: Dendrogram, labels: Ints, colours: dict[int, str]) -> None:
    n = len(linkage) + 1
    starts, sizes = layout.starts, layout.sizes
    middles = starts + sizes / 2
    heights = np.append(np.zeros(n), linkage[:, 2])
    merges = n + np.flatnonzero(sizes[n:] > len(labels) / PIXELS)  # anything thinner than a pixel would be a blur
    children = linkage[merges - n, :2].astype(int)
    first, second = np.where(sizes[children] > 0, children, children[:, ::-1]).T  # isolated nodes get no branch
    corners = [
        (heights[first], middles[first]),
        (heights[merges], middles[first]),
        (heights[merges], middles[second]),
        (heights[second], middles[second]),
    ]
    lines = np.array(corners).transpose(2, 0, 1)
    ends = zip(labels[starts[merges]], labels[starts[merges] + sizes[merges] - 1], strict=True)
    by_line = [colours.get(start, "grey") if start == end else "black" for start, end in ends]
    ax.add_collection(LineCollection(list(lines), colors=by_line, linewidths=1 if len(labels) <= PIXELS else 0.6))
    ax.set(xlim=(HEADROOM * heights[-1] or 1, lines[:, :, 0].min(initial=heights[-1])), xlabel="halvings")
    ax.spines["left"].set_visible(False)
    ax.tick_params(left=False, labelleft=False)


def _visible_runs(labels: Ints) -> list[tuple[int, int]]:
    """Where each cluster that is wider than a pixel starts and stops."""
    bounds = np.flatnonzero(np.diff(labels, prepend=-1, append=-1)).tolist()
    return [(low, high) for low, high in pairwise(bounds) if high - low > len(labels) / PIXELS]


def _colours_of(labels: Ints) -> dict[int, str]:
    """They go round in the picture's sequence, so that neighbours differ."""
    shown = dict.fromkeys(int(labels[low]) for low, _ in _visible_runs(labels))
    return dict(zip(shown, cycle(COLOURS)))


def _outline_clusters(ax: Axes, labels: Ints, colours: dict[int, str]) -> None:
    """Those that have the height for it are numbered, at the right."""
    runs = _visible_runs(labels)
    for low, high in runs:
        ax.plot([low, high, high, low, low], [low, low, high, high, low], color=colours[labels[low]], linewidth=1.2)
    numbered = [(low, high) for low, high in runs if high - low >= len(labels) / MOST_NAMES]
    numbers = ax.secondary_yaxis("right")
    numbers.set_yticks(
        [(low + high) / 2 for low, high in numbered], [str(labels[low]) for low, _ in numbered], fontsize=8
    )
    numbers.set_ylabel("cluster")
    for text, (low, _) in zip(numbers.get_yticklabels(), numbered, strict=True):
        text.set_color(colours[labels[low]])
