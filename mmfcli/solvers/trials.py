"""Preconditioners that cost little to build. Where one is enough, the system is solved before multigrid would start."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mmfcli.runtime.arrays import Flags, Floats
from mmfcli.solvers.algebra import columns
from mmfcli.solvers.algebra.sparse import Sparse
from mmfcli.solvers.incomplete_cholesky import incomplete_cholesky
from mmfcli.solvers.krylov import Operator
from mmfcli.solvers.multigrid.fields import layout_of

# The diagonal goes on while each stretch of iterations divides the residual by the gain. Benchmark: solve.
DIAGONAL_STRETCH = 3
DIAGONAL_GAIN = 3.5
# The figures from here on are measured by the benchmark `elasticity`.
# In a stiffness matrix, more than this share of the weight off the diagonal is positive. Incomplete factors then mostly
# beat a multigrid that has no near-null vectors.
STIFF_SHARE = 0.3
# Past this many rows they do not, if the multigrid finds fields.
LARGEST_WITH_FIELDS = 100_000
# Their stretch takes about as long as multigrid would, so they go on only if it nearly solved the system.
CHOLESKY_STRETCH = 300
CHOLESKY_GAIN = 1e5


class Trial:
    """It is judged after every `stretch` iterations, by the residual with its rows weighted by `scale`."""

    def __init__(self, name: str, apply: Operator, scale: Floats, stretch: int, least_gain: float) -> None:
        self.name = name
        self.apply = apply
        self.has_failed = False
        self._scale = scale
        self._stretch = stretch
        self._least_gain = least_gain

    def start(self, b: Floats) -> None:
        self._iterations = 0
        self._norms = columns.norms(b, self._scale)

    def gives_up(self, residual: Floats, is_done: Flags | bool) -> bool:
        """After an iteration that left this residual, and these columns solved."""
        self._iterations += 1
        if self._iterations % self._stretch == 0:
            earlier = self._norms
            self._norms = columns.norms(residual, self._scale)
            self.has_failed = not (is_done | (self._least_gain * self._norms <= earlier)).all()
        return self.has_failed


def trials_for(a: Sparse, has_near_null: bool) -> Iterator[Trial]:
    """Of a symmetric matrix with no negative entry on its diagonal. Each is built when the one before has failed."""
    inverse = columns.ratio(np.ones(1), a.sums.diagonal)
    scale = np.sqrt(inverse)
    yield Trial("diagonal", partial(columns.weighted, inverse), scale, DIAGONAL_STRETCH, DIAGONAL_GAIN)
    if has_near_null or _positive_share(a, inverse) <= STIFF_SHARE:
        return
    if a.n > LARGEST_WITH_FIELDS and layout_of(a.matrix).fields > 1:
        return
    if factors := incomplete_cholesky(a):
        yield Trial("incomplete-cholesky", factors.solve, scale, CHOLESKY_STRETCH, CHOLESKY_GAIN)


def _positive_share(a: Sparse, inverse: Floats) -> float:
    """Of the weight off the diagonal, with each row divided by its diagonal entry."""
    diagonal, signed, absolute = a.sums
    balance = columns.ratio(columns.dots(inverse, signed - diagonal), columns.dots(inverse, absolute - diagonal))
    return (1 + balance.item()) / 2
