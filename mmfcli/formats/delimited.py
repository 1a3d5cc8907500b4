"""Text in columns: how its lines are laid out, and reading it as a table of numbers."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.number_parser import BadLine, Numbers, comma_advice, read_numbers, rest_of_line, to_float
from mmfcli.formats.source import Source, decoding
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.matrix import Matrix

BOM = b"\xef\xbb\xbf"
SNIFFED = 10_000
ID_COLUMN = re.compile(r"(node[ _]?)?(id|name)?|index", re.IGNORECASE)
SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!")


@dataclass(frozen=True)
class Line:
    number: int
    offset: int
    fields: list[str]


@dataclass(frozen=True)
class Layout:
    """The separator (a space for any white space), and the first few lines that hold data."""

    source: Source
    separator: str
    lines: list[Line]

    @classmethod
    def of(cls, source: Source) -> "Layout":
        end, stream, number = source.size, source.rewound(), 0
        stream.seek(len(BOM) if stream.read(len(BOM)) == BOM else 0)
        found: list[tuple[int, int, str]] = []
        while stream.tell() < end and len(found) < 4:
            offset, number = stream.tell(), number + 1
            if holds_data(line := rest_of_line(stream).decode(errors="replace")):
                found.append((number, offset, _with_plain_weight(line)))
        if not found:
            raise MMFError("the file is empty but for comments and blank lines")
        separator = _separator([line for _, _, line in found])
        return cls(source, separator, [Line(number, offset, fields(line, separator)) for number, offset, line in found])

    @property
    def has_comments(self) -> bool:
        return bool(re.search(rb"(^(\xef\xbb\xbf)?|[\r\n])[ \t]*[#%]", self.source.rewound().read()))

    def numbers(self, first: Line, integers: int, reals: int) -> Numbers:
        self.source.stream.seek(first.offset)
        separator = " " if self.separator == "\t" else self.separator
        return read_numbers(self.source.stream, first.number, integers, reals, separator, strict=True)

    def words(self, first: Line) -> list[str] | None:
        """All fields in a row, if each line has as many as the first and nothing in them needs a closer look."""
        word, gap = r"[^\s,;\"{#%][^\s,;\"]*+", self.separator
        line = rf"{word}(?:{gap}{word}){{{len(first.fields) - 1}}}"
        text = self._text(first).rstrip() + "\n"
        return text.replace(gap, " ").split() if re.fullmatch(rf"(?:{line}\r?\n)++", text) else None

    def _text(self, first: Line) -> str:
        self.source.stream.seek(first.offset)
        try:
            return unicodedata.normalize("NFC", self.source.stream.read().decode())
        except UnicodeDecodeError as error:
            raise MMFError(
                f"the text is not UTF-8 (near {error.object[max(0, error.start - 20) : error.end + 5]!r})"
            ) from None

    def records(self, first: Line) -> Iterator[tuple[int, list[str]]]:
        """Each line's number and fields: the slow way, for text that is not all plain numbers."""
        for number, line in enumerate(re.split(r"\r\n?|\n", self._text(first)), first.number):
            if holds_data(line):
                yield number, fields(_with_plain_weight(line), self.separator)


def holds_data(line: str) -> bool:
    """A spreadsheet's error value looks like a comment, but stands where data should."""
    return line.strip(" \t\r\n,;")[:1] not in "#%" or line.startswith(SPREADSHEET_ERRORS)


def _with_plain_weight(line: str) -> str:
    """NetworkX ends a line with the edge's attributes, such as `{'weight': 2}`; the weight is 1 if absent."""
    if "{" not in line or not (found := re.fullmatch(r"(.*?[\s,;])\{(|'.*)\}\s*", line)):
        return line
    weight = re.search(r"'weight': (?:np\.\w+\()?([^,)]+)", found[2])
    return found[1] + (weight[1] if weight else "1")


def _first_words(line: str) -> str:
    """Enough of a line to show its separator. Matching a pattern against all of a long one takes gigabytes."""
    return line if len(line) <= SNIFFED else line[:SNIFFED].rsplit(" ", 1)[0].rstrip()


def _separator(lines: list[str]) -> str:
    unquoted = [_first_words(re.sub(r'"[^"]*"', "x", line).strip()) for line in lines]
    for separator in "\t;":
        if all(separator in line for line in unquoted):
            return separator
    # In `1 2 0,5` the comma is inside a number, and must not split it.
    decimal_commas = any(
        re.fullmatch(r"([^\s,]+\s+){2}-?\d+,\d+|(-?\d+(,\d+)?\s+)+-?\d+(,\d+)?", line) for line in unquoted
    )
    return "," if all("," in line for line in unquoted) and not decimal_commas else " "


def fields(line: str, separator: str) -> list[str]:
    if '"' in line:
        line = line.strip().replace("\t", " ") if separator == " " else line.strip("\r\n")
        with decoding():
            parts = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    elif separator == " " or separator not in line:
        return line.split() or [""]
    else:
        parts = line.split(separator)
    parts = [part.strip() for part in parts] or [""]
    while len(parts) > 1 and not parts[-1]:
        parts.pop()
    return parts


def counts_columns(lines: list[Line]) -> bool:
    """Whether the first line is 0,1,2,..., which pandas writes over columns that have no names."""
    names = lines[0].fields[lines[0].fields[0] == "" :]
    return len(lines) > 1 and len(names) > 1 and all(name == str(column) for column, name in enumerate(names))


def read_table(source: Source) -> Matrix:
    """Rows of numbers, after a header if there is one. The header may name a first column of ids."""
    layout = Layout.of(source)
    first, header, rest = layout.lines[0], [], layout.lines[1:]
    numbered = layout.separator == "," and counts_columns(layout.lines) and "." in "".join(rest[0].fields)
    if rest and (numbered or first.fields[0] == "" or all(to_float(field) is None for field in first.fields)):
        first, header = rest[0], first.fields
    about = {"format": "table", **({"header": header} if header else {})}
    named = len(header) > 1 and bool(ID_COLUMN.fullmatch(header[0]))
    try:
        if not named:
            return described(layout.numbers(first, 0, len(first.fields)).reals, None, about)
    except BadLine:
        pass  # quoted numbers, or a fault that the slow way names
    rows, ids = [], []
    for number, row in layout.records(first):
        if len(row) != len(first.fields):
            raise MMFError(f"line {number:,} has {len(row)} columns, and line {first.number} has {len(first.fields)}")
        ids.append(row[0])
        rows.append([number_in(field, number) for field in row[named:]])
    return described(np.array(rows), as_ids(ids) if named else None, about)


def described(entries: object, nodes: NDArray[Any] | None, about: dict[str, Any]) -> Matrix:
    matrix = in_memory(entries)
    matrix.nodes = nodes
    matrix.about = about
    return matrix


def number_in(field: str, line: int, advice: str = "") -> float:
    value = to_float(field)
    if value is None:
        raise MMFError(f"line {line:,} has {field[:40]!r} where a number should be{comma_advice(field) or advice}")
    return value


def as_ids(names: list[str]) -> NDArray[Any]:
    """Integers if printing them gives the same text, so that 007 and 7 stay apart; otherwise the text."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", name) and abs(int(name)) < 2**63 for name in names):
        return np.array([int(name) for name in names])
    return np.array(names, dtype=object)
