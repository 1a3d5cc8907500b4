"""Growing the support of one rotation, row by row, on dense copies of A and G = A Aᵀ.

Throughout, only the first `live` rows count, and the wavelet is `v[:size]` on `rows[:size]`.
`lines[0]` and `lines[1]` hold the diagonal and the rows' energies; the other lines and `work` are scratch.
"""

from math import sqrt

import numpy as np

from mmfcli.active.sequential import as_reflector
from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.search.pair_angle import best_angle, half_angle

# A pivot is taken if its fresh cost is within this factor of the lowest remembered one.
SLACK = 1.2
# A row joins a support only if it saves more than rounding.
WORTHWHILE = 1e-6


@compiled
def wavelet_cost(a: Floats, g: Floats, rows: Ints, v: Floats, size: Int) -> tuple[float, float]:
    """`vᵀGv − s²`, which is half of what retiring the unit vector v discards, and `s = vᵀAv`."""
    energy, s = 0.0, 0.0
    for p in range(size):
        for q in range(size):
            energy += v[p] * v[q] * g[rows[p], rows[q]]
            s += v[p] * v[q] * a[rows[p], rows[q]]
    return max(0.0, energy - s * s), s


@compiled
def polish(a: Floats, g: Floats, rows: Ints, v: Floats, size: Int, s: float, steps: Int, work: Floats) -> None:
    """Move v towards the lowest eigenvector of (A − s)² on these rows, by inverse iteration.

    This never raises the cost, since the cost of v is the least `‖(A − s) v‖²` over all s. Where G is
    nothing but rounding it may be indefinite, and if the iteration then breaks down, v stays as it was.
    """
    ridge = 1e-150
    before = work[len(work) - 1]
    for p in range(size):
        ridge += 1e-15 * (abs(g[rows[p], rows[p]]) + s * s)
        before[p] = v[p]
    for p in range(size):  # a Cholesky factor, with the reciprocals of its diagonal
        for q in range(p + 1):
            value = g[rows[p], rows[q]] - 2 * s * a[rows[p], rows[q]]
            for t in range(q):
                value -= work[p, t] * work[q, t]
            work[p, q] = value * work[q, q] if q < p else 1 / sqrt(max(value + s * s + ridge, ridge))
    for _ in range(steps):
        for p in range(size):
            value = v[p] * ridge
            for t in range(p):
                value -= work[p, t] * v[t]
            v[p] = value * work[p, p]
        norm = 0.0
        for p in range(size - 1, -1, -1):
            value = v[p]
            for t in range(p + 1, size):
                value -= work[t, p] * v[t]
            v[p] = value * work[p, p]
            norm += v[p] * v[p]
        if not 1e-300 < norm < np.inf:
            for p in range(size):
                v[p] = before[p]
            return
        norm = 1 / sqrt(norm)
        for p in range(size):
            v[p] *= norm


@compiled
def settle(a: Floats, g: Floats, rows: Ints, v: Floats, size: Int, rounds: Int, work: Floats) -> float:
    """Alternate between s and v until the cost stops falling, and return it."""
    cost, s = wavelet_cost(a, g, rows, v, size)
    for _ in range(rounds):
        before = cost
        polish(a, g, rows, v, size, s, np.int64(3), work)
        cost, s = wavelet_cost(a, g, rows, v, size)
        if before - cost <= cost * 1e-2 / rounds**2:
            break
    return cost


@compiled
def grow_support(
    a: Floats,
    g: Floats,
    live: int,
    rows: Ints,
    v: Floats,
    size: Int,
    most: int,
    banned: int,
    lines: Floats,
    work: Floats,
) -> tuple[float, int]:
    """Add rows but `banned`, up to `most`, each the wavelet's best partner. Return the cost and the size."""
    diagonal, energy, av, gv, costs = lines[0], lines[1], lines[2], lines[3], lines[4]
    cost, s = wavelet_cost(a, g, rows, v, size)
    while size < min(most, live):
        for j in range(live):
            av[j] = gv[j] = 0.0
        for p in range(size):
            i, share = rows[p], v[p]
            for j in range(live):
                av[j] += share * a[i, j]
                gv[j] += share * g[i, j]
        for j in range(live):
            square, product = av[j] * av[j], gv[j] - av[j] * (s + diagonal[j])
            costs[j], av[j], gv[j] = best_angle(s - diagonal[j], av[j], cost - square, energy[j] - square, product, 0)
        for p in range(size):
            costs[rows[p]] = np.inf
        costs[banned], j = np.inf, 0
        for other in range(live):
            j = other if costs[other] < costs[j] else j
        if not costs[j] < (1 - WORTHWHILE) * cost:
            break
        c, t = half_angle(av[j], gv[j])
        for p in range(size):
            v[p] *= c
        rows[size], v[size] = j, t
        size += 1
        cost, s = wavelet_cost(a, g, rows, v, size)
        if size > 2:
            polish(a, g, rows, v, size, s, np.int64(1), work)
            cost, s = wavelet_cost(a, g, rows, v, size)
    return cost, size


