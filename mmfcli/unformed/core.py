"""Forming the matrix of the rows that are left."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Array, Floats, Ints, as_dense, offsets
from mmfcli.runtime.threads import each, each_of_many
from mmfcli.unformed.block import Block
from mmfcli.unformed.cloud import Cloud
from mmfcli.unformed.point_tree import near_nodes

# A core is stored as sparse if its near blocks hold less than this share of the entries.
SPARSE_SHARE = 0.4
# Forming, checking and writing a core takes this many times its stored bytes.
PEAK_OVER_STORED = 7
# An entry of a sparse core takes at most this many bytes in the file.
SPARSE_ENTRY_BYTES = 12
# The least of them is chosen from about this many strips. Squares are binned by all but this many of their bits.
SAMPLED_STRIPS = 12
UNBINNED_BITS = 50
BINS = 2047 << (52 - UNBINNED_BITS)
# Between two blocks, only this many rows of each are computed if the fainter half of those is below this share of
# the least entry. Benchmark: points.
CORNER = 32
FADED = 0.7
# The diagonal is first raised by this many times the root of a block's squared error, then by the second figure
# times as much each time. Where that cannot be checked, by the third figure.
FIRST_SHIFT = 0.5
SHIFT_GROWTH = 3
UNCHECKED_SHIFT = 4.5
# A core of up to this many rows is first checked as it is.
SMALL_CORE = 1000
# A check may take this many multiplications a point, and always the second figure.
CHECK_PER_POINT = 5 * 10**4
LEAST_CHECK = 10**10


def near_blocks(cloud: Cloud, count: int, block: int, negligible: float) -> Ints:
    """Of a level's `count` blocks, the later ones whose entries with this one may have a larger squared norm."""
    reach = cloud.reach(negligible**0.5 * count / cloud.n)
    return near_nodes(cloud.tree, count + block, reach) - count


