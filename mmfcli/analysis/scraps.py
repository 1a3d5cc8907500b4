"""Keeping tiny components and dangling scraps from taking the place of clusters."""

from collections.abc import Callable

import numpy as np

from mmfcli.analysis import cuts
from mmfcli.engine.arrays import Flags, Floats, Ints
from mmfcli.engine.smooth import Tree

# A part with less than this share of the mean cluster's volume is a scrap.
SCRAP = 0.1


def around_scraps(
    components: Ints, degrees: Floats, count: int, search: Callable[[Flags, int], tuple[Ints, Floats]]
) -> tuple[Ints, int]:
    """Cluster all but the tiny components, and return the labels and the number of nodes in those.

    They go to the largest cluster, which they change least. But where the rest splits into clusters that
    are no communities, as a clique does, the largest of them are the better choice. `search` gives the
    labels of the nodes kept, and each cluster's modularity.
    """
    volumes = np.bincount(components, degrees)
    tiny = volumes <= SCRAP * degrees.sum() / count
    if (~tiny[components]).sum() < count or volumes[tiny].sum() > degrees.sum() / 2:
        tiny[:] = False
    kept = ~tiny[components]
    labels, gains = search(kept, count)
    spare = np.flatnonzero(tiny & (volumes > 0))
    promoted = spare[np.argsort(-volumes[spare], kind="stable")][: min(count - 1, int((gains <= 0).sum()))]
    if len(promoted):
        labels, _ = search(kept, count - len(promoted))
    by_component = np.full(len(volumes), np.bincount(labels).argmax())
    by_component[promoted], tiny[promoted] = np.arange(count - len(promoted), count), False
    everyone = by_component[components]
    everyone[kept] = labels
    return everyone, int(tiny[components].sum())


def inside_components(tree: Tree) -> Flags:
    """Merges up to the last one that an edge supports."""
    return np.cumsum(tree.weights[::-1] > 0)[::-1] > 0


def pruned(tree: Tree, kept: Flags) -> Tree:
    """The tree over some whole components. Those are joined in a chain, in place of the merges above them."""
    inside = inside_components(tree) & kept[tree.pairs[:, 0]]
    roots = np.setdiff1d(np.flatnonzero(kept), tree.pairs[inside, 0])
    pairs = np.concatenate([tree.pairs[inside], np.column_stack([roots[:-1], roots[1:]])])
    renamed = (np.cumsum(kept) - 1).astype(tree.pairs.dtype)
    return Tree(renamed[pairs], np.pad(tree.weights[inside], (0, len(roots) - 1)), tree.degrees[kept])


def has_clinging_scraps(labels: Ints, tree: Tree) -> bool:
    """Whether a scrap went with a sibling of several clusters. The tree cannot tell which its edges reach."""
    first, second = labels[tree.pairs.T]
    volumes = np.bincount(labels, tree.degrees) / (tree.degrees.sum() or 1)
    spanning = cuts.subtree_figures(tree)[2][len(labels) :] > volumes[first] + 1e-12
    return bool((spanning & (first == second) & (tree.weights > 0)).any())
