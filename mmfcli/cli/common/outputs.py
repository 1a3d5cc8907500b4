"""Refusing, before any work, outputs that cannot be written or would destroy something."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

from mmfcli.errors import OptionError
from mmfcli.files import atomic
from mmfcli.files.file_names import TEXT_FORMATS
from mmfcli.formats.source import STANDARD

STANDARD_OUTPUTS = (STANDARD, "/dev/stdout")
# A table of text must not have one of these suffixes.
NO_TABLES = (".npy", ".npz", ".h5", ".mtx", ".gz")


@dataclass(frozen=True)
class Output:
    """A file that a command will write, if it has a name."""

    name: str | None
    is_binary: bool = False


def text(name: str | None) -> Output:
    return Output(name)


def binary(name: str | None) -> Output:
    return Output(name, is_binary=True)


def in_format(name: str | None, kind: str) -> Output:
    return Output(name, is_binary=kind not in TEXT_FORMATS)


def table(name: str | None) -> Output:
    if name and name.lower().endswith(NO_TABLES):
        raise OptionError(f"{name} would hold a table of text; name it .tsv or .csv")
    return Output(name)


def check_files(inputs: Iterable[str | None], outputs: Iterable[Output]) -> None:
    sources = [name for name in inputs if name is not None]
    targets = [(output.name, output.is_binary) for output in outputs if output.name is not None]
    if sources.count(STANDARD) > 1:
        raise OptionError("only one input can be standard input")
    for (first, _), (second, _) in combinations(targets, 2):
        if first == second != os.devnull or _same_file(_as_output(first), _as_output(second)):
            raise OptionError(f"two outputs are both {first}; give each its own name")
    for name, is_binary in targets:
        if any(_same_file(_as_input(source), _as_output(name)) for source in sources):
            raise OptionError(f"{name} is also an input, which writing would destroy; choose another name")
        if is_binary and is_terminal(name):
            raise OptionError("binary data is not sent to a terminal; name a file, or redirect the output")
        atomic.require_writable(name)


def is_terminal(name: str) -> bool:
    if name in STANDARD_OUTPUTS:
        return sys.stdout.isatty()
    return sys.stderr.isatty() if name == "/dev/stderr" else name.startswith(("/dev/tty", "/dev/pts/"))


def _as_input(name: str) -> str | int:
    """The path, or the descriptor that it stands for."""
    return 0 if name == STANDARD else name


def _as_output(name: str) -> str | int:
    return 1 if name == STANDARD else name


def _same_file(first: str | int, second: str | int) -> bool:
    """Whether both lead to one plain file."""
    if os.path.exists(first) and os.path.exists(second):
        return os.path.isfile(second) and os.path.samefile(first, second)
    return isinstance(first, str) and isinstance(second, str) and os.path.realpath(first) == os.path.realpath(second)
