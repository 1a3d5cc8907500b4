"""The next coarser space of a multigrid cycle, by smoothed pairwise aggregation."""

from math import sqrt
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.active.interface import keep_largest
from mmfcli.active.sparse import SparseActive
from mmfcli.coarsening.matching import WEAKEST_ENTRY, Coarsening, Ties, clear_ties
from mmfcli.runtime.arrays import TINY, Floats, Ints, compacted
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sparse_rows import SparseRows, sparse_product
from mmfcli.runtime.threads import split
from mmfcli.search.interface import Quota

# The figures here are all measured by the benchmark `solve`.
# Rounds of matching from one grid to the next.
MATCHING_ROUNDS = 4
# An entry of I − D^-½ A D^-½ is a strong connection if it is this share of the row's largest, and at least the
# second figure. One that ties rows with opposite signs must reach the third: most come from the discretization.
STRONG = 0.3
LEAST_STRONG = 0.03
LEAST_OPPOSITE = 0.26
DAMPING = 4 / 3
# A P may have this many times the entries of A, and take this many times as many multiplications to form.
MOST_FILL = 1.5
MOST_WORK = 10
# The candidate's entries count as at least this share of its largest.
LEAST_CANDIDATE = 1e-8


class Coarser(NamedTuple):
    """The prolongation P, the product A P, and the candidate in the coarse basis."""

    up: sp.csr_array
    image: sp.csr_array
    candidate: Floats


class Aggregates(NamedTuple):
    """Each row's aggregate, and its entry in that aggregate's unit vector; zero for a row that is in none."""

    labels: Ints
    shares: Floats
    masses: Floats  # of each aggregate


def prolongation(a: sp.csr_array, scale: Floats, candidate: Floats) -> Coarser | None:
    """The space that holds `candidate`, a vector that relaxation hardly changes; None if no rows are tied.

    `scale` is D^-½. In a graph without locality, smoothing would fill in the next grid, and is left out.
    """
    n = len(scale)
    mass = np.divide(np.maximum(abs(candidate), LEAST_CANDIDATE), scale, out=np.ones(n), where=scale > 0)
    scale = np.where(candidate < 0, -scale, scale)
    strong = SparseRows.empty(n, a.nnz + 1)
    split(strong_connections, a.indptr, SparseRows.of(a), scale, strong)
    aggregates = pairwise_aggregates(strong, mass)
    if not len(aggregates.masses):
        return None
    shape = (n, len(aggregates.masses))
    smoothed = sp.csr_array(jacobi_smoothed(strong, aggregates, mass, scale), shape)
    if np.diff(a.indptr).astype(np.int64) @ np.diff(smoothed.indptr) <= MOST_WORK * a.nnz:
        image = sparse_product(a, smoothed)
        if image.nnz <= MOST_FILL * a.nnz:
            return Coarser(smoothed, image, aggregates.masses)
    one_a_row = np.arange(n + 1, dtype=np.int32)
    tentative = sp.csr_array((scale * aggregates.shares, aggregates.labels.astype(np.int32), one_a_row), shape)
    return Coarser(tentative, sparse_product(a, tentative), aggregates.masses)


class _Aggregation(Coarsening):
    """A tie's strength is the two rows' correlation in I − N."""

    def find_ties(self, ties: Ties) -> None:
        split(most_correlated, self.operator.work, self.operator.rows, self.operator.diagonal, ties)


