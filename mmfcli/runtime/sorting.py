"""Sorting integers more quickly than a general sort can."""

import numpy as np

from mmfcli.runtime.arrays import Index, Ints, offsets
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each, threads_worth

# Sorting takes as long as reading this many entries a key.
SORTING_COST = 2


def sort(keys: Ints) -> None:
    """In place, on the workers: halving at the median takes a tenth of the time of sorting."""
    parts = [keys]
    while 2 * len(parts) <= threads_worth(SORTING_COST * len(keys)):
        parts = [half for halves in each(_halve, parts) for half in halves]
    each(np.ndarray.sort, parts)


def _halve(keys: Ints) -> tuple[Ints, Ints]:
    middle = len(keys) // 2
    keys.partition(middle)
    return keys[:middle], keys[middle:]


def members(labels: Ints, count: int = 0) -> tuple[Ints, Ints]:
    """The indices sorted by label, and the offsets of each label's run, for `count` labels at least."""
    bounds = offsets(np.bincount(labels, minlength=count))
    return _deal(labels.astype(Index, copy=False), bounds[:-1].copy()), bounds


@compiled
def _deal(labels: Ints, cursors: Ints) -> Ints:
    """A counting sort, given where each label's run starts."""
    indices = np.empty(len(labels), np.uint32)
    for i in range(len(labels)):
        indices[np.uint64(cursors[labels[i]])] = i
        cursors[labels[i]] += 1
    return indices
