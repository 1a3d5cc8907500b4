"""The graph that a symmetric matrix stands for, and the vector that is smoothest on it."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from mmfcli.coarsening.kinds import EQUAL, kind_of
from mmfcli.coarsening.sparsifying import THINNED, nearest_neighbours, thinned
from mmfcli.errors import MMFError, option
from mmfcli.matrices.graphs import components_of, rescaled, root_of_degrees, without_diagonal
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.validation import real_array
from mmfcli.runtime.arrays import Array, Floats

# The search for a null vector takes at most this many steps, and accepts a Rayleigh quotient below the
# second figure: a vector that smooth changes the graph's weights too slowly to move a border.
NULL_VECTOR_STEPS = 150
NEARLY_NULL = 1e-3
# With less than this share of the first guess left, what is left is no null vector.
LEAST_NULL_PART = 0.1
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


def affinity_of(matrix: InMemory, rng: np.random.Generator) -> Affinity:
    """Read the matrix as its `kind`. If that is "auto", the kind is judged from its entries."""
    a = matrix.values
    if matrix.kind == "distances":
        weights = nearest_neighbours(a)
        return Affinity(weights, root_of_degrees(weights.sum(axis=1)), "distances, with near rows joined")
    if isinstance(a, np.ndarray) and a.size > THINNED:
        affinity = _of_kind(matrix, thinned(a, rng))
        return replace(affinity, taken_as=f"{affinity.taken_as}, thinned at random", exact=False)
    return _of_kind(matrix, real_array(sp.csr_array(without_diagonal(a))))


def _of_kind(matrix: InMemory, off_diagonal: sp.csr_array) -> Affinity:
    a = matrix.values
    kind = kind_of(a, off_diagonal) if matrix.kind == "auto" else matrix.kind
    if kind == "graph":
        affinity = _of_graph(a, off_diagonal)
    elif kind == "system":
        affinity = _of_system(a, off_diagonal)
    elif kind == "laplacian":
        affinity = Affinity(_edges(-off_diagonal), np.ones(matrix.n), "a Laplacian")
    elif kind == "normalized-laplacian":
        affinity = _of_normalized(a, _edges(-off_diagonal), matrix.degrees)
    else:
        affinity = _of_diffusion(matrix, off_diagonal)
    if off_diagonal.nnz and not affinity.weights.nnz:
        raise MMFError(
            f"as {option('kind', kind)} the matrix has no edges: its entries off the diagonal have the wrong sign"
        )
    return affinity


def _edges(weights: sp.csr_array) -> sp.csr_array:
    """The positive entries. If the negative ones are rounding, so are positive ones of their size."""
    least = weights.data.min(initial=0)
    if least == 0:
        return weights
    floor = -2 * least if -least < EQUAL * weights.data.max() else 0
    return real_array(weights.multiply(weights > floor))


def _of_graph(a: Array, off_diagonal: sp.csr_array) -> Affinity:
    weights = _edges(off_diagonal)
    taken_as = "a similarity matrix" if a.diagonal().all() else "a graph"
    if weights is not off_diagonal:
        taken_as += ", without its negative entries"
    return Affinity(weights, root_of_degrees(weights.sum(axis=1)), taken_as)


def _of_system(a: Array, off_diagonal: sp.csr_array) -> Affinity:
    if a.diagonal().min() <= 0:
        raise MMFError(f"{option('kind', 'system')} is for a definite matrix, and this one's diagonal is not positive")
    return Affinity(rescaled(off_diagonal, a.diagonal() ** -0.5, -1), np.ones(a.shape[0]), "a definite system")


def _of_normalized(laplacian: Array, edges: sp.csr_array, degrees: Floats | None) -> Affinity:
    """The null vector is the root of the degrees, but only up to a factor for each component."""
    if degrees is not None:
        smooth = root_of_degrees(degrees)
        exact = True
    else:
        smooth, found = _null_vector(laplacian, np.sqrt(np.maximum(np.diff(edges.indptr), 1)))
        exact = found and int((np.bincount(components_of(edges)) > 1).sum()) <= 1
    return Affinity(rescaled(edges, smooth), smooth, "a normalized Laplacian", exact)


def _of_diffusion(matrix: InMemory, off_diagonal: sp.csr_array) -> Affinity:
    """A similarity matrix may have a diagonal of halves too, but then its Laplacian has no null vector."""
    a = matrix.values
    laplacian = 2 * (np.eye(matrix.n) - a if isinstance(a, np.ndarray) else sp.eye_array(matrix.n, format="csr") - a)
    affinity = _of_normalized(laplacian, _edges(2 * off_diagonal), matrix.degrees)
    if matrix.kind == "auto" and not _is_nearly_null(laplacian, affinity.smooth):
        return _of_graph(a, off_diagonal)
    return replace(affinity, taken_as="a diffusion operator")


def _null_vector(a: Array, guess: Floats) -> tuple[Floats, bool]:
    """The positive null vector nearest to the guess, or else ones, and whether it was found to rounding."""
    from scipy.sparse.linalg import cg

    length = np.linalg.norm(guess)
    for tolerance in NULL_VECTOR_TOLERANCES:
        with np.errstate(all="ignore"):  # the matrix may be indefinite
            goal = tolerance * a.diagonal().max() * length
            change, unfinished = cg(a, a @ guess, rtol=0, atol=goal, maxiter=NULL_VECTOR_STEPS)
        vector = guess - change
        if vector.min() > 0 and np.linalg.norm(vector) > LEAST_NULL_PART * length and _is_nearly_null(a, vector):
            return vector, not unfinished and tolerance == NULL_VECTOR_TOLERANCES[0]
    return np.ones(len(guess)), False


def _is_nearly_null(a: Array, vector: Floats) -> bool:
    return bool(abs(vector @ (a @ vector)) <= NEARLY_NULL * (a.diagonal() @ vector**2))
