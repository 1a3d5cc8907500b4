"""Smoothed aggregation, whose coarse spaces hold several near-null vectors."""

from math import sqrt

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Floats, Ints, offsets
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.sorting import members
from mmfcli.runtime.sparse_rows import SparseRows
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import Sparse
from mmfcli.solvers.multigrid.galerkin import fills_in, triple_product
from mmfcli.solvers.multigrid.grid import Coarsened, Relaxed, Transfers, is_worth_a_grid
from mmfcli.solvers.multigrid.relaxation import Relaxation

# The Jacobi step is this figure over the spectral radius of D⁻¹A, as that many steps of the power method find it.
# Benchmark: elasticity.
DAMPING = 4 / 3
POWER_STEPS = 8
# An entry below this share of its diagonal entries' geometric mean joins no nodes. Benchmark: elasticity.
WEAK = 0.03
# On an aggregate, a vector is a combination of the others if they leave less than this share of it.
DEPENDENT = 1e-10

NO_AGGREGATE = -1


class Aggregation:
    """`vectors` has a near-null vector in each row. The rows of the matrix with the same of `nodes` stay together."""

    def __init__(self, vectors: Floats, nodes: Ints) -> None:
        self.vectors = vectors
        self.nodes = nodes

    def coarsen(self, a: Sparse, inverse: Floats, masses: Floats) -> Coarsened:
        relaxation = Relaxation(a, inverse)
        for vector in self.vectors:  # which brings them to zero where the boundary is held
            relaxation.smooth(vector, masses)
        aggregates = aggregate_nodes(a.rows, np.sqrt(inverse / WEAK), self.nodes, *members(self.nodes))[self.nodes]
        tentative = self._fit(aggregates)
        if not is_worth_a_grid(tentative.shape[1], a.n):
            return Relaxed(relaxation, None), None
        transfers = Transfers.of(_smoothed(tentative, a, inverse))
        if fills_in(transfers.down, a, transfers.up):
            transfers = Transfers.of(tentative)
        return Relaxed(relaxation, transfers), triple_product(transfers.down, a, transfers.up)

    def _fit(self, aggregates: Ints) -> sp.csr_array:
        """An orthonormal basis of the vectors' pieces on each aggregate. They and the nodes move on to that basis."""
        count = len(self.vectors)
        rows, bounds = members(aggregates + 1)
        bounds = bounds[1:]  # past the rows that are in no aggregate
        basis = np.zeros((len(aggregates), count))
        coefficients = np.zeros((len(bounds) - 1, count, count))
        ranks = orthonormalize_pieces(self.vectors, rows, bounds, basis, coefficients)
        is_used = np.arange(count) < ranks[:, None]
        self.vectors = coefficients[is_used].T.copy()
        self.nodes = np.nonzero(is_used)[0].copy()
        rows, places = np.nonzero(basis)
        coarse_rows = offsets(ranks)[aggregates[rows]] + places
        return sp.csr_array((basis[rows, places], (rows, coarse_rows)), (len(aggregates), len(self.nodes)))


def _smoothed(tentative: sp.csr_array, a: Sparse, inverse: Floats) -> sp.csr_array:
    """`(I − ω D⁻¹ A) T`."""
    step = sp.diags_array(DAMPING / _spectral_radius(a, inverse) * inverse, format="csr")
    return tentative - triple_product(Sparse(step), a, Sparse(tentative))


def _spectral_radius(a: Sparse, inverse: Floats) -> float:
    """Of D⁻¹A, from below. It is 1 at least, as that matrix's diagonal is."""
    scale = np.sqrt(inverse)
    vector = np.random.default_rng(0).standard_normal(a.n)
    for _ in range(POWER_STEPS):
        vector = scale * a.times(scale * columns.ratio(vector, columns.norms(vector)))
    return max(columns.norms(vector).item(), 1.0)


@compiled
def aggregate_nodes(a: SparseRows, scale: Floats, nodes: Ints, rows: Ints, bounds: Ints) -> Ints:
    """A node whose neighbours are all free starts an aggregate with them. Those left over then join a neighbour's.

    Each node has the `rows` between its `bounds`. Neighbours have an entry above 1, once rows and columns are
    multiplied by `scale`. A node that has none is left to relaxation.
    """
    begin, end, indices, data = a
    aggregates = np.full(len(bounds) - 1, NO_AGGREGATE)
    fallbacks = aggregates.copy()
    count = 0
    for node in range(len(aggregates)):
        if aggregates[node] != NO_AGGREGATE:
            continue
        own = rows[bounds[node] : bounds[node + 1]]
        has_neighbours = False
        for i in own:
            for p in range(begin[i], end[i]):
                if abs(data[p]) * scale[i] * scale[indices[p]] > 1 and nodes[indices[p]] != node:
                    has_neighbours = True
                    fallbacks[node] = max(fallbacks[node], aggregates[nodes[indices[p]]])
        if has_neighbours and fallbacks[node] == NO_AGGREGATE:
            aggregates[node] = count
            for i in own:
                for p in range(begin[i], end[i]):
                    if abs(data[p]) * scale[i] * scale[indices[p]] > 1:
                        aggregates[nodes[indices[p]]] = count
            count += 1
    for node in range(len(aggregates)):
        if aggregates[node] == NO_AGGREGATE:
            aggregates[node] = fallbacks[node]
    return aggregates


@compiled
def orthonormalize_pieces(vectors: Floats, rows: Ints, bounds: Ints, basis: Floats, coefficients: Floats) -> Ints:
    """Fill in the thin QR factors of each aggregate's rows of the vectors, by Gram-Schmidt, and return their ranks."""
    ranks = np.zeros(len(bounds) - 1, np.int64)
    for aggregate in range(len(ranks)):
        own = rows[bounds[aggregate] : bounds[aggregate + 1]]
        rank = 0
        for vector in range(len(vectors)):
            whole = 0.0
            for i in own:
                basis[i, rank] = vectors[vector, i]
                whole += basis[i, rank] ** 2
            for earlier in range(rank):
                overlap = 0.0
                for i in own:
                    overlap += basis[i, earlier] * basis[i, rank]
                for i in own:
                    basis[i, rank] -= overlap * basis[i, earlier]
                coefficients[aggregate, earlier, vector] = overlap
            left = 0.0
            for i in own:
                left += basis[i, rank] ** 2
            is_new = left > DEPENDENT**2 * whole
            for i in own:
                basis[i, rank] = basis[i, rank] / sqrt(left) if is_new else 0.0
            if is_new:
                coefficients[aggregate, rank, vector] = sqrt(left)
                rank += 1
        ranks[aggregate] = rank
    return ranks
