"""Matrices with known structure, for trying things out, for the tests and for the benchmarks."""

from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import OptionError, option
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.matrices.validation import real_array, require_sparse_fits
from mmfcli.options import FAMILIES, one_of
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import TINY, Array, Floats, Ints

# The range of a Kronecker factor's correlation, and of a factorizable matrix's wavelet values.
CORRELATIONS = (0.2, 0.9)
WAVELET_VALUES = (0.1, 1)
# A low-rank matrix's singular values fall from 1 to this. Its vectors get at most this many rounds to become
# orthonormal to within the last figure.
LAST_VALUE = 0.01
MOST_ROUNDS = 100
ORTHONORMAL = 1e-10
# The clouds' centres spread this many times as far as their points.
CLOUD_SPREAD = 5
# The ends of a hub graph's edges are uniform numbers to this power, which makes degrees follow a power law.
HUB_POWER = 2.5
# Of the block size in LAPACK's product with reflections.
LAPACK_BLOCK = 64


class Generated(NamedTuple):
    matrix: Array
    labels: Ints | None  # that were planted


def generate(family: str, *, seed: int = 0, **options: Any) -> Generated:
    """Call one of this module's generators by its name.

    Args:
        family: "kronecker", "hierarchical", "factorizable", "low-rank", "points", "grid" or "hubs".
        seed: for those that are random.
        options: the generator's own.
    """
    one_of("family", family, FAMILIES)
    build: Callable[..., Any] = globals()[family.replace("-", "_")]
    accepted = signature(build).parameters
    for name in options:
        _expect(name in accepted, f"{option(name)} does not apply to {family}")
    made = build(**options, seed=seed) if "seed" in accepted else build(**options)
    return Generated(*made) if isinstance(made, tuple) else Generated(made, None)


def _require_dense(rows: int, columns: int, copies: int) -> None:
    memory.require(8 * copies * rows * columns, f"generating a dense {rows:,} × {columns:,} matrix")


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise OptionError(otherwise)


def _graph(n: int, i: Ints, j: Ints) -> sp.csr_array:
    i, j = i[i != j], j[i != j]
    return real_array(sp.csr_array((np.ones(2 * len(i), np.bool_), (np.append(i, j), np.append(j, i))), (n, n)))


def kronecker(n: int = 256, *, seed: int = 0) -> Floats:
    """A Kronecker product of random 2 × 2 correlation matrices.

    Args:
        n: the number of rows, a power of two.
        seed: for the correlations.

    >>> kronecker(8).shape
    (8, 8)
    """
    factors = max(1, n.bit_length() - 1)
    _expect(n == 2**factors, f"a Kronecker matrix has a power of two as its size, such as {2**factors}")
    _require_dense(n, n, copies=2)
    a = np.ones((1, 1))
    for correlation in np.sort(np.random.default_rng(seed).uniform(*CORRELATIONS, factors)):
        a = np.kron(a, [[1, correlation], [correlation, 1]])
    return a


def hierarchical(
    n: int = 512, *, depth: int = 3, branching: int = 2, degree: float = 16, mixing: float = 0.2, seed: int = 0
) -> tuple[sp.csr_array, Ints]:
    """A graph with nested communities, and each node's community. Community c's parent is `c // branching`.

    Args:
        n: the number of nodes.
        depth: the levels of communities.
        branching: the parts of each community.
        degree: about the mean degree.
        mixing: the chance that an edge leaves its group, at each level.
        seed: for the edges and the nodes' sequence.
    """
    _expect(
        branching >= 2 and 1 <= depth <= n.bit_length() and branching**depth <= n,
        f"{option('branching')} to the power {option('depth')} must be between 2 and n",
    )
    _expect(
        0 <= mixing <= 1 and degree > 0, f"{option('mixing')} must be between 0 and 1, and {option('degree')} positive"
    )
    rng = np.random.default_rng(seed)
    edges = int(n * degree / 2)
    require_sparse_fits((n, n), 2 * edges)
    labels = np.arange(n) * branching**depth // n
    i = rng.integers(n, size=edges)
    levels_left = np.full(edges, depth) if mixing == 1 else np.minimum(rng.geometric(1 - mixing, edges) - 1, depth)
    span = branching**levels_left
    first = labels[i] // span * span
    j = rng.integers(np.searchsorted(labels, first), np.searchsorted(labels, first + span))
    shuffled = rng.permutation(n)
    return _graph(n, shuffled[i], shuffled[j]), labels[np.argsort(shuffled)]


