"""The picture of a clustering: its dendrogram, beside the matrix in that order."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from mmfcli.clustering.communities import Clustering
from mmfcli.clustering.linkage import Dendrogram, dendrogram
from mmfcli.errors import printable
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.vectors import ids_or_numbers
from mmfcli.plots.canvas import PIXELS, drawing, image_of, show_images
from mmfcli.runtime.arrays import Floats, Ints

COLOURS = 10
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
        _draw_tree(tree, found.linkage, layout, labels)
        _outline_clusters(matrix, labels)
        if shown <= MOST_NAMES:
            nodes = ids_or_numbers(found.nodes, len(found.labels))[layout.leaves]
            names = [printable(node)[:NAME_LETTERS] for node in nodes.tolist()]
            matrix.set_yticks(np.arange(shown) + 0.5, names, fontsize=8, parse_math=False)
            matrix.tick_params(labelleft=True)
    return figure


def _draw_tree(ax: Axes, linkage: Floats, layout: Dendrogram, labels: Ints) -> None:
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
    colours = [_colour(start) if start == end else "black" for start, end in ends]
    ax.add_collection(LineCollection(list(lines), colors=colours, linewidths=1 if len(labels) <= PIXELS else 0.6))
    ax.set(xlim=(HEADROOM * heights[-1] or 1, lines[:, :, 0].min(initial=heights[-1])), xlabel="halvings")
    ax.spines["left"].set_visible(False)
    ax.tick_params(left=False, labelleft=False)


def _outline_clusters(ax: Axes, labels: Ints) -> None:
    bounds = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    for low, high in pairwise(bounds.tolist()):
        if high - low > len(labels) / PIXELS:
            ax.plot([low, high, high, low, low], [low, low, high, high, low], color=_colour(labels[low]), linewidth=1.2)


def _colour(label: int) -> str:
    return f"C{label % COLOURS}"
