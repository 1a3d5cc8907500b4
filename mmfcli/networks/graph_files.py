"""GML, GraphML, GEXF and Pajek, through NetworkX."""

import re
import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np

from mmfcli.errors import MMFError, option
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.source import Source, decoding
from mmfcli.matrices.conversion import ids_of_texts
from mmfcli.matrices.matrix import Matrix
from mmfcli.networks.adjacency import Edges, adjacency_of
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ids

# The attributes that hold a node's name and an edge's weight, best first.
NAMES = ("label", "name", "Label", "Name")
WEIGHTS = ("weight", "Weight", "value")
# NetworkX takes up to this many bytes for each of the file's, and for each node.
BYTES_PER_BYTE = 30
BYTES_PER_NODE = 1000


def read_graph_file(source: Source, options: ReadOptions) -> Matrix:
    memory.require(BYTES_PER_BYTE * source.size, "reading the graph")
    graph = READERS[source.format](source)
    if not len(graph):
        raise MMFError("the graph has no nodes")
    places = {node: place for place, node in enumerate(graph)}
    listed = list(graph.edges(data=True))
    ends = np.array([(places[first], places[second]) for first, second, _ in listed], np.int64).reshape(-1, 2).T
    attributes = sorted({name for _, _, data in listed for name, value in data.items() if isinstance(value, Real)})
    weight = _weight_attribute({name for _, _, data in listed for name in data}, options)
    default = graph.graph.get("edge_default", {}).get(weight, 1)
    weights = _weights([data.get(weight, default) for _, _, data in listed], weight) if weight else None
    matrix = adjacency_of(Edges(_ids(graph), ends, weights), options)
    matrix.about["columns"] = [weight] if weight else []
    matrix.about["left_out"] = [name for name in attributes if name != weight]
    return matrix


def _weight_attribute(attributes: set[str], options: ReadOptions) -> str | None:
    if options.unweighted:
        return None
    if options.use:
        if len(options.use) > 1 or options.use[0] not in attributes:
            known = ", ".join(sorted(attributes)) or "none"
            raise MMFError(f"{option('use')} takes the one attribute that holds the weights; the edges have {known}")
        return options.use[0]
    return next((name for name in WEIGHTS if name in attributes and name not in (options.ignore or [])), None)


def _weights(values: list[Any], attribute: str) -> Floats:
    try:
        weights = np.array([float(value) for value in values])
    except (TypeError, ValueError, OverflowError):
        weights = np.array([np.nan])
    if not np.isfinite(weights).all():
        raise MMFError(f"an edge's {attribute!r} is not a finite number; {option('unweighted', True)} ignores it")
    return weights


def _ids(graph: Any) -> Ids:
    """The nodes' names if each has its own, and otherwise the ids that the edges use."""
    for attribute in NAMES:
        names = [str(name) for _, name in graph.nodes(data=attribute) if name is not None]
        if len(set(names)) == len(graph):
            return ids_of_texts(names)
    return ids_of_texts([str(node) for node in graph])


def _text(source: Source) -> str:
    try:
        return source.rewound().read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise MMFError(f"the text is not UTF-8 (at byte {error.start:,})") from None


def _gml(source: Source) -> Any:
    """Many files repeat an edge without declaring a multigraph, which NetworkX would refuse."""
    text = re.sub(r"\bmultigraph\s+[01]\b", "", _text(source))
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    with decoding():
        return nx.parse_gml(text, label=None)


def _graphml(source: Source) -> Any:
    with decoding(), warnings.catch_warnings(action="ignore"):
        return nx.read_graphml(source.rewound())


def _gexf(source: Source) -> Any:
    with decoding():
        return nx.read_gexf(source.rewound())


def _pajek(source: Source) -> Any:
    """NetworkX misreads what it does not know, so that is refused or spelled out first."""
    lines = [line.strip() for line in _text(source).splitlines() if line.strip()[:1] not in "%"]
    sections = {place: line for place, line in enumerate(lines) if line.startswith("*")}
    for line in sections.values():
        if not re.fullmatch(r"\*(network\b.*|vertices(\s+\d+){1,2}|edges|arcs|matrix)", line, re.IGNORECASE):
            raise MMFError(f"Pajek's section {line[:40]!r} is not read; save the network with *Edges or *Arcs")
    start = next((place for place, line in sections.items() if line.lower().startswith("*vertices")), None)
    if start is None:
        raise MMFError("this Pajek file has no *Vertices")
    end = next((place for place in sections if place > start), len(lines))
    count = int(lines[start].split()[1])
    memory.require(BYTES_PER_NODE * count, f"a graph of {count:,} nodes")
    # Vertices may be left out or share a label, so they go by their numbers, and get their labels afterwards.
    labels = dict(re.findall(r'^(\d+)[ \t]+("[^"\n]*"|\S+)', "\n".join(lines[start + 1 : end]), re.MULTILINE))
    numbered = [f"*Vertices {count}", *(f"{number} {number}" for number in range(1, count + 1))]
    with decoding():
        graph = nx.parse_pajek([*numbered, *lines[end:]])
    if len(graph) > count:
        raise MMFError(f"an edge names a vertex that is not among the {count:,}")
    nx.set_node_attributes(graph, {number: label.strip('"') for number, label in labels.items()}, "label")
    return graph


READERS: dict[str, Callable[[Source], Any]] = {"gml": _gml, "graphml": _graphml, "gexf": _gexf, "pajek": _pajek}
