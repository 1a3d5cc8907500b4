"""The components and the operators of a weighted graph."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from mmfcli.coarsening.affinity import rescaled, without_diagonal
from mmfcli.errors import MMFError
from mmfcli.matrices.in_memory import Intake, take_in
from mmfcli.matrices.validation import scaled
from mmfcli.runtime.arrays import Floats, Ints, Matrix


def components_of(a: sp.csr_array, symmetric: bool = True) -> Ints:
    """Each row's component. Strong ones need no transpose, and are the same when every link goes both ways."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(a if a.data.all() else a != 0, connection="strong" if symmetric else "weak")[1]


def operator_of(graph: Intake, kind: str) -> Intake:
    """`graph_operator`, with its kind and the graph's degrees, so that nothing has to guess what it stands for."""
    operator = scaled(graph_operator(graph.matrix, kind), graph.exponent if kind == "laplacian" else 0)
    return replace(take_in(operator, overwrite=True), kind=kind, degrees=without_diagonal(graph.matrix).sum(axis=1))


def graph_operator(adjacency: Matrix, kind: str) -> Matrix:
    """`laplacian` is D − W, `normalized-laplacian` is L = I − D^-½ W D^-½, and `diffusion` is I − L/2.

    Self-loops are ignored. An isolated node has a zero row in both Laplacians.
    """
    weights = without_diagonal(adjacency)
    if weights.min() < 0:
        raise MMFError(f"--as {kind} needs a graph, and this matrix has negative weights; is it a Laplacian already?")
    degrees = weights.sum(axis=1)
    if kind == "laplacian":
        return _combined(degrees, weights, np.ones(len(degrees)), -1)
    linked = degrees > 0
    scale = np.where(linked, degrees, 1) ** -0.5
    if kind == "diffusion":
        return _combined(1 - linked / 2, weights, scale, 0.5)
    return _combined(linked.astype(float), weights, scale, -1)


def _combined(diagonal: Floats, weights: Matrix, scale: Floats, factor: float) -> Matrix:
    """`diag(diagonal) + factor · S W S`, exactly symmetric. Dense weights are overwritten."""
    if isinstance(weights, np.ndarray):
        for row, own in zip(weights, scale, strict=True):
            row *= factor * (own * scale)
        np.fill_diagonal(weights, diagonal)
        return weights
    return sp.csr_array(rescaled(weights, scale, factor) + sp.diags_array(diagonal))
