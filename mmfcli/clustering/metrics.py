"""How well two labellings of the same nodes agree."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, gammaln

from mmfcli.runtime.arrays import Floats, Ids, Ints

# An overlap is summed over this many standard deviations about its mean, and this many counts more.
DEVIATIONS = 10
SPARE_COUNTS = 20


class Agreement(NamedTuple):
    """Adjusted and normalized mutual information (Vinh, Epps and Bailey 2010), and the adjusted Rand index."""

    ami: float
    nmi: float
    ari: float
    nodes: int  # that were compared


def agreement(found: Ids, known: Ids) -> Agreement:
    n = len(found)
    _, first, found_sizes = np.unique(found, return_inverse=True, return_counts=True)
    _, second, known_sizes = np.unique(known, return_inverse=True, return_counts=True)
    overlaps = np.unique(first * len(known_sizes) + second, return_counts=True)[1]
    if len(overlaps) == len(found_sizes) == len(known_sizes):
        return Agreement(1.0, 1.0, 1.0, n)
    entropy = (entr(found_sizes / n).sum() + entr(known_sizes / n).sum()) / 2
    shared = 2 * entropy - entr(overlaps / n).sum()
    by_chance = _expected_information(found_sizes, known_sizes, n)

    def share_of_pairs(sizes: Ints) -> float:
        return float(sizes @ (sizes - 1.0)) / (n * (n - 1.0))

    in_both, in_found, in_known = map(share_of_pairs, (overlaps, found_sizes, known_sizes))
    return Agreement(
        ami=float((shared - by_chance) / (entropy - by_chance)),
        nmi=float(shared / entropy),
        ari=(in_both - in_found * in_known) / ((in_found + in_known) / 2 - in_found * in_known),
        nodes=n,
    )


def _expected_information(found_sizes: Ints, known_sizes: Ints, n: int) -> float:
    """Under shuffling, two clusters' overlap is hypergeometric, and all but never far from its mean."""

    def log_choose(total: int, chosen: Ints) -> Floats:
        return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)

    expected = 0.0
    for x, times_x in zip(*np.unique(found_sizes, return_counts=True), strict=True):
        for y, times_y in zip(*np.unique(known_sizes, return_counts=True), strict=True):
            mean = x * y / n
            reach = DEVIATIONS * np.sqrt(mean) + SPARE_COUNTS
            k = np.arange(max(1, x + y - n, int(mean - reach)), min(x, y, int(mean + reach)) + 1)
            chances = np.exp(log_choose(x, k) + log_choose(n - x, y - k) - log_choose(n, y))
            expected += times_x * times_y * (chances * k / n * np.log(k / mean)).sum()
    return expected
