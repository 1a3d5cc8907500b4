"""Reading a table that has names, text or anything else but plain numbers."""

import re

import numpy as np

from mmfcli.errors import MMFError
from mmfcli.formats.number_parser import rest_of_line
from mmfcli.formats.source import Source
from mmfcli.runtime.threads import each_of_many
from mmfcli.tables.cells import Split, TextColumn, split, split_at_once, widths_of
from mmfcli.tables.column import Column
from mmfcli.tables.layout import Layout, layout_of
from mmfcli.tables.table import Table
from mmfcli.tables.text import ATTRIBUTES, MARK, Start, head_from, lines_before, text_from, without_padding

MARKED_LINE = re.compile(rb"\n(%b[^\n]*)" % MARK)
SURE_COMMENT = re.compile(rb"[ \t]*[#%]([\s#%=-]|$)")
NUMBERS_TAKEN_OUT = re.compile(rb"[ \t]*[#%][-+\d.eE\s,;]+")


def read_delimited(source: Source, start: Start, header: bool | None, keeps_spelling: bool) -> Table:
    """With `keeps_spelling`, every cell is kept as text, since it may be an id or a label."""
    head = head_from(source, start)
    layout = layout_of(head, header, bool(start.comments))
    first_line = start.number + head.count(b"\n", 0, layout.body)

    def line_of(row: int) -> int:
        body, _ = _body(text_from(source, start), layout, first_line)
        return first_line + lines_before(body, row) - 1

    uneven = None
    comments = 0
    columns = _tidy_columns(source, start, layout, first_line, keeps_spelling)
    if columns is None:
        text, comments = _body(text_from(source, start), layout, first_line)
        cells = _split(text, layout)
        columns = list(cells.columns)
        if (row := _first_uneven(cells, layout)) is not None:
            uneven = f"line {line_of(row):,} has a column count of {cells.widths[row]}, not {layout.width}"
    has_row_names = layout.names is not None and len(layout.names) < layout.width
    if layout.names is not None:
        for column, name in zip(columns, ["", *layout.names] if has_row_names else layout.names, strict=False):
            column.name = name
    filled = [column for column in columns if column.name or not column.is_empty().all()]
    return Table(
        filled or columns[:1],
        layout.separator,
        layout.first_row,
        start.comments,
        line_of,
        skipped_lines=len(start.comments) + layout.titles + comments,
        uneven=uneven,
        has_row_names=has_row_names,
    )


def _tidy_columns(
    source: Source, start: Start, layout: Layout, first_line: int, keeps_spelling: bool
) -> list[Column] | None:
    """Straight from the file, which is several times quicker. None if any cell shows that the text needs tidying."""
    if len(layout.decimals) != layout.width or ATTRIBUTES.search(start.line):
        return None
    source.stream.seek(start.offset)
    for _ in range(first_line - start.number + (layout.names is not None)):
        rest_of_line(source.stream)
    is_decimal = [decimal and not keeps_spelling for decimal in layout.decimals]
    columns = split_at_once(source, layout.separator, is_decimal, len(start.line))
    if columns is None:
        return None

    def tidy(column: Column) -> Column | None:
        if not isinstance(column, TextColumn):
            return column
        is_first = column.number == 1
        if column.holds('"\r\n\t#%' if is_first else '"\r\n\t'):
            return None
        column = column.trimmed() if column.holds(" ") else column
        return None if (is_first or layout.separator == " ") and column.is_empty().any() else column

    tidied = [column for column in each_of_many(tidy, columns) if column is not None]
    return tidied if len(tidied) == len(columns) else None


def _body(text: bytes, layout: Layout, first_line: int) -> tuple[bytes, int]:
    """The rows of data after one line feed, with blank lines for the comments, and the number of those."""
    text = b"\n" + text[layout.body :]
    comments = 0

    def blanked(found: re.Match[bytes]) -> bytes:
        nonlocal comments
        if not _is_comment(found[1], layout):
            if layout.names is not None:
                return found[0]
            line = first_line + text.count(b"\n", 0, found.start())
            raise MMFError(
                f"line {line:,} may be a comment or a row; put a space after a comment's mark, or quotes around an id"
            )
        comments += 1
        return b"\n"

    if b"#" in text or b"%" in text:
        text = MARKED_LINE.sub(blanked, text)
    end = len(text)
    while end and text[end - 1] in b" \t,;\n":  # spreadsheets end with rows of bare separators
        end -= 1
    if not end:
        raise MMFError("the file is empty but for its header")
    return text[: text.index(b"\n", end) + 1], comments


def _is_comment(line: bytes, layout: Layout) -> bool:
    """A line that starts with # or % may also be a row whose id does, if it has the cells of one."""
    if SURE_COMMENT.match(line) or (layout.names is None and NUMBERS_TAKEN_OUT.fullmatch(line)):
        return True
    row = without_padding(line.decode(errors="replace").encode() + b"\n", layout.separator)
    return widths_of(row, layout.separator) != [layout.width]


def _split(text: bytes, layout: Layout) -> Split:
    separator = layout.separator
    text = without_padding(text, separator)
    if separator != " " and b"\n " in text:
        text = re.sub(rb"\n +(?=\n)", b"\n", text)
    columns, widths = split(text, separator, layout.width)
    if b'"' in text and text.count(b'"') % 2 and any(column.matches("\n").any() for column in columns):
        raise MMFError("a quote is left open; double any quote that is part of a cell")
    if separator != " " and b" " in text:
        columns = each_of_many(TextColumn.trimmed, columns)
    return Split(columns, widths)


def _first_uneven(cells: Split, layout: Layout) -> int | None:
    """Between white space, any other count is. Otherwise only surplus content is: a short row just lacks values."""
    if layout.separator == " ":
        is_uneven = cells.widths != layout.width
    else:
        is_uneven = np.zeros(len(cells.widths), bool)
        for column in cells.columns[layout.width :]:
            is_uneven |= ~column.is_empty()
    return int(is_uneven.argmax()) if is_uneven.any() else None
