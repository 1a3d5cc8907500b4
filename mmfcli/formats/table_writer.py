"""Writing rows of text, with tabs or commas between the cells."""

import csv
import io
from collections.abc import Iterable
from typing import IO, Any

from mmfcli.formats.number_parser import to_float
from mmfcli.runtime.arrays import Floats, Ids


def write_rows(stream: IO[bytes], rows: Iterable[Iterable[Any]], separator: str = "\t") -> None:
    """Write cells, quoting text that holds the separator."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    stream.write(text.getvalue().encode())


def as_cells(nodes: Ids) -> list[Any]:
    """Ids for a table. One that a spreadsheet would run as a formula gets a leading apostrophe."""
    if nodes.dtype != object:
        return nodes.tolist()
    names = map(str, nodes.tolist())
    return [f"'{name}" if name.startswith(tuple("=+-@")) and to_float(name) is None else name for name in names]


def write_table(
    stream: IO[bytes], width: int, strips: Iterable[Floats], nodes: Ids | None, columns: Ids | None, separator: str
) -> None:
    """Plain rows of numbers or, with ids, a header and a first column `node`."""
    if nodes is not None:
        names = [f"x{column}" for column in range(1, width + 1)] if columns is None else as_cells(columns)
        write_rows(stream, [["node", *names]], separator)
    at = 0
    for strip in strips:
        rows = strip.reshape(len(strip), width).tolist()
        if nodes is not None:
            rows = [[node, *row] for node, row in zip(as_cells(nodes[at : at + len(rows)]), rows, strict=True)]
        write_rows(stream, rows, separator)
        at += len(strip)
