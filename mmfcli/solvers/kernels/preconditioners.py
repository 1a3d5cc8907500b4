"""Choosing a preconditioner to suit the kernel.

Where it is smooth beside the shift, few directions matter, and the MMF holds them, or in many dimensions a low
rank. Where it is rough, each point is nearly determined by its neighbours, as Vecchia's approximation assumes.
"""

from typing import NamedTuple

import numpy as np

from mmfcli.engine.factorize import factorize
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.options import RADIAL_KERNELS
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, as_dense
from mmfcli.solvers.kernels.shifted import LEAST_SHIFT, Shifted, screening_of, shifted_whitening
from mmfcli.solvers.kernels.vecchia import Vecchia, bytes_for
from mmfcli.solvers.krylov import Operator
from mmfcli.unformed.blocks.cloud import CHEAP_DIMENSIONS
from mmfcli.unformed.pivoted_cholesky import PartialCholesky

# The figures here are measured by the benchmark `regression`.
# A kernel is smooth below this roughness.
SMOOTH = 0.1
# The MMF's core has this many times √n rows, and at most the second figure.
CORE_FACTOR = 4
LARGEST_CORE = 3000
# A low rank grows by this many pivots at a time, to at most the second figure, and the third in entries.
PIVOTS = 100
LARGEST_RANK = 1000
RANK_ENTRIES = 10**8
# Either serves if the eigenvalues that it leaves out are at most this many times the shift. A low rank stops growing
# at the second figure.
MOST_LEFT_OUT = 100
LITTLE_LEFT_OUT = 3
# A block of points is conditioned on this many others where products are cheap, and on the second figure where they
# are not. Where the farther half of a point's neighbours has the gain that follows, on the last.
FEW_NEIGHBOURS = 48
MORE_NEIGHBOURS = 256
NOTABLE_GAIN = 0.1
MOST_NEIGHBOURS = 1024
# A product is cheap with this many entries a point.
CHEAP_PRODUCT = 8000


class Preconditioner(NamedTuple):
    name: str
    apply: Operator


def by_cholesky(block: Floats, shift: float) -> Preconditioner:
    """Of a kernel that is formed."""
    w = shifted_whitening(block, shift)
    return Preconditioner("cholesky", lambda residual: (w @ residual) @ w)


def preconditioner_for(kernel: Shifted, product_entries: int) -> Preconditioner:
    n, dimensions = kernel.points.shape
    screening = screening_of(kernel)
    is_smooth = screening.roughness < SMOOTH
    if is_smooth:
        matrix = Kernel(kernel.points, RADIAL_KERNELS[kernel.formula], 1.0)
        build = _by_factorization if dimensions <= CHEAP_DIMENSIONS else _by_low_rank
        if found := build(matrix, kernel.shift):
            return found
    if screening.farther_gain > NOTABLE_GAIN:
        neighbours = MOST_NEIGHBOURS
    elif is_smooth or product_entries > CHEAP_PRODUCT * n or dimensions > CHEAP_DIMENSIONS:
        neighbours = MORE_NEIGHBOURS
    else:
        neighbours = FEW_NEIGHBOURS
    while neighbours > FEW_NEIGHBOURS and not memory.fits(2 * bytes_for(n, neighbours)):
        neighbours //= 2
    memory.require(bytes_for(n, neighbours), "the preconditioner")
    return Preconditioner("vecchia", Vecchia(kernel, neighbours))


def _by_factorization(kernel: Kernel, shift: float) -> Preconditioner | None:
    factors = factorize(kernel, core=min(int(CORE_FACTOR * kernel.n**0.5), LARGEST_CORE))
    if factors.diagonal[factors.retired_at > 0].max() > MOST_LEFT_OUT * shift:
        return None
    rounding = factors.core_size * np.finfo(float).eps * factors.diagonal.max()
    on_core = by_cholesky(as_dense(factors.core), shift + rounding).apply

    def apply(residual: Floats) -> Floats:
        coefficients = factors.transform(residual)
        solved = coefficients / (np.maximum(factors.diagonal, 0) + shift)
        solved[factors.core_rows] = on_core(coefficients[factors.core_rows])
        return factors.inverse_transform(solved)

    return Preconditioner("mmf", apply)


def _by_low_rank(kernel: Kernel, shift: float) -> Preconditioner | None:
    """`L Lᵀ` from randomly pivoted Cholesky, and the mean of the diagonal that it leaves, by Woodbury's formula."""
    rng = np.random.default_rng(0)
    rounds = max(min(LARGEST_RANK, RANK_ENTRIES // kernel.n) // PIVOTS, 1)
    memory.require(8 * kernel.n * PIVOTS * (rounds + 3), "the preconditioner")
    cholesky = PartialCholesky(kernel, LEAST_SHIFT, rounds * PIVOTS)
    left_out = np.inf
    for _ in range(rounds):
        done = len(cholesky.rows)
        cholesky.extend(PIVOTS, rng)
        left_out = np.square(cholesky.rows[done:]).sum() / PIVOTS if cholesky.left.any() else 0
        if left_out <= LITTLE_LEFT_OUT * shift:
            break
    if left_out > MOST_LEFT_OUT * shift:
        return None
    rows = cholesky.rows
    raised = shift + cholesky.left.mean()
    inner = by_cholesky(rows @ rows.T, raised).apply
    return Preconditioner("low-rank", lambda residual: (residual - inner(rows @ residual) @ rows) / raised)
