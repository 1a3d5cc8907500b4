"""Multiresolution Matrix Factorization for graphs, kernels and sparse systems.

Names load on first use, so that `mmf --help` does not wait for NumPy and Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mmfcli.errors import MMFError, OptionError

if TYPE_CHECKING:
    from mmfcli import gallery
    from mmfcli.clustering.communities import cluster
    from mmfcli.engine.factorize import factorize
    from mmfcli.factors.export import reconstruct
    from mmfcli.factors.factorization import Factorization
    from mmfcli.factors.operations import apply
    from mmfcli.factors.verification import verify
    from mmfcli.files.factor_file import load
    from mmfcli.files.reading import open_matrix, read
    from mmfcli.files.writing import write
    from mmfcli.lowrank.coherence import coherence
    from mmfcli.lowrank.comparison import compare_nystrom
    from mmfcli.lowrank.nystrom import nystrom
    from mmfcli.matrices.bipartite import bipartite
    from mmfcli.matrices.conversion import as_matrix
    from mmfcli.matrices.description import describe
    from mmfcli.matrices.graphs import diffusion, laplacian
    from mmfcli.matrices.kernels.kernel import Kernel
    from mmfcli.matrices.kernels.neighbour_graphs import knn_graph
    from mmfcli.matrices.kernels.scales import standardize
    from mmfcli.matrices.matrix import Matrix
    from mmfcli.plots.results import plot
    from mmfcli.regression.estimator import GaussianProcess
    from mmfcli.regression.model_file import load_model, save_model
    from mmfcli.regression.regress import regress
    from mmfcli.solvers.multigrid.cycle import preconditioner
    from mmfcli.solvers.systems import solve

__version__ = "0.1.0"
__all__ = [
    "Factorization",
    "GaussianProcess",
    "Kernel",
    "MMFError",
    "Matrix",
    "OptionError",
    "apply",
    "as_matrix",
    "bipartite",
    "cluster",
    "coherence",
    "compare_nystrom",
    "describe",
    "diffusion",
    "factorize",
    "gallery",
    "knn_graph",
    "laplacian",
    "load",
    "load_model",
    "nystrom",
    "open_matrix",
    "plot",
    "preconditioner",
    "read",
    "reconstruct",
    "regress",
    "save_model",
    "solve",
    "standardize",
    "verify",
    "write",
]

_HOMES = {
    "Factorization": "factors.factorization",
    "GaussianProcess": "regression.estimator",
    "Kernel": "matrices.kernels.kernel",
    "Matrix": "matrices.matrix",
    "apply": "factors.operations",
    "as_matrix": "matrices.conversion",
    "bipartite": "matrices.bipartite",
    "cluster": "clustering.communities",
    "coherence": "lowrank.coherence",
    "compare_nystrom": "lowrank.comparison",
    "describe": "matrices.description",
    "diffusion": "matrices.graphs",
    "factorize": "engine.factorize",
    "knn_graph": "matrices.kernels.neighbour_graphs",
    "laplacian": "matrices.graphs",
    "load": "files.factor_file",
    "load_model": "regression.model_file",
    "nystrom": "lowrank.nystrom",
    "open_matrix": "files.reading",
    "plot": "plots.results",
    "preconditioner": "solvers.multigrid.cycle",
    "read": "files.reading",
    "reconstruct": "factors.export",
    "regress": "regression.regress",
    "save_model": "regression.model_file",
    "solve": "solvers.systems",
    "standardize": "matrices.kernels.scales",
    "verify": "factors.verification",
    "write": "files.writing",
}


def __getattr__(name: str) -> object:
    if name == "gallery":
        return import_module("mmfcli.gallery")
    if name not in _HOMES:
        raise AttributeError(f"module 'mmfcli' has no attribute {name!r}")
    return getattr(import_module(f"mmfcli.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
