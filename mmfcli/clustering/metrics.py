"""How well two labellings of the same nodes agree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, gammaln

from mmfcli.runtime.arrays import Ints


def agreement(found: NDArray[Any], known: NDArray[Any]) -> dict[str, float]:
    """Adjusted and normalized mutual information (Vinh, Epps and Bailey 2010), and the adjusted Rand index."""
    n = len(found)
    (_, first, a), (_, second, b) = (
        np.unique(labels, return_inverse=True, return_counts=True) for labels in (found, known)
    )
    cells = np.unique(first * len(b) + second, return_counts=True)[1]
    if len(cells) == len(a) == len(b):
        return {"ami": 1.0, "nmi": 1.0, "ari": 1.0}
    entropy = (entr(a / n).sum() + entr(b / n).sum()) / 2
    shared, chance = 2 * entropy - entr(cells / n).sum(), _expected_information(a, b, n)
    both, in_a, in_b = (float(counts @ (counts - 1.0)) / (n * (n - 1.0)) for counts in (cells, a, b))
    return {
        "ami": float((shared - chance) / (entropy - chance)),
        "nmi": float(shared / entropy),
        "ari": (both - in_a * in_b) / ((in_a + in_b) / 2 - in_a * in_b),
    }


def _expected_information(a: Ints, b: Ints, n: int) -> float:
    """Under shuffling, two clusters' overlap is hypergeometric, and all but never far from its mean."""

    def log_choose(total: Any, chosen: Any) -> Any:
        return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)

    expected = 0.0
    for x, times_x in zip(*np.unique(a, return_counts=True), strict=True):
        for y, times_y in zip(*np.unique(b, return_counts=True), strict=True):
            mean = x * y / n
            reach = 10 * np.sqrt(mean) + 20
            k = np.arange(max(1, x + y - n, int(mean - reach)), min(x, y, int(mean + reach)) + 1)
            chances = np.exp(log_choose(x, k) + log_choose(n - x, y - k) - log_choose(n, y))
            expected += times_x * times_y * (chances * k / n * np.log(k / mean)).sum()
    return expected
