"""Reading and writing the vectors of `apply` and `solve`."""

from typing import TYPE_CHECKING, Any

from mmfcli.cli.session import Session
from mmfcli.errors import MMFError

if TYPE_CHECKING:
    from mmfcli.runtime.arrays import Floats


def read_vectors(
    session: Session, name: str, dataset: str | None, n: int, nodes: Any, option: str = "--dataset"
) -> "Floats":
    """A vector, or columns, in the matrix's row order. Rows with ids may come in any order."""
    import numpy as np

    from mmfcli.files.reading import read_contents
    from mmfcli.formats.delimited import as_cells
    from mmfcli.matrices.validation import real_vectors

    source = session.open(name)
    try:
        contents = read_contents(source, dataset, "table", False)
    except MMFError as error:
        raise MMFError(str(error).replace("--dataset", option)) from error
    with source.explaining(damaged=False):
        values = contents.loaded()
        x = real_vectors(values.T if values.shape == (1, n) else values, n)
        if contents.nodes is not None:
            places = {str(node): place for place, node in enumerate(contents.nodes.tolist())}
            wanted = np.arange(n) if nodes is None else nodes
            order = [
                places.get(str(node), places.get(str(cell)))
                for node, cell in zip(wanted.tolist(), as_cells(wanted), strict=True)
            ]
            if None in order:
                raise MMFError(f"it has no row for the node {wanted.tolist()[order.index(None)]!r}")
            x = x[np.array(order)]
    return x[:, 0] if x.shape[1] == 1 and (contents.flat or source.format == "text") else x


def write_vectors(session: Session, name: str, kind: str, x: "Floats", nodes: Any) -> None:
    from mmfcli.files.writing import write_matrix

    session.writing(name)
    write_matrix(name, kind, x, nodes)