def pairwise_aggregates(strong: SparseRows, mass: Floats) -> Aggregates:
    """Match rows along strong connections, then the pairs, and so on."""
    n = len(mass)
    coarsening = _Aggregation(SparseActive(np.zeros(n), strong), mass.copy())
    labels: Ints = np.arange(n)
    shares = mass
    for _ in range(MATCHING_ROUNDS):
        rows = coarsening.operator.size
        merges = coarsening.merges_of(coarsening.match(Quota(rows // 2, rows // 2 + 1)))
        if not len(merges.pairs):
            break
        retiring, staying = merges.pairs.T
        targets = np.arange(rows)
        targets[retiring] = staying
        signs = np.ones(rows)
        signs[retiring[merges.entries < 0]] = -1
        shares = shares * signs[labels]
        labels = compacted(targets)[labels]
        coarsening.merge(merges)
    merged = coarsening.sizes > 1  # relaxation alone deals with a row that has no ties
    shares = shares * merged[labels] / coarsening.mass[labels]
    return Aggregates(np.maximum(np.cumsum(merged) - 1, 0)[labels], shares, coarsening.mass[merged])


@compiled
def strong_connections(first: int, last: int, a: SparseRows, scale: Floats, strong: SparseRows) -> None:
    """Copy the strong entries of `I − S A S` off its diagonal."""
    begin, end, indices, data = a
    new_begin, new_end, new_indices, new_data = strong
    if first == last:
        return
    at = np.uint64(begin[first])
    for i in range(first, last):
        largest = 0.0
        for p in range(begin[i], end[i]):
            largest = max(largest, abs(data[p] * scale[indices[p]]) if indices[p] != i else 0.0)
        bar = max(LEAST_STRONG, STRONG * largest * abs(scale[i]))
        new_begin[i] = at
        for p in range(begin[i], end[i]):
            entry = -data[p] * scale[indices[p]] * scale[i]
            if ((entry >= bar) | (-entry >= max(bar, LEAST_OPPOSITE))) & (indices[p] != i):
                new_indices[at] = indices[p]
                new_data[at] = entry
                at += np.uint64(1)
        new_end[i] = at


@compiled
def most_correlated(first: int, last: int, rows: SparseRows, diagonal: Floats, ties: Ties) -> None:
    """Fill in the ties."""
    begin, end, indices, data = rows
    partners, strengths = ties
    for i in range(first, last):
        clear_ties(partners, strengths, i)
        weakest = 0.0
        for p in range(begin[i], end[i]):
            j = indices[p]
            strength = max(abs(data[p]), WEAKEST_ENTRY) / sqrt(abs((1 - diagonal[i]) * (1 - diagonal[j])))
            if strength > weakest:
                weakest = keep_largest(partners, strengths, i, j, strength)


@compiled
def jacobi_smoothed(
    strong: SparseRows, aggregates: Aggregates, mass: Floats, scale: Floats
) -> tuple[Floats, Ints, Ints]:
    """One damped Jacobi step on the aggregates' unit vectors, over the strong connections only, as CSR arrays."""
    begin, end, indices, data = strong
    labels, shares, _ = aggregates
    n = len(labels)
    capacity = n
    for i in range(n):
        capacity += end[i] - begin[i]
    indptr = np.zeros(n + 1, np.int32)
    new_indices = np.empty(capacity, np.int32)
    new_data = np.empty(capacity)
    slots = np.full(n, -1, np.int32)  # where the latest entry of each aggregate is
    at = 0
    for i in range(n):
        start = at
        pull = 0.0
        for p in range(begin[i], end[i]):
            pull += abs(data[p]) * mass[indices[p]] / mass[i]
        own = min(1.0, pull)  # weak ties go to the diagonal, which keeps the candidate in the range
        step = DAMPING / (own + pull + TINY)
        if shares[i] != 0:
            slots[labels[i]] = at
            new_indices[at] = labels[i]
            new_data[at] = scale[i] * shares[i] * (1 - step * own)
            at += 1
        for p in range(begin[i], end[i]):
            j = indices[p]
            if shares[j] == 0:
                continue
            if slots[labels[j]] < start:
                slots[labels[j]] = at
                new_indices[at] = labels[j]
                new_data[at] = 0.0
                at += 1
            new_data[slots[labels[j]]] += scale[i] * step * data[p] * shares[j]
        indptr[i + 1] = at
    return new_data[:at], new_indices[:at], indptr
