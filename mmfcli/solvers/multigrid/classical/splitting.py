"""The Ruge-Stüben splitting: choosing the next grid's rows, so that every other row is strongly tied to one.

The *candidate* v is a vector that relaxation hardly changes. Two rows' *tie* is `−a_ij v_i v_j`.
"""

from typing import NamedTuple

import numpy as np

from mmfcli.runtime.arrays import TINY, Flags, Floats, Index, Int, Ints
from mmfcli.runtime.jit import compiled, subroutine
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split
from mmfcli.solvers.algebra.sparse import Sparse

# The figures here are measured by the benchmark `solve`.
# A row depends on another if their tie is this share of its strongest, or the second if the system has several fields.
STRONG = 0.3
STRONG_AMONG_FIELDS = 0.5
# It depends on none if its ties add up to less than this share of its diagonal: relaxation alone then deals with it.
LEAST_TIED = 0.1

UNDECIDED, COARSE, FINE = 0, 1, 2


class Dependence(NamedTuple):
    """The rows that each row depends on, with their ties, and the rows that depend on it.

    `lumped` is `a_ii v_i²` less the row's other ties.
    """

    strong: SparseRows
    dependents: Ints  # row i's are at `strong.begin[i] : dependents_end[i]`
    dependents_end: Ints
    lumped: Floats


def dependence_in(a: Sparse, candidate: Floats, fields: Ints) -> Dependence:
    """Only rows of the same field depend on each other."""
    bars = np.empty(a.n)
    share = STRONG_AMONG_FIELDS if fields.any() else STRONG
    split(find_bars, a.matrix.indptr, a.rows, candidate, fields, share, bars)
    strong = SparseRows.empty(a.n, a.matrix.nnz)
    dependence = Dependence(strong, np.empty(a.matrix.nnz, Index), np.empty(a.n, Index), np.empty(a.n))
    split(list_strong_ties, a.matrix.indptr, a.rows, candidate, fields, bars, dependence)
    return dependence


@subroutine
def tie_of(a: SparseRows, p: Int, i: Int, candidate: Floats, fields: Ints) -> float:
    j = a.indices[p]
    return -a.data[p] * candidate[i] * candidate[j] * (fields[i] == fields[j])


@compiled
def find_bars(
    first: int, last: int, a: SparseRows, candidate: Floats, fields: Ints, share: float, bars: Floats
) -> None:
    """Fill in the tie from which each row depends on another."""
    for i in range(np.uint64(first), np.uint64(last)):
        strongest = total = diagonal = 0.0
        for p in range(a.begin[i], a.end[i]):
            tie = tie_of(a, p, i, candidate, fields)
            diagonal -= tie if a.indices[p] == i else 0.0
            total += max(tie, 0.0)
            strongest = max(strongest, tie)
        bars[i] = max(share * strongest, TINY) if total > LEAST_TIED * diagonal > 0 else np.inf


@compiled
def list_strong_ties(
    first: int, last: int, a: SparseRows, candidate: Floats, fields: Ints, bars: Floats, dependence: Dependence
) -> None:
    """Every entry is written to both lists, and kept where it belongs, which spares mispredicted branches."""
    strong, dependents, dependents_end, lumped = dependence
    for i in range(np.uint64(first), np.uint64(last)):
        strong_at = dependents_at = np.uint64(a.begin[i])
        weak_total = 0.0
        for p in range(a.begin[i], a.end[i]):
            j = a.indices[p]
            tie = tie_of(a, p, i, candidate, fields)
            strong.indices[strong_at] = dependents[dependents_at] = j
            strong.data[strong_at] = tie
            strong_at += np.uint64(tie >= bars[i])
            dependents_at += np.uint64(tie >= bars[j])
            weak_total += 0.0 if tie >= bars[i] else tie
        strong.begin[i] = a.begin[i]
        strong.end[i] = strong_at
        dependents_end[i] = dependents_at
        lumped[i] = -weak_total


@compiled
def coarse_rows(dependence: Dependence) -> Flags:
    """Take the row that is most in demand, make its dependents fine, and so on.

    A row's demand counts its dependents, and those that are fine twice. The undecided rows of each demand wait in a
    ring of `links`, whose head is at n plus the demand.
    """
    (begin, end, indices, _), dependents, dependents_end, _ = dependence
    n = len(begin)
    demands = np.empty(n, np.int32)
    highest = 0
    for i in range(n):
        demands[i] = dependents_end[i] - begin[i]
        highest = max(highest, 2 * int(demands[i]))
    links = np.empty((n + highest + 1, 2), np.uint32)
    for i in range(len(links)):
        links[i, 0] = links[i, 1] = i
    states = np.empty(n, np.uint8)
    for i in range(n):
        states[i] = UNDECIDED if end[i] > begin[i] else FINE
        if states[i] == UNDECIDED:
            _join(links, i, n + demands[i])

    top = highest
    while top > 0:
        i = links[n + top, 1]
        if i >= n:
            top -= 1
            continue
        states[i] = COARSE
        _leave(links, i)
        for j in dependents[begin[i] : dependents_end[i]]:
            if states[j] != UNDECIDED:
                continue
            states[j] = FINE
            _leave(links, j)
            for p in range(begin[j], end[j]):
                k = indices[p]
                if states[k] == UNDECIDED and demands[k] < highest:
                    demands[k] += 1
                    _leave(links, k)
                    _join(links, k, n + demands[k])
                    top = max(top, int(demands[k]))
    return states == COARSE


@subroutine
def _leave(links: Ints, i: Int) -> None:
    before, after = links[i, 0], links[i, 1]
    links[before, 1] = after
    links[after, 0] = before


@subroutine
def _join(links: Ints, i: Int, head: Int) -> None:
    """At the back of the ring."""
    before = links[head, 0]
    links[i, 0] = before
    links[i, 1] = head
    links[before, 1] = i
    links[head, 0] = i
