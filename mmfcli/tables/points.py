"""A table as a matrix: points, vectors, or entries with labelled rows and columns."""

import re

import numpy as np

from mmfcli.errors import MMFError, option
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.selection import listing, places_of
from mmfcli.matrices.conversion import ids_of_texts
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.matrix import Matrix
from mmfcli.runtime.arrays import Floats, Ids
from mmfcli.tables import names
from mmfcli.tables.column import SAMPLE, Column
from mmfcli.tables.header import FirstRow
from mmfcli.tables.names import is_called
from mmfcli.tables.numbers import numbers_in
from mmfcli.tables.table import Table

# Fewer consecutive integers than this in a first column are chance.
COUNTED_ROWS = 5
# A printed total is this near to the true one.
ROUNDED_TOTAL = 0.01


def matrix_of(table: Table, options: ReadOptions, is_of_points: bool = False) -> Matrix:
    table.require_even()
    if table.first_row is FirstRow.UNCLEAR:
        raise table.unclear_header()
    if table.has_row_names and not options.use:
        rule_out_decimal_commas(table)
    ids, used = _ids_and_numbers(table, options)
    array, has_commas = numbers_in(table, used)
    nodes = ids_in(table, ids) if ids else None
    _rule_out_totals(table, array, nodes, is_of_points)
    columns = ids_of_texts([column.name or "" for column in used]) if table.has_header else None
    if (
        not is_of_points
        and nodes is not None
        and columns is not None
        and (sequence := _sequence_as_rows(nodes, columns))
    ):
        array = array[:, sequence]
        columns = nodes
    matrix = in_memory(array)
    matrix.nodes = nodes
    matrix.column_ids = columns
    matrix.about = {"format": "table", **table.about(used, [ids] if ids else [])}
    if ids:
        matrix.about["id_column"] = ids.label
    if has_commas:
        matrix.about["decimal_commas"] = True
    return matrix


def columns_called(table: Table, wanted: list[str] | None, keyword: str) -> list[Column]:
    """Those that an option names."""
    known = {column.number: column.name for column in table.columns}
    return [table.columns[place] for place in places_of(wanted or [], known, keyword)]


def is_labelled_matrix(table: Table) -> bool:
    """Whether the header names the columns as the first column names the rows."""
    rows, *others = table.columns
    return len(others) == len(table) > 1 and set(rows.texts()) == {column.name for column in others}


def ids_in(table: Table, column: Column) -> Ids:
    if column.integers is None and (is_empty := column.is_empty()).any():
        raise MMFError(f"{table.place(int(is_empty.argmax()), column)}: the id is missing")
    return column.ids()


def may_have_decimal_commas(table: Table) -> bool:
    """`1,5` over `2,25` is two columns of integers, or one of decimals."""
    is_named = table.has_header and not table.has_row_names
    if table.separator != "," or len(table.columns) != 2 or is_named:
        return False
    whole, fraction = (column.texts(slice(100)) for column in table.columns)
    return all(cell.lstrip("-").isdigit() for cell in whole) and "".join(fraction).isdigit()


def rule_out_decimal_commas(table: Table) -> None:
    if may_have_decimal_commas(table):
        raise MMFError(
            "the commas may be decimal or may separate two columns; write decimal points, "
            f"or for two columns give {option('use', '1,2')}"
        )


def _ids_and_numbers(table: Table, options: ReadOptions) -> tuple[Column | None, list[Column]]:
    """The column that names the rows, if any, and those that hold the entries."""
    stated = columns_called(table, options.id, "id")
    used = columns_called(table, options.use, "use")
    taken = {*stated, *used, *columns_called(table, options.ignore, "ignore")}
    free = [column for column in table.columns if column not in taken]
    if stated and not stated[0].is_distinct:
        raise MMFError(f"{stated[0]} has an id more than once, so it cannot name the rows")
    if not taken and is_labelled_matrix(table):
        return free[0], free[1:]
    index = [column for column in free if _is_index(column, table)]
    named = [column for column in free if column not in index and _is_named_as_ids(column, table)]
    words = [column for column in free if column.is_text and column not in index and column not in named]
    distinct_words = [column for column in words if column.is_distinct and not column.is_empty().any()]
    candidates = [
        *stated,
        *(column for column in index if column.is_text),
        *named,
        *(distinct_words if len(distinct_words) == 1 else []),
        *index,
    ]
    ids = next((column for column in candidates if column.is_distinct), None)
    if used:
        return ids, used
    left_out = {ids, *index, *(column for column in named if column.is_distinct)}
    used = [column for column in free if column not in left_out]
    _require_plain_numbers(table, used, named, has_ids=ids is not None)
    return ids, used


