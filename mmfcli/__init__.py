"""Multiresolution Matrix Factorization for graphs, kernels and sparse systems.

Names load on first use, so that `mmf --help` does not wait for NumPy and Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmfcli.errors import MMFError, OptionError

if TYPE_CHECKING:
    from mmfcli.engine.factorization import Factorization
    from mmfcli.engine.factorize import factorize
    from mmfcli.formats.factors import load

__version__ = "0.1.0"
__all__ = ["Factorization", "MMFError", "OptionError", "factorize", "load"]

_HOMES = {
    "Factorization": "engine.factorization",
    "factorize": "engine.factorize",
    "load": "formats.factors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mmfcli' has no attribute {name!r}")
    return getattr(import_module(f"mmfcli.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
