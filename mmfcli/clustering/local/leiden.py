"""Communities of high modularity, by the Leiden method (Traag, Waltman and van Eck 2019).

On the way back from the coarsest graph the nodes of each finer one move again (Rotta and Noack 2011).
"""

from collections.abc import Callable

import numpy as np

from mmfcli.clustering.cuts import Criterion
from mmfcli.clustering.local.graph import NODES_AHEAD, ClusterGraph, Groups
from mmfcli.clustering.local.moves import moved
from mmfcli.runtime.arrays import TINY, Index, Ints, compacted
from mmfcli.runtime.jit import compiled, prefetch
from mmfcli.runtime.threads import split

# The figures here are measured by the benchmark `cluster`.
# Each cycle's resolution, over the one that is asked for. A higher one at first keeps communities from running
# together while they are still unclear, which later moves cannot undo.
CYCLES = (1.3, 1.0)
# Nodes stop moving when a round gains less modularity than this.
ENOUGH = 1e-3
# On the way back from any cycle but the last, only graphs of up to this many nodes are worth moves.
CHEAP_NODES = 5000


def leiden(graph: ClusterGraph, criterion: Criterion, rng: np.random.Generator, tell: Callable[[float], None]) -> Ints:
    """Each community is connected."""
    labels: Ints = np.arange(graph.n)
    for done, factor in enumerate(CYCLES):
        tell(done / len(CYCLES))
        raised = criterion._replace(resolution=factor * criterion.resolution)
        labels = _cycle(graph, labels, raised, rng, is_last=done == len(CYCLES) - 1)
    return connected_parts(graph, labels)


def _cycle(graph: ClusterGraph, labels: Ints, criterion: Criterion, rng: np.random.Generator, is_last: bool) -> Ints:
    """Move nodes, contract well-knit parts of the clusters, and move those, until no two join."""
    finer = []
    while True:
        labels = compacted(moved(graph, labels, criterion, rng, ENOUGH))
        parts = _parts_within(graph, labels, criterion)
        count = int(parts.max()) + 1
        if count == graph.n:
            break
        finer.append((graph, parts))
        graph = graph.contracted(parts)
        of_parts = np.empty(count, Index)
        of_parts[parts] = labels
        labels = of_parts
    while finer:
        graph, parts = finer.pop()
        labels = labels[parts]
        if is_last or graph.n <= CHEAP_NODES:
            labels = moved(graph, labels, criterion, rng, ENOUGH)
    return labels


def _parts_within(graph: ClusterGraph, labels: Ints, criterion: Criterion) -> Ints:
    groups = graph.grouped(labels)
    parts = np.arange(graph.n, dtype=Index)
    split(join_within, groups.work, graph, groups, criterion.resolution, parts)
    return compacted(parts)


@compiled
def join_within(first: int, last: int, graph: ClusterGraph, groups: Groups, resolution: float, parts: Ints) -> None:
    """In each of these clusters, let each node that is still alone join the part that gains most by it."""
    begin, end, indices, data, _, own_volumes = graph
    labels, members, bounds, _ = groups
    volumes = own_volumes.copy()
    is_alone = np.ones(len(labels), np.bool_)
    ties = np.zeros(len(labels))
    near = np.empty(len(labels) + 1, Index)
    for place in range(bounds[first], bounds[last]):
        node = members[place]
        if not is_alone[node]:
            continue
        ahead = begin[members[min(place + NODES_AHEAD, len(members) - 1)]]
        prefetch(indices, ahead)
        prefetch(data, ahead)
        found = 0
        for p in range(begin[node], end[node]):
            if labels[indices[p]] == labels[node]:
                other = parts[indices[p]]
                near[found] = other
                found += ties[other] == 0
                ties[other] += max(data[p], TINY)
        best = node
        best_gain = 0.0
        for other in near[:found]:
            gain = ties[other] - resolution * volumes[other] * own_volumes[node]
            ties[other] = 0.0
            if gain > best_gain:
                best = other
                best_gain = gain
        if best != node:
            parts[node] = best
            volumes[best] += own_volumes[node]
            is_alone[best] = False


@compiled
def connected_parts(graph: ClusterGraph, labels: Ints) -> Ints:
    """Labels from 0 for the components of each cluster."""
    begin, end, indices, _, _, _ = graph
    unreached = labels.astype(np.int32)  # −1 once a node is reached
    parts = np.empty(len(labels), np.int64)
    queue = np.empty(len(labels), Index)
    count = head = tail = 0
    for start in range(len(labels)):
        label = unreached[start]
        if label < 0:
            continue
        unreached[start] = -1
        queue[tail] = start
        tail += 1
        while head < tail:
            node = queue[head]
            head += 1
            parts[node] = count
            for p in range(begin[node], end[node]):
                if unreached[indices[p]] == label:
                    unreached[indices[p]] = -1
                    prefetch(indices, begin[indices[p]])
                    queue[tail] = indices[p]
                    tail += 1
        count += 1
    return parts
