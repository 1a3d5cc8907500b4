"""Growing the support of one rotation, row by row, on small dense copies of A and G = A Aᵀ."""

from math import sqrt

import numpy as np

from mmfcli.engine.arrays import Floats, Ints
from mmfcli.engine.compiled import kernel
from mmfcli.engine.in_place import as_reflector
from mmfcli.engine.pair_angle import best_angle, half_angle

# A pivot is taken if its fresh cost is within this factor of the lowest remembered one.
SLACK = 1.2
# A row joins a support only if it saves this share of the cost: each one costs room and fill-in.
WORTHWHILE = 0.003


@kernel
def wavelet_cost(a: Floats, g: Floats, rows: Ints, v: Floats, size: int) -> tuple[float, float]:
    """`vᵀGv − s²`, which is half of what retiring the unit vector v discards, and `s = vᵀAv`."""
    energy, s = 0.0, 0.0
    for p in range(size):
        for q in range(size):
            energy += v[p] * v[q] * g[rows[p], rows[q]]
            s += v[p] * v[q] * a[rows[p], rows[q]]
    return energy - s * s, s


@kernel
def polish(a: Floats, g: Floats, rows: Ints, v: Floats, size: int, s: float, steps: int, work: Floats) -> None:
    """Move v towards the lowest eigenvector of (A − s)² on these rows, by inverse iteration.

    This never raises the cost, since the cost of v is the least `‖(A − s) v‖²` over all s.
    """
    ridge = 1e-300
    for p in range(size):
        ridge += 1e-15 * (g[rows[p], rows[p]] + s * s)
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
        norm = 1 / sqrt(norm)
        for p in range(size):
            v[p] *= norm


@kernel
def grow_support(
    a: Floats, g: Floats, live: int, pivot: int, rows: Ints, v: Floats, lines: Floats, work: Floats
) -> tuple[float, int]:
    """Find a cheap wavelet v on at most `len(rows)` of the first `live` rows. Return its cost and size.

    The wavelet so far acts as one row, and its best partner joins. `lines[0]` and `lines[1]` hold the
    diagonal and the rows' energies; the other lines and `work` are scratch.
    """
    diagonal, energy, av, gv, costs = lines[0], lines[1], lines[2], lines[3], lines[4]
    rows[0], v[0], size = pivot, 1.0, 1
    cost, s = energy[pivot], diagonal[pivot]
    while size < len(rows) and size < live:
        for j in range(live):
            av[j] = gv[j] = 0.0
        for p in range(size):
            i, share = rows[p], v[p]
            for j in range(live):
                av[j] += share * a[i, j]
                gv[j] += share * g[i, j]
        for j in range(live):
            square, product = av[j] * av[j], gv[j] - av[j] * (s + diagonal[j])
            angle = best_angle(s - diagonal[j], av[j], cost - square, energy[j] - square, product, 0)
            costs[j], av[j], gv[j] = angle
        for p in range(size):
            costs[rows[p]] = np.inf
        j = 0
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
            polish(a, g, rows, v, size, s, 1, work)
            cost, s = wavelet_cost(a, g, rows, v, size)
    return cost, size


@kernel
def settle(a: Floats, g: Floats, rows: Ints, v: Floats, size: int, rounds: int, work: Floats) -> float:
    """Alternate between s and v until the cost stops falling, and return it.

    A second start, from s = 0, finds the null vector of rows that depend on each other.
    """
    best, trial = np.inf, work[len(work) - 1]
    for p in range(size):
        trial[p] = v[p]
    cost, s = wavelet_cost(a, g, rows, v, size)
    for start in range(2):
        for _ in range(rounds):
            before = cost
            polish(a, g, rows, trial, size, s, 3, work)
            cost, s = wavelet_cost(a, g, rows, trial, size)
            if before - cost <= abs(cost) * 1e-2 / rounds**2 or (start and cost > best):
                break
        if cost < best:
            best = cost
            for p in range(size):
                v[p] = trial[p]
        cost, s = np.inf, 0.0
    return best


@kernel
def next_wavelet(
    a: Floats, g: Floats, live: int, pivot: int, known: Floats, rounds: int,
    rows: Ints, v: Floats, lines: Floats, work: Floats,
) -> tuple[float, int]:  # fmt: skip
    """Grow a wavelet from `pivot` or, if that is negative, from the row that promises the least cost.

    `known` remembers each row's last cost, or is negative before there is one.
    """
    for i in range(live):
        lines[0, i], lines[1, i] = a[i, i], g[i, i] - a[i, i] ** 2
    for i in range(live if pivot < 0 else 0):
        if known[i] < 0:  # half a support is enough for a first impression
            known[i] = max(0.0, grow_support(a, g, live, i, rows[: max(2, len(rows) // 2)], v, lines, work)[0])
    size, chosen, cost = 0, -1, np.inf
    for _ in range(live):
        cheapest = 0
        for i in range(live):
            cheapest = i if known[i] < known[cheapest] else cheapest
        if chosen >= 0 and (pivot >= 0 or cost <= SLACK * known[cheapest]):
            break
        chosen = pivot if pivot >= 0 else cheapest
        cost, size = grow_support(a, g, live, chosen, rows, v, lines, work)
        known[chosen] = cost = max(cost, 0.0)
    cost = max(0.0, settle(a, g, rows, v, size, rounds, work))
    as_reflector(rows, v, size)
    known[chosen] = known[rows[0]]  # the pivot takes over from the row that is about to retire
    return cost, size
