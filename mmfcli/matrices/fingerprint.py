"""One pass over a square matrix that finds its size, a hash of it, and whether it is symmetric, without transposing it.

Each triangle gets a hash of its entries' positions and leading bits, and a sum of their full bit
patterns with random signs. Equal hashes, and sums that differ by a few units an entry, mean that the
triangles differ only in the last bits. Factor files hold the hash, so it must not change.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from mmfcli.runtime.arrays import Array, Floats, Int, Ints
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.runtime.threads import split, split_evenly

LARGEST_FACTOR = 2**15
# Sums that differ by more than this many standard deviations of one unit an entry differ in more than last bits.
DEVIATIONS = 4
# Hashing is vectorized, and takes this many entries in the time that a sparse loop reads one.
LANES = 4
# The parts of a row. The first two also index a row's squared norms.
BELOW, ON, ABOVE = range(3)


class Scan(NamedTuple):
    squared_norm: float
    off_diagonal: float  # the part of it off the diagonal
    nonzeros: int
    symmetric: bool  # but for the last bits
    identical: bool  # in the last bits too
    fingerprint: int


def scan(a: Array) -> Scan:
    n = a.shape[0]
    squares = np.empty((2, n))
    if isinstance(a, np.ndarray):
        parts = split_evenly(scan_dense, n, n // LANES, a, a.view(np.uint64), squares)
    else:
        parts = split(scan_sparse, a.indptr, SparseRows.of(a), a.data.view(np.uint64), squares)
    nonzeros, hash_above, hash_below, sum_above, sum_below = (sum(part) % 2**64 for part in zip(*parts, strict=True))
    drift = min((sum_above - sum_below) % 2**64, (sum_below - sum_above) % 2**64)
    symmetric = hash_above == hash_below and drift <= DEVIATIONS * LARGEST_FACTOR * sqrt(nonzeros)
    with np.errstate(over="ignore"):
        off_diagonal, diagonal = squares.sum(axis=1).tolist()
    identical = symmetric and drift == 0
    return Scan(off_diagonal + diagonal, off_diagonal, nonzeros, symmetric, identical, hash_above + sum_above)


@inline
def digests(i: Int, j: Int, value: float, bits: np.uint64) -> tuple[np.uint64, np.uint64]:
    """An entry's hash, with the constants of SplitMix64, and its term of the sum."""
    z = (np.uint64(min(i, j)) << np.uint64(32) | np.uint64(max(i, j))) * np.uint64(0x9E3779B97F4A7C15)
    # The offset moves the steps of the leading bits away from round numbers such as 0.5.
    z = (z ^ z >> np.uint64(29)) + (bits + np.uint64(0x5A827999) >> np.uint64(32))
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    factor = (z >> np.uint64(48) | np.uint64(1)) - np.uint64(LARGEST_FACTOR)
    z = z ^ z >> np.uint64(31)
    return (z, factor * bits) if value != 0 else (np.uint64(0), np.uint64(0))


@compiled
def scan_dense(first: int, last: int, a: Floats, bits: Ints, squares: Floats) -> tuple[Int, ...]:
    """Fill in each row's squared norms. Return the nonzeros, then each triangle's hash, then each one's sum."""
    nonzeros = 0
    hashes = np.zeros(3, np.uint64)
    sums = np.zeros(3, np.uint64)
    for i in range(first, last):
        squares[BELOW, i] = squares[ON, i] = 0.0
        for part, (start, stop) in enumerate(((0, i), (i, i + 1), (i + 1, len(a)))):
            values = a[i, start:stop]
            patterns = bits[i, start:stop]
            square = 0.0
            part_hash = part_sum = np.uint64(0)
            for p in range(len(values)):
                mixed, term = digests(i, start + p, values[p], patterns[p])
                part_hash += mixed
                part_sum += term
                square += values[p] ** 2
                nonzeros += values[p] != 0
            hashes[part] += part_hash
            sums[part] += part_sum
            squares[ON if part == ON else BELOW, i] += square
    return (
        nonzeros,
        hashes[ABOVE] + hashes[ON],
        hashes[BELOW] + hashes[ON],
        sums[ABOVE] + sums[ON],
        sums[BELOW] + sums[ON],
    )


@compiled
def scan_sparse(first: int, last: int, rows: SparseRows, bits: Ints, squares: Floats) -> tuple[Int, ...]:
    """As `scan_dense`. The loop has no branches, since they would be mispredicted."""
    begin, end, indices, data = rows
    nonzeros = 0
    zero = np.uint64(0)
    hash_above = hash_below = sum_above = sum_below = zero
    for i in range(first, last):
        off_diagonal = own = 0.0
        for p in range(begin[i], end[i]):
            j = np.int64(indices[p])
            mixed, term = digests(i, j, data[p], bits[p])
            off_diagonal += data[p] ** 2 if j != i else 0.0
            own += data[p] ** 2 if j == i else 0.0
            nonzeros += data[p] != 0
            hash_above += mixed if j >= i else zero
            sum_above += term if j >= i else zero
            hash_below += mixed if j <= i else zero
            sum_below += term if j <= i else zero
        squares[BELOW, i] = off_diagonal
        squares[ON, i] = own
    return nonzeros, hash_above, hash_below, sum_above, sum_below
