"""Multiresolution Matrix Factorization for graphs, kernels and sparse systems.

Names load on first use, so that `mmf --help` does not wait for NumPy and Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmfcli.errors import MMFError, OptionError

if TYPE_CHECKING:
    from mmfcli.clustering.communities import cluster
    from mmfcli.engine.factorize import factorize
    from mmfcli.factors.factorization import Factorization
    from mmfcli.files.factor_file import load
    from mmfcli.files.reading import read
    from mmfcli.lowrank.coherence import coherence
    from mmfcli.lowrank.comparison import compare_nystrom
    from mmfcli.lowrank.nystrom import nystrom
    from mmfcli.matrices.kernel_matrix import Kernel
    from mmfcli.solvers.multigrid import preconditioner
    from mmfcli.solvers.systems import solve

__version__ = "0.1.0"
__all__ = [
    "Factorization",
    "Kernel",
    "MMFError",
    "OptionError",
    "cluster",
    "coherence",
    "compare_nystrom",
    "factorize",
    "load",
    "nystrom",
    "preconditioner",
    "read",
    "solve",
]

_HOMES = {
    "Factorization": "factors.factorization",
    "Kernel": "matrices.kernel_matrix",
    "cluster": "clustering.communities",
    "coherence": "lowrank.coherence",
    "compare_nystrom": "lowrank.comparison",
    "factorize": "engine.factorize",
    "load": "files.factor_file",
    "nystrom": "lowrank.nystrom",
    "preconditioner": "solvers.multigrid",
    "read": "files.reading",
    "solve": "solvers.systems",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmfcli' has no attribute {name!r}")
    return getattr(import_module(f"mmfcli.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
