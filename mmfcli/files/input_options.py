"""From a file and the input options to the matrix that the user means."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from mmfcli.errors import OptionError
from mmfcli.options import GRAPH_OPERATORS, KERNELS

if TYPE_CHECKING:
    from mmfcli.formats.contents import Contents
    from mmfcli.formats.source import Source
    from mmfcli.matrices.in_memory import Intake


@dataclass(frozen=True)
class InputOptions:
    dataset: str | None = None
    derive: str | None = None
    bandwidth: float | None = None
    degree: int | None = None
    symmetrize: bool = False
    unweighted: bool = False
    text: str | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None and value is not False}

    def over(self, recorded: dict[str, Any]) -> "InputOptions":
        """The options that a factor file recorded, with any that are given here in their place."""
        return replace(self, **({name: recorded[name] for name in asdict(self) if name in recorded} | self.given()))

    def contents(self, source: "Source") -> "Contents":
        """Any real matrix. A kernel, or a dense matrix in a file, is left unloaded."""
        from mmfcli.matrices.validation import scaled

        if self.derive in KERNELS or not (self.derive or self.symmetrize):
            return self._read(source)
        intake, contents = self.symmetric(source)
        contents.matrix = scaled(intake.matrix, intake.exponent)
        if intake.precision > 2.0**-52:  # tolerances follow the type
            contents.matrix = contents.matrix.astype("float32")
        return contents

    def symmetric(self, source: "Source") -> tuple["Intake", "Contents"]:
        """A square, symmetric and finite matrix, and what else the file says about it."""
        from mmfcli.matrices.graphs import operator_of
        from mmfcli.matrices.in_memory import take_in
        from mmfcli.matrices.validation import require_square

        contents = self._read(source)
        with source.explaining(damaged=False):
            require_square(contents.matrix.shape)
            intake = take_in(contents.loaded(), self.symmetrize, overwrite=True)
            if intake.mended:
                contents.about |= {"symmetrized": intake.mended.how, "asymmetry": intake.mended.asymmetry}
            elif self.symmetrize:
                contents.about |= {"asymmetry": 0.0}
            if self.derive in GRAPH_OPERATORS:
                intake = operator_of(intake, self.derive)
            elif self.derive in KERNELS:
                intake = intake.standing_for("graph")
        contents.matrix = intake.matrix  # lets go of the file's own copy
        return intake, contents

    def square(self, source: "Source") -> tuple["Intake", "Contents"]:
        """As `symmetric`, but a matrix is made symmetric only if the options ask for it."""
        from mmfcli.matrices.in_memory import take_in_square
        from mmfcli.matrices.validation import require_square

        if self.derive or self.symmetrize:
            return self.symmetric(source)
        contents = self._read(source)
        with source.explaining(damaged=False):
            require_square(contents.matrix.shape)
            return take_in_square(contents.loaded()), contents

    def _read(self, source: "Source") -> "Contents":
        from mmfcli.files.reading import read_contents

        if (self.bandwidth is not None and self.derive != "rbf") or (self.degree and self.derive != "polynomial"):
            raise OptionError("--bandwidth goes with --as rbf, and --degree with --as polynomial")
        text = self.text or ("table" if self.derive in KERNELS else None)
        contents = read_contents(source, self.dataset, text, self.unweighted)
        contents.about = {"file": source.name} | contents.about | ({"as": self.derive} if self.derive else {})
        if self.derive in KERNELS:
            from mmfcli.matrices.kernel_matrix import Kernel

            with source.explaining(damaged=False):
                contents.matrix = kernel = Kernel(contents.loaded(), self.derive, self.bandwidth, self.degree or 3)
            contents.about |= {"bandwidth": kernel.bandwidth} if kernel.bandwidth else {}
        return contents
