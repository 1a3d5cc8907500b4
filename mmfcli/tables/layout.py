"""What the first rows of a text show: the separator, any title, and the header."""

import re
from dataclasses import dataclass
from itertools import islice
from statistics import multimode

from mmfcli.formats.number_parser import NUMBER
from mmfcli.tables.cells import split, widths_of
from mmfcli.tables.header import FirstRow, Head, first_row_of, leaves_out_row_names
from mmfcli.tables.text import HEAD_ROWS, Row, is_marked, rows_in, without_padding

# Numbers that white space sets apart, though the line has a tab or a comma too, as in `1 2 0,5`.
SPACED_NUMBERS = {
    "\t": re.compile(rb"[-+\d.eE\t]*\d +[-+\d.eE \t]*\d\s*"),
    ",": re.compile(rb"\s*(([^\s,]+\s+){2}-?\d+,\d+|(-?\d+(,\d+)?\s+)++-?\d+(,\d+)?)\s*"),
}
LONGEST_MATCHED = 10_000


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    first_row: FirstRow
    names: list[str] | None
    titles: int
    body: int  # where the rows of data start in the text
    decimals: list[bool]  # for each column, whether it starts with plain numbers, some with a decimal point


def layout_of(text: bytes, header: bool | None, has_comments: bool) -> Layout:
    """`header` is the user's word on it, if any."""
    sample = _sample(text)
    separator = _separator([row.text for row in sample])
    rows = _cells(sample, separator)
    width = max(multimode(len(row) for row in rows[1:] or rows))

    def head_at(place: int) -> Head:
        is_quoted = sample[place].text.lstrip().startswith(b'"')
        return Head(rows[place], rows[place + 1 :], is_quoted, separator != " " and not has_comments)

    titles = 0
    if header is not False:
        for place in range(_irregular_rows(rows, width), 0, -1):
            is_set_apart = text.count(b"\n", sample[place - 1].end, sample[place].start) > 1
            is_set_apart |= len(rows[place - 1]) == width and not any(rows[place - 1][1:])
            if first_row_of(head_at(place)) in (FirstRow.NAMES, FirstRow.KNOWN_WORDS) or (header and is_set_apart):
                titles = place
                break
    head = head_at(titles)
    if header is None:
        first_row = first_row_of(head)
    else:
        first_row = FirstRow.NAMES if header else FirstRow.DATA
    if first_row in (FirstRow.DATA, FirstRow.UNCLEAR):
        return Layout(separator, len(head.first), first_row, None, 0, 0, _decimals(rows))
    width = len(head.first) + leaves_out_row_names(head)
    return Layout(separator, width, first_row, head.first, titles, sample[titles].end, _decimals(head.rows))


def _sample(text: bytes) -> list[Row]:
    rows = (row for row in rows_in(text) if not is_marked(row.text) and row.text.strip(b" \t,;"))
    return list(islice(rows, HEAD_ROWS))


def _separator(lines: list[bytes]) -> str:
    """The first that splits most of the lines, and the last of them: a title need not have it."""
    for separator in "\t;,":
        if separator.encode() not in lines[-1] and not all(separator.encode() in line for line in lines[:-1]):
            continue
        spaced = SPACED_NUMBERS.get(separator)
        if spaced and any(spaced.fullmatch(line[:LONGEST_MATCHED]) for line in lines):
            continue
        widths = widths_of(without_padding(b"\n".join([*lines, b""]), separator), separator)
        if 2 * sum(width > 1 for width in widths) > len(widths):
            return separator
    return " "


def _cells(sample: list[Row], separator: str) -> list[list[str]]:
    text = without_padding(b"".join(row.text + b"\n" for row in sample), separator)
    columns, widths = split(text, separator, widths_of(text, separator)[-1])
    rows = zip(*(column.texts() for column in columns), strict=True)
    return [[cell.strip() for cell in row[:width]] for row, width in zip(rows, widths.tolist(), strict=True)]


def _decimals(rows: list[list[str]]) -> list[bool]:
    return ["." in "".join(cells) and all(map(NUMBER.fullmatch, cells)) for cells in zip(*rows, strict=False)]


def _irregular_rows(rows: list[list[str]], width: int) -> int:
    """How many at the top do not fill the table's width, as titles do not. Two are left for a header and its data."""
    count = 0
    while count < len(rows) - 2 and sum(map(bool, rows[count])) != width:
        count += 1
    return count