class _Strips:
    """The blocks' matrix, in their sequence, without the blocks of entries whose squared norm is below `negligible`."""

    def __init__(self, cloud: Cloud, blocks: list[Block], negligible: float) -> None:
        self.cloud = cloud
        self.blocks = blocks
        self.sizes = np.array([len(block.rows) for block in blocks])
        self.starts = offsets(self.sizes)
        self.n = int(self.starts[-1])
        self.numbers = range(len(blocks))
        self.neighbours = each_of_many(lambda b: near_blocks(cloud, len(blocks), b, negligible), self.numbers)

    @property
    def entries(self) -> int:
        return sum(
            int(self.sizes[b]) * int(self.sizes[b] + 2 * self.sizes[self.neighbours[b]].sum()) for b in self.numbers
        )

    def strip(self, b: int) -> tuple[Floats, Ints]:
        """A block's entries from the diagonal on, and their columns."""
        block = self.blocks[b]
        later = [other for other in self.neighbours[b].tolist() if self.sizes[other]]
        parts = [np.triu(block.inner), *(block.entries_with(self.cloud, self.blocks[other]) for other in later)]
        columns = [np.arange(self.starts[other], self.starts[other + 1], dtype=np.int32) for other in (b, *later)]
        return np.hstack(parts), np.concatenate(columns)

    def large_parts(self, b: int, least: float) -> list[tuple[Floats, Ints]]:
        """As `strip`, for blocks that end with their strongest rows. With a far block, only those have entries
        near `least`; the second part holds these corners, for the block's last rows."""
        block = self.blocks[b]
        near = [(np.triu(block.inner), self._last_columns(b, len(block.rows)))]
        far = [(np.empty((min(CORNER, len(block.rows)), 0)), self._last_columns(b, 0))]
        for number in self.neighbours[b].tolist():
            other = self.blocks[number]
            if not len(block.skeleton) or not len(other.skeleton):
                continue
            entries = self.cloud.entries(block.skeleton, other.skeleton)
            corner = block.weights[-CORNER:] @ entries @ other.weights[-CORNER:].T
            edge = max(abs(corner[: CORNER // 2]).max(initial=0), abs(corner[:, : CORNER // 2]).max(initial=0))
            if edge < FADED * least:
                far.append((corner, self._last_columns(number, corner.shape[1])))
            else:
                near.append((block.weights @ entries @ other.weights.T, self._last_columns(number, len(other.rows))))
        return [
            (np.hstack(values), np.concatenate(columns))
            for values, columns in (zip(*near, strict=True), zip(*far, strict=True))
        ]

    def _last_columns(self, b: int, count: int) -> Ints:
        return np.arange(self.starts[b + 1] - count, self.starts[b + 1], dtype=np.int32)

    def dense(self) -> Floats:
        memory.require(PEAK_OVER_STORED * 4 * self.n**2, f"a core of {self.n:,} rows")
        core = np.zeros((self.n, self.n))

        def fill(b: int) -> None:
            values, columns = self.strip(b)
            core[self.starts[b] : self.starts[b + 1], columns] = values

        each_of_many(fill, self.numbers)
        return mirror_upper(core)

    def above(self, b: int, values: Floats, columns: Ints, least: float) -> tuple[sp.csr_array, float]:
        """Of entries in a block's last rows: those on the diagonal or above `least`, and the others' squared norm."""
        rows = self._last_columns(b, len(values))
        is_kept = (abs(values) > least) | (rows[:, None] == columns)
        counts = np.pad(is_kept.sum(axis=1), (self.sizes[b] - len(values), 0))
        indices = np.broadcast_to(columns, values.shape)[is_kept]
        kept = sp.csr_array((values[is_kept], indices, offsets(counts).astype(np.int32)), (len(counts), self.n))
        values[is_kept] = 0
        return kept, 2 * float(np.vdot(values, values))


def _mirrored(strips: Iterable[sp.csr_array]) -> sp.csr_array:
    upper = sp.vstack(list(strips), format="csr")
    return sp.csr_array(upper + sp.triu(upper, 1, format="csr").T)


def formed(cloud: Cloud, blocks: list[Block], negligible: float) -> Array:
    """The blocks' matrix, but for parts of this squared norm: a far block, or a sparse row's smallest entries."""
    strips = _Strips(cloud, blocks, negligible)
    if strips.entries >= SPARSE_SHARE * strips.n**2:
        return strips.dense()

    def large(b: int) -> sp.csr_array:
        values, columns = strips.strip(b)
        return strips.above(b, values, columns, (negligible / max(len(columns), 1)) ** 0.5)[0]

    return _mirrored(each_of_many(large, strips.numbers))


def largest_entries(
    cloud: Cloud, blocks: list[Block], negligible: float, allowance: float, most: float
) -> tuple[sp.csr_array, float]:
    """Of the blocks' matrix: about `most` pairs, or enough to drop about `allowance`; and the squared norm dropped."""
    strips = _Strips(cloud, blocks, negligible)
    least = _least_entry(strips, allowance, most)

    def large(b: int) -> tuple[sp.csr_array, float]:
        (near, near_dropped), (far, far_dropped) = (
            strips.above(b, *part, least) for part in strips.large_parts(b, least)
        )
        return sp.csr_array(near + far), near_dropped + far_dropped

    kept, dropped = zip(*each_of_many(large, strips.numbers), strict=True)
    return _mirrored(kept), sum(dropped)


def _least_entry(strips: _Strips, allowance: float, most: float) -> float:
    """From a histogram of the squares in some strips, by their leading bits."""
    stride = 1 + len(strips.numbers) // SAMPLED_STRIPS
    sampled = strips.numbers[stride // 2 :: stride]

    def tally(b: int) -> Floats:
        squares = np.square(strips.strip(b)[0]).ravel()
        bins = squares.view(np.int64) >> UNBINNED_BITS
        return np.array([np.bincount(bins, weights, BINS) for weights in (None, 2 * squares)])

    counts, squared_norms = np.sum(each(tally, sampled), axis=0) * (len(strips.numbers) / len(sampled))
    entries_from = np.cumsum(counts[::-1])[::-1]
    is_dropped = (np.cumsum(squared_norms) <= allowance) | (entries_from > most)
    first_kept = min(max(int(is_dropped.sum()), 1), BINS - 1)
    memory.require(PEAK_OVER_STORED * SPARSE_ENTRY_BYTES * entries_from[first_kept], "the core", "allow a larger error")
    return float(np.int64(first_kept << UNBINNED_BITS).view(np.float64)) ** 0.5


def made_semidefinite(core: Array, squared_error: float, points: int) -> Array:
    """With its diagonal raised by enough to outweigh errors of this size in each block. A dense one is overwritten."""
    n = core.shape[0]
    diagonal = core.diagonal().copy()
    rounding = n * np.finfo(float).eps * diagonal.max(initial=1)
    if n <= SMALL_CORE and _is_definite(as_dense(core) + rounding * np.eye(n)):
        return core
    shift = FIRST_SHIFT * squared_error**0.5 + rounding
    if isinstance(core, np.ndarray):
        while True:
            np.fill_diagonal(core, diagonal + shift)
            if _is_definite(core):
                return core
            shift *= SHIFT_GROWTH
    band = _band_of(core, max(LEAST_CHECK, CHECK_PER_POINT * points))
    if band is None:
        shift *= UNCHECKED_SHIFT / FIRST_SHIFT
    else:
        band[0] += shift
        while lapack.dpbtrf(band, lower=1)[1]:
            band[0] += (SHIFT_GROWTH - 1) * shift
            shift *= SHIFT_GROWTH
    return sp.csr_array(core + shift * sp.eye_array(n))


def _is_definite(a: Floats) -> bool:
    """By NumPy, since SciPy's Cholesky holds the interpreter, and Ctrl-C would have to wait."""
    try:
        np.linalg.cholesky(a.T)
    except np.linalg.LinAlgError:
        return False
    return True


def _band_of(core: sp.csr_array, most_work: float) -> Floats | None:
    """The lower triangle in LAPACK's band storage, in a sequence that keeps it narrow, unless it is too wide."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    n = core.shape[0]
    places = np.argsort(reverse_cuthill_mckee(core, symmetric_mode=True)).astype(np.int32)
    columns = np.repeat(places, np.diff(core.indptr))
    below = places[core.indices] - columns
    width = int(below.max(initial=0)) + 1
    if n * width**2 > most_work or not memory.fits(4 * 8 * n * width):
        return None
    band = np.zeros((width, n), order="F")
    is_lower = below >= 0
    band[below[is_lower], columns[is_lower]] = core.data[is_lower]
    return band
