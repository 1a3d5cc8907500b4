"""The numbers in some of a table's columns."""

import re
from typing import TYPE_CHECKING, cast

import numpy as np

from mmfcli.errors import MMFError
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, strips
from mmfcli.runtime.threads import each, each_of_many
from mmfcli.tables.column import MISSING, SAMPLE, Column, NumberColumn
from mmfcli.tables.table import Table

if TYPE_CHECKING:
    from mmfcli.tables.cells import TextColumn

COMMA_IN_NUMBER = re.compile(r"[-+]?[\d.]*\d,\d.*")
# A comma between thousands has three digits after it, and one to three before it that do not start with 0.
MAY_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+$"
# Columns are turned into rows this many entries at a time, which stay in cache.
TRANSPOSED_ENTRIES = 2**16


def numbers_in(table: Table, columns: list[Column]) -> tuple[Floats, bool]:
    """One row a row, all finite, and whether they were written with decimal commas."""
    memory.require(2 * 8 * len(table) * len(columns), "the table")
    converted = columns
    if has_commas := any(map(_has_commas, columns)):
        converted = _with_decimal_points(table, columns)

    def finite_floats(place: int) -> Floats:
        floats = converted[place].floats()
        if not (is_finite := np.isfinite(floats)).all():
            faults.append((int(is_finite.argmin()), place))
        return floats

    def fill(rows: slice) -> None:
        array[rows] = np.array([floats[rows] for floats in values]).T

    faults: list[tuple[int, int]] = []
    values = each_of_many(finite_floats, range(len(columns)))
    if faults:
        row, place = min(faults)
        raise _no_number(table, row, columns[place])
    array = np.empty((len(table), len(columns)))
    each(fill, strips(len(table), max(SAMPLE, TRANSPOSED_ENTRIES // len(columns))))
    return array, has_commas


def _has_commas(column: Column) -> bool:
    if isinstance(column, NumberColumn):
        return False
    return cast("TextColumn", column).holds(",") and not column.is_text


def _with_decimal_points(table: Table, columns: list[Column]) -> list[Column]:
    """A comma is decimal if no number has a point, and semicolons separate, or some comma can be nothing else."""
    texts = [cast("TextColumn", column) for column in columns if not isinstance(column, NumberColumn)]
    has_points = len(texts) < len(columns) or any(column.holds(".") for column in texts)
    is_proved = table.separator == ";" or any(
        (column.matches(",") & ~column.matches(MAY_BE_THOUSANDS)).any() for column in texts
    )
    if is_proved and not has_points:
        return [column.replacing(",", ".") for column in texts]
    return columns


def _no_number(table: Table, row: int, column: Column) -> MMFError:
    cell = column.texts(slice(row, row + 1))[0]
    place = table.place(row, column)
    if cell in MISSING:
        return MMFError(
            f"{place}: the value is missing ({repr(cell) if cell else 'empty'}); fill it in or remove the row"
        )
    if COMMA_IN_NUMBER.fullmatch(cell):
        return MMFError(f"{place}: the comma in {cell[:40]!r} may mark decimals or thousands; write plain numbers")
    return MMFError(f"{place}: {cell[:40]!r} is not a finite number")
