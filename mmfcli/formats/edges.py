"""Edge lists: two node ids a line, and perhaps a weight. The graph is undirected."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.engine.arrays import Floats, Ints
from mmfcli.errors import MMFError
from mmfcli.formats.contents import Contents
from mmfcli.formats.delimited import Layout, Line, as_ids, number_in
from mmfcli.formats.numbers import BadLine, to_float
from mmfcli.formats.source import Source

# Text ids and column names look alike, so over text ids only these count as a header.
COLUMN_NAME = re.compile(
    r"(source|target|src|dst|dest|destination|from|to|head|tail|start|end)[ _]?(node)?[ _]?(id)?"
    r"|(node|vertex|id|user|gene|protein|name)[ _]?(id)?[ _]?[12ab]",
    re.IGNORECASE,
)
AS_TABLE = "to read a table of numbers as a matrix, use --text table"


def read_edges(source: Source, unweighted: bool, certain: bool) -> Contents:
    """With `certain`, the user has said that this is an edge list, and no doubts are raised."""
    layout = Layout.of(source)
    header = _is_header(layout.lines)
    first = layout.lines[header]
    width = len(first.fields)
    if width < 2 or (width > 3 and not unweighted):
        advice = f"--unweighted ignores all but two; {AS_TABLE}" if width > 3 else AS_TABLE
        raise MMFError(
            f"not clearly an edge list: line {first.number} has {width} column{'s' * (width > 1)}, not 2 or 3; {advice}"
        )
    ends = None
    with suppress(BadLine):
        ends, weights = layout.numbers(first, 2, width - 2)
    if ends is None:
        nodes, ends, weights = _named_edges(layout, first, unweighted, certain)
    else:
        nodes, ends = _numbered(ends)
    if width == 3 and not certain and nodes.dtype != object and weights.size:
        _rule_out_other_tables(nodes[ends[0]], nodes[ends[1]], weights[:, 0])
    weighted = width > 2 and not unweighted
    matrix, edges = _adjacency(nodes, ends, weights[:, 0] if weighted else None)
    about = {
        "format": "edge-list",
        "taken_as": f"an undirected, {'weighted' if weighted else 'unweighted'} graph",
        "lines": ends.shape[1],
        "edges": edges,
        "self_loops": int(np.count_nonzero(matrix.diagonal())),
        "ids": "text" if nodes.dtype == object else "integer",
    }
    return Contents(matrix, nodes, about | ({"header": layout.lines[0].fields} if header else {}))


def _is_header(lines: list[Line]) -> bool:
    names = lines[0].fields
    if len(lines) < 2 or len(names) < 2 or any(to_float(name) is not None for name in names):
        return False
    if names[0] == "":
        raise MMFError("the first column has no name, so it may be an index and not a node; save the edges without it")
    if all(to_float(field) is not None for line in lines[1:] for field in line.fields[:2]):
        return True
    named_weight = len(names) > 2 and len(lines[1].fields) > 2 and to_float(lines[1].fields[2]) is not None
    return named_weight or all(COLUMN_NAME.fullmatch(name) for name in names[:2])


def _numbered(ends: Ints) -> tuple[Ints, Ints]:
    """The distinct ids in order, and each end's place among them."""
    if ends.min() < 0 or ends.max() > 8 * ends.size:
        nodes, places = np.unique(ends, return_inverse=True)
        return nodes.astype(np.int64), places.reshape(ends.shape)
    present = np.zeros(ends.max() + 1, np.bool_)
    present[ends] = True
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[ends]


