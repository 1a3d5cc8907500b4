"""Matrix coherence: how much of the leading singular subspace sits in single rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmfcli.errors import MMFError, OptionError, option
from mmfcli.lowrank import checked_coherence
from mmfcli.lowrank.leverage import Coherence, Rank
from mmfcli.lowrank.pivoted_cholesky import pivoted
from mmfcli.lowrank.sampled_coherence import sampled
from mmfcli.matrices.conversion import MatrixLike, as_matrix, ready_for_passes
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.matrix import Matrix
from mmfcli.options import integer
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import workers

# A kernel of more points than the first figure is tried by pivoted Cholesky, which reads only some of its
# columns. A pass takes too long if it computes as many entries as the second figure has. Benchmark: coherence.
PIVOTED_FROM = 5000
LARGEST_PASS = 50_000


def coherence(
    x: MatrixLike,
    rank: Rank = None,
    *,
    columns: int | Sequence[int] | None = None,
    exact: bool = False,
    trials: int = 1,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Coherence:
    """`γ = max_i ‖U_r[i, :]‖²` and `μ0 = (n / r) γ`, and the `advice` that follows for sampling columns.

    By default an estimate is checked against all of the matrix until it settles.

    Args:
        x: any real matrix, in any form that `as_matrix` takes.
        rank: r; by default the least that holds 99% of the squared norm, up to 100. With `columns`, "all"
            keeps every direction of the sample.
        columns: only sample this many (Mohri and Talwalkar 2011). A list gives a sweep over nested samples.
        exact: use a truncated SVD.
        trials: repeat the sampling, and return the median.
        seed: for the random choices.
        threads: by default all cores.
        progress: called with what is being done and the share of it that is finished.

    >>> round(coherence(np.ones((50, 80)), columns=5).gamma, 6)
    0.02
    """
    matrix = as_matrix(x)
    rng = np.random.default_rng(integer("seed", seed, 0))
    trials = integer("trials", trials, 1)
    count = None if rank is None or rank == "all" else integer("rank", rank, 1)
    if count and count > min(matrix.shape):
        raise OptionError(f"{option('rank')} can be at most {min(matrix.shape):,} for this matrix")
    if columns is None and (rank == "all" or trials != 1):
        raise OptionError(
            f"{option('trials')} and {option('rank', 'all')} are for samples, and need {option('columns')}"
        )
    if columns is not None and exact:
        raise OptionError(f"{option('exact')} uses every column; leave out {option('columns')}")
    with workers(threads):
        if columns is None:
            found = _of_all_columns(matrix, count, exact, rng, progress or silent)
        else:
            found = sampled(matrix, count or rank, _sample_sizes(columns, matrix), trials, rng, progress or silent)
    return replace(found, nodes=matrix.nodes)


def _sample_sizes(columns: int | Sequence[int], matrix: Matrix) -> list[int]:
    sizes = sorted({integer("columns", size, 1) for size in np.ravel(columns).tolist()})
    if not sizes or sizes[-1] > matrix.shape[1]:
        raise OptionError(f"{option('columns')} can be from 1 to {matrix.shape[1]:,}, the number of columns")
    return sizes


def _of_all_columns(
    matrix: Matrix, rank: int | None, exact: bool, rng: np.random.Generator, progress: Progress
) -> Coherence:
    if isinstance(matrix, Kernel) and not matrix.is_linear and matrix.n > PIVOTED_FROM:
        found = None if exact else pivoted(matrix, rank, rng, progress)
        if found and found.settled:
            return found
        if matrix.n > LARGEST_PASS and matrix.entries_per_pass > LARGEST_PASS**2:
            if found:
                return found
            raise MMFError(f"{option('exact')} would take too long on this kernel of {matrix.n:,} points; leave it out")
    matrix = ready_for_passes(matrix)
    if matrix.squared_norm == 0:
        raise MMFError("the matrix is zero, so it has no singular vectors and no coherence")
    if exact:
        return checked_coherence.exact(matrix, rank, rng, progress)
    return checked_coherence.checked(matrix, rank, rng, progress)