@compiled
def exchange_rows(
    a: Floats, g: Floats, live: int, rows: Ints, v: Floats, size: Int, lines: Floats, work: Floats
) -> float:
    """Swap rows of the support for others while that lowers the cost, and return it."""
    cost, other_rows, other_v = settle(a, g, rows, v, size, np.int64(6), work), rows.copy(), v.copy()
    place = failures = 0
    while failures < size and size > 2:
        place, failures = (place + 1) % size, failures + 1
        if v[place] ** 2 > 0.9:
            continue
        for p in range(size - 1):
            other_rows[p], other_v[p] = rows[p + (p >= place)], v[p + (p >= place)] / sqrt(1 - v[place] ** 2)
        settle(a, g, other_rows, other_v, size - 1, np.int64(1), work)
        if grow_support(a, g, live, other_rows, other_v, size - 1, size, rows[place], lines, work)[1] == size:
            other = settle(a, g, other_rows, other_v, size, np.int64(6), work)
            if other < 0.99 * cost:
                cost, failures = other, 0
                for p in range(size):
                    rows[p], v[p] = other_rows[p], other_v[p]
    return cost


@compiled
def dependent_rows(g: Floats, live: int, rows: Ints, factor: Floats) -> int:
    """If the rank is below both `len(rows)` and `live`, list that many rows and one more; else return 0.

    Such rows have a null vector, which is free to retire, and which greedy growth can miss. Pivoted
    Cholesky picks them well conditioned.
    """
    left, largest = factor[len(rows)], 0.0
    for j in range(live):
        left[j], largest = g[j, j], max(largest, g[j, j])
    for size in range(min(len(rows), live)):
        i = 0
        for j in range(live):
            i = j if left[j] > left[i] else i
        rows[size] = i
        if left[i] <= 1e-14 * largest:
            return size + 1
        scale = 1 / sqrt(left[i])
        for j in range(live):
            factor[size, j] = g[i, j] * scale
        for t in range(size):
            share = factor[t, i] * scale
            for j in range(live):
                factor[size, j] -= share * factor[t, j]
        for j in range(live):
            left[j] -= factor[size, j] ** 2
        left[i] = -np.inf
    return 0


@compiled
def next_wavelet(
    a: Floats, g: Floats, live: int, pivot: int, known: Floats, thorough: bool,
    rows: Ints, v: Floats, lines: Floats, work: Floats,
) -> tuple[float, int]:  # fmt: skip
    """Grow a wavelet from `pivot` or, if that is negative, from the row that promises the least cost.

    `known` remembers each row's last cost, or is negative where that must be found. Returns the cost
    and the size, and leaves the wavelet's reflector in v.
    """
    order, one = len(rows), np.int64(1)
    size = dependent_rows(g, live, rows, lines)
    if size:
        for p in range(size):
            v[p] = p == size - 1
        polish(a, g, rows, v, size, 0.0, np.int64(4), work)
        cost = wavelet_cost(a, g, rows, v, size)[0]
        as_reflector(rows, v, size)
        return cost, size
    for i in range(live):
        lines[0, i], lines[1, i] = a[i, i], g[i, i] - a[i, i] ** 2
    for i in range(live if pivot < 0 else 0):
        if known[i] < 0:
            rows[0], v[0] = i, 1.0
            known[i], size = grow_support(
                a, g, live, rows, v, one, order if thorough else order // 2 + 1, i, lines, work
            )
            if thorough:
                known[i] = exchange_rows(a, g, live, rows, v, size, lines, work)
    chosen, cost = -1, np.inf
    for _ in range(live):
        cheapest = 0
        for i in range(live):
            cheapest = i if known[i] < known[cheapest] else cheapest
        if chosen >= 0 and (pivot >= 0 or cost <= SLACK * known[cheapest]):
            break
        chosen = pivot if pivot >= 0 else cheapest
        rows[0], v[0] = chosen, 1.0
        cost, size = grow_support(a, g, live, rows, v, one, order, chosen, lines, work)
        known[chosen] = cost = exchange_rows(a, g, live, rows, v, size, lines, work) if thorough else cost
    cost = settle(a, g, rows, v, size, 200 if thorough else 6, work)
    as_reflector(rows, v, size)
    known[chosen] = known[rows[0]]  # the pivot takes over from the row that is about to retire
    return cost, size


@compiled
def scratch(order: int, width: int) -> tuple[Ints, Floats, Floats, Floats]:
    """`rows`, `v`, `lines` and `work` for supports of this order among this many rows."""
    lines = np.empty((max(5, order + 1), width))
    return np.empty(order, np.int64), np.empty(order), lines, np.empty((order + 1, order))
