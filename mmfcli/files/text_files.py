"""What a text file is taken for: edges, a matrix, vectors or labels."""

import re
from dataclasses import replace

from mmfcli.errors import MMFError, option
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.source import Source
from mmfcli.matrices.matrix import Matrix
from mmfcli.networks.edge_list import graph_of
from mmfcli.networks.nodes import as_table, not_edges
from mmfcli.runtime.arrays import Ids
from mmfcli.tables import names
from mmfcli.tables.header import FirstRow
from mmfcli.tables.labels import Labels, labels_of
from mmfcli.tables.points import (
    columns_called,
    is_labelled_matrix,
    matrix_of,
    only_numbers_rows,
    rule_out_decimal_commas,
    rule_out_node_column,
)
from mmfcli.tables.reading import read_table
from mmfcli.tables.table import Table
from mmfcli.tables.text import Start, start_of

# An edge seldom has more numbers than the first figure, and never the second of attributes.
MOST_EDGE_NUMBERS = 7
WIDEST_EDGE = 10_000


def matrix_in_text(source: Source, options: ReadOptions) -> Matrix:
    start = start_of(source)
    is_table = _is_octave_matrix(source, start) or _asks_for_table(options)
    if not is_table:
        _rule_out_one_long_line(source, start)
    is_edges = not is_table and (options.text == "edges" or options.use is not None)
    table = read_table(source, start, options, keeps_spelling=is_edges)
    if is_edges or (not is_table and not _has_labelled_rows(table)):
        return graph_of(table, options)
    for keyword in ("unweighted", "repeats"):
        if getattr(options, keyword):
            raise MMFError(f"it is not an edge list, so {option(keyword)} does not apply")
    matrix = matrix_of(table, options, options.takes_points)
    is_of_points = options.takes_points or options.bipartite
    if matrix.nodes is None and matrix.n == matrix.shape[1] and not is_of_points:
        matrix.nodes = matrix.column_ids
    return matrix


def table_in(source: Source, options: ReadOptions) -> Table:
    """Of text that is known to be no edge list."""
    start = start_of(source)
    _is_octave_matrix(source, start)
    return read_table(source, start, options)


def holds_points(source: Source, options: ReadOptions) -> bool:
    """Whether a table cannot be edges, since an end would have decimals, or it has too many numbers a row."""
    table = table_in(source, options)
    ignored = columns_called(table, options.ignore, "ignore")
    columns = columns_called(table, options.use, "use") or [column for column in table.columns if column not in ignored]
    if any(names.is_called(names.END, column.name) for column in columns[:2]):
        return False
    has_decimals = any(not column.is_text and (column.floats() % 1 > 0).any() for column in columns[:2])
    return has_decimals or sum(not column.is_text for column in columns) > MOST_EDGE_NUMBERS


def vectors_in_text(source: Source, options: ReadOptions, nodes: Ids) -> Matrix:
    table = table_in(source, options)
    if options.header is None and not table.has_header:
        if table.first_row is FirstRow.UNCLEAR and len(table) == len(nodes):
            table = replace(table, first_row=FirstRow.DATA)
        elif len(table) == len(nodes) + 1 and not table.columns[0].floats()[0]:  # pandas names a lone column 0
            raise table.unclear_header(", since there is one row too many")
    if not options.use and not options.id:
        rule_out_decimal_commas(table)
    vectors = matrix_of(table, options)
    if not options.id and vectors.about.get("id_column") == 1 and only_numbers_rows(table.columns[0], nodes):
        vectors.nodes = None
        vectors.about["left_out"].append(vectors.about.pop("id_column"))
    if not options.use:
        rule_out_node_column(table, vectors, nodes)
    vectors.is_vector = vectors.shape[1] == 1
    return vectors


def labels_in_text(source: Source, options: ReadOptions, nodes: Ids) -> Labels:
    start = start_of(source)
    return labels_of(lambda header: read_table(source, start, options.with_header(header), True), options, nodes)


def _asks_for_table(options: ReadOptions) -> bool:
    if options.text:
        return options.text == "table"
    return options.takes_points or options.standardize or options.id is not None


def _has_labelled_rows(table: Table) -> bool:
    """As a square matrix has, or any table of numbers with an empty corner over text."""
    if not table.has_header:
        return False
    if is_labelled_matrix(table):
        return True
    corner, *others = table.columns
    has_ends = sum(names.is_called(names.END, column.name) for column in others) == 2
    return corner.name == "" and corner.is_text and not has_ends and not any(column.is_text for column in others)


def _rule_out_one_long_line(source: Source, start: Start) -> None:
    """Before any memory is spent on its cells."""
    width = max(start.line.strip().count(mark) for mark in (b",", b";", b"\t", b" ")) + 1
    if width > WIDEST_EDGE and source.size < width**2:
        raise not_edges(f"line {start.number} has about {width:,} columns; {as_table()}")


def _is_octave_matrix(source: Source, start: Start) -> bool:
    """Octave's text format is a plain table under comments, but only if it holds one dense matrix."""
    kinds = [found[1] for comment in start.comments if (found := re.fullmatch("# type: (.*)", comment))]
    if not kinds or not any(comment.startswith("# name: ") for comment in start.comments):
        return False
    if kinds != ["matrix"] or source.rewound().read().count(b"# name: ") > 1:
        raise MMFError("this is Octave's text format, which is read only for one dense matrix; use `save -v7`")
    return True
