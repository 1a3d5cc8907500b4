"""A tree of merges as a SciPy linkage matrix, and walking one without recursion."""

import re
from typing import NamedTuple

import numpy as np

from mmfcli.clustering.cuts import add_up
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.runtime.arrays import Flags, Floats, Ids, Ints, offsets
from mmfcli.runtime.jit import compiled


class Dendrogram(NamedTuple):
    """The leaves from left to right, and for each node of the tree, where its run of them starts and its length."""

    leaves: Ints
    starts: Ints
    sizes: Ints


def linkage_of(tree: MergeTree) -> Floats:
    """A merge's height is the number of halvings that take the nodes to the clusters it leaves.

    All isolated nodes together count as one, so that they do not flatten the rest of the tree.
    """
    n = len(tree.degrees)
    children, _, sizes = add_up(tree.pairs, tree.weights, np.ones(n))
    volumes = add_up(tree.pairs, tree.weights, tree.degrees).volumes
    joins_linked = volumes[children].min(axis=1) > 0
    steps = np.where(joins_linked, 1, 1 / max(1, int((~joins_linked).sum())))
    before = 1 + np.cumsum(steps[::-1])[::-1]
    heights = np.log2(before[:1] / np.append(before[1:], 1)[: n - 1])
    return np.column_stack([np.sort(children), heights, sizes[n:]])


def dendrogram(linkage: Floats, isolated: Flags) -> Dendrogram:
    """Without the isolated nodes, unless there are no others."""
    shown = ~isolated | isolated.all()
    sizes = np.append(np.ones(len(shown)), linkage[:, 3]).astype(np.int64)
    starts = first_places(linkage[:, :2].astype(np.int64), sizes)
    leaves = np.argsort(starts[: len(shown)])
    shown_before = offsets(shown[leaves])
    return Dendrogram(leaves[shown[leaves]], shown_before[starts], shown_before[starts + sizes] - shown_before[starts])


@compiled
def first_places(children: Ints, sizes: Ints) -> Ints:
    """Where each node's run of leaves starts."""
    places = np.zeros(len(sizes), np.int64)
    for m in range(len(children) - 1, -1, -1):
        place = places[len(children) + 1 + m]
        places[children[m, 0]] = place
        places[children[m, 1]] = place + sizes[children[m, 0]]
    return places


def newick(linkage: Floats, nodes: Ids) -> str:
    n = len(nodes)
    children = linkage[:, :2].astype(np.int64)
    heights = np.append(np.zeros(n), linkage[:, 2])
    parent_heights = heights.copy()
    parent_heights[children] = linkage[:, 2:3]
    endings = [f":{length:.6g}" for length in (parent_heights - heights).tolist()[:-1]] + [";\n"]
    names = [_quoted(str(node)) if nodes.dtype == object else str(node) for node in nodes.tolist()]
    pairs = children.tolist()
    words = []
    pending: list[int | str] = [2 * n - 2]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            words.append(item)
        elif item < n:
            words.append(names[item] + endings[item])
        else:
            first, second = pairs[item - n]
            words.append("(")
            pending += [")" + endings[item], second, ",", first]
    return "".join(words)


def _quoted(name: str) -> str:
    """In quotes, if Newick would read it as anything but itself."""
    return name if re.fullmatch(r"[A-Za-z0-9.\-]+", name) else "'" + name.replace("'", "''") + "'"
