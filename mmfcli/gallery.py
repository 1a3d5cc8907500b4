"""Matrices with known structure, for trying things out, for the tests and for the benchmarks."""

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import OptionError
from mmfcli.matrices.symmetry import mirror_upper
from mmfcli.matrices.validation import real_matrix, require_room
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ints


def _dense_room(rows: int, columns: int, copies: int) -> None:
    memory.require(8 * copies * rows * columns, f"generating a dense {rows:,} × {columns:,} matrix")


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise OptionError(otherwise)


def _graph(n: int, i: Ints, j: Ints) -> sp.csr_array:
    i, j = i[i != j], j[i != j]
    return real_matrix(sp.csr_array((np.ones(2 * len(i), np.bool_), (np.append(i, j), np.append(j, i))), (n, n)))


def kronecker(n: int = 256, *, seed: int = 0) -> Floats:
    """A Kronecker product of random 2 × 2 correlation matrices; n is a power of two.

    >>> kronecker(8).shape
    (8, 8)
    """
    _expect(
        n >= 2 and n & (n - 1) == 0,
        f"a Kronecker matrix has a power of two as its size, such as {1 << max(1, n.bit_length() - 1)}",
    )
    _dense_room(n, n, 2)
    a = np.ones((1, 1))
    for correlation in np.sort(np.random.default_rng(seed).uniform(0.2, 0.9, n.bit_length() - 1)):
        a = np.kron(a, [[1, correlation], [correlation, 1]])
    return a


def hierarchical(
    n: int = 512, *, depth: int = 3, branching: int = 2, degree: float = 16, mixing: float = 0.2, seed: int = 0
) -> tuple[sp.csr_array, Ints]:
    """A graph with `branching^depth` planted communities, nested, and each node's community.

    An edge leaves its group at each level of the hierarchy with probability `mixing`. Community c's
    parent is `c // branching`.
    """
    _expect(
        branching >= 2 and 1 <= depth < 32 and branching**depth <= n,
        "--branching to the power --depth must be between 2 and n",
    )
    _expect(0 <= mixing <= 1 and degree > 0, "--mixing must be between 0 and 1, and --degree positive")
    rng, edges = np.random.default_rng(seed), int(n * degree / 2)
    require_room((n, n), 2 * edges)
    labels, i = np.arange(n) * branching**depth // n, rng.integers(n, size=edges)
    span = branching ** np.minimum(rng.geometric(max(1 - mixing, 1e-9), edges) - 1, depth)
    first = labels[i] // span * span
    j = rng.integers(np.searchsorted(labels, first), np.searchsorted(labels, first + span))
    shuffled = rng.permutation(n)
    return _graph(n, shuffled[i], shuffled[j]), labels[np.argsort(shuffled)]


def factorizable(n: int = 128, *, core: int = 8, order: int = 2, seed: int = 0) -> Floats:
    """`Qᵀ H Q` for a random H and levels of random rotations, each of which retires one row: an MMF with no error."""
    _expect(1 <= core <= n and order >= 2, "--core must be between 1 and n, and --order at least 2")
    _dense_room(n, n, 2)
    rng, supports = np.random.default_rng(seed), []
    active = np.arange(n)
    while len(active) > core:
        active, size = rng.permutation(active), min(order, len(active))
        count = min(len(active) // size, len(active) - core)
        supports += list(active[: count * size].reshape(count, size))
        active = np.delete(active, np.arange(count) * size)
    a = np.diag(rng.uniform(0.1, 1, n))
    block = rng.standard_normal((core, core))
    a[np.ix_(active, active)] += block @ block.T
    for rows in reversed(supports):
        turn = np.linalg.qr(rng.standard_normal((len(rows), len(rows))))[0]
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
    """A matrix whose leading `rank` left singular vectors have the coherence γ, by default the least, r / n.

    Singular values fall from 1 to 0.01, and all further ones are `noise` times the last of those.
    Without `columns` it is symmetric and positive semidefinite.
    """
    from scipy.fft import dct
    from scipy.linalg import lapack, qr

    m, rng = columns or n, np.random.default_rng(seed)
    _expect(1 <= rank < min(n, m), f"--rank must be below {min(n, m)}")
    _expect(
        coherence is None or rank / n <= coherence <= 1, f"--coherence must be between rank / n = {rank / n:.4g} and 1"
    )
    _expect(0 <= noise < 1, "--noise must be at least 0 and below 1")
    _dense_room(n, m, 4)
    shares = np.full(n, (rank - (coherence or rank / n)) / (n - 1))
    row, gamma = rng.integers(n), coherence or rank / n
    shares[row] = gamma
    left = rng.standard_normal((n, rank))
    for _ in range(100):  # alternate between the wanted row norms and orthonormal columns
        left *= np.sqrt(shares / (np.square(left).sum(axis=1) + 1e-300))[:, None]
        squares, vectors = np.linalg.eigh(left.T @ left)
        left = left @ (vectors / np.sqrt(squares) @ vectors.T)
        if abs(squares - 1).max() < 1e-10:
            break
    reached = left[row] @ left[row]  # near γ = 1 the alternation crawls, so this row is set exactly
    left[row] *= np.sqrt(gamma * abs(1 - reached) / (reached * (1 - gamma)) if gamma < 1 else 1e18)
    left = np.linalg.qr(left)[0]
    values = np.geomspace(1, 0.01, rank)
    if columns is None:
        a = (left * (values - noise * values[-1])) @ left.T
        a[np.diag_indices(n)] += noise * values[-1]
        return mirror_upper(a)
    a = np.zeros((n, m))
    a[:rank, :rank] = np.diag(values)
    if noise:
        a[rank:, rank:] = noise * values[-1] * dct(np.eye(n - rank, m - rank), norm="ortho", axis=int(m > n))
    for side, transpose, vectors in (("L", "N", left), ("R", "T", rng.standard_normal((m, rank)))):
        a = lapack.dormqr(side, transpose, *qr(vectors, mode="raw")[0], a, 64 * max(n, m))[0]
    return np.ascontiguousarray(a)


def points(n: int = 500, *, dimensions: int = 3, clusters: int = 5, seed: int = 0) -> tuple[Floats, Ints]:
    """Gaussian clouds of points, for kernels, and each point's cloud."""
    _dense_room(n, dimensions, 3)
    rng = np.random.default_rng(seed)
    labels = rng.integers(clusters, size=n)
    return 5 * rng.standard_normal((clusters, dimensions))[labels] + rng.standard_normal((n, dimensions)), labels


def grid(n: int = 1024, *, dimensions: int = 2) -> sp.csr_array:
    """The Poisson matrix, positive definite, of the cubic grid with about n points."""
    side = max(2, round(n ** (1 / dimensions)))
    require_room((side**dimensions,), (2 * dimensions + 1) * side**dimensions)
    a = path = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    for _ in range(dimensions - 1):
        a = sp.kronsum(a, path, format="csr")
    return real_matrix(a)


def hubs(n: int = 1000, *, degree: float = 10, seed: int = 0) -> sp.csr_array:
    """A random graph whose degrees follow a power law, with no locality."""
    require_room((n, n), int(n * degree))
    rng = np.random.default_rng(seed)
    i, j = rng.permutation(n)[(n * rng.random((2, int(n * degree / 2))) ** 2.5).astype(np.int64)]
    return _graph(n, i, j)
