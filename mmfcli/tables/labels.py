"""A table as the known labels of nodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mmfcli.errors import MMFError, option
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.selection import listing
from mmfcli.formats.table_writer import as_cells
from mmfcli.matrices.vectors import plainly_spelled
from mmfcli.runtime.arrays import Ids
from mmfcli.tables import names
from mmfcli.tables.column import MISSING, Column
from mmfcli.tables.header import FirstRow
from mmfcli.tables.names import is_called
from mmfcli.tables.points import columns_called, only_numbers_rows
from mmfcli.tables.table import Table

Label = str | None


class Labels(NamedTuple):
    values: list[Label] | dict[str, Label]  # in the rows' sequence, or by node; None where there is none
    about: dict[str, Any]


def labels_of(read: Callable[[bool | None], Table], options: ReadOptions, nodes: Ids) -> Labels:
    """`read` gives the table with or without a header. Here the nodes tell best whether it has one."""
    known = {plainly_spelled(str(name)) for name in [*as_cells(nodes), *nodes.tolist()]}
    table = read(options.header)
    stated = columns_called(table, options.id, "id")
    used = columns_called(table, options.use, "use")
    ignored = columns_called(table, options.ignore, "ignore")
    free = [column for column in table.columns if column not in ignored and not only_numbers_rows(column, nodes)]
    ids = stated[0] if stated else _node_column([column for column in free if column not in used], known)
    if len(table.columns) == 1 or ids is None:
        ids = None
        has_header = table.first_row is FirstRow.KNOWN_WORDS or len(table) + table.has_header == len(nodes) + 1
    else:
        first = str(ids.name if table.has_header else ids.ids()[0])
        has_header = plainly_spelled(first) not in known and (table.has_header or not first.isdigit())
    if options.header is None and has_header != table.has_header:
        return labels_of(lambda _: read(has_header), options.with_header(has_header), nodes)

    sources = used or _label_columns(table, free or table.columns, ids, len(nodes))
    if len(used) > 1:
        raise MMFError(f"{option('use')} takes one column of labels")
    cells = (" ".join(words).strip() for words in zip(*(column.texts() for column in sources), strict=True))
    labels = [None if cell in MISSING else cell for cell in cells]
    about = table.about(sources, [ids] if ids else [])
    if ids is None:
        _require_one_a_node(table, len(nodes))
        return Labels(labels, about)
    if not ids.is_distinct:
        raise MMFError("it labels a node more than once")
    return Labels(dict(zip(map(str, ids.ids().tolist()), labels, strict=True)), about | {"id_column": ids.label})


def _node_column(columns: list[Column], known: set[str]) -> Column | None:
    """The one in which at least half of the cells are nodes. Labels may be too, but they repeat."""
    found = [
        column
        for column in columns
        if (column.is_distinct or column.number == 1)
        and 2 * sum(plainly_spelled(str(cell)) in known for cell in column.ids().tolist()) >= len(column)
    ]
    named = [column for column in found if is_called(names.ID, column.name)]
    found = named or [column for column in found if not is_called(names.UNNAMED, column.name)] or found
    found = [column for column in found if column.is_distinct] or found
    if any(column.texts() != found[0].texts() for column in found[1:]) and found[0].number > 1:
        choices = listing([column.label for column in found])
        raise MMFError(f"the nodes may be in column {choices}; say which with {option('id')}")
    return found[0] if found else None


def _label_columns(table: Table, free: list[Column], ids: Column | None, n: int) -> list[Column]:
    """One, unless white space has split labels of several words."""
    if table.separator == " " and ids is None and not table.columns[0].is_distinct and table.has_row_names:
        return table.columns
    others = [column for column in free if column is not ids and not is_called(names.UNNAMED, column.name)]
    others = others or table.columns[-1:]
    if table.separator == " " and (table.uneven or (ids is None and not table.has_header)):
        return others
    table.require_even()
    named = [column for column in others if is_called(names.LABEL, column.name) and not column.is_distinct]
    if len(others) > 1 and len(named) != 1:
        if ids is None:
            _require_one_a_node(table, n)
        choices = listing([column.label for column in others])
        raise MMFError(f"the labels may be in column {choices}; say which with {option('use')}")
    return named or others


def _require_one_a_node(table: Table, n: int) -> None:
    """For labels that go by the rows' sequence."""
    first = table.columns[0]
    is_named = is_called(names.ID, first.name) or not table.has_header
    if len(table.columns) > 1 and len(table) > 1 and is_named and first.is_distinct:
        raise MMFError(f"the matrix has no node {first.texts(slice(1))[0]!r}")
    if len(table) != n:
        raise MMFError(
            f"it has {len(table):,} labels for {n:,} nodes, and does not name the nodes; write NA for a missing label"
        )
    if table.line_of(n - 1) - table.line_of(0) > n - 1 + table.skipped_lines:
        raise MMFError("it has blank lines among the labels, and does not name the nodes; write NA for a missing label")
