"""Sorting integers more quickly than a general sort can."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mmfcli.runtime.arrays import Index, Ints, offsets
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each, threads_worth

# Sorting takes as long as reading this many entries a key.
SORTING_COST = 2
# The bounds between the buckets come from a sample of about this many keys a bucket.
SAMPLED_KEYS = 100


def sorted_keys(pieces: Sequence[Ints]) -> Ints:
    """The keys of all the pieces. The workers deal them into buckets of about equal size, and each sorts one."""
    total = sum(map(len, pieces))
    count = threads_worth(SORTING_COST * total)
    if count == 1:
        keys = np.concatenate(pieces)
        keys.sort()
        return keys
    if len(pieces) == 1:
        pieces = np.array_split(pieces[0], count)
    spacing = 1 + total // (count * SAMPLED_KEYS)
    sample = np.sort(np.concatenate([piece[::spacing] for piece in pieces]))
    splitters = sample[np.arange(1, count) * len(sample) // count]
    buckets, sizes = zip(*each(lambda piece: _buckets_of(piece, splitters), pieces), strict=True)
    starts = offsets(np.transpose(sizes).ravel())  # by bucket, and within one by piece
    cursors = starts[:-1].reshape(count, len(pieces)).T.copy()
    keys = np.empty_like(pieces[0], shape=total)
    each(lambda at: _deal_keys(pieces[at], buckets[at], cursors[at].copy(), keys), range(len(pieces)))
    each(lambda ends: keys[slice(*ends)].sort(), pairwise(starts[:: len(pieces)]))
    return keys


@compiled
def _buckets_of(keys: Ints, splitters: Ints) -> tuple[Ints, Ints]:
    """How many splitters each key has reached, and how many keys each bucket has."""
    buckets = np.zeros(len(keys), np.uint16)
    sizes = np.zeros(len(splitters) + 1, np.int64)
    sizes[0] = len(keys)
    for bucket in range(len(splitters)):
        beyond = 0
        for i in range(len(keys)):
            buckets[i] += keys[i] >= splitters[bucket]
            beyond += keys[i] >= splitters[bucket]
        sizes[bucket] -= beyond
        sizes[bucket + 1] = beyond
    return buckets, sizes


@compiled
def _deal_keys(keys: Ints, buckets: Ints, cursors: Ints, dealt: Ints) -> None:
    """A counting sort, given where each bucket starts."""
    for i in range(len(keys)):
        dealt[np.uint64(cursors[buckets[i]])] = keys[i]
        cursors[buckets[i]] += 1


def members(labels: Ints, count: int = 0) -> tuple[Ints, Ints]:
    """The indices sorted by label, and the offsets of each label's run, for `count` labels at least."""
    bounds = offsets(np.bincount(labels, minlength=count))
    indices = np.empty(len(labels), Index)
    _deal_keys(np.arange(len(labels), dtype=Index), labels.astype(Index, copy=False), bounds[:-1].copy(), indices)
    return indices, bounds
