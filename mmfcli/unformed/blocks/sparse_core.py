"""A sparse core, in the manner of samplets (Harbrecht and Multerer 2022).

At each node, every direction becomes a row. The strongest rise to the parent. The others *settle*:
they stay in the core, but are not rotated again, and have large entries only with the settled rows of nearby nodes.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numba.typed import List

from mmfcli.matrices.kernels.point_tree import gap
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Int, Ints, strips
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.threads import each
from mmfcli.unformed.blocks.block import Block, Retirement, Survey, rotations_to
from mmfcli.unformed.blocks.cloud import Cloud, entries
from mmfcli.unformed.blocks.core import PEAK_OVER_STORED, Entries, symmetric_of
from mmfcli.unformed.blocks.skeletons import interpolate

# The figures here are measured by the benchmark `points`.
# A node's halves are searched too if one of its own entries is above this share of the least that is kept.
FADED = 0.3
# An entry takes at most this many bytes in the file.
ENTRY_BYTES = 12
# The least entry is chosen from every node near the root, and from about this many of any other level.
SAMPLED_NODES = 24
# Squares are binned by all but this many of their bits.
UNBINNED_BITS = 49
BINS = 2047 << (52 - UNBINNED_BITS)
# Entries are collected for this many nodes at a time.
BATCH = 16


class Tier(NamedTuple):
    """A node's block with its directions as rows, the settled first."""

    block: Block
    turn: Floats  # from the rows that its halves sent up
    settled: int


class Forest(NamedTuple):
    """The tiers of the nodes from `roots` up to `stop`. The first `roots` of them have no parent."""

    tiers: list[Tier]
    roots: int
    stop: int


@compiled
def settle(
    first: int, last: int, surveys: list[Survey], rising: int, skeleton_price: float, most_points: int
) -> tuple[list[Retirement], list[Tier]]:
    """The rotations of these blocks, with what rises from each; and their tiers."""
    outcomes = List()
    tiers = List()
    for b in range(first, last):
        survey = surveys[b]
        block = survey.block
        size = len(block.rows)
        rotations, turn, rows, _ = rotations_to(survey.directions.copy(), size, np.bool_(False), block.rows)
        inner = turn @ block.inner @ turn.T
        weights = turn @ block.weights
        settled = max(size - rising, 0)
        tiers.append(Tier(Block(block.node, rows, inner, block.skeleton, weights), turn, settled))
        pivots, weights, missed = interpolate(survey.outer_gram, weights[settled:], skeleton_price, most_points)
        risen = Block(block.node, rows[settled:], inner[settled:, settled:].copy(), block.skeleton[pivots], weights)
        outcomes.append(Retirement(risen, rotations, rows[:0], np.empty(0), missed))
    return outcomes, tiers


def large_entries(
    cloud: Cloud, forest: Forest, places: Ints, allowance: float, most: float
) -> tuple[sp.csr_array, float]:
    """About `most` pairs of entries, or enough to drop about `allowance`; and the squared norm dropped.

    Row i of the kernel goes to row `places[i]`.
    """
    least = _least_entry(cloud, forest, allowance, most)
    nodes = np.arange(forest.roots, forest.stop)
    found = each(lambda batch: above(cloud, forest, nodes[batch], places, least, least), strips(len(nodes), BATCH))
    parts, dropped = zip(*found, strict=True)
    return symmetric_of(parts, int(places.max()) + 1), sum(dropped)


