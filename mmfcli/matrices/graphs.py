"""The components and the operators of a weighted graph."""

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError
from mmfcli.matrices.conversion import MatrixLike, symmetric
from mmfcli.matrices.in_memory import InMemory, in_memory
from mmfcli.matrices.validation import FLOAT64_PRECISION, scaled
from mmfcli.runtime.arrays import Array, Floats, Ints
from mmfcli.runtime.threads import workers


def laplacian(graph: MatrixLike, *, normalized: bool = False, symmetrize: bool = False) -> InMemory:
    """`D − W`, or `I − D^-½ W D^-½`. Self-loops are ignored, and an isolated node has a zero row.

    The result keeps the graph's ids, and is known for a Laplacian wherever it is passed. Its `matrix` is the array.

    Args:
        graph: the weights W, in any form that `as_matrix` takes.
        normalized: the second formula in place of the first.
        symmetrize: average a directed graph with its transpose, instead of refusing it.

    >>> laplacian([[0, 2], [2, 0]]).matrix
    array([[ 2., -2.],
           [-2.,  2.]])
    """
    return graph_operator(graph, "normalized-laplacian" if normalized else "laplacian", symmetrize)


def diffusion(graph: MatrixLike, *, symmetrize: bool = False) -> InMemory:
    """`I − L / 2` for the normalized Laplacian L; otherwise as `laplacian`.

    Args:
        graph: the weights, in any form that `as_matrix` takes.
        symmetrize: average a directed graph with its transpose, instead of refusing it.
    """
    return graph_operator(graph, "diffusion", symmetrize)


def graph_operator(graph: MatrixLike, kind: str, symmetrize: bool = False) -> InMemory:
    """The operator of one of `options.GRAPH_OPERATORS`."""
    with workers():
        adjacency = symmetric(graph, symmetrize)
    weights = without_diagonal(adjacency.values)
    if weights.min() < 0:
        raise MMFError(f"a {kind} is made of a graph, and this matrix has negative weights; is it a Laplacian already?")
    degrees = np.asarray(weights.sum(axis=1), np.float64)
    linked = degrees > 0
    scale = np.where(linked, degrees, 1) ** -0.5
    if kind == "laplacian":
        array = scaled(_combined(degrees, weights, np.ones(len(degrees)), -1), adjacency.exponent)
    elif kind == "diffusion":
        array = _combined(1 - linked / 2, weights, scale, 0.5)
    else:
        array = _combined(linked.astype(float), weights, scale, -1)
    operator = in_memory(array).described_as(adjacency)
    operator.precision = FLOAT64_PRECISION  # its rows balance to that, whatever the weights were rounded to
    operator.kind = kind
    operator.degrees = degrees
    return operator


def _combined(diagonal: Floats, weights: Array, scale: Floats, factor: float) -> Array:
    """`diag(diagonal) + factor · S W S`, exactly symmetric. Dense weights are overwritten."""
    if not isinstance(weights, np.ndarray):
        return sp.csr_array(rescaled(weights, scale, factor) + sp.diags_array(diagonal))
    for row, own in zip(weights, scale, strict=True):
        row *= factor * (own * scale)
    np.fill_diagonal(weights, diagonal)
    return weights


def components_of(a: sp.csr_array, directed: bool = False) -> Ints:
    """Each row's component. Strong ones need no transpose, and are the same when every link goes both ways."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(without_zeros(a), connection="weak" if directed else "strong")[1]


def without_zeros(a: sp.csr_array) -> sp.csr_array:
    if a.data.all():
        return a
    a = a.copy()
    a.eliminate_zeros()
    return a


def without_diagonal(a: Array) -> Array:
    """A dense result is always a copy."""
    if not isinstance(a, np.ndarray):
        return without_zeros(sp.csr_array(a - sp.diags_array(a.diagonal())) if a.diagonal().any() else a)
    a = a.copy()
    np.fill_diagonal(a, 0)
    return a


def rescaled(weights: sp.csr_array, scale: Floats, factor: float = 1.0) -> sp.csr_array:
    """`factor · S W S`, exactly symmetric."""
    factors = factor * (np.repeat(scale, np.diff(weights.indptr)) * scale[weights.indices])
    return sp.csr_array((weights.data * factors, weights.indices, weights.indptr), weights.shape)


def root_of_degrees(degrees: Floats) -> Floats:
    """An isolated node counts as the heaviest, which keeps the result positive."""
    return np.sqrt(np.where(degrees > 0, degrees, degrees.max() or 1))
