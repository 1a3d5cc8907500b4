"""Drawing any result."""

from os import PathLike

import numpy as np
from matplotlib.figure import Figure

from mmfcli.clustering.communities import graph_for
from mmfcli.clustering.result import Clustering
from mmfcli.errors import MMFError, OptionError
from mmfcli.factors.factorization import Factorization
from mmfcli.lowrank.comparison import Comparison
from mmfcli.lowrank.leverage import Coherence
from mmfcli.matrices.conversion import MatrixLike, square
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.kernels.neighbour_graphs import sampled_kernel
from mmfcli.matrices.on_disk import DiskMatrix
from mmfcli.plots.canvas import save
from mmfcli.plots.clustering import draw_clustering
from mmfcli.plots.factorization import draw_factorization
from mmfcli.plots.lowrank import draw_coherence, draw_comparison
from mmfcli.plots.regression import draw_regression
from mmfcli.regression.regress import Regression


def plot(
    result: Factorization | Clustering | Coherence | Comparison | Regression,
    matrix: MatrixLike | Factorization | None = None,
    *,
    path: str | PathLike[str] | None = None,
) -> Figure:
    """The picture that `--plot` draws, as a matplotlib figure.

    Args:
        result: of `factorize`, `cluster`, `coherence`, `compare_nystrom` or `regress`.
        matrix: what was factorized or clustered. A clustering needs it.
        path: also save the figure here, as SVG or PDF if the name says so, otherwise as PNG.
    """
    match result:
        case Coherence():
            figure = draw_coherence(result)
        case Regression():
            figure = draw_regression(result)
        case Comparison():
            figure = draw_comparison(result)
        case Factorization() if not isinstance(matrix, Factorization):
            is_formed = result.error_uncertainty is None and not (
                isinstance(matrix, DiskMatrix) and matrix.is_too_large
            )
            figure = draw_factorization(
                result, _of_size(matrix, result.n) if matrix is not None and is_formed else None
            )
        case Clustering() if matrix is not None:
            subject = (
                matrix if isinstance(matrix, Factorization) else _of_size(_as_clustered(matrix), len(result.labels))
            )
            figure = draw_clustering(result, subject)
        case _:
            raise OptionError(
                "plot takes a coherence estimate, a comparison, a regression, a factorization, "
                "or a clustering and its matrix"
            )
    if path is not None:
        save(figure, path)
    return figure


def _as_clustered(a: MatrixLike) -> InMemory:
    matrix = graph_for(a)
    return sampled_kernel(matrix, np.random.default_rng(0)) if isinstance(matrix, Kernel) else matrix


def _of_size(a: MatrixLike, n: int) -> InMemory:
    matrix = square(a)
    if matrix.n != n:
        raise MMFError(f"the matrix has {matrix.n:,} rows, and the result has {n:,}")
    return matrix
