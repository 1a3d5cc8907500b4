"""Splitting text into cells, and converting them, with Arrow. No other module imports it.

Arrays cross to NumPy and back through their buffers, because Arrow's usual ways import pandas.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from mmfcli.errors import MMFError
from mmfcli.formats.number_parser import to_float
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Flags, Floats, Ints
from mmfcli.tables.column import MISSING, SAMPLE, Column, is_word, whole_numbers

# Arrow splits text in blocks of at least this many bytes and this many bytes a column, and at most the third figure.
BLOCK = 2**22
BLOCK_PER_COLUMN = 2**13
LARGEST_BLOCK = 2**30
# What Arrow needs for a column, and for a cell beside its text.
COLUMN_BYTES = 5000
CELL_BYTES = 12


@dataclass(eq=False)
class TextColumn(Column):
    cells: pa.ChunkedArray

    def __len__(self) -> int:
        return len(self.cells)

    def texts(self, rows: slice = slice(None)) -> list[str]:
        return self.cells[rows].to_pylist()

    def taking(self, rows: Ints) -> Self:
        return self._with(self.cells.take(_to_arrow(rows)))

    def _with(self, cells: pa.ChunkedArray) -> Self:
        return type(self)(self.number, self.name, cells)

    def matches(self, pattern: str) -> Flags:
        """Where a cell holds the regular expression."""
        return _to_numpy(pc.match_substring_regex(self.cells, pattern))

    def holds(self, letter: str) -> bool:
        """Whether any cell does. The chunks' bytes are searched as they are, and may hold those of other rows too."""
        in_bytes = any(letter.encode() in chunk.buffers()[2].to_pybytes() for chunk in self.cells.chunks if len(chunk))
        return in_bytes and bool(pc.any(pc.match_substring(self.cells, letter)).as_py())

    def replacing(self, old: str, new: str) -> Self:
        return self._with(pc.replace_substring(self.cells, old, new))

    def trimmed(self) -> Self:
        return self._with(pc.ascii_trim_whitespace(self.cells))

    def is_empty(self) -> Flags:
        return _to_numpy(pc.binary_length(self.cells)) == 0

    def is_ascii(self) -> Flags:
        return _to_numpy(pc.string_is_ascii(self.cells))

    @cached_property
    def is_text(self) -> bool:
        present = [cell for cell in self.texts(slice(SAMPLE)) if cell not in MISSING]
        return 2 * sum(map(is_word, present)) > len(present)

    def floats(self) -> Floats:
        try:
            return _to_numpy(self.cells.cast(pa.float64()))
        except pa.ArrowInvalid:  # Fortran's exponents, or cells that are no numbers
            return np.array([to_float(cell) for cell in self.texts()], np.float64)

    @cached_property
    def integers(self) -> Ints | None:
        if any(to_float(cell) is None for cell in self.texts(slice(SAMPLE))):
            return None
        try:
            values = self.cells.cast(pa.int64())
        except pa.ArrowInvalid:
            # Names such as 12e3 and 1.10 must not merge with other numbers.
            is_float = self.matches(r"^-?(0|[1-9]\d*)(\.0*|\.\d+[eE][-+]\d+)?$").all()
            return whole_numbers(self.floats()) if is_float else None
        prints_alike = pc.all(pc.equal(values.cast(pa.string()), self.cells)).as_py()
        return _to_numpy(values) if prints_alike else None

    @cached_property
    def is_distinct(self) -> bool:
        return len(self.cells.unique()) == len(self)

    def sequence(self) -> Ints:
        """The rows in the order of their text."""
        return _to_numpy(pc.sort_indices(self.cells)).astype(np.int64)


def distinct_cells(columns: list[Column]) -> tuple[TextColumn, Ints]:
    """The distinct cells of these columns, and for each column its cells' places among them."""
    chunks = [chunk for column in columns for chunk in _cells_of(column).chunks]
    encoded = pa.chunked_array(chunks, pa.string()).dictionary_encode()
    places = np.concatenate([_to_numpy(chunk.indices) for chunk in encoded.chunks])
    distinct = TextColumn(0, None, pa.chunked_array([encoded.chunks[-1].dictionary]))
    return distinct, places.reshape(len(columns), -1)


def _cells_of(column: Column) -> pa.ChunkedArray:
    return column.cells if isinstance(column, TextColumn) else pa.chunked_array([column.texts()])


class Split(NamedTuple):
    columns: list[TextColumn]  # as many as the widest row has, with empty cells where a row ends early
    widths: Ints  # of each row, as it was written


def split(text: bytes, separator: str, width: int) -> Split:
    """All rows but the empty ones. Those of this width are the quick ones."""
    table, others = _rows_of_width(text, separator, width)
    widths = np.full(len(table) + len(others), width)
    if others:
        widths[[row.number - 1 for row in others]] = [row.actual_columns for row in others]
        table = _all_rows(table, others, widths, separator)
    return Split([TextColumn(number, None, cells) for number, cells in enumerate(table.columns, 1)], widths)


def widths_of(text: bytes, separator: str) -> list[int]:
    """The number of cells in each row, without making them."""
    table, others = _rows_of_width(text, separator, 1)
    counted = {row.number: row.actual_columns for row in others}
    return [counted.get(number, 1) for number in range(1, len(table) + len(others) + 1)]


def _rows_of_width(text: bytes, separator: str, width: int) -> tuple[pa.Table, list[Any]]:
    """And Arrow's notes of the other rows."""
    memory.require(COLUMN_BYTES * width, f"a table of {width:,} columns")
    _require_utf8(text)
    others: list[Any] = []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    names = [str(number) for number in range(width)]
    block = min(max(BLOCK, BLOCK_PER_COLUMN * width, 2 * text.find(b"\n")), LARGEST_BLOCK)
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=block)
    parsing = csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in text, invalid_row_handler=set_aside)
    converting = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    try:
        return csv.read_csv(pa.BufferReader(text), reading, parsing, converting), others
    except pa.ArrowInvalid as error:
        raise MMFError(f"its rows cannot be told apart; a quote may be left open ({str(error)[:100]})") from None


def _require_utf8(text: bytes) -> None:
    try:
        text.isascii() or text.decode()
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 5]
        raise MMFError(f"the text is not UTF-8 (near {near!r})") from None


def _all_rows(table: pa.Table, others: list[Any], widths: Ints, separator: str) -> pa.Table:
    """Read the other rows again, filled up with separators, and put each back in its place."""
    widest = max(int(widths.max()), table.num_columns)
    memory.require(CELL_BYTES * widest * len(widths), f"a table whose longest row has {widest:,} columns")
    filled = "".join(row.text + separator * (widest - row.actual_columns) + "\n" for row in others)
    refilled, unclosed = _rows_of_width(filled.encode(), separator, widest)
    if unclosed:
        raise MMFError(f"a quote is left open in the row {unclosed[0].text[:60]!r}")
    is_other = widths != table.num_columns
    empty = pa.Array.from_buffers(pa.string(), len(table), [None, _buffer(np.zeros(len(table) + 1)), pa.py_buffer(b"")])
    for number in range(table.num_columns, widest):
        table = table.append_column(str(number), empty)
    places = np.argsort(np.argsort(is_other, kind="stable"))
    return pa.concat_tables([table, refilled]).take(_to_arrow(places))


def _buffer(values: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.ascontiguousarray(values))


def _to_arrow(rows: Ints) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, _buffer(rows.astype(np.int64))])


def _to_numpy(values: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    if values.type == pa.bool_():
        return _to_numpy(values.cast(pa.uint8())).view(bool)
    array = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return np.from_dlpack(array)
