"""A sparse inverse Cholesky factor (Vecchia 1988), in blocks (Schäfer, Katzfuss and Owhadi 2021).

The points come in stages, each a random sample as large as all those before. A block of nearby points of one stage
is conditioned on the earlier points that are nearest to it.
"""

from itertools import pairwise

import numpy as np

from mmfcli.matrices.kernels.nearest import Nearest
from mmfcli.matrices.kernels.point_tree import tree_of
from mmfcli.runtime.arrays import Floats, Index, Ints, offsets, strips
from mmfcli.runtime.cholesky import back_substitute
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each
from mmfcli.solvers.kernels.shifted import Shifted, factor_among

# The figures here are measured by the benchmark `regression`.
# A block has at most this many points, or one for every so many that it is conditioned on.
SMALLEST_BLOCK = 16
NEIGHBOURS_PER_MEMBER = 6
# Those are taken from at most this many near each member, which are found with this slack.
CANDIDATES = 64
SLACK = 1.0
# A job has blocks of about this many points in all.
BATCH_POINTS = 2048

# Some blocks: for each, the points that it is conditioned on and then its own; and their rows of the factor.
Batch = tuple[Ints, Ints, Ints, Floats]


def bytes_for(n: int, neighbours: int) -> int:
    return 5 * n * (neighbours + SMALLEST_BLOCK + neighbours // NEIGHBOURS_PER_MEMBER)


class Vecchia:
    def __init__(self, kernel: Shifted, neighbours: int) -> None:
        n = len(kernel.points)
        rng = np.random.default_rng(0)
        self._sequence = rng.permutation(n)
        ends = [n >> halvings for halvings in range(n.bit_length()) if n >> halvings >= neighbours // 2 or not halvings]
        stages = list(pairwise([0, *reversed(ends)]))
        largest = max(SMALLEST_BLOCK, neighbours // NEIGHBOURS_PER_MEMBER)
        blocks = [self._sort_into_blocks(kernel.points, *stage, largest, rng) for stage in stages]
        kernel = kernel._replace(points=kernel.points[self._sequence])
        self._batches: list[Batch] = []
        for bounds in blocks:
            self._batches += _stage(kernel, bounds, neighbours, BATCH_POINTS // max(largest, neighbours // 2))

    def _sort_into_blocks(self, points: Floats, start: int, stop: int, largest: int, rng: np.random.Generator) -> Ints:
        """Reorder one stage, with its blocks in a random sequence, and return their bounds."""
        stage = self._sequence[start:stop]
        tree = tree_of(points[stage], largest)
        leaves = rng.permutation(np.arange(len(tree.radii) // 2, len(tree.radii)))
        sizes = (tree.lasts - tree.firsts)[leaves]
        bounds = offsets(sizes)
        stage[:] = stage[tree.rows[np.arange(len(stage)) + np.repeat(tree.firsts[leaves] - bounds[:-1], sizes)]]
        return start + bounds

    def __call__(self, residual: Floats) -> Floats:
        ordered = residual[self._sequence]
        sums = np.zeros(len(residual))
        for batch, part in zip(
            self._batches, each(lambda batch: times_gram(batch, ordered), self._batches), strict=True
        ):
            np.add.at(sums, batch[0], part)
        result = np.empty(len(residual))
        result[self._sequence] = sums
        return result


def _stage(kernel: Shifted, bounds: Ints, neighbours: int, batch_blocks: int) -> list[Batch]:
    nearest = Nearest(kernel.points[: bounds[-1]], SLACK)

    def batch(blocks: slice) -> Batch:
        own = bounds[blocks.start : blocks.stop + 1]
        candidates = nearest.to(kernel.points[own[0] : own[-1]], min(neighbours, CANDIDATES))
        return conditioned(kernel, own, candidates, neighbours)

    return each(batch, strips(len(bounds) - 1, batch_blocks))


@compiled
def conditioned(kernel: Shifted, bounds: Ints, candidates: Ints, neighbours: int) -> Batch:
    """The members of a block take turns to add their nearest earlier point, until there are enough."""
    count = len(bounds) - 1
    sizes = bounds[1:] - bounds[:-1]
    listed = np.empty(count * neighbours + len(candidates), Index)
    starts = np.zeros(count + 1, np.int64)
    values = np.empty((sizes * (sizes + neighbours)).sum(), np.float32)
    filled = 0
    for b in range(count):
        first = bounds[b]
        chosen = set(np.arange(first if first <= neighbours else 0))
        for rank in range(candidates.shape[1]):
            for member in range(first - bounds[0], bounds[b + 1] - bounds[0]):
                if candidates[member, rank] < first and len(chosen) < neighbours:
                    chosen.add(candidates[member, rank])
        rows = np.append(np.array(list(chosen)), np.arange(first, bounds[b + 1]))
        columns = np.zeros((len(rows), sizes[b]))
        for i in range(sizes[b]):
            columns[len(chosen) + i, i] = 1.0
        back_substitute(factor_among(kernel, rows, np.full(len(rows), kernel.shift)), columns)
        for i in range(sizes[b]):
            for j in range(len(rows)):
                values[filled + j] = columns[j, i]
            filled += len(rows)
        starts[b + 1] = starts[b] + len(rows)
        listed[starts[b] : starts[b + 1]] = rows
    return listed[: starts[-1]], starts, sizes, values


@compiled
def times_gram(batch: Batch, x: Floats) -> Floats:
    """`Bᵀ B x` for these blocks' rows B, as what it adds to each listed point."""
    listed, starts, sizes, values = batch
    sums = np.zeros(len(listed))
    at = 0
    for b in range(len(sizes)):
        own = x[listed[starts[b] : starts[b + 1]]]
        own_sums = sums[starts[b] : starts[b + 1]]
        for _ in range(sizes[b]):
            row = values[at : at + len(own)]
            at += len(own)
            product = 0.0
            for j in range(len(own)):
                product += row[j] * own[j]
            for j in range(len(own)):
                own_sums[j] += product * row[j]
    return sums
