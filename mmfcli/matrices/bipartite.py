"""The graph between a matrix's rows and its columns."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.matrices.conversion import MatrixLike, as_matrix
from mmfcli.matrices.in_memory import InMemory, in_memory
from mmfcli.matrices.validation import as_float64
from mmfcli.matrices.vectors import ids_or_numbers
from mmfcli.runtime.arrays import Ids


def bipartite(a: MatrixLike) -> InMemory:
    """The graph with a node for each row and each column, and the entries as the weights between them.

    The rows' nodes come first. If a row and a column have one id, all ids get "row:" or "column:" before them.

    Args:
        a: any matrix, in any form that `as_matrix` takes.

    >>> bipartite([[1, 2]]).nodes.tolist()
    ['row:0', 'column:0', 'column:1']
    """
    matrix = as_matrix(a)
    rows, columns = matrix.shape
    entries: Any = sp.csr_array(as_float64(matrix.matrix))
    graph = in_memory(sp.block_array([[None, entries], [entries.T, None]], format="csr"))
    sides = ids_or_numbers(matrix.nodes, rows), ids_or_numbers(matrix.column_ids, columns)
    graph.nodes = graph.column_ids = ids_of_both_sides(*sides, "row", "column")
    graph.precision = matrix.precision
    graph.about = matrix.about | {"sides": [rows, columns]}
    return graph


def ids_of_both_sides(left: Ids, right: Ids, left_name: str, right_name: str) -> Ids:
    """As they are, unless the sides share one. Then each has its side's name before it."""
    if left.dtype != object and right.dtype != object and not np.isin(left, right).any():
        return np.concatenate([left, right])
    first, second = ([str(name) for name in side.tolist()] for side in (left, right))
    if set(first).isdisjoint(second):
        return np.array(first + second, object)
    if not left_name or not right_name or left_name == right_name:
        left_name, right_name = "left", "right"
    return np.array([f"{left_name}:{name}" for name in first] + [f"{right_name}:{name}" for name in second], object)
