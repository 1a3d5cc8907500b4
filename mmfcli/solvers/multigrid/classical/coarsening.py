"""One step down: by exact elimination where rows are short, and otherwise by splitting and interpolation."""

import numpy as np

from mmfcli.runtime.arrays import Flags, Floats, Ints
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import Sparse, selection_of
from mmfcli.solvers.multigrid.classical.elimination import exact_prolongation, rows_to_keep
from mmfcli.solvers.multigrid.classical.interpolation import Interpolation
from mmfcli.solvers.multigrid.classical.splitting import coarse_rows, dependence_in
from mmfcli.solvers.multigrid.galerkin import fills_in, triple_product
from mmfcli.solvers.multigrid.grid import Coarsened, Eliminated, Relaxed, Transfers, is_worth_a_grid
from mmfcli.solvers.multigrid.relaxation import Relaxation

# The figures here are measured by the benchmark `solve`.
# A row is interpolated from this many at most, or from one if the next grid would fill in.
WIDTH = 4
WIDTH_AMONG_HUBS = 2
# A graph has hubs if HUB_SHARE of its rows are over HUB_LENGTH times as long as the mean.
HUB_SHARE = 0.02
HUB_LENGTH = 3
# The candidate's entries count as at least this share of its largest.
LEAST_CANDIDATE = 1e-8
# A guess at the candidate is good enough below this misfit.
GOOD_FIT = 0.05


def likeliest_candidate(a: Sparse) -> Floats:
    """Of the null vectors of a Laplacian, of a normalized one, and of one whose unknowns have unlike units.

    A guess's misfit is the mean share of a row's diagonal term that the rest of the row does not cancel.
    """
    diagonal = a.sums.diagonal

    def misfit(guess: Floats, image: Floats) -> float:
        return float(np.minimum(columns.ratio(abs(image), diagonal * guess), 1).mean())

    ones = np.ones(a.n)
    if misfit(ones, a.sums.signed) < GOOD_FIT:
        return ones
    root_degrees = np.sqrt(np.maximum(np.diff(a.matrix.indptr) - 1.0, 1))
    units = np.sqrt(columns.ratio(ones, diagonal))
    return min((ones, root_degrees, units), key=lambda guess: misfit(guess, a.times(guess)))


class Classical:
    """`candidate` is a vector that relaxation hardly changes, and `fields` has each row's field."""

    def __init__(self, candidate: Floats, fields: Ints) -> None:
        self.candidate = candidate
        self.fields = fields

    def coarsen(self, a: Sparse, inverse: Floats, masses: Floats) -> Coarsened:
        if (kept := rows_to_keep(a)) is not None:
            return self._eliminate(a, inverse, kept)
        relaxation = Relaxation(a, inverse)
        relaxation.smooth(self.candidate, masses)
        self.candidate[abs(self.candidate) < LEAST_CANDIDATE] = LEAST_CANDIDATE
        dependence = dependence_in(a, self.candidate, self.fields)
        coarse = coarse_rows(dependence)
        if not is_worth_a_grid(int(np.count_nonzero(coarse)), a.n):
            return Relaxed(relaxation, None), None
        interpolation = Interpolation(dependence, coarse, self.candidate, a.matrix.indptr)
        transfers = Transfers.of(interpolation.of_width(WIDTH_AMONG_HUBS if _has_hubs(a) else WIDTH))
        if fills_in(transfers.down, a, transfers.up):
            transfers = Transfers.of(interpolation.of_width(1))
        relaxation.start_with(coarse)
        self._keep(coarse)
        return Relaxed(relaxation, transfers), triple_product(transfers.down, a, transfers.up)

    def _eliminate(self, a: Sparse, inverse: Floats, kept: Flags) -> Coarsened:
        """The eliminated rows of `A P` are zero, so its other rows are `Pᵀ A P`."""
        transfers = Transfers.of(exact_prolongation(a, inverse, kept))
        selection = selection_of(np.flatnonzero(kept), a.n)
        self._keep(kept)
        return Eliminated(inverse * ~kept, transfers), triple_product(selection, a, transfers.up)

    def _keep(self, rows: Flags) -> None:
        self.candidate = self.candidate.compress(rows)
        self.fields = self.fields.compress(rows)


def _has_hubs(a: Sparse) -> bool:
    return bool(np.mean(np.diff(a.matrix.indptr) > HUB_LENGTH * a.matrix.nnz // a.n) > HUB_SHARE)
