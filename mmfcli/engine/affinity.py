"""The graph that a symmetric matrix stands for, and the vector that is smoothest on it."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from mmfcli.engine.arrays import Floats, Matrix, strips
from mmfcli.engine.checks import real_matrix

# A dense matrix is thinned to about this many entries, but to no fewer than FEWEST in a row.
THINNED = 4_000_000
FEWEST = 64


@dataclass(frozen=True)
class Affinity:
    """`weights` has an empty diagonal. It has negative entries only for a system, where they tie rows
    of opposite sign. Wavelets of the smooth objective are orthogonal to the positive vector `smooth`."""

    weights: sp.csr_array
    smooth: Floats
    taken_as: str
    thinned: bool


def without_diagonal(a: Matrix) -> Matrix:
    if isinstance(a, np.ndarray):
        a = a.copy()
        np.fill_diagonal(a, 0)
        return a
    a = sp.csr_array(a - sp.diags_array(a.diagonal())) if a.diagonal().any() else a
    return a if a.data.all() else sp.csr_array(a.multiply(a != 0))


def rescaled(weights: sp.csr_array, scale: Floats, factor: float = 1.0) -> sp.csr_array:
    """`factor · S W S`, exactly symmetric."""
    factors = factor * (np.repeat(scale, np.diff(weights.indptr)) * scale[weights.indices])
    return sp.csr_array((weights.data * factors, weights.indices, weights.indptr), weights.shape)


def affinity_of(a: Matrix, rng: np.random.Generator) -> Affinity:
    """Entries off the diagonal that are mostly positive are similarities; mostly negative, a Laplacian's.

    A dense matrix with both signs holds similarities too, such as correlations, whatever their sum.
    """
    n, diagonal = a.shape[0], a.diagonal()
    if np.isin(diagonal, (0.5, 1)).all() and diagonal.min() == 0.5 and a.min() >= 0 and a.sum() > diagonal.sum():
        laplacian = (np.eye(n) if isinstance(a, np.ndarray) else sp.eye_array(n, format="csr")) - a
        found = affinity_of(laplacian, rng)
        if abs(laplacian @ found.smooth).max() < 1e-3 * found.smooth.max():
            return replace(found, taken_as="a diffusion operator")
    thinned = isinstance(a, np.ndarray) and n * n > THINNED
    weights = real_matrix(_thinned(a, rng) if thinned else sp.csr_array(without_diagonal(a)))
    mixed = weights.nnz and weights.data.min() < 0 < weights.data.max()
    if (
        weights.data.sum() >= 0
        or diagonal.min() < 0
        or not diagonal.any()
        or (mixed and (isinstance(a, np.ndarray) or not diagonal.all()))
    ):
        kind = "a similarity matrix" if diagonal.all() else "a graph"
        if weights.data.min(initial=0) < 0:
            weights, kind = real_matrix(weights.multiply(weights > 0)), f"{kind}, without its negative entries"
        degrees = weights.sum(axis=1)
        return Affinity(weights, np.sqrt(np.where(degrees > 0, degrees, degrees.max() or 1)), kind, thinned)
    if mixed:
        return Affinity(rescaled(weights, diagonal**-0.5, -1), np.ones(n), "a definite system", thinned)
    smooth, kind = np.ones(n), "a Laplacian"
    if np.allclose(diagonal[diagonal > 0], diagonal.max()) and abs(a @ smooth).max() > 1e-6 * diagonal.max():
        smooth = _null_vector(a, np.sqrt(np.maximum(np.diff(weights.indptr), 1)))
        kind = "a normalized Laplacian" if smooth.min() < smooth.max() else kind
    return Affinity(rescaled(weights, smooth, -1), smooth, kind, thinned)


def _null_vector(a: Matrix, guess: Floats) -> Floats:
    """A normalized Laplacian's null vector is the root of the degrees. Ones, if there is no such vector."""
    from scipy.sparse.linalg import cg

    size = 1e-9 * a.diagonal().max() * np.linalg.norm(guess)
    vector = guess - cg(a, a @ guess, rtol=0, atol=size, maxiter=150)[0]
    null = vector.min() > 0 and vector @ (a @ vector) < 1e-6 * a.diagonal().max() * (vector @ vector)
    return vector if null and np.linalg.norm(vector) > 0.1 * np.linalg.norm(guess) else np.ones(len(guess))


def _thinned(a: Floats, rng: np.random.Generator) -> sp.csr_array:
    """Keep large entries, and small ones at random with a greater weight, so every cut keeps its expected weight."""
    n, parts = len(a), []
    ranges = strips(n, 2**21 // n)
    large = (np.concatenate([abs(a[rows]).sum(axis=1) for rows in ranges]) - abs(a.diagonal())) / max(
        FEWEST, THINNED // n
    )
    for rows in ranges:
        block, bar = a[rows, rows.start :], np.minimum.outer(large[rows], large[rows.start :])
        i, j = np.nonzero(abs(block) > bar * rng.random(block.shape, np.float32))
        i, j = i[j > i], j[j > i]
        parts.append(
            (np.copysign(np.maximum(abs(block[i, j]), bar[i, j]), block[i, j]), i + rows.start, j + rows.start)
        )
    values, i, j = map(np.concatenate, zip(*parts, strict=True))
    upper = sp.csr_array((values, (i, j)), a.shape)
    return sp.csr_array(upper + upper.T)
