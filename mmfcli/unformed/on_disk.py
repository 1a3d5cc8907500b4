"""One level of blocks on a dense matrix that memory cannot hold, in three passes over its file."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.rotations.groups import Groups
from mmfcli.runtime.arrays import Floats, Ints, squared_rows, strips
from mmfcli.runtime.progress import Progress
from mmfcli.runtime.threads import each
from mmfcli.search._block_bases import Bases, spectral_bases
from mmfcli.search.blocks import CompactBlocks, by_size
from mmfcli.search.interface import Quota
from mmfcli.search.neighbourhoods import neighbourhoods
from mmfcli.unformed.reduction import Reduction

# Rows are grouped by this many of the largest entries of each.
NEIGHBOURS = 12
# The first pass reads strips of this many entries.
STRIP = 2**20
# Progress is told after this many jobs.
JOBS_AT_ONCE = 16


class FirstPass(NamedTuple):
    neighbours: sp.csr_array  # each row's largest entries, made symmetric
    diagonal: Floats  # in the matrix's unit


def first_pass(matrix: Matrix, rng: np.random.Generator, progress: Progress) -> FirstPass:
    """It also checks, by one product each way, that the matrix is symmetric."""
    n = matrix.n
    diagonal = np.ldexp(matrix.diagonal(), -matrix.exponent)
    scale = diagonal**-0.5 if diagonal.min() > 0 else np.ones(n)  # heavy rows would crowd out the similar ones
    probe = rng.standard_normal(n)
    columns = np.empty((n, NEIGHBOURS), np.int32)
    sizes = np.empty((n, NEIGHBOURS))
    product, lengths, transposed_product = np.zeros((3, n))

    def read(rows: slice) -> Floats:
        block = _rows(matrix, np.arange(rows.start, rows.stop))
        product[rows] = block @ probe
        lengths[rows] = np.sqrt(squared_rows(block))
        share = probe[rows] @ block
        block = abs(block) * scale
        np.fill_diagonal(block[:, rows], 0)
        columns[rows] = np.argpartition(block, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:]
        sizes[rows] = np.take_along_axis(block, columns[rows], axis=1) * scale[rows, None]
        return share

    jobs = strips(n, STRIP // n)
    for batch in strips(len(jobs), JOBS_AT_ONCE):
        transposed_product += sum(each(read, jobs[batch]))
        progress("Grouping the rows", batch.stop / len(jobs))
    if (is_uneven := abs(product - transposed_product) > matrix.precision**0.5 * lengths).any():
        raise MMFError(f"the matrix is not symmetric: row {is_uneven.argmax() + 1:,} differs from its column")
    listed = sp.csr_array((sizes.ravel(), columns.ravel(), np.arange(0, sizes.size + 1, NEIGHBOURS)), (n, n))
    return FirstPass(sp.csr_array(listed + listed.T), diagonal)


def reduced_to(matrix: Matrix, found: FirstPass, size: int, order: int, progress: Progress) -> Reduction:
    """To `size` rows, by blocks of `order`. Its error is exact down to about 1e-8, as it is found by subtraction."""
    search = CompactBlocks(order, 0)
    groups = neighbourhoods(search.activate(found.neighbours), order, None)

    def price(batch: Groups) -> Bases:
        inner, gram = np.zeros((2, len(batch), batch.width, batch.width))
        for number, members in enumerate(batch):
            rows = _rows(matrix, members)
            inner[number, : len(rows), : len(rows)] = rows[:, members]
            gram[number, : len(rows), : len(rows)] = rows @ rows.T
        return by_size(batch, inner, gram, spectral_bases)

    progress("Finding the rotations", 0)
    step = search.retire_cheapest(groups, price, Quota(matrix.n - size, matrix.n - size))
    kept = step.kept(matrix.n)
    turns = groups.matrices(step.rotations)
    places = np.full(matrix.n, -1)
    places[kept] = np.arange(len(kept))
    blocks = [(members, members[places[members] >= 0]) for members in groups]
    diagonal = np.empty(matrix.n)
    core = np.empty((len(kept), len(kept)))

    def rotate(block: tuple[Ints, Ints]) -> None:
        members, staying = block
        rows = _rows(matrix, members)
        turn = turns[members, : len(members)]
        diagonal[members] = np.einsum("ij,ij->i", turn @ rows[:, members], turn)
        by_column = rows.T @ turns[staying, : len(members)].T
        for others, others_staying in blocks:
            entries = turns[others_staying, : len(others)] @ by_column[others]
            core[places[staying, None], places[others_staying]] = entries.T

    for batch in strips(len(blocks), JOBS_AT_ONCE):
        each(rotate, blocks[batch])
        progress("Rotating", batch.stop / len(blocks))
    wavelets = diagonal[step.retired]
    discarded = max(matrix.squared_norm - float(np.vdot(core, core) + wavelets @ wavelets), 0)
    return Reduction([step], [discarded], diagonal, kept, mirror_upper(core), matrix.squared_norm)


def _rows(matrix: Matrix, which: Ints) -> Floats:
    """In the matrix's unit."""
    rows = matrix.rows(which)
    return np.ldexp(rows, -matrix.exponent) if matrix.exponent else rows
