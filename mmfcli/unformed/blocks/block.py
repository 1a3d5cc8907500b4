"""The active rows of one node of the tree."""

from typing import NamedTuple

import numpy as np

from mmfcli.rotations.reflectors import RotationArrays
from mmfcli.runtime.arrays import Flags, Floats, Index, Int, Ints
from mmfcli.runtime.cholesky import back_substitute
from mmfcli.runtime.jit import compiled
from mmfcli.search.blocks import block_reflectors
from mmfcli.unformed.blocks.cloud import Cloud, entries, outer_gram
from mmfcli.unformed.blocks.skeletons import Pivoted, interpolate, pivoted_cholesky

# A skeleton has at most this many points for each row, and this many more. In many dimensions it would otherwise
# keep every point, and take cubic time. Benchmark: points.
POINTS_PER_ROW = 5
SPARE_POINTS = 32


class Block(NamedTuple):
    """Its rows have the entries `inner` among themselves, and `weights @ K(skeleton, y)` for a point y outside."""

    node: int
    rows: Ints  # of the matrix
    inner: Floats
    skeleton: Ints
    weights: Floats


class Survey(NamedTuple):
    """A block's directions, the faintest first."""

    block: Block
    outer_gram: Pivoted  # of the skeleton
    directions: Floats  # as rows
    squared_norms: Floats  # of the row that each direction makes
    costs: Floats  # of each as a wavelet of its own, which keeps its diagonal entry


class Retirement(NamedTuple):
    block: Block  # what stays
    rotations: RotationArrays
    retired: Ints
    diagonal: Floats  # of those rows
    skeleton_error: float  # squared


@compiled
def of_points(cloud: Cloud, node: int, identity: Floats) -> Block:
    """Blocks of one size share the identity matrix that is their weights."""
    points = np.arange(cloud.tree.firsts[node], cloud.tree.lasts[node])
    return Block(node, cloud.tree.rows[points].astype(Index), entries(cloud, points, points), points, identity)


@compiled
def of_halves(cloud: Cloud, left: Block, right: Block) -> Block:
    rows = np.concatenate((left.rows, right.rows))
    skeleton = np.concatenate((left.skeleton, right.skeleton))
    split, points = left.weights.shape
    across = entries_between(cloud, left, right)
    inner = np.empty((len(rows), len(rows)))
    paste(left.inner, inner, 0, 0)
    paste(across, inner, 0, split)
    paste(across.T.copy(), inner, split, 0)
    paste(right.inner, inner, split, split)
    weights = np.zeros((len(rows), len(skeleton)))
    paste(left.weights, weights, 0, 0)
    paste(right.weights, weights, split, points)
    return Block(left.node // 2, rows, inner, skeleton, weights)


@compiled
def entries_between(cloud: Cloud, one: Block, other: Block) -> Floats:
    return one.weights @ entries(cloud, one.skeleton, other.skeleton) @ other.weights.T


@compiled
def surveyed(cloud: Cloud, block: Block) -> Survey:
    outer = outer_gram(cloud, block.node, block.skeleton)
    gram = block.weights @ outer @ block.weights.T + block.inner @ block.inner
    squared_norms, vectors = np.linalg.eigh(gram)
    directions = vectors.T
    diagonals = row_products(directions @ block.inner, directions)
    costs = np.empty(len(gram))
    for i in range(len(gram)):
        squared_norms[i] = max(squared_norms[i], 0.0)
        costs[i] = 2 * max(squared_norms[i] - diagonals[i] ** 2, 0.0)
    return Survey(block, pivoted_cholesky(outer), directions, squared_norms, costs)


@compiled
def retire(survey: Survey, chosen: Flags, compact: bool, skeleton_price: float) -> Retirement:
    """Retire the chosen directions, and shrink the skeleton for a squared error of about `skeleton_price`."""
    block = survey.block
    count = np.count_nonzero(chosen)
    directions = take_rows(survey.directions, np.concatenate((np.flatnonzero(chosen), np.flatnonzero(~chosen))))
    rotations, turn, rows, is_retired = rotations_to(directions, count, compact, block.rows)
    retired = np.flatnonzero(is_retired)
    kept = np.flatnonzero(~is_retired)
    wavelets = take_rows(turn, retired)
    staying = take_rows(turn, kept)
    diagonal = np.maximum(row_products(wavelets @ block.inner, wavelets), 0.0)
    inner = staying @ block.inner @ staying.T
    most = POINTS_PER_ROW * len(kept) + SPARE_POINTS
    pivots, weights, missed = interpolate(survey.outer_gram, staying @ block.weights, skeleton_price, most)
    stays = Block(block.node, rows[kept], inner, block.skeleton[pivots], weights)
    return Retirement(stays, rotations, rows[retired], diagonal, missed)


@compiled
def rotations_to(
    directions: Floats, count: Int, compact: bool | np.bool_, rows: Ints
) -> tuple[RotationArrays, Floats, Ints, Flags]:
    """Rotations that take the first `count` directions to rows of their own.

    Also returns their matrix, the rows that its lines go to, and which of those hold the directions.
    """
    size = len(rows)
    places = np.arange(size).astype(Index)
    starts, sizes, values, is_taken = block_reflectors(
        directions.reshape(1, size, size), places, np.array([0, size]), np.array([count]), bool(compact)
    )
    support = rows[places]
    rotations = support if len(sizes) else support[:0], starts, sizes, values
    return rotations, take_rows(as_matrix((places, starts, sizes, values)), places.astype(np.int64)), support, is_taken


@compiled
def as_matrix(rotations: RotationArrays) -> Floats:
    """With their vectors as the rows of V it is `I − (T V)ᵀ V`, where T⁻¹ is `V Vᵀ` above its diagonal and half that
    on it (Puglisi 1992). These products are quicker than one reflection after another."""
    support, starts, sizes, values = rotations
    vectors = np.zeros((len(sizes), len(support)))
    at = 0
    for r in range(len(sizes)):
        vectors[r, support[starts[r]]] = 1.0
        for p in range(1, sizes[r]):
            vectors[r, support[starts[r] + p]] = values[at]
            at += 1
    upper = vectors @ vectors.T
    for r in range(len(sizes)):
        upper[r, r] /= 2
    solved = -vectors
    back_substitute(upper, solved)
    turn = solved.T @ vectors
    for i in range(len(support)):
        turn[i, i] += 1
    return turn


# Plain loops, where Numba's slicing and indexing by arrays would be slower to compile and to run.


@compiled
def paste(part: Floats, whole: Floats, top: int, left: int) -> None:
    for i in range(len(part)):
        line = whole[top + i, left:]
        for j in range(part.shape[1]):
            line[j] = part[i, j]


@compiled
def take_rows(a: Floats, rows: Ints) -> Floats:
    taken = np.empty((len(rows), a.shape[1]))
    for i, row in enumerate(rows):
        for j in range(a.shape[1]):
            taken[i, j] = a[row, j]
    return taken


@compiled
def row_products(a: Floats, b: Floats) -> Floats:
    """The diagonal of `a bᵀ`."""
    products = np.empty(len(a))
    for i in range(len(a)):
        product = 0.0
        for j in range(a.shape[1]):
            product += a[i, j] * b[i, j]
        products[i] = product
    return products
