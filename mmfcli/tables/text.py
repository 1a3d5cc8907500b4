"""The lines of a text file: which are comments, and where the others are."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from mmfcli.errors import MMFError
from mmfcli.formats.number_parser import rest_of_line
from mmfcli.formats.source import Source
from mmfcli.runtime import memory

# A spreadsheet's error values look like comments, but stand where data should.
SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!")
MARK = rb"[ \t]*(?!%b)[#%%]" % "|".join(map(re.escape, SPREADSHEET_ERRORS)).encode()
# A row may go on over several lines within quotes, which open only at the start of a cell.
QUOTED = rb'(?<![^\s,;])"(?:[^"]++|"")*+"'
ROW = re.compile(rb'%b[^\n]*+|(?:[^"\n]++|%b|")++' % (MARK, QUOTED))
# NetworkX ends a line with the edge's attributes, such as `{'weight': 2}`.
ATTRIBUTES = re.compile(rb"(?<=[\s,;])\{(|'[^\n]*)\} *$", re.MULTILINE)
WEIGHT = re.compile(rb"'weight': (?:np\.\w+\()?([^,)]+)")
# A layout is told from this many rows. Past this many bytes, the third figure is enough.
HEAD_ROWS = 40
HEAD_BYTES = 2**18
FEWEST_ROWS = 5
# Reading takes up to this many times the file's size: the text, its cells, and their numbers.
COPIES = 3


@dataclass(frozen=True)
class Start:
    """The comments at the top of a file, and its first line that is neither one nor blank."""

    comments: list[str]
    line: bytes
    number: int
    offset: int


class Row(NamedTuple):
    text: bytes
    start: int
    end: int


def start_of(source: Source) -> Start:
    end = source.size
    stream = source.rewound()
    if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        stream.seek(0)
    comments = []
    number = 0
    while (offset := stream.tell()) < end:
        line = rest_of_line(stream).rstrip(b"\r\n")
        number += 1
        if is_marked(line):
            comments.append(line.decode(errors="replace").strip())
        elif line.strip(b" \t,;"):
            return Start(comments, line, number, offset)
    raise MMFError("the file is empty but for comments and blank lines")


def is_marked(line: bytes) -> bool:
    """Whether it starts as a comment does."""
    return re.match(MARK, line) is not None


def head_from(source: Source, start: Start) -> bytes:
    """As `text_from`, but only enough of it to show the layout."""
    end = source.size
    source.stream.seek(start.offset)
    lines = []
    rows = size = 0
    while source.stream.tell() < end and rows < HEAD_ROWS and (rows < FEWEST_ROWS or size < HEAD_BYTES):
        line = rest_of_line(source.stream)
        lines.append(line)
        size += len(line)
        rows += not is_marked(line) and bool(line.strip(b" \t,;\r\n"))
    head = b"".join(lines)
    is_cut_in_quotes = head.count(b'"') % 2
    return text_from(source, start) if is_cut_in_quotes else _regular(head, start)


def text_from(source: Source, start: Start) -> bytes:
    """With line feeds only, and with plain weights for NetworkX's attributes. Every line keeps its number."""
    memory.require(COPIES * source.size, "reading the file")
    source.stream.seek(start.offset)
    return _regular(source.stream.read(), start)


def _regular(text: bytes, start: Start) -> bytes:
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text.endswith(b"\n"):
        text += b"\n"
    if ATTRIBUTES.search(start.line):
        text = ATTRIBUTES.sub(_weight_among, text)
    return text


def _weight_among(attributes: re.Match[bytes]) -> bytes:
    weight = WEIGHT.search(attributes[1])
    return weight[1] if weight else b"1"


def rows_in(text: bytes) -> Iterator[Row]:
    """Those that are not blank."""
    return (Row(found[0], *found.span()) for found in ROW.finditer(text) if not found[0].isspace())


def lines_before(text: bytes, row: int) -> int:
    """How many lines come before this one of `rows_in`."""
    *_, found = islice(rows_in(text), row + 1)
    return text.count(b"\n", 0, found.start)


def with_single_spaces(text: bytes) -> bytes:
    """One space for each run of white space outside quotes, and none at the ends of a line."""
    if b'"' in text:
        text = re.sub(rb"(%b)|[ \t]+" % QUOTED, lambda found: found[1] or b" ", text)
    else:
        text = text.replace(b"\t", b" ")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
    return text.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def without_padding(text: bytes, separator: str) -> bytes:
    """CSV knows a quote only straight after the separator, where people like to put a space."""
    if separator == " ":
        return with_single_spaces(text)
    mark = separator.encode()
    if b'"' not in text or not re.search(rb'%b +"' % mark, text):
        return text
    return re.sub(rb'(%b)|(?<=%b) +(?=")' % (QUOTED, mark), rb"\1", text)
