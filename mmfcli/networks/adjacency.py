"""The adjacency matrix of a list of edges."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError, option
from mmfcli.formats.read_options import ReadOptions
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.matrix import Matrix
from mmfcli.runtime.arrays import Floats, Ids, Ints


@dataclass(frozen=True)
class Edges:
    nodes: Ids
    ends: Ints  # two rows of places among the nodes
    weights: Floats | None


@dataclass(frozen=True)
class _Entries:
    """Edges by rising keys, which are `row · n + column`."""

    keys: Ints
    weights: Floats | None

    @classmethod
    def of(cls, rows: Ints, columns: Ints, n: int, weights: Floats | None) -> "_Entries":
        keys = rows.astype(np.int64) * n + columns
        if weights is None:
            return cls(np.sort(keys), None)
        sequence = np.argsort(keys)
        return cls(keys[sequence], weights[sequence])

    def first_clash(self) -> int | None:
        """Where an edge is listed again with another weight."""
        if self.weights is None:
            return None
        clashes = (self.keys[1:] == self.keys[:-1]) & (self.weights[1:] != self.weights[:-1])
        return int(clashes.argmax()) if clashes.any() else None

    def matrix(self, n: int, repeats: str | None) -> sp.csr_array:
        firsts = np.flatnonzero(np.append(True, self.keys[1:] != self.keys[:-1])[: len(self.keys)])
        rows, columns = (index.astype(np.int32) for index in np.divmod(self.keys[firsts], n))
        indptr = np.searchsorted(rows, np.arange(n + 1, dtype=np.int32))
        return sp.csr_array((self._combined(firsts, repeats), columns, indptr), (n, n))

    def _combined(self, firsts: Ints, repeats: str | None) -> Floats:
        weights = np.ones(len(self.keys)) if self.weights is None else self.weights
        if repeats is None or not len(firsts):
            return weights[firsts]
        if repeats == "max":
            return np.maximum.reduceat(weights, firsts)
        sums = np.add.reduceat(weights, firsts)
        return sums if repeats == "sum" else sums / np.diff(firsts, append=len(weights))


def adjacency_of(edges: Edges, options: ReadOptions) -> Matrix:
    """Symmetric, unless the two directions of some edge differ and the user has asked to `symmetrize` them."""
    n = len(edges.nodes)
    entries = _Entries.of(edges.ends.min(axis=0), edges.ends.max(axis=0), n, edges.weights)
    is_directed = options.symmetrize and not options.repeats and entries.first_clash() is not None
    if is_directed:
        entries = _Entries.of(edges.ends[0], edges.ends[1], n, edges.weights)
    if not options.repeats:
        _require_one_weight(entries, edges, is_directed)
    listed = entries.matrix(n, options.repeats)
    matrix = in_memory(listed if is_directed else _mirrored(listed))
    matrix.nodes = matrix.column_ids = edges.nodes
    is_weighted = edges.weights is not None or options.repeats == "sum"
    about: dict[str, Any] = {
        "taken_as": f"{'a directed' if is_directed else 'an undirected'}, {'' if is_weighted else 'un'}weighted graph",
        "lines": edges.ends.shape[1],
        "edges": listed.nnz,
        "self_loops": int(np.count_nonzero(listed.diagonal())),
        "ids": "text" if edges.nodes.dtype == object else "integer",
    }
    matrix.about = about | ({"repeats": options.repeats} if options.repeats else {})
    return matrix


def _require_one_weight(entries: _Entries, edges: Edges, is_directed: bool) -> None:
    at = entries.first_clash()
    if at is None or entries.weights is None:
        return
    first, second = edges.nodes[list(divmod(int(entries.keys[at]), len(edges.nodes)))]
    directions = "" if is_directed else f"{option('symmetrize', True)} averages two directions, "
    raise MMFError(
        f"the edge {first} – {second} has the conflicting weights {entries.weights[at]} and {entries.weights[at + 1]}; "
        f"{option('repeats')} combines them, {directions}and {option('unweighted', True)} ignores them"
    )


def _mirrored(upper: sp.csr_array) -> sp.csr_array:
    rows = np.repeat(np.arange(upper.shape[0], dtype=np.int32), np.diff(upper.indptr))
    beside_diagonal = np.where(rows == upper.indices, 0, upper.data)
    return sp.csr_array(upper + sp.csr_array((beside_diagonal, upper.indices, upper.indptr), upper.shape).T)
