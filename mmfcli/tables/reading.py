"""The one way in for tables: points, edges, vectors and labels all start here."""

import re
from itertools import islice

from mmfcli.formats.number_parser import NUMBER, BadLine, read_numbers, rest_of_line
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.source import Source
from mmfcli.tables import names
from mmfcli.tables.column import Column, NumberColumn, is_word
from mmfcli.tables.header import FirstRow, Head, first_row_of
from mmfcli.tables.names import is_called
from mmfcli.tables.table import Table
from mmfcli.tables.text import Start, rows_in, text_from

INTEGER = re.compile(r"[+-]?[0-9]+")
# Whether a first row of numbers is a header is told from this many more.
ROWS_BELOW = 5


def read_table(source: Source, start: Start, options: ReadOptions, keeps_spelling: bool = False) -> Table:
    """With `keeps_spelling`, numbers may be ids or labels, so that 1.10 is not 1.1.

    Bare numbers go through the compiled parser, which on wide tables is several times quicker. Benchmark: tables.
    """
    keeps_spelling |= options.id is not None
    table = None if options.header else _plain_numbers(source, start, options, keeps_spelling)
    if table is None:
        from mmfcli.tables.delimited import read_delimited

        table = read_delimited(source, start, options.header, keeps_spelling)
    if not table.has_header and start.comments:
        _name_by_comment(table.columns, start.comments[-1], options)
    return table


def _plain_numbers(source: Source, start: Start, options: ReadOptions, keeps_spelling: bool) -> Table | None:
    """If the file is only rows of numbers, all of one length, and the first of them is plainly no header."""
    line = start.line.decode("latin-1")
    separator = next((mark for mark in ";," if mark in line), " ")

    def cells_of(line: str) -> list[str]:
        return line.replace(separator, " ").split()

    first = cells_of(line)
    has_empty_cell = "\t\t" in line or line != line.strip("\t")
    if has_empty_cell or not all(map(NUMBER.fullmatch, first)):
        return None
    if options.header is None:
        source.stream.seek(start.offset)
        lines = [rest_of_line(source.stream).decode("latin-1") for _ in range(1 + ROWS_BELOW)]
        below = [cells for cells in map(cells_of, lines[1:]) if cells]
        is_from_pandas = (separator != " " or "\t" in line) and not start.comments
        if first_row_of(Head(first, below, False, is_from_pandas)) is not FirstRow.DATA:
            return None
    # Ends of edges stand first, and are kept as integers: they may be too long for a float, or start with zeros.
    integers = 2 if len(first) >= 2 and all(map(INTEGER.fullmatch, first[:2])) else 0
    if keeps_spelling and (not integers or options.use or options.ignore or options.id):
        return None
    source.stream.seek(start.offset)
    try:
        numbers = read_numbers(source.stream, start.number, integers, len(first) - integers, separator, strict=True)
    except BadLine:
        return None

    def line_of(row: int) -> int:
        text = text_from(source, start)
        *_, found = islice(rows_in(text), row + 1)
        return start.number + text.count(b"\n", 0, found.start)

    values = [*numbers.integers, *numbers.reals.T]
    columns: list[Column] = [NumberColumn(number, None, column) for number, column in enumerate(values, 1)]
    return Table(columns, separator, FirstRow.DATA, start.comments, line_of, len(start.comments))


def _name_by_comment(columns: list[Column], comment: str, options: ReadOptions) -> None:
    """SNAP and `numpy.savetxt` name the columns in the last comment. Any remark may have as many words, though."""
    words = re.split(r"[\s,;]+", comment.lstrip("#% \t"))
    if len(words) != len(columns) or not all(map(is_word, words)):
        return
    is_telling = any(is_called(kind, word) for word in words for kind in (names.ID, names.END, names.TIME))
    if is_telling or options.use or options.ignore or options.id:
        for column, word in zip(columns, words, strict=True):
            column.name = word
