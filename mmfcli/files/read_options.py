"""The options that say how to take a file. Light, so that `--help` can import it."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from mmfcli.errors import OptionError, option
from mmfcli.options import GRAPH_OPERATORS, KERNELS, one_of

TEXT_KINDS = ("edges", "table")
DERIVED = (*GRAPH_OPERATORS, *KERNELS, "none")


@dataclass(frozen=True)
class ReadOptions:
    """What `mmfcli.read` documents."""

    dataset: str | None = None
    derive: str | None = None
    bandwidth: float | None = None
    degree: int | None = None
    symmetrize: bool = False
    unweighted: bool = False
    text: str | None = None

    def check(self) -> None:
        if self.derive is not None:
            one_of("derive", self.derive, DERIVED)
        if self.text is not None:
            one_of("text", self.text, TEXT_KINDS)
        if self.bandwidth is not None and self.derive != "rbf":
            raise OptionError(f"{option('bandwidth')} goes with {option('derive', 'rbf')}")
        if self.degree is not None and self.derive != "polynomial":
            raise OptionError(f"{option('degree')} goes with {option('derive', 'polynomial')}")

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        defaults = asdict(type(self)())
        return {name: value for name, value in asdict(self).items() if value is not defaults[name]}

    def over(self, recorded: dict[str, Any], file_format: str) -> Self:
        """The options that a factor file recorded, as far as they apply to this format, under those given here."""
        inherited = {name: recorded[name] for name in asdict(self) if name in recorded}
        if self.derive not in (None, inherited.get("derive")):
            inherited.pop("bandwidth", None)
            inherited.pop("degree", None)
        if file_format not in ("npz", "hdf5", "mat"):
            inherited.pop("dataset", None)
        if file_format != "text":
            inherited.pop("unweighted", None)
        return replace(self, **(inherited | self.given()))
