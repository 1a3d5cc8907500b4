"""The nearest of some points to others."""

from collections.abc import Iterable

import numpy as np

from mmfcli.matrices.kernels.functions import squared_distances
from mmfcli.matrices.kernels.point_tree import tree_of
from mmfcli.runtime.arrays import Floats, Ints, squared_rows, strips
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.threads import each

# The figures here are measured by the benchmark `neighbours`.
# A k-d tree is quicker than comparing all pairs in up to this many dimensions, and in d of them from this many
# times 2^d points on.
FEW_DIMENSIONS = 7
POINTS_PER_CORNER = 40
# A job has this many queries for a tree. Pairs are compared in tiles of the other two figures.
TREE_QUERIES = 1024
TILE_QUERIES = 256
TILE_POINTS = 1024
# More points than this are first sorted by place, so that one query after another meets the same ones.
CACHED_POINTS = 50_000
# A run of this many keys is passed over at once if none is among the least.
RUN = 128
# Products in single precision rank the points if the squared distance of the last that is found is above this share
# of the query's squared length. Products in double precision do above the second, and otherwise only differences.
RESOLVED = {np.float32: 1e-3, np.float64: 1e-11}


class Nearest:
    """With `slack`, a point that is found may be that share farther away than the one that it stands for."""

    def __init__(self, points: Floats, slack: float = 0.0) -> None:
        from scipy.spatial import KDTree

        n, dimensions = points.shape
        self.points = points
        self.slack = slack
        suits_tree = dimensions <= FEW_DIMENSIONS or n >> dimensions >= POINTS_PER_CORNER
        self._tree = KDTree(points, balanced_tree=False) if suits_tree else None
        if not suits_tree:
            self._centre = np.median(points[:: 1 + n // TILE_POINTS], axis=0)
            centred = points - self._centre
            self._lifted = np.column_stack([centred, squared_rows(centred)])

    def to(self, queries: Floats, count: int) -> Ints:
        """For each query a line of `count` points, or of all if they are fewer, the nearest first."""
        count = min(count, len(self.points))
        search, batch = (self._by_tree, TREE_QUERIES) if self._tree else (self._by_products, TILE_QUERIES)
        return np.concatenate(each(lambda rows: search(queries[rows], count), strips(len(queries), batch)))

    def _by_tree(self, queries: Floats, count: int) -> Ints:
        assert self._tree
        return np.reshape(self._tree.query(queries, count, self.slack)[1], (len(queries), count))

    def _by_products(self, queries: Floats, count: int) -> Ints:
        """A query q is nearest to the points x with the least `‖x‖² − 2 q·x`."""
        centred = queries - self._centre
        lifted = np.column_stack([-2 * centred, np.ones(len(queries))])
        found = np.zeros((len(queries), count), np.int64)
        open_rows = np.arange(len(queries))
        for real, resolved in RESOLVED.items():
            with np.errstate(over="ignore", invalid="ignore"):
                rounded = lifted[open_rows].astype(real)
                tiles = (rounded @ self._lifted[part].T.astype(real) for part in strips(len(self.points), TILE_POINTS))
                keys, found[open_rows] = _least(tiles, len(open_rows), count, real)
            lengths = squared_rows(centred[open_rows])
            open_rows = open_rows[~(np.isfinite(keys[:, -1]) & (keys[:, -1] + lengths >= resolved * lengths))]
            if not len(open_rows):
                return found
        parts = strips(len(self.points), TILE_POINTS)
        tiles = (squared_distances(queries[open_rows], self.points[part]) for part in parts)
        found[open_rows] = _least(tiles, len(open_rows), count, np.float64)[1]
        return found


def _least(tiles: Iterable[Floats], queries: int, count: int, real: type) -> tuple[Floats, Ints]:
    """Each query's least keys, rising, and their places among all tiles."""
    keys: Floats = np.full((queries, count), np.inf, real)
    found = np.zeros(keys.shape, np.int64)
    for number, tile in enumerate(tiles):
        keep_least(tile, number * TILE_POINTS, keys, found)
    rising = np.lexsort((found, keys))
    return np.take_along_axis(keys, rising, axis=1), np.take_along_axis(found, rising, axis=1)


def nearest_others(points: Floats, count: int) -> tuple[Ints, Floats]:
    """Each point's nearest among the others, and their squared distances."""
    sequence = (
        tree_of(points, TILE_QUERIES, in_boxes=True).rows if len(points) > CACHED_POINTS else np.arange(len(points))
    )
    ordered = points[sequence]
    found = Nearest(ordered).to(ordered, count + 1)
    is_itself = found == np.arange(len(points))[:, None]
    is_itself[~is_itself.any(axis=1), -1] = True  # among many equal points, it may not be found
    found = found[~is_itself].reshape(-1, count)
    columns = np.empty(found.shape, np.int32)
    squares = np.empty(found.shape)
    columns[sequence] = sequence[found]
    squares[sequence] = squares_to(ordered, found)
    return columns, squares


def squares_to(points: Floats, others: Ints) -> Floats:
    """From each point to those on its line, from their differences."""
    return np.column_stack(each(lambda nth: squared_rows(points[nth] - points), others.T))


@compiled
def keep_least(tile: Floats, first: int, keys: Floats, found: Ints) -> None:
    """Offer a tile of keys to each query's heap, which has its greatest key on top."""
    for query in range(len(tile)):
        for start in range(0, tile.shape[1], RUN):
            run = tile[query, start : start + RUN]
            greatest = keys[query, 0]
            below = np.int32(0)
            for j in range(len(run)):
                below |= np.int32(run[j] < greatest)
            if below:
                for j in range(len(run)):
                    if run[j] < keys[query, 0]:
                        replace_top(keys[query], found[query], run[j], first + start + j)


@inline
def replace_top(keys: Floats, found: Ints, key: float, point: int) -> None:
    at = 0
    while 2 * at + 1 < len(keys):
        child = 2 * at + 1
        if child + 1 < len(keys) and keys[child + 1] > keys[child]:
            child += 1
        if keys[child] <= key:
            break
        keys[at] = keys[child]
        found[at] = found[child]
        at = child
    keys[at] = key
    found[at] = point