def _named_edges(layout: Layout, first: Line, unweighted: bool, certain: bool) -> tuple[NDArray[Any], Ints, Floats]:
    places: dict[str, int] = {}
    ends: list[int] = []
    weights, width = [], len(first.fields)
    for number, row in layout.records(first):
        if (len(row) < 2 if unweighted else len(row) != width) or "" in row[:2]:
            banner = "; if it is Matrix Market, its banner is missing" * (width == 3 and len(ends) == 2)
            filled = len(row) - row.count("")
            raise MMFError(
                f"not clearly an edge list: line {number:,} has {filled} columns, "
                f"and line {first.number} has {width}{banner}"
            )
        ends += places.setdefault(row[0], len(places)), places.setdefault(row[1], len(places))
        if width > 2 and not unweighted:
            weights.append(number_in(row[2], number, "; --unweighted ignores the third column"))
    names = list(places)
    if hidden := next((name for name in names if name[0] in "#%"), None):
        raise MMFError(
            f"the id {hidden!r} starts like a comment, so lines that begin with such ids are lost; rename them"
        )
    values = [to_float(name) for name in names]
    numeric = [value for value in values if value is not None and np.isfinite(value)]
    if len(numeric) == len(names) and not all(re.fullmatch(r"[+-]?\d+", name) for name in names):
        if all(value.is_integer() and abs(value) < 2**53 for value in numeric):  # as numpy.savetxt writes integers
            nodes, numbered = _numbered(np.array(numeric, np.int64)[np.reshape(ends, (-1, 2)).T])
            return nodes, numbered, np.reshape(weights, (-1, 1))
        if not certain:
            raise MMFError(f"not clearly an edge list: the ids have decimals; {AS_TABLE}, or else --text edges")
    if not certain and all(re.fullmatch(r"-?\d+(,\d+)?", name) for name in names) and len(numeric) < len(names):
        raise MMFError(
            "not clearly an edge list: the ids look like numbers with a comma; if they are ids, use --text edges"
        )
    if not certain and 0 < len(names) - len(numeric) <= 4 and len(numeric) >= 20:
        odd = names[next(at for at, value in enumerate(values) if value is None or not np.isfinite(value))]
        raise MMFError(
            f"not clearly an edge list: the id {odd[:40]!r} stands among numbers; if it is a node, use --text edges"
        )
    order = sorted(range(len(names)), key=lambda at: _id_order(names[at]))
    return (
        as_ids([names[at] for at in order]),
        np.argsort(order)[np.reshape(ends, (-1, 2)).T],
        np.reshape(weights, (-1, 1)),
    )


def _id_order(name: str) -> tuple[int, int, str]:
    return (0, int(name), name) if re.fullmatch(r"[+-]?\d+", name) else (1, 0, name)


def _rule_out_other_tables(i: Ints, j: Ints, third: Floats) -> None:
    if third[0] == len(i) - 1 and min(i.min(), j.min()) >= 0 and i[0] == i.max() and j[0] == j.max():
        raise MMFError(
            "not clearly an edge list: the first line reads like a Matrix Market size line; add the "
            "%%MatrixMarket banner, or use --text edges"
        )
    table = np.array([i[:4], j[:4], third[:4]])
    if len(i) == 3 and (table == table.T).all():
        raise MMFError(
            f"not clearly an edge list: it is also a symmetric 3 × 3 matrix; {AS_TABLE}, or else --text edges"
        )


def _adjacency(nodes: NDArray[Any], ends: Ints, weights: Floats | None) -> tuple[sp.csr_array, int]:
    """The symmetric matrix, and the number of distinct edges."""
    n = len(nodes)
    keys = ends.min(axis=0).astype(np.int64) * n + ends.max(axis=0)

    def edge(at: Any) -> str:
        return f"the edge {nodes[keys[at] // n]} – {nodes[keys[at] % n]}"

    if weights is None:
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], weights[order]
    fresh = np.append(True, keys[1:] != keys[:-1])
    if weights is not None:
        if not np.isfinite(weights).all():
            at = np.argmin(np.isfinite(weights))
            raise MMFError(f"{edge(at)} has the weight {weights[at]}; all must be finite")
        if (clash := ~fresh[1:] & (weights[1:] != weights[:-1])).any():
            at = clash.argmax()
            raise MMFError(
                f"{edge(at)} has the conflicting weights {weights[at]} and "
                f"{weights[at + 1]}; --unweighted ignores the third column"
            )
    i, j = (index.astype(np.int32) for index in np.divmod(keys[fresh], n))
    values = np.ones(len(i)) if weights is None else weights[fresh]
    indptr = np.searchsorted(i, np.arange(n + 1, dtype=np.int32))
    upper, strict = (sp.csr_array((data, j, indptr), (n, n)) for data in (values, np.where(i == j, 0, values)))
    return sp.csr_array(upper + strict.T), len(i)
