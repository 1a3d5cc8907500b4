"""Building the grids of a multigrid cycle, each from the one before."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Floats, Ints
from mmfcli.runtime.threads import blas_threads
from mmfcli.solvers.algebra.sparse import Sparse, selection_of
from mmfcli.solvers.multigrid.aggregation import Aggregation
from mmfcli.solvers.multigrid.classical.coarsening import Classical, likeliest_candidate
from mmfcli.solvers.multigrid.fields import Layout, layout_of
from mmfcli.solvers.multigrid.galerkin import triple_product
from mmfcli.solvers.multigrid.grid import Eliminated, Grid, Transfers
from mmfcli.solvers.multigrid.relaxation import NEGATIVE_QUOTIENT, Indefinite
from mmfcli.solvers.multigrid.renumbering import banded_sequence

# A grid of at most this many rows is solved directly. Benchmark: solve.
COARSEST = 100
# A diagonal entry below this share of its row's mass is a null vector's.
NULL_DIAGONAL = 1e-13
# So is an eigenvalue of the coarsest grid, at a unit diagonal, below this.
NULL_EIGENVALUE = 1e-11
# One below this is negative by more than rounding.
NEGATIVE_EIGENVALUE = -1e-6


class Hierarchy(NamedTuple):
    """`sizes` has the rows and entries of each matrix. The last grid may need no coarsest, and then has no inverse."""

    grids: list[Grid]
    coarsest_inverse: Sparse | None
    sizes: list[tuple[int, int]]


def hierarchy_of(a: Sparse, near_null: Floats | None) -> Hierarchy:
    """Raises `Indefinite` at the first sign of a negative eigenvalue."""
    if a.has_indefinite_diagonal:
        raise Indefinite
    vectors = likeliest_candidate(a)[None] if near_null is None else near_null.T
    layout = layout_of(a.matrix)
    rows = banded_sequence(a)
    if rows is None:
        return _coarsened(a, _coarsening_for(vectors, layout, np.arange(a.n, dtype=np.int32)), [])
    down = selection_of(rows, a.n)
    up = Sparse(sp.csr_array(down.matrix.T))
    renumbering = Eliminated(np.zeros(a.n), Transfers(up, down))
    return _coarsened(Sparse(triple_product(down, a, up)), _coarsening_for(vectors, layout, rows), [renumbering])


def _coarsening_for(vectors: Floats, layout: Layout, rows: Ints) -> Classical | Aggregation:
    """For the matrix with its rows in this sequence. Classical grids are the better ones, but hold only one vector."""
    vectors = vectors.take(rows, axis=1)
    if len(vectors) == 1:
        return Classical(vectors[0], layout.fields_of(rows, len(rows)).astype(np.uint8))
    return Aggregation(vectors, layout.nodes_of(rows, len(rows)))


def _coarsened(a: Sparse, coarsening: Classical | Aggregation, grids: list[Grid]) -> Hierarchy:
    """A row's *mass* is what its diagonal entry would be if the finest matrix had nothing off its diagonal.

    Rounding errors are in proportion to it.
    """
    masses = a.sums.diagonal
    sizes = []
    while True:
        sizes.append((a.n, a.matrix.nnz))
        diagonal = a.sums.diagonal
        if (diagonal < NEGATIVE_QUOTIENT * masses).any():
            raise Indefinite
        inverse = np.divide(1, diagonal, out=np.zeros(a.n), where=diagonal > NULL_DIAGONAL * masses)
        if a.n <= COARSEST:
            return Hierarchy(grids, _pseudoinverse(a.matrix, np.sqrt(inverse)), sizes)
        grid, coarser = coarsening.coarsen(a, inverse, masses)
        grids.append(grid)
        if coarser is None or grid.transfers is None:
            return Hierarchy(grids, None, sizes)
        down = grid.transfers.down.matrix
        masses = Sparse(sp.csr_array((down.data**2, down.indices, down.indptr), down.shape)).times(masses)
        a = Sparse(coarser)


def _pseudoinverse(a: sp.csr_array, scale: Floats) -> Sparse:
    with blas_threads(1):  # BLAS's idle threads would spin for longer than the whole cycle takes
        values, vectors = np.linalg.eigh(a.toarray() * scale * scale[:, None])
        if (values < NEGATIVE_EIGENVALUE).any():
            raise Indefinite
        kept = values > NULL_EIGENVALUE
        vectors = vectors[:, kept] * scale[:, None]
        return Sparse(sp.csr_array(vectors / values[kept] @ vectors.T))
