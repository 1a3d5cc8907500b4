"""Edge lists: two node ids a line, and perhaps a weight. The graph is undirected."""

import io
import re
from collections import defaultdict
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.delimited import Layout, Line, as_ids, counts_columns, described, number_in
from mmfcli.formats.number_parser import BadLine, read_numbers, to_float
from mmfcli.formats.source import Source
from mmfcli.matrices.matrix import Matrix
from mmfcli.runtime.arrays import Floats, Ints

# Text ids and column names look alike, so over text ids only these count as a header.
END = re.compile(
    r"(source|target|src|dst|dest|destination|from|to|head|tail|start|end)[ _]?(node)?[ _]?(id)?"
    r"|(node|vertex|id|user|gene|protein|name)[ _]?(id)?[ _]?[12ab]",
    re.IGNORECASE,
)
WEIGHT = re.compile(r"(edge[ _]?)?weights?|w", re.IGNORECASE)
NO_WEIGHT = re.compile(r"time(stamp)?|ts|date|year|(edge[ _]?)?(id|index|type)", re.IGNORECASE)
# No edge has this many attributes.
WIDEST = 10_000
UNCLEAR = "not clearly an edge list"
AS_TABLE = "to read a table of numbers as a matrix, use --text table"


def read_edges(source: Source, unweighted: bool, certain: bool) -> Matrix:
    """With `certain`, the user has said that this is an edge list, and no doubts are raised."""
    layout = Layout.of(source)
    if (width := len(layout.lines[0].fields)) > WIDEST:
        raise MMFError(f"{UNCLEAR}: line {layout.lines[0].number} has {width:,} columns; {AS_TABLE}")
    header = _header(layout.lines)
    first = layout.lines[bool(header)]
    columns, ends = _columns(header, first, unweighted), None
    if columns == list(range(len(columns))):
        with suppress(BadLine):
            ends, others = layout.numbers(first, 2, max(len(first.fields), len(columns)) - 2)
    if ends is None:
        nodes, ends, others = _named_edges(layout, first, columns, certain)
    else:
        nodes, ends = _numbered(ends)
    if not header and not certain and nodes.dtype != object:
        _rule_out_other_tables(layout, nodes[ends[0]], nodes[ends[1]], others)
    matrix, edges = _adjacency(nodes, ends, others[:, 0] if len(columns) == 3 else None)
    about = {
        "format": "edge-list",
        "taken_as": f"an undirected, {'weighted' if len(columns) == 3 else 'unweighted'} graph",
        "lines": ends.shape[1],
        "edges": edges,
        "self_loops": int(np.count_nonzero(matrix.diagonal())),
        "ids": "text" if nodes.dtype == object else "integer",
    }
    return described(matrix, nodes, about | ({"header": header} if header else {}))


def _header(lines: list[Line]) -> list[str]:
    """The column names, if the first line holds them."""
    names, rows = lines[0].fields, [line.fields for line in lines[1:]]
    if counts_columns(lines) and (names[0] == "" or all(to_float(row[0]) is None for row in rows)):
        return names
    if len(names) < 2 or any(to_float(name) is not None for name in names):
        return []
    if sum(bool(END.fullmatch(name)) for name in names) >= 2:
        if not rows:
            raise MMFError("the file is empty but for its header")
        return names
    over_numbers = any(all(len(row) > c and to_float(row[c]) is not None for row in rows) for c in range(len(names)))
    return names if rows and over_numbers else []


def _columns(header: list[str], first: Line, unweighted: bool) -> list[int]:
    """Where the two ends are and, if there is one to be read, the weight."""
    width = len(header or first.fields)
    if width < 2:
        raise MMFError(f"{UNCLEAR}: line {first.number} has 1 column; if it is a title, start it with #; {AS_TABLE}")
    ends = [c for c, name in enumerate(header) if END.fullmatch(name)][:2]
    if len(ends) < 2 and header and (header[0] == "" or any(map(WEIGHT.fullmatch, header[:2]))):
        raise MMFError(
            f"{UNCLEAR}: the first two columns seem to be an index or weights; "
            f"name the ends source and target; {AS_TABLE}"
        )
    ends = ends if len(ends) == 2 else [0, 1]
    others = [c for c in range(width) if c not in ends and (not header or header[c])]
    weights = [c for c in others if header and WEIGHT.fullmatch(header[c])] or others
    if unweighted or not weights:
        return ends
    if len(weights) > 1:
        raise MMFError(f"{UNCLEAR}: line {first.number} has {width} columns; {AS_TABLE}; for edges, use --unweighted")
    if header and NO_WEIGHT.fullmatch(header[weights[0]]):
        raise MMFError(f"the column {header[weights[0]]!r} does not look like weights; --unweighted ignores it")
    return ends + weights


def _numbered(ends: Ints) -> tuple[Ints, Ints]:
    """The distinct ids in order, and each end's place among them."""
    if ends.min() < 0 or ends.max() > 8 * ends.size:
        nodes, places = np.unique(ends, return_inverse=True)
        return nodes.astype(np.int64), places.reshape(ends.shape)
    present = np.zeros(ends.max() + 1, np.bool_)
    present[ends] = True
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[ends]


