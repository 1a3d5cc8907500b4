"""The options of a factorization, and the rules among them. Light, so that `--help` can import it."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from mmfcli.errors import OptionError

METHODS = ("parallel", "jacobi", "treelet")
SEARCHES = ("greedy", "exact", "random")
OBJECTIVES = ("error", "smooth")
GRAPH_OPERATORS = ("laplacian", "normalized-laplacian", "diffusion")
KINDS = ("auto", "graph", *GRAPH_OPERATORS, "system", "distances")
KERNELS = ("linear", "rbf", "polynomial")
DEFAULT_TOL = 0.25


def parse_bytes(text: str) -> int:
    """Read `5MB` (5,000,000), `64KiB` (65,536) or a plain count."""
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d\d?)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not found:
        raise OptionError(f"{text!r} is not a size; write it like 5MB, 64KiB or 200000")
    number, prefix, binary = found.groups()
    return round(float(number) * (1024 if binary else 1000) ** (" kmgt".index(prefix or " ")))


def whole(name: str, value: int | None, least: int) -> int | None:
    """Check that an option, if given, is an integer of at least `least`."""
    if value is None:
        return None
    if not hasattr(value, "__index__") or value < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return operator.index(value)


def one_of(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass
class Options:
    """What `mmfcli.factorize` documents. None leaves the choice to the engine."""

    levels: int | None = None
    core: int | None = None
    tol: float | None = None
    budget: Any = None  # bytes; words such as "5MB" become a number
    sizes: Sequence[int] | None = None
    order: int | None = None
    method: str = "parallel"
    search: str = "greedy"
    objective: str = "error"
    refine: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.budget, str | float):
            self.budget = parse_bytes(f"{self.budget:.0f}" if isinstance(self.budget, float) else self.budget)
        for name, least in (("levels", 1), ("core", 1), ("budget", 1), ("order", 2), ("refine", 0), ("seed", 0)):
            setattr(self, name, whole(f"--{name}", getattr(self, name), least))
        if self.sizes is not None:
            self.sizes = [whole("each of --sizes", size, 1) or 1 for size in self.sizes]
        if self.tol is not None:
            self.tol = float(self.tol)
            if not 0 <= self.tol <= 1:
                raise OptionError(f"--tol must be a relative error from 0 to 1, such as 0.05, not {self.tol}")
        one_of("--method", self.method, METHODS)
        one_of("--search", self.search, SEARCHES)
        one_of("--objective", self.objective, OBJECTIVES)
        self._check_stops()
        self._check_method()

    @property
    def sequential(self) -> bool:
        """Whether a level is a single rotation."""
        return self.method != "parallel"

    def _check_stops(self) -> None:
        if self.budget and (self.core or self.sizes or self.tol is not None):
            raise OptionError("--budget chooses the core itself; leave out --core, --sizes and --tol")
        if self.sizes is None:
            return
        if not self.sizes or any(after >= before for before, after in pairwise(self.sizes)):
            raise OptionError("--sizes must fall from each level to the next, as in 100,60,40")
        if self.tol is not None:
            raise OptionError("--sizes fixes every level; leave out --tol, or use --core with it")
        if self.levels not in (None, len(self.sizes)) or self.core not in (None, self.sizes[-1]):
            raise OptionError(f"these --sizes mean -L {len(self.sizes)} and --core {self.sizes[-1]}")

    def _check_method(self) -> None:
        if self.method == "treelet" and (self.order not in (None, 2) or self.search == "random"):
            raise OptionError("treelets rotate the most correlated pair; use -k 2 and --search greedy")
        if self.method == "parallel" and self.search == "exact" and self.order not in (None, 2):
            raise OptionError("--search exact matches pairs; use -k 2, or --method jacobi for larger orders")
        if self.objective == "smooth" and (self.sequential or self.search != "greedy" or self.refine):
            raise OptionError("--objective smooth works with --method parallel, --search greedy and --refine 0")

    def check_size(self, n: int) -> None:
        """The rules that depend on the number of rows."""
        if self.sequential and self.levels and self.core and self.levels != max(n - self.core, 0):
            raise OptionError(
                f"with --method {self.method} a level retires one row of the {n}: use -L {self.levels} "
                f"(a core of {max(n - self.levels, 1)}) or --core {self.core}, not both"
            )
        for before, after in pairwise([n, *(self.sizes or [])]):
            least = before - 1 if self.sequential else (before + 1) // 2
            if not least <= after < before:
                works = f"{least} to {before - 1}" if least < before - 1 else before - 1
                raise OptionError(f"--sizes: a level can take {before} rows to {works}, not to {after}")
