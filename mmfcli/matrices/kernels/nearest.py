"""The nearest of some points to others."""

import numpy as np

from mmfcli.runtime.arrays import Floats, Ints, squared_rows, strips
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each

# The figures here are measured by the benchmark `neighbours`.
# In more dimensions than this, a k-d tree is slower than comparing all pairs.
TREE_DIMENSIONS = 10
# A job has this many queries for a tree. Pairs are compared in tiles of the other two figures.
TREE_QUERIES = 1024
TILE_QUERIES = 256
TILE_POINTS = 1024


class Nearest:
    """With `slack`, a point that is found may be that share farther away than the one that it stands for."""

    def __init__(self, points: Floats, slack: float = 0.0) -> None:
        from scipy.spatial import KDTree

        self.points = points
        self.slack = slack
        self._tree = KDTree(points, balanced_tree=False) if points.shape[1] <= TREE_DIMENSIONS else None

    def to(self, queries: Floats, count: int) -> Ints:
        """For each query a line of `count` points, or of all if they are fewer, the nearest first."""
        count = min(count, len(self.points))
        tree = self._tree
        if tree is None:
            parts = each(lambda rows: self._by_products(queries[rows], count), strips(len(queries), TILE_QUERIES))
        else:
            parts = each(
                lambda rows: np.asarray(tree.query(queries[rows], count, self.slack)[1]),
                strips(len(queries), TREE_QUERIES),
            )
        return np.concatenate(parts).reshape(len(queries), count)

    def _by_products(self, queries: Floats, count: int) -> Ints:
        """A query q is nearest to the points x with the least `‖x‖² − 2 q·x`."""
        keys = np.full((len(queries), count), np.inf)
        found = np.zeros(keys.shape, np.int64)
        doubled = -2 * queries
        for part in strips(len(self.points), TILE_POINTS):
            points = self.points[part]
            keep_least(doubled @ points.T, squared_rows(points), part.start, keys, found)
        return np.take_along_axis(found, np.lexsort((found, keys)), axis=1)


@compiled
def keep_least(products: Floats, squares: Floats, first: int, keys: Floats, found: Ints) -> None:
    """Offer a tile of points to each query's heap, which has its greatest key on top."""
    count = keys.shape[1]
    for query in range(len(products)):
        for j in range(products.shape[1]):
            key = products[query, j] + squares[j]
            if key >= keys[query, 0]:
                continue
            at = 0
            while 2 * at + 1 < count:
                child = 2 * at + 1
                if child + 1 < count and keys[query, child + 1] > keys[query, child]:
                    child += 1
                if keys[query, child] <= key:
                    break
                keys[query, at] = keys[query, child]
                found[query, at] = found[query, child]
                at = child
            keys[query, at] = key
            found[query, at] = first + j
