"""Known labels of nodes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.files.reading import read_contents
from mmfcli.formats.delimited import Layout, as_cells
from mmfcli.formats.source import Source
from mmfcli.matrices.validation import real_vectors
from mmfcli.runtime.arrays import Ints


def read_labels(source: Source, nodes: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """The rows that have a label, and those labels: one a line in row order, or a node and a label a line."""
    with source.explaining():
        if source.format != "text":
            return np.arange(len(nodes)), real_vectors(
                read_contents(source, None, None, False).loaded().ravel(), len(nodes)
            )
        layout = Layout.of(source)
        rows = [row for _, row in layout.records(layout.lines[0])]
        places = {str(name): place for names in (as_cells(nodes), nodes.tolist()) for place, name in enumerate(names)}
        if any(len(row) == 1 for row in rows) or not any(row[0] in places for row in rows[:2]):
            if len(rows) - len(nodes) not in (0, 1):  # one more is a header
                raise MMFError(f"it has {len(rows):,} labels for {len(nodes):,} nodes, and does not name the nodes")
            if all(len(row) > 1 for row in rows) and len({row[0] for row in rows}) == len(rows):
                raise MMFError(f"the matrix has no node {rows[-len(nodes)][0]!r}")
            return np.arange(len(nodes)), np.array([" ".join(row) for row in rows[-len(nodes) :]])
        rows = rows[rows[0][0] not in places :]
        if strays := [row[0] for row in rows if row[0] not in places]:
            counting = "; rows without ids count from 0" * np.array_equal(nodes, np.arange(len(nodes)))
            raise MMFError(f"the matrix has no node {strays[0]!r}{counting}")
        labels = {places[row[0]]: " ".join(row[1:]) for row in rows}
        if len(labels) < len(rows):
            raise MMFError("it labels a node more than once")
        return np.array(list(labels)), np.array(list(labels.values()))