def _is_index(column: Column, table: Table) -> bool:
    """Whether it holds the row labels that pandas and R write."""
    is_leading = column.name != "" or column.number == 1
    return is_called(names.UNNAMED, column.name) and is_leading and len(table.columns) > 1


def _is_named_as_ids(column: Column, table: Table) -> bool:
    if not is_called(names.ID, column.name) or len(table.columns) == 1:
        return False
    return column.is_text or column.integers is not None or not re.search("[.,]", "".join(column.texts(slice(SAMPLE))))


def _require_plain_numbers(table: Table, used: list[Column], named: list[Column], has_ids: bool) -> None:
    remedy = f"leave it out with {option('ignore')}, or name the columns that you mean with {option('use')}"
    if not used:
        raise MMFError("the table has no columns of numbers")
    if words := [column.label for column in used if column.is_text]:
        raise MMFError(f"there is text in column {listing(words)}; {remedy}")
    if repeating := [column for column in named if column in used]:
        raise MMFError(f"{repeating[0]} is named like ids, which are no measurements; {remedy}")
    if not has_ids and len(used) > 1 and len(table) >= COUNTED_ROWS and used[0].number == 1 and used[0].counts_rows:
        raise MMFError(f"{used[0]} may only number the rows; give {option('id', used[0].label)}, or {remedy}")


def _rule_out_totals(table: Table, array: Floats, nodes: Ids | None, is_of_points: bool) -> None:
    """Spreadsheets often end with a row of sums or means, which is no point."""
    is_called_total = nodes is not None and len(array) > 2 and is_called(names.TOTAL, str(nodes[-1]))
    if not is_called_total and not (is_of_points and len(array) > COUNTED_ROWS and array.shape[1] > 1):
        return
    last = array[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        sums = array[:-1].sum(axis=0)
        if is_called_total:
            is_summary = np.isclose(last, [sums, sums / (len(array) - 1)], rtol=ROUNDED_TOTAL).any()
        else:
            is_summary = last.all() and np.allclose(last, sums, atol=0)
    if is_summary:
        raise MMFError(f"line {table.line_of(len(array) - 1):,} sums up the other rows; remove it")


def _sequence_as_rows(nodes: Ids, columns: Ids) -> list[int] | None:
    """Where the columns have the rows' ids, the sequence that puts them as the rows are."""
    if len(nodes) != len(columns):
        return None
    places = {name: place for place, name in enumerate(columns.tolist())}
    rows = nodes.tolist()
    return [places[name] for name in rows] if places.keys() == set(rows) else None


def rule_out_node_column(table: Table, vectors: Matrix, nodes: Ids) -> None:
    """A first column that holds just the matrix's ids is hardly a vector."""
    first = table.columns[0]
    if vectors.nodes is not None or vectors.shape[1] < 2 or first.label not in vectors.about["columns"]:
        return
    values = first.integers
    if values is not None and nodes.dtype != object and np.array_equal(np.sort(values), np.sort(nodes)):
        raise MMFError(f"{first} may hold the rows' ids; give {option('id', first.label)}, or else {option('use')}")


def only_numbers_rows(column: Column, nodes: Ids) -> bool:
    """Whether it is the index that R or pandas adds by default, and does not fit the matrix's ids."""
    values = column.integers
    if not is_called(names.UNNAMED, column.name) or values is None or values[0] not in (0, 1):
        return False
    is_in_sequence = len(values) == len(nodes) and (np.diff(values) == 1).all()
    return bool(is_in_sequence) and set(map(str, values.tolist())) != set(map(str, nodes.tolist()))
