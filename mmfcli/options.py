"""The choices that options have, and the rules among a factorization's. Light, so that `--help` can import it."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from mmfcli.errors import OptionError, option

METHODS = ("parallel", "jacobi", "treelet")
SEARCHES = ("greedy", "exact", "random")
OBJECTIVES = ("error", "smooth")
GRAPH_OPERATORS = ("laplacian", "normalized-laplacian", "diffusion")
KINDS = ("auto", "graph", *GRAPH_OPERATORS, "system", "distances")
SAMPLINGS = ("uniform", "pivoted")
RADIAL_KERNELS = ("rbf", "exponential", "matern32", "matern52")
KERNELS = (*RADIAL_KERNELS, "linear", "polynomial")
POWERS = {"multiply": 1.0, "solve": -1.0, "sqrt": 0.5, "inverse-sqrt": -0.5}
OPERATIONS = (*POWERS, "transform", "inverse-transform", "compress")
PARTS = ("approximation", "basis", "h", "core")
FORMATS = ("mtx", "npz", "npy", "h5", "tsv", "csv")
FAMILIES = ("kronecker", "hierarchical", "factorizable", "low-rank", "points", "grid", "hubs")
# Points and distances become a graph that joins each to this many others. Benchmark: neighbours.
NEIGHBORS = 15
DEFAULT_TOL = 0.25
MAX_ITERATIONS = 5000
# Of a regression: the residual that is allowed, in deviations of the noise, and the iterations.
REGRESSION_TOL = 0.05
MOST_KERNEL_ITERATIONS = 500


def parse_bytes(text: str) -> int:
    """Read `5MB` (5,000,000), `64KiB` (65,536) or a plain count."""
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d\d?)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not found:
        raise OptionError(f"{text!r} is not a size; write it like 5MB, 64KiB or 200000")
    number, prefix, binary = found.groups()
    base = 1024 if binary else 1000
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return round(float(number) * base**power)


def budget_in_bytes(budget: float | str | None) -> int | None:
    if isinstance(budget, float):
        budget = f"{budget:.0f}"
    if isinstance(budget, str):
        budget = parse_bytes(budget)
    return optional_integer("budget", budget, 1)


def integer(keyword: str, value: int, least: int) -> int:
    """Check that an option is an integer of at least `least`."""
    if not hasattr(value, "__index__") or value < least:
        raise OptionError(f"{option(keyword)} takes a whole number of at least {least}, not {value!r}")
    return operator.index(value)


def optional_integer(keyword: str, value: int | None, least: int) -> int | None:
    return None if value is None else integer(keyword, value, least)


def require_finite_option(keyword: str, value: float) -> None:
    if not math.isfinite(value):
        raise OptionError(f"{option(keyword)} must be a finite number, not {value}")


def one_of(keyword: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise OptionError(f"{option(keyword)} must be one of {', '.join(choices)}, not {value!r}")


@dataclass
class Options:
    """What `mmfcli.factorize` documents. None leaves the choice to the engine."""

    levels: int | None = None
    core: int | None = None
    tol: float | None = None
    budget: int | None = None
    sizes: Sequence[int] | None = None
    order: int | None = None
    method: str = "parallel"
    search: str = "greedy"
    objective: str = "error"
    refine: int = 0
    seed: int = 0
    sparse_core: bool = False

    def __post_init__(self) -> None:
        self.levels = optional_integer("levels", self.levels, 1)
        self.core = optional_integer("core", self.core, 1)
        self.order = optional_integer("order", self.order, 2)
        self.refine = integer("refine", self.refine, 0)
        self.seed = integer("seed", self.seed, 0)
        if self.sizes is not None:
            self.sizes = [integer("sizes", size, 1) for size in self.sizes]
        if self.tol is not None:
            self.tol = float(self.tol)
            if not 0 <= self.tol <= 1:
                raise OptionError(f"{option('tol')} must be a relative error from 0 to 1, such as 0.05, not {self.tol}")
        one_of("method", self.method, METHODS)
        one_of("search", self.search, SEARCHES)
        one_of("objective", self.objective, OBJECTIVES)
        self._check_stops()
        self._check_method()

    @property
    def sequential(self) -> bool:
        """Whether a level is a single rotation."""
        return self.method != "parallel"

    @property
    def smooth(self) -> bool:
        return self.objective == "smooth"

    def _check_stops(self) -> None:
        budget, core, sizes, tol = map(option, ("budget", "core", "sizes", "tol"))
        if self.budget and (self.core or self.sizes or self.tol is not None):
            raise OptionError(f"{budget} chooses the core itself; leave out {core}, {sizes} and {tol}")
        if self.sparse_core and (self.core or not (self.budget or self.tol)):
            raise OptionError(f"{option('sparse_core')} goes with {tol} or {budget}, and without {core}")
        if self.sizes is None:
            return
        if not self.sizes or any(after >= before for before, after in pairwise(self.sizes)):
            raise OptionError(f"{sizes} must fall from each level to the next, as in 100,60,40")
        if self.tol is not None:
            raise OptionError(f"{sizes} fixes every level; leave out {tol}, or use {core} with it")
        if self.levels not in (None, len(self.sizes)) or self.core not in (None, self.sizes[-1]):
            raise OptionError(
                f"these {sizes} mean {option('levels', len(self.sizes))} and {option('core', self.sizes[-1])}"
            )

    def _check_method(self) -> None:
        pairs, greedy = option("order", 2), option("search", "greedy")
        if self.method == "treelet" and (self.order not in (None, 2) or self.search == "random"):
            raise OptionError(f"treelets rotate the most correlated pair; use {pairs} and {greedy}")
        if self.method == "parallel" and self.search == "exact" and self.order not in (None, 2):
            raise OptionError(
                f"{option('search', 'exact')} matches pairs; use {pairs}, "
                f"or {option('method', 'jacobi')} for larger orders"
            )
        if self.smooth and (self.sequential or self.search != "greedy" or self.refine):
            raise OptionError(
                f"{option('objective', 'smooth')} works with {option('method', 'parallel')}, {greedy} "
                f"and {option('refine', 0)}"
            )

    def check_size(self, n: int) -> None:
        """The rules that depend on the number of rows."""
        if self.sequential and self.levels and self.core and self.levels != max(n - self.core, 0):
            raise OptionError(
                f"with {option('method', self.method)} a level retires one row of the {n}: "
                f"use {option('levels', self.levels)} (a core of {max(n - self.levels, 1)}) "
                f"or {option('core', self.core)}, not both"
            )
        for before, after in pairwise([n, *(self.sizes or [])]):
            least = before - 1 if self.sequential else (before + 1) // 2
            if not least <= after < before:
                works = f"{least} to {before - 1}" if least < before - 1 else before - 1
                raise OptionError(f"{option('sizes')}: a level can take {before} rows to {works}, not to {after}")
