"""Soft memberships, from rotations of more than two rows."""

import numpy as np

from mmfcli.errors import option
from mmfcli.factors.factorization import Factorization
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import TINY, Floats, Ints

# The smooth space has one row in this many, but at least this many for each cluster, up to half of the rows.
COARSENING = 4
ROWS_PER_CLUSTER = 4
# A row with no smooth part keeps its label, by this share of the smooth vector.
OWN_LABEL = 1e-9


def smooth_rows(labels: Ints) -> int:
    """The size of the smooth space for memberships: coarse enough to blur borders, but not clusters."""
    n = len(labels)
    count = int(labels.max()) + 1
    return max(min(ROWS_PER_CLUSTER * count, n // 2), n // COARSENING, 1)


def soft_memberships(factors: Factorization, labels: Ints, smooth: Floats) -> Floats:
    """The smooth part of each cluster's indicator: what is left of it without its finer wavelets."""
    n = factors.n
    count = int(labels.max()) + 1
    memory.require(3 * 8 * n * count, f"memberships of {count:,} clusters", f"give fewer {option('clusters')}")
    indicators = np.zeros((n, count))
    indicators[np.arange(n), labels] = smooth
    coefficients = factors.transform(indicators)
    fine_levels = [level.level for level in factors.per_level if level.active >= smooth_rows(labels)]
    coefficients[(factors.retired_at > 0) & (factors.retired_at <= max(fine_levels, default=1))] = 0
    shares = np.maximum(factors.inverse_transform(coefficients), 0)
    shares[np.arange(n), labels] += OWN_LABEL * smooth.max() + TINY
    return shares / shares.sum(axis=1, keepdims=True)
