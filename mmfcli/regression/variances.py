"""The variance that is left at new points, as a share of the prior's."""

import numpy as np

from mmfcli.matrices.kernels.formulas import dense_distances, evaluate
from mmfcli.matrices.kernels.nearest import Nearest
from mmfcli.runtime.arrays import TINY, Floats, Ints, squared_rows, strips
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each
from mmfcli.solvers.kernels.shifted import (
    LEAST_SHIFT,
    Shifted,
    entries_with,
    factor_among,
    screening_of,
    shifted_whitening,
)

# The figures here are measured by the benchmark `deviations`.
# A new point is conditioned on the first of these numbers of neighbours at which the farther half of them lowers
# its deviation by less than the share that follows.
NEIGHBOURS = (128, 400)
SETTLED = 0.02
# Below this roughness, noise is what neighbours fight, and far points count too. A ring of neighbours then has the
# second share of those numbers, and each further ring comes from a sample that is so many times sparser.
NOISY = 1.0
RING_SHARE = 0.3
THINNING = 4
# A job has this many new points.
BATCH = 64


class Exact:
    def __init__(self, kernel: Shifted) -> None:
        self.kernel = kernel
        self._whitening = shifted_whitening(entries_with(kernel, kernel.points), kernel.shift)

    def __call__(self, new: Floats) -> Floats:
        explained = each(
            lambda rows: squared_rows(entries_with(self.kernel, new[rows]) @ self._whitening.T), strips(len(new), BATCH)
        )
        return np.maximum(1 - np.concatenate(explained), 0)


class FromNeighbours:
    """Neighbours alone leave too much variance. What further ones would remove is taken to be the same share again
    as the farther half of these removed. Each point's result is its own, whatever others are asked for with it."""

    def __init__(self, kernel: Shifted) -> None:
        n = len(kernel.points)
        self.kernel = kernel._replace(points=np.random.default_rng(0).permutation(kernel.points))
        self._samples = [Nearest(self.kernel.points)]
        if screening_of(kernel).roughness < NOISY:
            sizes = n // THINNING ** np.arange(1, n.bit_length() // 2)
            self._samples += [
                Nearest(self.kernel.points[:size]) for size in sizes if size * THINNING > NEIGHBOURS[0] * RING_SHARE
            ]

    def __call__(self, new: Floats) -> Floats:
        return np.concatenate(each(lambda rows: self._settled(new[rows]), strips(len(new), BATCH)))

    def _settled(self, new: Floats) -> Floats:
        variances = np.empty(len(new))
        unsettled = np.arange(len(new))
        for count in NEIGHBOURS:
            from_half, from_all = self._from_half_and_all(new[unsettled], count)
            variances[unsettled] = from_all * np.minimum(from_all / (from_half + TINY), 1)
            shift = max(self.kernel.shift, LEAST_SHIFT)
            unsettled = unsettled[(from_all + shift) < (1 - SETTLED) ** 2 * (from_half + shift)]
            if not len(unsettled):
                break
        return variances

    def _from_half_and_all(self, new: Floats, count: int) -> tuple[Floats, Floats]:
        if len(self._samples) > 1:
            ring = int(RING_SHARE * count)
            return self._from_rings(new, ring // 2), self._from_rings(new, ring)
        neighbours = self._samples[0].to(new, count)
        left = left_after_each(self.kernel, new, neighbours, np.ones(neighbours.shape))
        return left[:, count // 2 - 1], left[:, -1]

    def _from_rings(self, new: Floats, count: int) -> Floats:
        """A point of a sample stands for the others, as if it had been observed that many times."""
        rings = [sample.to(new, count) for sample in self._samples]
        repeats = []
        inner = np.full((len(new), 1), -1.0)
        for ring, sample in zip(rings, self._samples, strict=True):
            squares = np.square(self.kernel.points[ring] - new[:, None]).sum(axis=2)
            repeats.append((squares > inner) * len(self.kernel.points) / len(sample.points))
            inner = np.maximum(inner, squares[:, -1:])
        return left_after_each(self.kernel, new, np.hstack(rings), np.hstack(repeats))[:, -1]


@compiled
def left_after_each(kernel: Shifted, new: Floats, neighbours: Ints, repeats: Floats) -> Floats:
    """Each new point's variance given its first neighbour, its first two, and so on, each seen `repeats` times."""
    left = np.empty(neighbours.shape)
    for point in range(len(new)):
        places = np.flatnonzero(repeats[point])
        rows = neighbours[point][places]
        lower = factor_among(kernel, rows, kernel.shift / repeats[point][places]).T
        entries = dense_distances(kernel.points[rows], new[point].reshape(-1, 1)).ravel()
        evaluate(kernel.formula, 1.0, entries)
        variance = 1.0
        for i in range(len(rows)):
            known = 0.0
            for earlier in range(i):
                known += lower[i, earlier] * entries[earlier]
            entries[i] = (entries[i] - known) / lower[i, i]
            variance -= entries[i] ** 2
            left[point, places[i] :] = max(variance, 0.0)
    return left
