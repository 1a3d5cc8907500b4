"""Reading a table that has names, text or anything else but plain numbers."""

import re
from itertools import islice

import numpy as np

from mmfcli.errors import MMFError
from mmfcli.formats.source import Source
from mmfcli.runtime.threads import each
from mmfcli.tables.cells import Split, TextColumn, split, widths_of
from mmfcli.tables.column import Column
from mmfcli.tables.layout import Layout, layout_of
from mmfcli.tables.table import Table
from mmfcli.tables.text import MARK, Start, rows_in, text_from, without_padding

MARKED_LINE = re.compile(rb"\n(%b[^\n]*)" % MARK)
SURE_COMMENT = re.compile(rb"[ \t]*[#%]([\s#%=-]|$)")
NUMBERS_TAKEN_OUT = re.compile(rb"[ \t]*[#%][-+\d.eE\s,;]+")


def read_delimited(source: Source, start: Start, header: bool | None) -> Table:
    text = text_from(source, start)
    layout = layout_of(text, header, bool(start.comments))
    first_line = start.number + text.count(b"\n", 0, layout.body)
    text, comments = _body(text, layout, first_line)

    def line_of(row: int) -> int:
        body, _ = _body(text_from(source, start), layout, first_line)
        *_, found = islice(rows_in(body), row + 1)
        return first_line + body.count(b"\n", 0, found.start) - 1

    columns, widths = _split(text, layout)
    uneven = None
    if (row := _first_uneven(Split(columns, widths), layout)) is not None:
        uneven = f"line {line_of(row):,} has a column count of {widths[row]}, not {layout.width}"
    has_row_names = layout.names is not None and len(layout.names) < layout.width
    if layout.names is not None:
        names = ["", *layout.names] if has_row_names else layout.names
        for column, name in zip(columns, names, strict=False):
            column.name = name
    filled: list[Column] = [column for column in columns if column.name or not column.is_empty().all()]
    skipped = len(start.comments) + layout.titles + comments
    return Table(
        filled or [columns[0]],
        layout.separator,
        layout.first_row,
        start.comments,
        line_of,
        skipped,
        uneven,
        has_row_names,
    )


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
        columns = each(TextColumn.trimmed, columns)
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
