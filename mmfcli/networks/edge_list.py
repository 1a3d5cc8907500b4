"""A table as a graph: two node ids a row, and perhaps a weight."""

import re

import numpy as np

from mmfcli.errors import MMFError, option
from mmfcli.formats.read_options import ReadOptions
from mmfcli.matrices.bipartite import ids_of_both_sides
from mmfcli.matrices.matrix import Matrix
from mmfcli.networks.adjacency import Edges, adjacency_of
from mmfcli.networks.edge_columns import edge_columns
from mmfcli.networks.lookalikes import rule_out_header, rule_out_lgl, rule_out_metis, rule_out_other_tables
from mmfcli.networks.nodes import nodes_of, not_edges
from mmfcli.runtime.arrays import Ids, Ints
from mmfcli.tables.column import Column
from mmfcli.tables.numbers import numbers_in
from mmfcli.tables.table import Table

KONECT = re.compile(r"%\s*(?P<kind>sym|asym|bip)\s+\w+")


def graph_of(table: Table, options: ReadOptions) -> Matrix:
    certain = options.text == "edges" or bool(options.use)
    konect = KONECT.fullmatch(table.comments[0]) if table.comments else None
    is_bipartite = options.bipartite or (konect is not None and konect["kind"] == "bip")
    is_in_doubt = not certain and not konect
    if is_in_doubt and not table.has_header:
        rule_out_lgl(table)
        rule_out_metis(table)
    table = _without_empty_rows(table)
    if table.uneven and not options.unweighted:
        raise not_edges(f"{table.uneven}; {option('unweighted', True)} ignores all but the first two")
    if is_in_doubt and options.header is None:
        rule_out_other_tables(table)
    ends, weights = edge_columns(table, options, konect is not None)
    for column in ends:
        if (is_empty := column.is_empty()).any():
            raise not_edges(f"{table.place(int(is_empty.argmax()), column)}: the id is missing")
    nodes, places = _two_sides(ends, certain) if is_bipartite else nodes_of(ends, certain)
    if options.header is None:
        rule_out_header(table, ends, nodes, places, weights is not None, options.text == "edges")
    _rule_out_lost_rows(table, nodes)

    values, has_commas = numbers_in(table, [weights]) if weights else (None, False)
    matrix = adjacency_of(Edges(nodes, places, None if values is None else values[:, 0]), options)
    matrix.about = {"format": "edge-list", **matrix.about, **table.about([*ends, *filter(None, [weights])], [])}
    if is_bipartite:
        matrix.about["sides"] = [int(places[0].max()) + 1, len(nodes) - int(places[1].min())]
    if has_commas:
        matrix.about["decimal_commas"] = True
    return matrix


def _without_empty_rows(table: Table) -> Table:
    """Spreadsheets write them as bare separators."""
    is_empty = table.columns[0].is_empty()
    if not is_empty.any():
        return table
    for column in table.columns[1:]:
        is_empty = is_empty & column.is_empty()
    return table.taking(np.flatnonzero(~is_empty)) if not is_empty.all() else table


def _two_sides(ends: list[Column], certain: bool) -> tuple[Ids, Ints]:
    """Each column has nodes of its own."""
    (left, (left_places,)), (right, (right_places,)) = (nodes_of([column], certain) for column in ends)
    names = [column.name or "" for column in ends]
    return ids_of_both_sides(left, right, *names), np.array([left_places, right_places + len(left)])


def _rule_out_lost_rows(table: Table, nodes: Ids) -> None:
    """Where ids start as comments do, a comment at the top may have been an edge."""
    if nodes.dtype != object or table.has_header or not table.comments:
        return
    if not any(re.match(r"[#%][^\s#%]", comment) for comment in table.comments):
        return
    first_words = {re.split(r"[\s,;]", comment)[0] for comment in table.comments}
    if any(node[0] in "#%" for node in nodes.tolist()):
        raise MMFError(
            f"{max(first_words)!r} may start a comment or an edge; put ids in double quotes, or add a header"
        )
