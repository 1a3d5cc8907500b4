"""Interpolating each fine row from a few coarse ones within two steps, by its ties.

A tie to another fine row is passed on to that row's *sources*, the coarse rows that it depends on most. If the two rows
have sources in common, only those get it.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Flags, Floats, Int, Ints
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split
from mmfcli.solvers.multigrid.classical.splitting import Dependence

# A row has at most this many sources. Benchmark: solve.
SOURCES = 4
# A weight below this share of its row's largest is dropped. Benchmark: solve.
LEAST_WEIGHT = 0.2


class Ties(NamedTuple):
    """`strong` and `lumped` are as in a `Dependence`."""

    strong: SparseRows
    lumped: Floats
    coarse: Flags
    sources: SparseRows


class Pulls(NamedTuple):
    """The ties that end at each coarse row, whether the row at hand depends on it directly, and those that have any."""

    sums: Floats
    is_direct: Flags
    listed: Ints


class Interpolation:
    """It holds the candidate, as far as that solves the fine rows' equations. `work` is for `split`."""

    def __init__(self, dependence: Dependence, coarse: Flags, candidate: Floats, work: Ints) -> None:
        sources = SparseRows.empty(len(coarse), len(coarse) * SOURCES)
        split(list_sources, work, dependence.strong, coarse, sources)
        self._ties = Ties(dependence.strong, dependence.lumped, coarse, sources)
        self._candidate = candidate
        self._work = work

    def of_width(self, width: int) -> sp.csr_array:
        """The prolongation with at most this many entries a row."""
        n = len(self._candidate)
        weights = SparseRows.empty(n, n * width)
        split(find_weights, self._work, self._ties, self._candidate, width, weights)
        packed = weights.without_gaps()
        numbers = np.cumsum(self._ties.coarse, dtype=np.int32) - 1
        indptr = np.append(0, packed.end).astype(np.int32)
        return sp.csr_array((packed.data, numbers.take(packed.indices), indptr), (n, numbers[-1] + 1))


@subroutine
def _keep_largest(rows: SparseRows, i: Int, width: int, column: Int, value: float) -> None:
    """Add an entry to row i, in place of its smallest if it has `width` already."""
    at: Int = rows.end[i]
    if at - rows.begin[i] < width:
        rows.end[i] += 1
    else:
        at = rows.begin[i]
        for p in range(rows.begin[i], rows.end[i]):
            at = p if rows.data[p] < rows.data[at] else at
        if value <= rows.data[at]:
            return
    rows.indices[at] = column
    rows.data[at] = value


@compiled
def list_sources(first: int, last: int, strong: SparseRows, coarse: Flags, sources: SparseRows) -> None:
    """Fill in each fine row's sources, with their ties."""
    at = np.uint32(first * SOURCES)
    for i in range(np.uint64(first), np.uint64(last)):
        sources.begin[i] = sources.end[i] = at
        if not coarse[i]:
            for p in range(strong.begin[i], strong.end[i]):
                if coarse[strong.indices[p]]:
                    _keep_largest(sources, i, SOURCES, strong.indices[p], strong.data[p])
        at = sources.end[i]


@compiled
def find_weights(first: int, last: int, ties: Ties, candidate: Floats, width: int, weights: SparseRows) -> None:
    """Fill in the weights, whose columns are still the coarse rows' places among all rows."""
    n = len(candidate)
    pulls = Pulls(np.zeros(n), np.zeros(n, np.bool_), np.empty(n + 1, np.uint32))
    at = np.uint32(first * width)
    for i in range(np.uint64(first), np.uint64(last)):
        weights.begin[i] = weights.end[i] = at
        if ties.coarse[i]:
            _keep_largest(weights, i, width, i, 1.0)
        else:
            count, diagonal = _gather_pulls(ties, i, pulls)
            total = _keep_strongest(pulls, count, i, width, weights)
            kept = 0.0
            for p in range(weights.begin[i], weights.end[i]):
                kept += weights.data[p]
            scale = total / max(diagonal, total) / kept * candidate[i]
            for p in range(weights.begin[i], weights.end[i]):
                weights.data[p] *= scale / candidate[weights.indices[p]]
        at = weights.end[i]


@subroutine
def _gather_pulls(ties: Ties, i: Int, pulls: Pulls) -> tuple[Int, float]:
    """Returns how many rows pull on row i, and what is left on its diagonal."""
    strong, lumped, coarse, sources = ties
    count = np.uint64(0)
    for p in range(strong.begin[i], strong.end[i]):
        j = strong.indices[p]
        pulls.sums[j] = strong.data[p] * coarse[j]
        pulls.is_direct[j] = coarse[j]
        pulls.listed[count] = j
        count += np.uint64(coarse[j])
    diagonal = float(lumped[i])
    for p in range(strong.begin[i], strong.end[i]):
        k = strong.indices[p]
        if coarse[k]:
            continue
        tie = strong.data[p]
        common = total = 0.0
        for q in range(sources.begin[k], sources.end[k]):
            common += sources.data[q] * pulls.is_direct[sources.indices[q]]
            total += sources.data[q]
        if common > 0:
            for q in range(sources.begin[k], sources.end[k]):
                j = sources.indices[q]
                pulls.sums[j] += tie / common * sources.data[q] * pulls.is_direct[j]
        else:
            share = tie / (total + tie)  # row i counts as one more source
            diagonal -= share * tie
            for q in range(sources.begin[k], sources.end[k]):
                j = sources.indices[q]
                pull = share * sources.data[q]
                pulls.listed[count] = j
                count += np.uint64((pulls.sums[j] == 0) & (pull > 0))
                pulls.sums[j] += pull
    return count, diagonal


@subroutine
def _keep_strongest(pulls: Pulls, count: Int, i: Int, width: int, weights: SparseRows) -> float:
    """Move them to row i, clear all, and return the sum of all."""
    total = largest = 0.0
    for j in pulls.listed[:count]:
        total += pulls.sums[j]
        largest = max(largest, pulls.sums[j])
    for j in pulls.listed[:count]:
        if pulls.sums[j] > LEAST_WEIGHT * largest:
            _keep_largest(weights, i, width, j, pulls.sums[j])
        pulls.sums[j] = 0.0
        pulls.is_direct[j] = False
    return total
