"""Which of a table's columns hold the ends of edges, and which their weights."""

from typing import NamedTuple

from mmfcli.errors import MMFError, option
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.selection import listing
from mmfcli.networks.nodes import as_table, not_edges
from mmfcli.tables import names
from mmfcli.tables.column import SAMPLE, Column
from mmfcli.tables.names import is_called
from mmfcli.tables.points import columns_called
from mmfcli.tables.table import Table

# Fewer consecutive integers than this in a first column are chance.
COUNTED_ROWS = 4
# The years 1980 to 2096 in Unix time, which is counted in seconds or in one of these parts of them.
UNIX_SECONDS = (3.1e8, 4e9)
PARTS_OF_A_SECOND = (1, 1e3, 1e6, 1e9)


class EdgeColumns(NamedTuple):
    ends: list[Column]
    weights: Column | None


def edge_columns(table: Table, options: ReadOptions, is_konect: bool) -> EdgeColumns:
    if used := columns_called(table, options.use, "use"):
        if len(used) not in (2, 3):
            raise MMFError(f"for edges, {option('use')} takes two ends and perhaps a weight; {as_table()}")
        return EdgeColumns(used[:2], used[2] if len(used) == 3 and not options.unweighted else None)
    ignored = columns_called(table, options.ignore, "ignore")
    free = [column for column in table.columns if column not in ignored]
    if is_konect:  # its fourth column is a time
        free = free[:3]
    if len(free) > 2 and is_called(names.UNNAMED, free[0].name) and free[0].integers is not None:
        free = free[1:]
    if len(free) < 2:
        raise not_edges(f"it has 1 column; {as_table()}")
    named = [column for column in free if is_called(names.END, column.name)]
    ends = named if len(named) == 2 else _first_two(free, options.unweighted)
    others = [column for column in free if column not in ends]
    return EdgeColumns(ends, None if options.unweighted else _weights(others, ends_are_named=len(named) == 2))


def _which_columns() -> str:
    return f"name the ends and any weight with {option('use')}"


def _first_two(columns: list[Column], unweighted: bool) -> list[Column]:
    """The ends, where no names say which they are, unless either seems to be something else."""
    ends = columns[:2]
    if len(columns) == 2:
        if is_called(names.UNNAMED, ends[0].name) or any(is_called(names.WEIGHT, end.name) for end in ends):
            raise not_edges(f"its two columns seem to be an index or weights; {as_table()}")
        return ends
    has_named_weights = any(is_called(names.WEIGHT, column.name) for column in columns[2:])
    for end, other in (ends, ends[::-1]):
        if is_called(names.TIME, end.name) or (_holds_unix_times(end) and not _holds_unix_times(other)):
            raise not_edges(f"{end} may hold times; {_which_columns()}")
        is_index = is_called(names.OF_EDGE, end.name) and not has_named_weights and end.is_distinct
        if is_index or is_called(names.UNNAMED, end.name) or is_called(names.WEIGHT, end.name):
            raise not_edges(f"{end} seems to be an index or weights; {_which_columns()}; {as_table()}")
    if not has_named_weights and _may_be_index(*columns[:3]):
        raise not_edges(f"{columns[0]} may only number the rows; {_which_columns()}")
    if unweighted and columns[2].is_text and len(set(ends[1].texts(slice(SAMPLE)))) == 1 < len(ends[1]):
        raise not_edges(f"{ends[1]} may name the kind of edge; {_which_columns()}")
    return ends


def _may_be_index(first: Column, second: Column, third: Column) -> bool:
    """Whether the first column counts the rows, and the others could be ends. A path or a ring counts in both."""
    if len(first) < COUNTED_ROWS or not first.counts_rows:
        return False
    return third.is_text if second.is_text else third.integers is not None and not second.counts_rows


def _weights(others: list[Column], ends_are_named: bool) -> Column | None:
    named = [column for column in others if is_called(names.WEIGHT, column.name)]
    if len(named) == 1:
        return named[0]
    if ends_are_named:
        others = [column for column in others if not column.is_text and not is_called(names.OF_EDGE, column.name)]
    remedy = f"{_which_columns()}, or ignore all but the ends with {option('unweighted', True)}"
    if len(others) > 1:
        choices = listing([column.label for column in others])
        raise not_edges(f"the weights may be in column {choices}; {remedy}; {as_table()}")
    for column in others:
        if is_called(names.TIME, column.name) or _holds_unix_times(column):
            raise MMFError(f"{column} may hold times, and not weights; {remedy}")
        if column.is_text or is_called(names.OF_EDGE, column.name) or is_called(names.ID, column.name):
            raise MMFError(f"{column} does not look like weights; {remedy}")
    return others[0] if others else None


def _holds_unix_times(column: Column) -> bool:
    if column.is_text:
        return False
    values = column.floats()
    earliest, latest = UNIX_SECONDS
    return any(earliest * parts < values.min() and values.max() < latest * parts for parts in PARTS_OF_A_SECOND)
