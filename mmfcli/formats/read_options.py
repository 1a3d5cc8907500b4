"""The options that say how to take a file. Light, so that `--help` can import it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from mmfcli.errors import OptionError, option
from mmfcli.options import GRAPH_OPERATORS, KERNELS, RADIAL_KERNELS, one_of

TEXT_KINDS = ("edges", "table")
DERIVED = (*GRAPH_OPERATORS, "knn", *KERNELS, "none")
REPEATS = ("sum", "mean", "max")
GRAPH_FORMATS = ("gml", "graphml", "gexf", "pajek")
# The options that apply only to some formats, and those formats.
FORMATS_OF = {
    "dataset": ("npz", "hdf5", "mat"),
    "header": ("text",),
    "id": ("text",),
    "unweighted": ("text", *GRAPH_FORMATS),
    "repeats": ("text", *GRAPH_FORMATS),
}


@dataclass
class ReadOptions:
    """What `mmfcli.read` documents. However columns are given, they are kept as lists of text."""

    dataset: str | None = None
    derive: str | None = None
    bandwidth: float | list[float] | None = None
    degree: int | None = None
    neighbors: int | None = None
    symmetrize: bool = False
    unweighted: bool = False
    text: str | None = None
    use: list[str] | None = None
    ignore: list[str] | None = None
    id: list[str] | None = None
    header: bool | None = None
    standardize: bool = False
    repeats: str | None = None
    bipartite: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.bandwidth, Iterable):
            self.bandwidth = [float(width) for width in self.bandwidth]
        self.use = _as_texts(self.use)
        self.ignore = _as_texts(self.ignore)
        self.id = _as_texts(self.id)

    def check(self) -> None:
        for keyword, choices in (("derive", DERIVED), ("text", TEXT_KINDS), ("repeats", REPEATS)):
            if getattr(self, keyword) is not None:
                one_of(keyword, getattr(self, keyword), choices)
        if self.bandwidth is not None and self.derive not in RADIAL_KERNELS:
            raise OptionError(f"{option('bandwidth')} goes with {option('derive')} {', '.join(RADIAL_KERNELS)}")
        if self.degree is not None and self.derive != "polynomial":
            raise OptionError(f"{option('degree')} goes with {option('derive', 'polynomial')}")
        if self.neighbors is not None and self.derive not in ("knn", *GRAPH_OPERATORS):
            raise OptionError(f"{option('neighbors')} goes with {option('derive')} knn, {', '.join(GRAPH_OPERATORS)}")
        if self.use and self.ignore:
            raise OptionError(f"give {option('use')} or {option('ignore')}, not both")
        if self.bipartite and self.takes_points:
            raise OptionError(f"{option('bipartite')} makes a graph, and {option('derive', self.derive)} takes points")

    @property
    def takes_points(self) -> bool:
        return self.derive in ("knn", *KERNELS) or self.neighbors is not None

    def with_header(self, header: bool | None) -> Self:
        return replace(self, header=header)

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        defaults = asdict(type(self)())
        return {name: value for name, value in asdict(self).items() if value is not defaults[name]}

    def over(self, recorded: dict[str, Any], file_format: str) -> Self:
        """The options that a factor file recorded, as far as they apply to this format, under those given here."""
        if self.derive == "none":
            return self
        inherited = {name: recorded[name] for name in asdict(self) if name in recorded}
        replaced = [name for name, formats in FORMATS_OF.items() if file_format not in formats]
        if self.derive not in (None, inherited.get("derive")):
            replaced += ["bandwidth", "degree", "neighbors"]
        if self.use or self.ignore:
            replaced += ["use", "ignore"]
        kept = {name: value for name, value in inherited.items() if name not in replaced}
        return replace(self, **(kept | self.given()))


def _as_texts(columns: object) -> list[str] | None:
    if columns is None:
        return None
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return [str(columns)]
    return [str(column) for column in columns] or None
