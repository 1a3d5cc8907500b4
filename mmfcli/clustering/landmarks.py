"""A wide kernel of many points, clustered through a sample of them.

No sparse graph can stand in for such a kernel: its own randomness would have a greater modularity.
"""

import numpy as np

from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.runtime.arrays import TINY, Floats, Ints, squared_rows, strips
from mmfcli.runtime.threads import each

# The figures here are measured by the benchmark `neighbours`.
LANDMARKS = 4000
# They serve if a typical one's weight is spread over this many of the others, as judged from the second figure.
LEAST_SPREAD = 16
JUDGED = 64
# A job has this many points.
BATCH = 128


def landmarks_of(kernel: Kernel, rng: np.random.Generator) -> Ints | None:
    """None if the kernel is too narrow for them."""
    rows = np.sort(rng.choice(kernel.n, min(LANDMARKS, kernel.n), replace=False))
    judged = rng.choice(len(rows), JUDGED)
    entries = kernel.function.between(kernel.points[rows[judged]], kernel.points[rows])
    entries[np.arange(JUDGED), judged] = 0
    spreads = entries.sum(axis=1) ** 2 / (squared_rows(entries) + TINY)
    return rows if np.median(spreads) >= LEAST_SPREAD else None


def extended(kernel: Kernel, rows: Ints, labels: Ints, volumes: Floats, resolution: float) -> Ints:
    """Each other point joins the landmarks' cluster that gains most modularity by it. The volumes add up to 1."""
    by_label = rows[np.argsort(labels, kind="stable")]
    starts = np.searchsorted(np.sort(labels), np.arange(len(volumes)))
    landmarks = kernel.points[by_label]

    def best(batch: slice) -> Ints:
        ties = np.add.reduceat(kernel.function.between(kernel.points[batch], landmarks), starts, axis=1)
        return (ties - resolution * np.outer(ties.sum(axis=1), volumes)).argmax(axis=1)

    everyone = np.concatenate(each(best, strips(kernel.n, BATCH)))
    everyone[rows] = labels
    return everyone
