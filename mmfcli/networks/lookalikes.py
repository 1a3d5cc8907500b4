"""Refusing tables that could be read as edge lists, but may be something else."""

import re
from dataclasses import replace

import numpy as np

from mmfcli.errors import MMFError, option
from mmfcli.networks.nodes import as_table, not_edges
from mmfcli.runtime.arrays import Ids, Ints
from mmfcli.tables import names
from mmfcli.tables.column import Column
from mmfcli.tables.header import FirstRow
from mmfcli.tables.names import is_called
from mmfcli.tables.table import Table

# With fewer edges than this, a first line that counts them is chance.
COUNTED_EDGES = 5


def rule_out_header(
    table: Table, ends: list[Column], nodes: Ids, places: Ints, is_weighted: bool, certain: bool
) -> None:
    """Names over text can be told from an edge only in that nodes come back, and names do not."""
    if table.first_row is FirstRow.KNOWN_WORDS:
        if nodes.dtype == object and {end.name for end in ends}.intersection(nodes.tolist()):
            raise MMFError(
                "the first line may be a header, though its words are nodes too; "
                f"say which with {option('header', True)} or {option('header', False)}"
            )
    elif table.first_row is FirstRow.UNCLEAR:
        first = places[:, :1]
        is_repeated = (places[:, 1:] == first).all(axis=0).any() or (places[::-1, 1:] == first).all(axis=0).any()
        if not certain and (is_weighted or not is_repeated):  # a repeated edge adds nothing, either way
            raise table.unclear_header()
    elif table.first_row is FirstRow.DATA and len(table) > 1 and not is_weighted:
        are_words = all(end.is_text for end in ends)
        if are_words and not np.isin(places[:, 1:], places[:, 0]).any():
            raise table.unclear_header(", since neither word comes again")


def rule_out_lgl(table: Table) -> None:
    """igraph's LGL has each node on a line that starts with #, and its neighbours on the lines below."""
    is_first_node = len(table.comments) == 1 and re.fullmatch(r"# \S+", table.comments[0])
    if is_first_node and table.skipped_lines > 1:
        raise MMFError(
            f"this looks like an LGL graph, which is not read; for an edge list use {option('text', 'edges')}"
        )


def rule_out_metis(table: Table) -> None:
    """METIS has the counts of nodes and edges on its first line, and then one line of neighbours for each node."""
    counts = [column.texts(slice(1))[0] for column in table.columns[:3]]
    if table.separator != " " or len(counts) < 2 or not all(cell.isdecimal() for cell in counts[:2]):
        return
    if any(column.is_text for column in table.columns):
        return
    n, edges = int(counts[0]), int(counts[1])
    if len(table) != n + 1 and not (table.uneven and len(table) <= n):
        return
    cells = sum(int((~column.is_empty()[1:]).sum()) for column in table.columns)
    if cells in (2 * edges, 4 * edges, 2 * edges + n, 4 * edges + n) and (table.uneven or n > 2):
        raise MMFError("this looks like a METIS graph, which is not read; save it as an edge list or as Matrix Market")


def rule_out_other_tables(table: Table) -> None:
    """Unless a header names the ends."""
    if any(is_called(names.END, column.name) for column in table.columns):
        return
    if is_called(names.UNNAMED, table.columns[0].name):
        table = replace(table, columns=table.columns[1:] or table.columns)
    or_edges = f"or else {option('text', 'edges')}"
    width = len(table.columns)
    if len(table) == width > 3 and not any(column.is_text for column in table.columns):
        raise not_edges(f"it is also a square matrix; {as_table()}, {or_edges}")
    if len(table) == width == 3 and not any(column.is_text for column in table.columns):
        entries = np.array([column.floats() for column in table.columns])
        if (entries == entries.T).all():
            raise not_edges(f"it is also a symmetric 3 × 3 matrix; {as_table()}, {or_edges}")
    if width not in (2, 3) or table.has_header:
        return
    rows, columns = (column.integers for column in table.columns[:2])
    if rows is None or columns is None or len(table) < 2:
        return
    if width == 2:
        largest = max(rows[1:].max(), columns[1:].max())
        if columns[0] == len(table) - 1 >= COUNTED_EDGES and rows[0] - largest in (0, 1):
            raise table.unclear_header(", since it also counts the nodes and the edges")
        return
    third = table.columns[2].floats()
    if third[0] == len(table) - 1 and rows[0] == rows.max() and columns[0] == columns.max():
        raise not_edges(
            f"the first line reads like a Matrix Market size line; add the %%MatrixMarket banner, {or_edges}"
        )
