"""Telling what a symmetric matrix stands for, where that is clear: one of `options.KINDS`."""

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError, option
from mmfcli.runtime.arrays import Array, Floats

# Entries of one sign are noise if they weigh less than this share of all entries off the diagonal.
NOISE = 1e-3
# Similarities such as correlations have at least this share of their weight in positive entries.
LEAST_POSITIVE = 1 / 3
# Entries that differ by less than this share of the largest are equal. It leaves room for six printed digits.
EQUAL = 1e-5
# Distances are told from similarities on this many rows.
SAMPLED_ROWS = 400


def kind_of(a: Array, off_diagonal: sp.csr_array) -> str:
    """Judge by the signs of the entries. `off_diagonal` may be thinned. Raises `MMFError` if in doubt."""
    diagonal = a.diagonal()
    total = abs(off_diagonal.data).sum()
    if total == 0:
        return "graph"
    positive_share = (1 + off_diagonal.data.sum() / total) / 2
    if positive_share <= NOISE and diagonal.min() >= -EQUAL * diagonal.max() and diagonal.any():
        return "normalized-laplacian" if _is_normalized(a) else "laplacian"
    if positive_share < 0.5 and sp.issparse(a) and diagonal.min() > 0:
        return "system"
    if positive_share < LEAST_POSITIVE:
        raise MMFError(
            f"it is unclear what the matrix stands for: {100 * (1 - positive_share):.3g}% of its weight off the "
            f"diagonal is negative, as in neither a graph nor a Laplacian; say which with {option('kind')}"
        )
    if positive_share >= 1 - NOISE and _has_diagonal_of(diagonal, 0.5, isolated=1.0):
        return "diffusion"
    if positive_share >= 1 - NOISE and isinstance(a, np.ndarray) and _may_be_distances(a):
        raise MMFError(
            "the matrix may hold distances, where large means far, and not the weights of a graph; "
            f"say which with {option('kind', 'distances')} or {option('kind', 'graph')}"
        )
    return "graph"


def _has_diagonal_of(diagonal: Floats, linked: float, isolated: float) -> bool:
    """Whether each entry is one of these two values, and some are the first."""
    is_linked = abs(diagonal - linked) <= EQUAL
    return bool(is_linked.any() and (is_linked | (abs(diagonal - isolated) <= EQUAL)).all())


def _is_normalized(laplacian: Array) -> bool:
    """The rows of `D − W` sum to zero, or to more where they are grounded. Scaling them breaks that."""
    diagonal = laplacian.diagonal()
    sums = laplacian @ np.ones(len(diagonal))
    rounding = NOISE * diagonal + EQUAL * diagonal.mean()
    return _has_diagonal_of(diagonal, 1.0, isolated=0.0) or bool((sums < -rounding).any())


def _may_be_distances(a: Floats) -> bool:
    """Distances are zero on the diagonal and between equal rows only, and are large between unlike rows.

    The last shows in the eigenvalues once rows and columns are centred: those of Euclidean distances are
    all negative, and those of a graph with communities are led by positive ones.
    """
    rows = np.unique(np.linspace(0, len(a) - 1, SAMPLED_ROWS).astype(int))
    sample = a[np.ix_(rows, rows)]
    tolerance = EQUAL * sample.max()
    if abs(a.diagonal()).max() > tolerance:
        return False
    np.fill_diagonal(sample, 0)
    zero_rows, zero_columns = np.nonzero(sample == 0)
    means = sample.mean(axis=1)
    nearest = (sample == 0).argmax(axis=1)
    if (nearest[zero_rows] != nearest[zero_columns]).any() or abs(sample - sample[nearest]).max() > tolerance:
        return False
    if sample[sample != 0].min(initial=np.inf) >= sample.max() - tolerance:  # a graph without weights
        return False
    values = np.linalg.eigvalsh(sample - means - means[:, None] + means.mean())
    return bool(values[-1] < -values[0])
