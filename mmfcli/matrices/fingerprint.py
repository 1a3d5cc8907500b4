"""One pass over a matrix that finds its size and whether it is symmetric, without transposing it.

Each triangle gets a hash of its entries' positions and leading bits, and a sum of their whole bit
patterns with random signs. Equal hashes, and sums that differ by a few units an entry, mean that the
triangles differ only in the last bits.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from mmfcli.runtime.arrays import Floats, Index, Int, Ints, Matrix
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.threads import split

LARGEST_FACTOR = 2**15


class Scan(NamedTuple):
    energy: float  # the squared Frobenius norm
    off_diagonal: float  # the part of it off the diagonal
    nonzeros: int
    symmetric: bool  # but for the last bits
    identical: bool  # in the last bits too
    fingerprint: int


def scan(a: Matrix) -> Scan:
    n = a.shape[0]
    energies = np.empty((2, n))
    if isinstance(a, np.ndarray):
        parts = split(scan_dense, (n, n // 4), a, a.view(np.uint64), energies)
    else:
        indptr = a.indptr.view(Index)
        parts = split(scan_sparse, indptr, indptr, a.indices.view(Index), a.data, a.data.view(np.uint64), energies)
    nonzeros, above, below, sum_above, sum_below = (sum(column) % 2**64 for column in zip(*parts, strict=True))
    drift = min((sum_above - sum_below) % 2**64, (sum_below - sum_above) % 2**64)
    symmetric = above == below and drift <= 4 * LARGEST_FACTOR * sqrt(nonzeros)
    with np.errstate(over="ignore"):
        off_diagonal, diagonal = energies.sum(axis=1).tolist()
    return Scan(off_diagonal + diagonal, off_diagonal, nonzeros, symmetric, symmetric and not drift, above + sum_above)


@inline
def digests(i: Int, j: Int, value: float, bits: np.uint64) -> tuple[np.uint64, np.uint64]:
    """An entry's hash, with the constants of SplitMix64, and its term of the sum."""
    z = (np.uint64(min(i, j)) << np.uint64(32) | np.uint64(max(i, j))) * np.uint64(0x9E3779B97F4A7C15)
    # The offset moves the steps of the leading bits away from round numbers such as 0.5.
    z = (z ^ z >> np.uint64(29)) + (bits + np.uint64(0x5A827999) >> np.uint64(32))
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    z, factor = z ^ z >> np.uint64(31), (z >> np.uint64(48) | np.uint64(1)) - np.uint64(LARGEST_FACTOR)
    return (z, factor * bits) if value != 0 else (np.uint64(0), np.uint64(0))


@compiled
def scan_dense(first: int, last: int, a: Floats, bits: Ints, energies: Floats) -> tuple[Int, ...]:
    nonzeros, totals = 0, np.zeros((3, 2), np.uint64)
    for i in range(first, last):
        energies[0, i] = 0.0
        for side, (start, stop) in enumerate(((0, i), (i, i + 1), (i + 1, len(a)))):
            values, patterns, energy = a[i, start:stop], bits[i, start:stop], 0.0
            hashes = terms = np.uint64(0)
            for p in range(len(values)):
                mixed, term = digests(i, start + p, values[p], patterns[p])
                hashes, terms, energy = hashes + mixed, terms + term, energy + values[p] ** 2
                nonzeros += values[p] != 0
            totals[side, 0], totals[side, 1] = totals[side, 0] + hashes, totals[side, 1] + terms
            energies[side % 2, i] = energy + (energies[0, i] if side == 2 else 0.0)
    below, own, above = totals[0], totals[1], totals[2]
    return nonzeros, above[0] + own[0], below[0] + own[0], above[1] + own[1], below[1] + own[1]


@compiled
def scan_sparse(
    first: int, last: int, indptr: Ints, indices: Ints, data: Floats, bits: Ints, energies: Floats
) -> tuple[Int, ...]:
    nonzeros, zero = 0, np.uint64(0)
    above = below = sum_above = sum_below = zero
    for i in range(first, last):
        energy = own = 0.0
        for p in range(indptr[i], indptr[i + 1]):
            j = np.int64(indices[p])
            mixed, term = digests(i, j, data[p], bits[p])
            energy, own = energy + (data[p] ** 2 if j != i else 0.0), own + (data[p] ** 2 if j == i else 0.0)
            nonzeros += data[p] != 0
            above, sum_above = above + (mixed if j >= i else zero), sum_above + (term if j >= i else zero)
            below, sum_below = below + (mixed if j <= i else zero), sum_below + (term if j <= i else zero)
        energies[0, i], energies[1, i] = energy, own
    return nonzeros, above, below, sum_above, sum_below
