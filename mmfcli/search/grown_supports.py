"""The search for a level of k-point rotations with grown supports, which may overlap in order."""

import numpy as np

from mmfcli.active.interface import Quota, Searchable, Step
from mmfcli.active.sequential import retire_row
from mmfcli.rotations.groups import Groups
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each
from mmfcli.search._support_growth import next_wavelet, scratch
from mmfcli.search.neighbourhoods import neighbourhoods


def grow_supports(
    active: Searchable, quota: Quota, order: int, width: int, shuffle: np.random.Generator | None = None
) -> Step:
    """Retire rows one by one within neighbourhoods of `width` rows, then keep the cheapest of all.

    Each neighbourhood offers more than its share, so that there is a choice.
    """
    n = len(active.diagonal)
    groups = neighbourhoods(active, width, shuffle)
    share = min(1.0, 0.05 + 1.25 * quota.most / n)
    draws = shuffle.random(n) if shuffle else np.full(n, -1.0)
    tables = np.empty((n, order), Index), np.empty((n, order - 1)), np.zeros(n, Index), np.full(n, np.inf)

    def offer(numbered: tuple[int, Groups]) -> None:
        first, batch = numbered
        bounds = groups.bounds[first : first + len(batch) + 1]
        retire_within(*active.blocks(batch), groups.members, bounds, share, draws, *tables)

    each(offer, groups.batches())
    rows, values, sizes, costs = tables
    chosen = np.sort(quota.cheapest(costs, len(groups) // 4))
    return Step(Rotations.of_rows(rows[chosen], values[chosen], sizes[chosen]), rows[chosen, 0])


@compiled
def retire_within(
    inner: Floats, gram: Floats, members: Ints, bounds: Ints, share: float, draws: Floats,
    support: Ints, values: Floats, sizes: Ints, costs: Floats,
) -> None:  # fmt: skip
    """Fill each group's lines of the tables. A rotation needs those before it, so costs never fall."""
    order, width = support.shape[1], inner.shape[1]
    rows, v, lines, work = scratch(order, width)
    known, names = np.empty(width), np.empty(width, np.uint32)
    for group in range(len(inner)):
        a, g, live, ceiling = inner[group], gram[group], bounds[group + 1] - bounds[group], 0.0
        for i in range(live):
            names[i], known[i] = members[bounds[group] + i], -1.0
        for at in range(bounds[group], bounds[group] + int(np.ceil(share * live))):
            pivot = int(draws[at] * live) if draws[at] >= 0 else -1
            cost, size = next_wavelet(a, g, live, pivot, known, False, rows, v, lines, work)
            retire_row(a, g, live, rows, v, size, lines[2])
            for p in range(size):
                support[at, p] = names[rows[p]]
            for p in range(1, size):
                values[at, p - 1] = v[p]
            ceiling = max(ceiling, 2 * cost)
            sizes[at], costs[at] = size, ceiling
            live -= 1
            names[rows[0]], known[rows[0]] = names[live], known[live]
