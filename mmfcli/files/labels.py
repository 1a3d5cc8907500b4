"""Known labels of nodes."""

from mmfcli.errors import MMFError, naming
from mmfcli.files.reading import vectors_in
from mmfcli.formats.delimited import Layout
from mmfcli.formats.source import Source
from mmfcli.formats.table_writer import as_cells
from mmfcli.matrices.vectors import VectorsLike
from mmfcli.runtime.arrays import Ids


def labels_in(source: Source, nodes: Ids) -> VectorsLike:
    """One label a line in the rows' sequence, or a node and a label a line."""
    if source.format != "text":
        return vectors_in(source, None)
    with naming(source.name):
        layout = Layout.of(source)
        rows = [row for _, row in layout.records(layout.lines[0])]
        names = {str(name) for name in [*as_cells(nodes), *nodes.tolist()]}
        if any(len(row) == 1 for row in rows) or not any(row[0] in names for row in rows[:2]):
            if len(rows) - len(nodes) not in (0, 1):  # one more is a header
                raise MMFError(f"it has {len(rows):,} labels for {len(nodes):,} nodes, and does not name the nodes")
            if all(len(row) > 1 for row in rows) and len({row[0] for row in rows}) == len(rows):
                raise MMFError(f"the matrix has no node {rows[-len(nodes)][0]!r}")
            return [" ".join(row) for row in rows[-len(nodes) :]]
        if rows[0][0] not in names:
            rows = rows[1:]
        labels = {row[0]: " ".join(row[1:]) for row in rows}
        if len(labels) < len(rows):
            raise MMFError("it labels a node more than once")
        return labels
