"""Soft memberships, from rotations of more than two rows."""

import numpy as np

from mmfcli.factors.factorization import Factorization
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ints


def smooth_rows(labels: Ints) -> int:
    """The size of the smooth space for memberships: coarse enough to blur borders, but not clusters."""
    return max(min(4 * (int(labels.max()) + 1), len(labels) // 2), len(labels) // 4, 1)


def soft_memberships(factors: Factorization, labels: Ints, smooth: Floats) -> Floats:
    """The smooth part of each cluster's indicator: what is left of it without its finer wavelets."""
    n, count = factors.n, int(labels.max()) + 1
    memory.require(24 * n * count, f"memberships of {count:,} clusters", "give fewer --clusters")
    indicators = np.zeros((n, count))
    indicators[np.arange(n), labels] = smooth
    coefficients = factors.transform(indicators)
    reached = [level.level for level in factors.per_level if level.active >= smooth_rows(labels)]
    coefficients[(factors.retired_at > 0) & (factors.retired_at <= max(reached, default=1))] = 0
    shares = np.maximum(factors.inverse_transform(coefficients), 0)
    shares[np.arange(n), labels] += 1e-9 * smooth.max() + 1e-300  # a row with no smooth part keeps its label
    return shares / shares.sum(axis=1, keepdims=True)
