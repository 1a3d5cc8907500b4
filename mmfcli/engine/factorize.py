"""The public function, which takes a matrix from memory, from its points or from its file."""

from collections.abc import Sequence
from functools import partial

from mmfcli.engine.from_matrix import factorize_with
from mmfcli.engine.large.after_reduction import is_plain
from mmfcli.engine.large.from_disk import factorize_file
from mmfcli.engine.large.from_points import OutOfReach, factorize_points, takes_points
from mmfcli.engine.sparse_core import with_sparse_core
from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.conversion import MatrixLike, symmetric
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.on_disk import DiskMatrix
from mmfcli.options import Options, budget_in_bytes
from mmfcli.runtime import memory
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import blas_threads, workers

# A kernel is formed after all, where its points cannot give the tolerance, if memory has this many bytes an entry.
FORMED_BYTES = 16


def factorize(
    a: MatrixLike,
    *,
    levels: int | None = None,
    core: int | None = None,
    tol: float | None = None,
    budget: float | str | None = None,
    sizes: Sequence[int] | None = None,
    order: int | None = None,
    method: str = "parallel",
    search: str = "greedy",
    objective: str = "error",
    kind: str = "auto",
    refine: int = 0,
    sparse_core: bool = False,
    symmetrize: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Factorization:
    """Compute the MMF `A ≈ Qᵀ H Q` of a symmetric matrix (Kondor, Teneva and Garg 2014).

    With no rule for stopping, head for a core of ⌈√n⌉ rows, but never past a relative error of 0.25.
    A large `Kernel` is not formed, and its error is then an estimate. A matrix from `open_matrix` may be larger
    than memory.

    Args:
        a: the matrix, in any form that `as_matrix` takes.
        levels: spread the work over this many levels.
        core: stop at this many active rows.
        tol: stay within this relative error; without `core` or `order`, in the fewest bytes found.
        budget: find the least error in a file of at most this many bytes, such as 5_000_000 or "5MB".
        sizes: the rows active after each level.
        order: the most rows in one rotation; by default 2 if the matrix is sparse, 32 if dense.
        method: "parallel", or for one rotation a level "jacobi" or "treelet".
        search: "greedy", "exact" or "random".
        objective: "error" to compress, "smooth" for wavelets and hierarchies.
        kind: for the smooth objective, what the matrix stands for; see `cluster`.
        refine: sweeps that improve the rotations afterwards.
        sparse_core: with `tol` or `budget`, drop small entries of the core too. A semidefinite matrix then has
            factors that are semidefinite only to within their error.
        symmetrize: average A with its transpose, or mirror a lone triangle, instead of refusing it.
        seed: for the random search, the smooth objective and an estimated error.
        threads: by default all cores. The factors do not depend on it.
        progress: called with what is being done and the share of it that is finished.

    >>> F = factorize([[1] * 8] * 8, core=1)
    >>> F.core_size, F.relative_error < 1e-12
    (1, True)
    """
    stops = levels, core, tol, budget_in_bytes(budget), sizes
    options = Options(*stops, order, method, search, objective, refine, seed, sparse_core)
    progress = progress or silent
    with workers(threads):
        if isinstance(a, Kernel) and takes_points(a, options):
            try:
                with blas_threads(1):
                    return factorize_points(a, options, progress)
            except OutOfReach:
                if not memory.fits(FORMED_BYTES * a.n**2):
                    raise
        if isinstance(a, DiskMatrix) and a.is_too_large and is_plain(options) and not (symmetrize or sparse_core):
            with blas_threads(1):
                return factorize_file(a.afresh(), options, progress)
        matrix = symmetric(a, symmetrize).standing_for(kind)
        with blas_threads(1):
            if sparse_core:
                return with_sparse_core(options, partial(factorize_with, matrix, progress=progress))
            return factorize_with(matrix, options, progress)