def factorizable(n: int = 128, *, core: int = 8, order: int = 2, seed: int = 0) -> Floats:
    """`Qᵀ H Q` for a random H and levels of random rotations, each of which retires one row: an MMF with no error.

    Args:
        n: the number of rows.
        core: the rows in the core.
        order: the rows in one rotation.
        seed: for H and the rotations.
    """
    _expect(
        1 <= core <= n and order >= 2, f"{option('core')} must be between 1 and n, and {option('order')} at least 2"
    )
    _require_dense(n, n, copies=2)
    rng = np.random.default_rng(seed)
    supports: list[Ints] = []
    active = np.arange(n)
    while len(active) > core:
        active = rng.permutation(active)
        size = min(order, len(active))
        count = min(len(active) // size, len(active) - core)
        supports += list(active[: count * size].reshape(count, size))
        active = np.delete(active, np.arange(count) * size)
    a = np.diag(rng.uniform(*WAVELET_VALUES, n))
    block = rng.standard_normal((core, core))
    a[np.ix_(active, active)] += block @ block.T
    for rows in reversed(supports):
        turn = np.linalg.qr(rng.standard_normal((len(rows), len(rows)))).Q
        a[rows] = turn @ a[rows]
        a[:, rows] = a[:, rows] @ turn.T
    return mirror_upper(a)


def low_rank(
    n: int = 1000,
    *,
    columns: int | None = None,
    rank: int = 50,
    coherence: float | None = None,
    noise: float = 0,
    seed: int = 0,
) -> Floats:
    """A matrix of chosen rank and coherence, whose leading singular values fall from 1 to 0.01.

    Args:
        n: the number of rows.
        columns: their number. Without it, the matrix is symmetric and positive semidefinite.
        rank: r.
        coherence: γ of the leading r left vectors; by default the least, r / n.
        noise: all further singular values, over the r-th.
        seed: for the vectors.
    """
    from scipy.fft import dct
    from scipy.linalg import lapack, qr

    m = columns or n
    gamma = rank / n if coherence is None else coherence
    _expect(1 <= rank < min(n, m), f"{option('rank')} must be below {min(n, m)}")
    _expect(rank / n <= gamma <= 1, f"{option('coherence')} must be between rank / n = {rank / n:.4g} and 1")
    _expect(0 <= noise < 1, f"{option('noise')} must be at least 0 and below 1")
    _require_dense(n, m, copies=4)
    rng = np.random.default_rng(seed)
    left = _vectors_of_coherence(n, rank, gamma, rng)
    values = np.geomspace(1, LAST_VALUE, rank)
    further_value = noise * values[-1]
    if columns is None:
        a = (left * (values - further_value)) @ left.T
        a[np.diag_indices(n)] += further_value
        return mirror_upper(a)
    a = np.zeros((n, m))
    a[:rank, :rank] = np.diag(values)
    if noise:
        a[rank:, rank:] = further_value * dct(np.eye(n - rank, m - rank), norm="ortho", axis=1 if m > n else 0)
    for side, transpose, vectors in (("L", "N", left), ("R", "T", rng.standard_normal((m, rank)))):
        reflections, scales = qr(vectors, mode="raw")[0]
        a = lapack.dormqr(side, transpose, reflections, scales, a, LAPACK_BLOCK * max(n, m))[0]
    return np.ascontiguousarray(a)


def _vectors_of_coherence(n: int, rank: int, gamma: float, rng: np.random.Generator) -> Floats:
    """Orthonormal columns in which one row has the squared norm γ, and the others share the rest evenly."""
    heavy = rng.integers(n)
    shares = np.full(n, (rank - gamma) / (n - 1))
    shares[heavy] = gamma
    left = rng.standard_normal((n, rank))
    for _ in range(MOST_ROUNDS):  # alternate between the wanted row norms and orthonormal columns
        left *= np.sqrt(shares / (np.square(left).sum(axis=1) + TINY))[:, None]
        squares, vectors = np.linalg.eigh(left.T @ left)
        left = left @ (vectors / np.sqrt(squares) @ vectors.T)
        if abs(squares - 1).max() < ORTHONORMAL:
            break
    reached = left[heavy] @ left[heavy]  # near γ = 1 the alternation crawls, so this row is set exactly
    left[heavy] *= np.sqrt(gamma * abs(1 - reached) / (reached * (1 - gamma))) if gamma < 1 else 0.1 / ORTHONORMAL
    return np.linalg.qr(left).Q


def points(n: int = 500, *, dimensions: int = 3, clusters: int = 5, seed: int = 0) -> tuple[Floats, Ints]:
    """Gaussian clouds of points, for kernels, and each point's cloud.

    Args:
        n: the number of points.
        dimensions: of the space.
        clusters: the number of clouds.
        seed: for the centres and the points.
    """
    _require_dense(n, dimensions, copies=3)
    rng = np.random.default_rng(seed)
    labels = rng.integers(clusters, size=n)
    centres = CLOUD_SPREAD * rng.standard_normal((clusters, dimensions))
    return centres[labels] + rng.standard_normal((n, dimensions)), labels


def grid(n: int = 1024, *, dimensions: int = 2) -> sp.csr_array:
    """The Poisson matrix, positive definite, of a cubic grid.

    Args:
        n: about the number of points.
        dimensions: of the grid.
    """
    side = max(2, round(n ** (1 / dimensions)))
    require_sparse_fits((side**dimensions,), (2 * dimensions + 1) * side**dimensions)
    path = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side)).tocsr()
    a: sp.csr_array = path
    for _ in range(dimensions - 1):
        a = sp.kronsum(a, path, format="csr")
    return real_array(a)


def hubs(n: int = 1000, *, degree: float = 10, seed: int = 0) -> sp.csr_array:
    """A random graph whose degrees follow a power law, with no locality.

    Args:
        n: the number of nodes.
        degree: about the mean degree.
        seed: for the edges.
    """
    require_sparse_fits((n, n), int(n * degree))
    rng = np.random.default_rng(seed)
    i, j = rng.permutation(n)[(n * rng.random((2, int(n * degree / 2))) ** HUB_POWER).astype(np.int64)]
    return _graph(n, i, j)
