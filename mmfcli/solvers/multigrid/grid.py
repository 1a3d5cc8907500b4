"""One step of a multigrid cycle."""

from typing import NamedTuple, Self

import scipy.sparse as sp

from mmfcli.runtime.arrays import Floats
from mmfcli.solvers.algebra.sparse import Sparse
from mmfcli.solvers.multigrid.relaxation import Relaxation

# A next grid with more than this share of the rows would cost more than it corrects.
MOST_KEPT = 0.9


class Transfers(NamedTuple):
    """The prolongation P from the next grid, and its transpose."""

    up: Sparse
    down: Sparse

    @classmethod
    def of(cls, prolongation: sp.csr_array) -> Self:
        return cls(Sparse(prolongation), Sparse(sp.csr_array(prolongation.T)))


class Eliminated(NamedTuple):
    """A grid whose rows either go on to the next or are solved exactly. `inverse` is that of the latter's diagonal."""

    inverse: Floats
    transfers: Transfers


class Relaxed(NamedTuple):
    """A grid that is swept before and after the next corrects it. If relaxation needs no help, there is no next."""

    relaxation: Relaxation
    transfers: Transfers | None


Grid = Eliminated | Relaxed
# A grid, and the next grid's matrix.
Coarsened = tuple[Grid, sp.csr_array | None]


def is_worth_a_grid(coarse_rows: int, rows: int) -> bool:
    return 0 < coarse_rows <= MOST_KEPT * rows
