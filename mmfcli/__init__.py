"""Multiresolution Matrix Factorization for graphs, kernels and sparse systems.

Names load on first use, so that `mmf --help` does not wait for NumPy and Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmfcli.errors import MMFError, OptionError

if TYPE_CHECKING:
    from mmfcli.analysis.clustering import cluster
    from mmfcli.analysis.coherence import coherence
    from mmfcli.analysis.contest import compare_nystrom
    from mmfcli.analysis.kernels import Kernel
    from mmfcli.analysis.multigrid import preconditioner
    from mmfcli.analysis.nystrom import nystrom
    from mmfcli.analysis.solving import solve
    from mmfcli.engine.factorization import Factorization
    from mmfcli.engine.factorize import factorize
    from mmfcli.formats.factors import load
    from mmfcli.formats.reading import read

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
    "Factorization": "engine.factorization",
    "Kernel": "analysis.kernels",
    "cluster": "analysis.clustering",
    "coherence": "analysis.coherence",
    "compare_nystrom": "analysis.contest",
    "factorize": "engine.factorize",
    "load": "formats.factors",
    "nystrom": "analysis.nystrom",
    "preconditioner": "analysis.multigrid",
    "read": "formats.reading",
    "solve": "analysis.solving",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmfcli' has no attribute {name!r}")
    return getattr(import_module(f"mmfcli.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