def _least_entry(cloud: Cloud, forest: Forest, allowance: float, most: float) -> float:
    """From a histogram of the squares in some nodes' rows, by their leading bits."""
    places = np.zeros(cloud.n, np.int32)

    def tally(width: int) -> Floats:
        stride = 1 + width // SAMPLED_NODES
        nodes = np.arange(width + stride // 2, 2 * width, stride)
        squares = np.square(above(cloud, forest, nodes, places, 0.0, np.inf)[0].values)
        bins = squares.view(np.int64) >> UNBINNED_BITS
        return np.array([np.bincount(bins, weights, BINS) for weights in (None, 2 * squares)]) * (width / len(nodes))

    widths = [1 << level for level in range(forest.roots.bit_length() - 1, forest.stop.bit_length() - 1)]
    counts, squared_norms = np.sum(each(tally, widths), axis=0)
    entries_from = np.cumsum(counts[::-1])[::-1]
    is_dropped = (np.cumsum(squared_norms) <= allowance) | (entries_from > most)
    first_kept = min(max(int(is_dropped.sum()), 1), BINS - 1)
    memory.require(PEAK_OVER_STORED * ENTRY_BYTES * entries_from[first_kept], "the core", "allow a larger error")
    return float(np.int64(first_kept << UNBINNED_BITS).view(np.float64)) ** 0.5


@compiled
def above(
    cloud: Cloud, forest: Forest, nodes: Ints, places: Ints, least: float, notable: float
) -> tuple[Entries, float]:
    """Of these nodes' settled rows: the entries on the diagonal or above `least`, and the others' squared norm."""
    parts = List()
    room = 0
    for node in nodes:
        for other, values in settled_entries(cloud, forest, node, FADED * notable):
            parts.append((node, other, values))
            room += values.size
    rows, columns = np.empty((2, room), np.int32)
    kept = np.empty(room)
    count = 0
    dropped = 0.0
    for node, other, values in parts:
        own_rows = tier_of(forest, node).block.rows
        other_rows = tier_of(forest, other).block.rows
        for i in range(len(values)):
            for j in range(i if other == node else 0, values.shape[1]):
                if abs(values[i, j]) > least or own_rows[i] == other_rows[j]:
                    rows[count] = places[own_rows[i]]
                    columns[count] = places[other_rows[j]]
                    kept[count] = values[i, j]
                    count += 1
                else:
                    dropped += 2 * values[i, j] ** 2
    return Entries(rows[:count].copy(), columns[:count].copy(), kept[:count].copy()), dropped


@inline
def tier_of(forest: Forest, node: Int) -> Tier:
    return forest.tiers[node - forest.roots]


@compiled
def settled_entries(cloud: Cloud, forest: Forest, node: Int, notable: float) -> list[tuple[int, Floats]]:
    """Between a node's settled rows and those of itself, its ancestors, and any earlier node that may matter."""
    own = tier_of(forest, node)
    found = List()
    found.append((node, own.block.inner[: own.settled, : own.settled].copy()))
    if not own.settled:
        return found
    ancestor = node
    rising = own.block.inner[: own.settled, own.settled :].copy()  # with the rows that the ancestor sends up
    waiting = [root for root in range(forest.roots, 2 * forest.roots) if not is_within(node, root)]
    while waiting or ancestor >= 2 * forest.roots:
        is_sibling = len(waiting) == 0
        other = ancestor ^ 1 if is_sibling else waiting.pop()
        if other > node and not is_sibling:
            continue
        tier = tier_of(forest, other)
        weights = tier.block.weights if is_sibling else tier.block.weights[: tier.settled]
        across = entries(cloud, own.block.skeleton, tier.block.skeleton) @ weights.T
        values = own.block.weights[: own.settled] @ across
        if is_sibling:  # the parent's rows mix those that both halves send up
            parent = tier_of(forest, ancestor // 2)
            beside = values[:, tier.settled :].copy()
            both = np.hstack((beside, rising)) if other < ancestor else np.hstack((rising, beside))
            ancestor //= 2
            found.append((ancestor, both @ parent.turn[: parent.settled].T))
            rising = both @ parent.turn[parent.settled :].T
            values = values[:, : tier.settled].copy()
        if other < node:
            found.append((other, values))
            if gap(cloud.tree, node, other) <= 0 or not tier.settled or np.abs(values).max() > notable:
                waiting.append(2 * other)
                waiting.append(2 * other + 1)
    return found


@inline
def is_within(node: Int, ancestor: Int) -> bool:
    while node > ancestor:
        node >>= 1
    return node == ancestor
