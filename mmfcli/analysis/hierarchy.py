"""A tree of merges as a SciPy linkage matrix, and walking one without recursion."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.analysis.cuts import add_up
from mmfcli.engine.arrays import Floats, Ints
from mmfcli.engine.compiled import kernel
from mmfcli.engine.smooth import Tree


def linkage_of(tree: Tree) -> Floats:
    """A merge's height is the number of halvings that take the n nodes to the clusters it leaves."""
    n = len(tree.degrees)
    children, _, sizes = add_up(tree.pairs, tree.weights, np.ones(n))
    return np.column_stack([np.sort(children), np.log2(n / np.arange(n - 1, 0, -1)), sizes[n:]])


def node_sizes(linkage: Floats) -> Ints:
    return np.append(np.ones(len(linkage) + 1), linkage[:, 3]).astype(np.int64)


@kernel
def first_places(children: Ints, sizes: Ints) -> Ints:
    """Where each node's run of leaves starts in the dendrogram."""
    places = np.zeros(len(sizes), np.int64)
    for m in range(len(children) - 1, -1, -1):
        place = places[len(children) + 1 + m]
        places[children[m, 0]], places[children[m, 1]] = place, place + sizes[children[m, 0]]
    return places


def leaf_places(linkage: Floats) -> Ints:
    return first_places(linkage[:, :2].astype(np.int64), node_sizes(linkage))


def newick(linkage: Floats, nodes: NDArray[Any]) -> str:
    """Names that Newick would read as anything but themselves are quoted."""
    n = len(nodes)
    children, heights = linkage[:, :2].astype(np.int64), np.append(np.zeros(n), linkage[:, 2])
    above = heights.copy()
    above[children] = linkage[:, 2:3]
    lengths = [f":{length:.6g}" for length in (above - heights).tolist()[:-1]] + [";\n"]
    names = [str(node) for node in nodes.tolist()]
    if nodes.dtype == object:
        names = [
            name if re.fullmatch(r"[A-Za-z0-9.\-]+", name) else "'" + name.replace("'", "''") + "'" for name in names
        ]
    pairs, words = children.tolist(), []
    pending: list[int | str] = [2 * n - 2]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            words.append(item)
        elif item < n:
            words.append(names[item] + lengths[item])
        else:
            words.append("(")
            pending += ")" + lengths[item], pairs[item - n][1], ",", pairs[item - n][0]
    return "".join(words)
