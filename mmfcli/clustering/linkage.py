"""A tree of merges as a SciPy linkage matrix, and walking one without recursion."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.clustering.cuts import add_up
from mmfcli.coarsening.haar import MergeTree
from mmfcli.runtime.arrays import Flags, Floats, Ints, offsets
from mmfcli.runtime.jit import compiled


def linkage_of(tree: MergeTree) -> Floats:
    """A merge's height is the number of halvings that take the nodes to the clusters it leaves.

    All isolated nodes together count as one, so that they do not flatten the rest of the tree.
    """
    n = len(tree.degrees)
    children, _, sizes = add_up(tree.pairs, tree.weights, np.ones(n))
    volumes = add_up(tree.pairs, tree.weights, tree.degrees)[2]
    joins_linked = volumes[children].min(axis=1) > 0
    steps = np.where(joins_linked, 1, 1 / max(1, int((~joins_linked).sum())))
    before = 1 + np.cumsum(steps[::-1])[::-1]
    heights = np.log2(before[:1] / np.append(before[1:], 1)[: n - 1])
    return np.column_stack([np.sort(children), heights, sizes[n:]])


def node_sizes(linkage: Floats) -> Ints:
    return np.append(np.ones(len(linkage) + 1), linkage[:, 3]).astype(np.int64)


@compiled
def first_places(children: Ints, sizes: Ints) -> Ints:
    """Where each node's run of leaves starts in the dendrogram."""
    places = np.zeros(len(sizes), np.int64)
    for m in range(len(children) - 1, -1, -1):
        place = places[len(children) + 1 + m]
        places[children[m, 0]], places[children[m, 1]] = place, place + sizes[children[m, 0]]
    return places


def leaf_places(linkage: Floats) -> Ints:
    return first_places(linkage[:, :2].astype(np.int64), node_sizes(linkage))


def shown_runs(linkage: Floats, shown: Flags) -> tuple[Ints, Ints, Ints]:
    """With only the leaves that are `shown`: their order, and the start and the length of each node's run of them."""
    places = leaf_places(linkage)
    order = np.argsort(places[: len(shown)])
    before = offsets(shown[order])
    return order[shown[order]], before[places], before[places + node_sizes(linkage)] - before[places]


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
