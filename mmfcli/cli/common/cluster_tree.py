"""The top of a clustering's tree, for a terminal."""

import numpy as np
from rich.text import Text
from rich.tree import Tree

from mmfcli.clustering.linkage import dendrogram
from mmfcli.clustering.result import Clustering

# At most this many branches are shown, and one with less than this share of the nodes is not opened.
MOST_BRANCHES = 12
SMALLEST_OPENED = 0.02


def top_of_tree(found: Clustering) -> Tree:
    """Open the largest branches that hold several clusters, up to a screenful. Isolated nodes are left out."""
    n = len(found.labels)
    leaves, starts, sizes = dendrogram(found.outline, found.isolated)
    closed: dict[int, Tree] = {}

    def branch(node: int) -> Tree:
        labels = np.unique(found.labels[leaves[starts[node] : starts[node] + sizes[node]]])
        if len(labels) > 1:
            closed[node] = Tree(Text(f"{sizes[node]:,} nodes in {len(labels):,} clusters", "dim"))
            return closed[node]
        words = f"cluster {labels[0]}: size {sizes[node]:,}"
        if np.isfinite(conductance := found.conductances[labels[0]]):
            words += f", conductance {conductance:.3f}"
        return Tree(Text(words))

    def children(node: int) -> list[int]:
        """Of the first node down from this one that has shown leaves on both sides."""
        pair = found.outline[node - n, :2].astype(int)
        while not sizes[pair].all():
            pair = found.outline[pair[sizes[pair].argmax()] - n, :2].astype(int)
        return pair.tolist()

    root = branch(2 * n - 2)
    for _ in range(MOST_BRANCHES - 1):
        largest = max(closed, key=lambda node: int(sizes[node]), default=None)
        if largest is None or sizes[largest] <= SMALLEST_OPENED * len(leaves):
            break
        parent = closed.pop(largest)
        parent.children += [branch(child) for child in children(largest)]
    return root