def _named_edges(layout: Layout, first: Line, columns: list[int], certain: bool) -> tuple[NDArray[Any], Ints, Floats]:
    """The nodes, the ends and the weights of a list that is not all plain numbers."""
    names, weights = _plain_lines(layout, first, columns) or _any_lines(layout, first, columns)
    places: dict[str, int] = defaultdict(count().__next__)
    ends = np.fromiter(map(places.__getitem__, names), np.int64, len(names)).reshape(2, -1)
    if (hidden := next((name for name in places if name[0] in "#%"), None)) and layout.has_comments:
        raise MMFError(
            f"the id {hidden!r} starts like a comment; put such ids in double quotes, and remove any comments"
        )
    nodes, renumbered = _ordered_ids(list(places), certain)
    return nodes, renumbered[ends], np.reshape(weights, (-1, 1))


def _plain_lines(layout: Layout, first: Line, columns: list[int]) -> tuple[list[str], Any] | None:
    """As `_any_lines`, several times faster, if the lines are all regular."""
    width, words = len(first.fields), layout.words(first)
    if words is None or max(columns) >= width:
        return None
    i, j, *weights = (words[column::width] for column in columns)
    with suppress(BadLine):
        return i + j, read_numbers(io.BytesIO("\n".join(weights[0] if weights else []).encode()), 1, 0, 1).reals
    return None


def _any_lines(layout: Layout, first: Line, columns: list[int]) -> tuple[list[str], Any]:
    """All first ends followed by all second ends, and the weights."""
    sources, targets, weights, (i, j, *weight), needed = [], [], [], columns, max(columns) + 1
    # Without a header, only a line's length tells that its columns are those of the others.
    most = needed if first is layout.lines[0] and len(first.fields) == needed else np.inf
    for number, row in layout.records(first):
        if not needed <= len(row) <= most or not row[i] or not row[j]:
            banner = "; if it is Matrix Market, its banner is missing" * (needed == 3 and number == first.number + 1)
            fault = "an empty id" if needed <= len(row) <= most else f"a column count of {len(row)}, not {needed}"
            raise MMFError(f"{UNCLEAR}: line {number:,} has {fault}{banner}")
        sources.append(row[i])
        targets.append(row[j])
        if weight:
            weights.append(number_in(row[weight[0]], number, "; --unweighted ignores that column"))
    return sources + targets, weights


def _ordered_ids(names: list[str], certain: bool) -> tuple[NDArray[Any], Ints]:
    """The nodes in order, integers first and by value, and each name's place among them."""
    values = np.array([to_float(name) for name in names], float)
    words = [name for name, value in zip(names, values, strict=True) if not np.isfinite(value)]
    if not words and not all(re.fullmatch(r"[+-]?\d+", name) for name in names):
        if (values == np.round(values)).all() and abs(values).max() < 2**53:  # as numpy.savetxt writes integers
            return _numbered(values.astype(np.int64))
        if not certain:
            raise MMFError(f"{UNCLEAR}: the ids have decimals; {AS_TABLE}, or else --text edges")
    if words and not certain and all(re.fullmatch(r"-?[0-9]+,[0-9]+", word) for word in words):
        raise MMFError(f"{UNCLEAR}: the ids look like numbers with a comma; if they are ids, use --text edges")
    if 0 < len(words) <= min(4, len(names) / 4) and not certain:
        raise MMFError(f"{UNCLEAR}: the id {words[0][:40]!r} stands among numbers; if it is a node, use --text edges")
    keys = [(0, int(name), name) if re.fullmatch(r"[+-]?[0-9]{1,100}", name) else (1, 0, name) for name in names]
    order = sorted(range(len(names)), key=keys.__getitem__)
    return as_ids([names[at] for at in order]), np.argsort(order)


def _rule_out_other_tables(layout: Layout, i: Ints, j: Ints, others: Floats) -> None:
    if len(i) == len(layout.lines[0].fields) > 3:
        raise MMFError(f"{UNCLEAR}: it is also a square matrix; {AS_TABLE}, or else --text edges")
    if layout.separator == "," and counts_columns(layout.lines) and min(i[1:].min(), j[1:].min()) > 1:
        raise MMFError(f"{UNCLEAR}: the first line may only number the columns; remove it, or else use --text edges")
    if not others.size:
        return
    third = others[:, 0]
    if third[0] == len(i) - 1 and min(i.min(), j.min()) >= 0 and i[0] == i.max() and j[0] == j.max():
        raise MMFError(
            f"{UNCLEAR}: the first line reads like a Matrix Market size line; add the "
            "%%MatrixMarket banner, or use --text edges"
        )
    table = np.array([i[:4], j[:4], third[:4]])
    if len(i) == 3 and (table == table.T).all():
        raise MMFError(f"{UNCLEAR}: it is also a symmetric 3 × 3 matrix; {AS_TABLE}, or else --text edges")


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
