"""The one way in for tables: points, edges, vectors and labels all start here."""

import re

from mmfcli.formats.number_parser import NUMBER, BadLine, read_numbers, rest_of_line
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.source import Source
from mmfcli.tables import names
from mmfcli.tables.column import Column, NumberColumn, is_numeral, is_word
from mmfcli.tables.header import FirstRow, Head, first_row_of
from mmfcli.tables.names import is_called
from mmfcli.tables.table import Table
from mmfcli.tables.text import Start, lines_before, text_from

INTEGER = re.compile(r"[+-]?[0-9]+")
# Whether a first row of numbers is a header is told from this many more.
ROWS_BELOW = 5


def read_table(source: Source, start: Start, options: ReadOptions, keeps_spelling: bool = False) -> Table:
    """With `keeps_spelling`, numbers may be ids or labels, so that 1.10 is not 1.1.

    Bare numbers go through the compiled parser, which on wide tables is several times quicker. Benchmark: tables.
    """
    keeps_spelling |= options.id is not None
    commented = _commented_names(start)
    is_header_commented = bool(
        options.header and commented and any(map(is_numeral, _words(start.line.decode("latin-1"))))
    )
    if is_header_commented:
        options = options.with_header(False)
    table = None if options.header else _plain_numbers(source, start, options, keeps_spelling)
    if table is None:
        from mmfcli.tables.delimited import read_delimited

        table = read_delimited(source, start, options.header, keeps_spelling)
    # Any remark may have as many words as there are columns, so the words must tell something, or be asked for.
    is_telling = any(is_called(kind, word) for word in commented for kind in (names.ID, names.END, names.TIME))
    is_wanted = is_header_commented or is_telling or options.use or options.ignore or options.id
    if is_wanted and not table.has_header and len(commented) == len(table.columns):
        for column, word in zip(table.columns, commented, strict=True):
            column.name = word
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
        return start.number + lines_before(text_from(source, start), row)

    values = [*numbers.integers, *numbers.reals.T]
    columns: list[Column] = [NumberColumn(number, None, column) for number, column in enumerate(values, 1)]
    return Table(columns, separator, FirstRow.DATA, start.comments, line_of, len(start.comments))


def _commented_names(start: Start) -> list[str]:
    """The last comment's words, if there is one for each column. SNAP and `numpy.savetxt` write a header so."""
    if not start.comments:
        return []
    words = _words(re.sub(r"^[#%]+ *(?=\w)", "", start.comments[-1]))
    is_as_wide = len(words) == len(_words(start.line.decode("latin-1")))
    return words if is_as_wide and all(map(is_word, words)) else []


def _words(line: str) -> list[str]:
    return [word.strip() for word in re.split(r"[\t,;]" if re.search(r"[\t,;]", line) else " +", line.strip())]
