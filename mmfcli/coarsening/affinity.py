"""The graph that a symmetric matrix stands for, and the vector that is smoothest on it."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from mmfcli.coarsening.kinds import EQUAL, kind_of
from mmfcli.errors import MMFError
from mmfcli.matrices.in_memory import Intake
from mmfcli.matrices.validation import real_matrix
from mmfcli.runtime.arrays import Floats, Ints, Matrix, strips

# A dense matrix is thinned to about this many entries, but to no fewer than FEWEST in a row.
THINNED = 4_000_000
FEWEST = 64
# Distances become a graph that joins each row to this many others.
NEIGHBOURS = 15
# The search for a null vector takes at most this many steps, and accepts a Rayleigh quotient below the
# second figure: a vector that smooth changes the graph's weights too slowly to move a border.
NULL_VECTOR_STEPS = 150
NEARLY_NULL = 1e-3
# Rounded entries leave no exact null vector, and solving to the first tolerance then wipes out the near one.
NULL_VECTOR_TOLERANCES = (1e-9, EQUAL)


@dataclass(frozen=True)
class Affinity:
    """`weights` has an empty diagonal, and negative entries only for a system, where they tie rows of opposite sign.

    Wavelets of the smooth objective are orthogonal to the positive vector `smooth`. Unless `exact`, the
    weights are only an estimate of the graph's.
    """

    weights: sp.csr_array
    smooth: Floats
    taken_as: str
    exact: bool = True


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


def root_of_degrees(degrees: Floats) -> Floats:
    """An isolated node counts as the heaviest, which keeps the result positive."""
    return np.sqrt(np.where(degrees > 0, degrees, degrees.max() or 1))


def affinity_of(intake: Intake, rng: np.random.Generator) -> Affinity:
    """Read the matrix as its `kind`. If that is "auto", the kind is judged from its entries."""
    a = intake.matrix
    if intake.kind == "distances":
        weights = _nearest_neighbours(a)
        return Affinity(weights, root_of_degrees(weights.sum(axis=1)), "distances, with near rows joined")
    thinned = intake.dense and intake.n**2 > THINNED
    off_diagonal = real_matrix(_thinned(a, rng) if thinned else sp.csr_array(without_diagonal(a)))
    kind = kind_of(a, off_diagonal) if intake.kind == "auto" else intake.kind
    if kind == "graph":
        affinity = _of_graph(a, off_diagonal)
    elif kind == "system":
        affinity = _of_system(a, off_diagonal)
    elif kind == "laplacian":
        affinity = Affinity(_edges(-off_diagonal), np.ones(intake.n), "a Laplacian")
    elif kind == "normalized-laplacian":
        affinity = _of_normalized(a, _edges(-off_diagonal), intake.degrees)
    else:
        laplacian = 2 * ((np.eye(intake.n) if intake.dense else sp.eye_array(intake.n, format="csr")) - a)
        affinity = _of_diffusion(intake, laplacian, off_diagonal)
    if off_diagonal.nnz and not affinity.weights.nnz:
        raise MMFError(f"as --kind {kind} the matrix has no edges: its entries off the diagonal have the wrong sign")
    if thinned:
        return replace(affinity, taken_as=f"{affinity.taken_as}, thinned at random", exact=False)
    return affinity


def _edges(weights: sp.csr_array) -> sp.csr_array:
    """The positive entries. If the negative ones are rounding, so are positive ones of their size."""
    least = weights.data.min(initial=0)
    if least == 0:
        return weights
    floor = -2 * least if -least < EQUAL * weights.data.max() else 0
    return real_matrix(weights.multiply(weights > floor))


def _of_graph(a: Matrix, off_diagonal: sp.csr_array) -> Affinity:
    weights = _edges(off_diagonal)
    taken_as = "a similarity matrix" if a.diagonal().all() else "a graph"
    if weights is not off_diagonal:
        taken_as += ", without its negative entries"
    return Affinity(weights, root_of_degrees(weights.sum(axis=1)), taken_as)


def _of_system(a: Matrix, off_diagonal: sp.csr_array) -> Affinity:
    if a.diagonal().min() <= 0:
        raise MMFError("--kind system is for a definite matrix, and this one's diagonal is not positive")
    return Affinity(rescaled(off_diagonal, a.diagonal() ** -0.5, -1), np.ones(a.shape[0]), "a definite system")


def _of_normalized(laplacian: Matrix, edges: sp.csr_array, degrees: Floats | None) -> Affinity:
    """The null vector is the root of the degrees, but only up to a factor for each component."""
    from scipy.sparse.csgraph import connected_components

    if degrees is not None:
        smooth, exact = root_of_degrees(degrees), True
    else:
        smooth, exact = _null_vector(laplacian, np.sqrt(np.maximum(np.diff(edges.indptr), 1)))
        components = connected_components(edges, connection="strong")[1]
        exact = exact and np.count_nonzero(np.bincount(components) > 1) <= 1
    return Affinity(rescaled(edges, smooth), smooth, "a normalized Laplacian", exact)


def _of_diffusion(intake: Intake, laplacian: Matrix, off_diagonal: sp.csr_array) -> Affinity:
    """A similarity matrix may have a diagonal of halves too, but then its Laplacian has no null vector."""
    affinity = _of_normalized(laplacian, _edges(2 * off_diagonal), intake.degrees)
    if intake.kind == "auto" and not _is_nearly_null(laplacian, affinity.smooth):
        return _of_graph(intake.matrix, off_diagonal)
    return replace(affinity, taken_as="a diffusion operator")


def _null_vector(a: Matrix, guess: Floats) -> tuple[Floats, bool]:
    """The positive null vector nearest to the guess, or else ones, and whether it was found to rounding."""
    from scipy.sparse.linalg import cg

    length = np.linalg.norm(guess)
    for tolerance in NULL_VECTOR_TOLERANCES:
        with np.errstate(all="ignore"):  # the matrix may be indefinite
            goal = tolerance * a.diagonal().max() * length
            change, unfinished = cg(a, a @ guess, rtol=0, atol=goal, maxiter=NULL_VECTOR_STEPS)
        vector = guess - change
        if vector.min() > 0 and np.linalg.norm(vector) > 0.1 * length and _is_nearly_null(a, vector):
            return vector, not unfinished and tolerance == NULL_VECTOR_TOLERANCES[0]
    return np.ones(len(guess)), False


def _is_nearly_null(a: Matrix, vector: Floats) -> bool:
    return bool(abs(vector @ (a @ vector)) <= NEARLY_NULL * (a.diagonal() @ vector**2))


def _nearest_neighbours(distances: Matrix) -> sp.csr_array:
    """Gaussian weights to each row's nearest rows, at a scale of its own (Zelnik-Manor and Perona 2004).

    In a sparse matrix, the distances that are not stored are unknown.
    """
    n = distances.shape[0]
    if distances.min() < -EQUAL * distances.max():
        raise MMFError("--kind distances needs entries of at least zero, and this matrix has negative ones")
    if sp.issparse(distances):
        entries = sp.coo_array(without_diagonal(distances))
        rows, columns, lengths = entries.row, entries.col, entries.data
    else:
        rows, columns = _nearest_entries(distances, min(NEIGHBOURS, n - 1))
        lengths = distances[rows, columns]
    scales = np.bincount(rows, lengths, n) / np.maximum(np.bincount(rows, minlength=n), 1)
    weights = np.exp(-np.square(lengths / np.where(scales > 0, scales, 1)[rows]))
    one_way = sp.csr_array((weights, (rows, columns)), (n, n))
    return real_matrix(one_way + one_way.T)


def _nearest_entries(distances: Floats, count: int) -> tuple[Ints, Ints]:
    """The places of each row's `count` least entries off the diagonal."""
    n = len(distances)
    columns = np.empty((n, count), np.int64)
    for rows in strips(n, 2**21 // n):
        block = distances[rows].copy()
        np.fill_diagonal(block[:, rows], np.inf)
        columns[rows] = np.argpartition(block, count, axis=1)[:, :count]
    return np.repeat(np.arange(n), count), columns.ravel()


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
