"""Splitting text into cells, and converting them, with Arrow. No other module imports it.

Arrays cross to NumPy and back through their buffers, because Arrow's usual ways import pandas.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from mmfcli.errors import MMFError
from mmfcli.formats.number_parser import to_float
from mmfcli.formats.source import Source
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Flags, Floats, Ints, offsets
from mmfcli.runtime.threads import each, each_of_many, thread_count
from mmfcli.tables.column import MISSING, SAMPLE, Column, NumberColumn, is_word, whole_numbers

# Arrow splits text in blocks of at least this many bytes and this many bytes a column, and at most the third figure.
BLOCK = 2**22
BLOCK_PER_COLUMN = 2**12
LARGEST_BLOCK = 2**30
# What Arrow needs for a column, and for a cell beside its text.
COLUMN_BYTES = 5000
CELL_BYTES = 12
# How programs print a whole number that they hold as a float. Names such as 12e3 and 1.10 are not like that.
WHOLE_FLOAT = r"^-?(0|[1-9]\d*)(\.0*|(\.\d+)?[eE][-+]\d+)?$"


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

    def holds(self, letters: str) -> bool:
        """Whether any cell holds one of these ASCII letters."""
        texts = map(_bytes_of, self.cells.chunks)
        return any(letter in text for text in texts for letter in letters.encode())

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
        if _cast(self.cells[:SAMPLE], pa.float64()) is not None:
            return False
        present = [cell for cell in self.texts(slice(SAMPLE)) if cell not in MISSING]
        return 2 * sum(map(is_word, present)) > len(present)

    def floats(self) -> Floats:
        values = _cast(self.cells, pa.float64())
        if values is None:  # Fortran's exponents, or cells that are no numbers
            return np.array([to_float(cell) for cell in self.texts()], np.float64)
        return values

    @cached_property
    def integers(self) -> Ints | None:
        if _cast(self.cells[:SAMPLE], pa.float64()) is None:
            return None
        values = _cast(self.cells, pa.int64())
        if values is None:
            is_float = self.matches(WHOLE_FLOAT).all()
            return whole_numbers(self.floats()) if is_float else None
        letters = pc.sum(pc.binary_length(self.cells)).as_py()
        return values if letters == _printed_length(values) and not self.holds("xX") else None  # Arrow takes 0x1F

    @cached_property
    def is_distinct(self) -> bool:
        return len(self.cells.unique()) == len(self)

    def sequence(self) -> Ints:
        """The rows in the order of their text."""
        return _to_numpy(pc.sort_indices(self.cells)).astype(np.int64)


def distinct_cells(columns: list[Column]) -> tuple[TextColumn, list[Ints]]:
    """The distinct cells of these columns, which hold text or integers, and for each its cells' places among them."""
    own = each(lambda column: _encoded(_cells_of(column).chunks), columns)
    distinct, places = _encoded([cells for cells, _ in own])
    starts = offsets(np.array([len(cells) for cells, _ in own]))
    merged = [places[start:][own_places] for start, (_, own_places) in zip(starts, own, strict=False)]
    return TextColumn(0, None, pa.chunked_array([distinct])), merged


def _encoded(chunks: list[pa.Array]) -> tuple[pa.Array, Ints]:
    encoded = pa.chunked_array(chunks, pa.string()).dictionary_encode().chunks
    return encoded[-1].dictionary, np.concatenate([_to_numpy(chunk.indices) for chunk in encoded])


def _cells_of(column: Column) -> pa.ChunkedArray:
    if isinstance(column, TextColumn):
        return column.cells
    return pa.chunked_array([_to_arrow(cast(Ints, column.integers))]).cast(pa.string())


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


def split_at_once(source: Source, separator: str, is_decimal: list[bool], line_bytes: int) -> list[Column] | None:
    """The rest of the stream, on all threads, and with the decimal columns as floats. None if any row does not fit."""
    offset = source.stream.tell()
    memory.require(2 * source.size, "reading the file")
    types = [pa.float64() if decimal else pa.string() for decimal in is_decimal]
    reading, converting = _options(types, line_bytes, use_threads=True)
    parsing = csv.ParseOptions(delimiter=separator)
    # Arrow reads ahead, even after an error, so it must not share the stream.
    stream = pa.OSFile(source.path) if source.path else pa.BufferReader(source.rewound().read())
    stream.seek(offset)
    threads = pa.cpu_count()
    pa.set_cpu_count(thread_count())
    try:
        table = csv.read_csv(stream, reading, parsing, converting)
    except pa.ArrowInvalid:
        return None
    finally:
        pa.set_cpu_count(threads)

    def column(place: int) -> Column:
        cells = table.column(place)
        return (
            NumberColumn(place + 1, None, _to_numpy(cells)) if is_decimal[place] else TextColumn(place + 1, None, cells)
        )

    return each_of_many(column, range(len(types))) if len(table) else None


def widths_of(text: bytes, separator: str) -> list[int]:
    """The number of cells in each row, without making them."""
    table, others = _rows_of_width(text, separator, 1)
    counted = {row.number: row.actual_columns for row in others}
    return [counted.get(number, 1) for number in range(1, len(table) + len(others) + 1)]


def _rows_of_width(text: bytes, separator: str, width: int) -> tuple[pa.Table, list[Any]]:
    """And Arrow's notes of the other rows."""
    _require_utf8(text)
    others: list[Any] = []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    reading, converting = _options([pa.string()] * width, text.find(b"\n"), use_threads=False)
    parsing = csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in text, invalid_row_handler=set_aside)
    try:
        return csv.read_csv(pa.BufferReader(text), reading, parsing, converting), others
    except pa.ArrowInvalid as error:
        raise MMFError(f"its rows cannot be told apart; a quote may be left open ({str(error)[:100]})") from None


def _options(types: list[Any], line_bytes: int, use_threads: bool) -> tuple[Any, Any]:
    """For reading and for converting. No cell counts as null."""
    memory.require(COLUMN_BYTES * len(types), f"a table of {len(types):,} columns")
    names = [str(number) for number in range(len(types))]
    block = min(max(BLOCK, BLOCK_PER_COLUMN * len(types), 2 * line_bytes), LARGEST_BLOCK)
    reading = csv.ReadOptions(column_names=names, use_threads=use_threads, block_size=block)
    return reading, csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), null_values=[])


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


def _cast(cells: pa.ChunkedArray, to: pa.DataType) -> NDArray[Any] | None:
    try:
        return _to_numpy(cells.cast(to))
    except pa.ArrowInvalid:
        return None


def _printed_length(integers: Ints) -> int:
    """Of all of them together."""
    sizes = abs(integers)
    powers = (10**digits for digits in range(1, len(str(sizes.max()))))
    return len(integers) + int((integers < 0).sum()) + sum(int(np.count_nonzero(sizes >= power)) for power in powers)


def _bytes_of(cells: pa.Array) -> bytes:
    """The text of all cells, run together."""
    if not len(cells):
        return b""
    _, ends, text = cells.buffers()
    first, last = np.frombuffer(ends, np.int32)[[cells.offset, cells.offset + len(cells)]].tolist()
    return text[first:last].to_pybytes()


def _buffer(values: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.ascontiguousarray(values))


def _to_arrow(rows: Ints) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, _buffer(rows.astype(np.int64))])


def _to_numpy(values: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    if values.type == pa.bool_():
        return _to_numpy(values.cast(pa.uint8())).view(bool)
    array = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return np.from_dlpack(array)
