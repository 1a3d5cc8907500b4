"""Keeping scraps, which are tiny components and dangling ends, from taking the place of clusters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmfcli.clustering import cuts
from mmfcli.clustering.cuts import Criterion, Weights
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.runtime.arrays import Flags, Floats, Ints

# A part with less than this share of the mean cluster's volume, and of its nodes, is a scrap. Benchmark: labelled.
SCRAP = 0.1
# A cut is far sharper than another if its normalized cut is this many times smaller.
FAR_SHARPER = 10
# Normalized cuts and volumes that differ by less than this are equal.
ROUNDING = 1e-12


class Cut(NamedTuple):
    tree: MergeTree
    labels: Ints
    criterion: Criterion


class Partition(NamedTuple):
    labels: Ints
    unattached: int = 0  # the nodes in components that are scraps


def balanced(count: int) -> Criterion:
    """The criterion for a given number of clusters."""
    return Criterion(cuts.BALANCED_POWER, SCRAP / count, fixed_count=True)


def are_scraps(labels: Ints, degrees: Floats, count: int) -> Flags:
    """For each part, whether it is a scrap beside `count` clusters. Isolated nodes do not count."""
    linked = degrees > 0
    is_light = np.bincount(labels, degrees) <= SCRAP * degrees.sum() / count
    return is_light & (np.bincount(labels, linked) <= SCRAP * linked.sum() / count)


def far_sharper_cut(labels: Ints, trees: list[MergeTree], weights_of: Callable[[Ints], Weights]) -> Cut | None:
    """The least normalized cut of these trees, if it has no scrap and is far sharper than `labels`.

    Balance decides among cuts of similar sharpness. It is no reason to cut through one part of a graph
    while another is all but loose.
    """
    count = int(labels.max()) + 1
    degrees = trees[0].degrees
    lightest = np.sort(degrees[degrees > 0])
    least_volume = lightest[: int(SCRAP * len(lightest) / count) + 1].sum() / (degrees.sum() or 1)
    criterion = Criterion(power=1.0, scrap=least_volume, fixed_count=True)

    def normalized_cut(labels: Ints) -> float:
        inner, volumes = weights_of(labels)
        return float(np.sum(1 - inner[volumes > 0] / volumes[volumes > 0])) + ROUNDING

    rivals = [Cut(tree, cuts.best_cut_into(tree, count, criterion), criterion) for tree in trees]
    rivals = [rival for rival in rivals if not are_scraps(rival.labels, degrees, count).any()]
    sharpest = min(rivals, key=lambda rival: normalized_cut(rival.labels), default=None)
    if sharpest and FAR_SHARPER * normalized_cut(sharpest.labels) < normalized_cut(labels):
        return sharpest
    return None


def around_scraps(
    components: Ints, degrees: Floats, count: int, search: Callable[[Flags, int], tuple[Ints, Weights]]
) -> Partition:
    """Cluster all but the components that are scraps. `search` divides the nodes kept into so many clusters.

    The scraps go to the largest cluster, which they change least. But where the rest splits into clusters that
    are no communities, as a clique does, the largest of them are the better choice.
    """
    volumes = np.bincount(components, degrees)
    is_scrap = are_scraps(components, degrees, count)
    if (~is_scrap[components]).sum() < count or volumes[is_scrap].sum() > degrees.sum() / 2:
        is_scrap[:] = False
    kept = ~is_scrap[components]
    labels, weights = search(kept, count)

    spare = np.flatnonzero(is_scrap & (volumes > 0))
    no_communities = int((weights.modularities <= 0).sum())
    promoted = spare[np.argsort(-volumes[spare], kind="stable")][: min(count - 1, no_communities)]
    if len(promoted):
        labels, _ = search(kept, count - len(promoted))
        is_scrap[promoted] = False

    by_component = np.full(len(volumes), np.bincount(labels).argmax())
    by_component[promoted] = np.arange(count - len(promoted), count)
    everyone = by_component[components]
    everyone[kept] = labels
    return Partition(everyone, int(is_scrap[components].sum()))


def inside_components(tree: MergeTree) -> Flags:
    """Merges up to the last one that an edge supports."""
    return np.cumsum(tree.weights[::-1] > 0)[::-1] > 0


def pruned(tree: MergeTree, kept: Flags) -> MergeTree:
    """The tree over some of the components. Those are joined in a chain, in place of the merges above them."""
    inside = inside_components(tree) & kept[tree.pairs[:, 0]]
    roots = np.setdiff1d(np.flatnonzero(kept), tree.pairs[inside, 0])
    pairs = np.concatenate([tree.pairs[inside], np.column_stack([roots[:-1], roots[1:]])])
    renamed = (np.cumsum(kept) - 1).astype(tree.pairs.dtype)
    return MergeTree(renamed[pairs], np.pad(tree.weights[inside], (0, len(roots) - 1)), tree.degrees[kept])


def has_clinging_scraps(labels: Ints, tree: MergeTree) -> bool:
    """Whether a scrap went with a sibling of several clusters. The tree cannot tell which its edges reach."""
    first, second = labels[tree.pairs.T]
    volumes = cuts.weights_in_tree(tree, labels).volumes
    spanning = cuts.subtrees_of(tree).volumes[len(labels) :] > volumes[first] + ROUNDING
    return bool((spanning & (first == second) & (tree.weights > 0)).any())
