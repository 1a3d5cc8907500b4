"""The active rows of one node of the tree."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Flags, Floats, Index, Ints
from mmfcli.runtime.jit import compiled
from mmfcli.search.blocks import block_reflectors
from mmfcli.unformed.cloud import Cloud

# Rounding in a Gram matrix, as a share of its largest entry.
ROUNDING = 1e-15
# A skeleton has at most this many points for each row, and this many more. In many dimensions it would otherwise
# keep every point, and take cubic time. Benchmark: points.
POINTS_PER_ROW = 5
SPARE_POINTS = 32


@dataclass(frozen=True)
class Block:
    """Its rows have the entries `inner` among themselves, and `weights @ K(skeleton, y)` for a point y outside."""

    node: int
    rows: Ints  # of the matrix
    inner: Floats
    skeleton: Ints
    weights: Floats

    @classmethod
    def of_points(cls, cloud: Cloud, node: int) -> "Block":
        points = np.arange(cloud.tree.firsts[node], cloud.tree.lasts[node])
        return cls(
            node, cloud.tree.rows[points].astype(Index), cloud.entries(points, points), points, _identity(len(points))
        )

    @classmethod
    def of_halves(cls, cloud: Cloud, left: "Block", right: "Block") -> "Block":
        rows = np.concatenate([left.rows, right.rows])
        skeleton = np.concatenate([left.skeleton, right.skeleton])
        split, points = left.weights.shape
        inner = np.empty((len(rows), len(rows)))
        inner[:split, :split] = left.inner
        inner[split:, split:] = right.inner
        inner[:split, split:] = left.entries_with(cloud, right)
        inner[split:, :split] = inner[:split, split:].T
        weights = np.zeros((len(rows), len(skeleton)))
        weights[:split, :points] = left.weights
        weights[split:, points:] = right.weights
        return cls(left.node // 2, rows, inner, skeleton, weights)

    def entries_with(self, cloud: Cloud, other: "Block") -> Floats:
        if not len(self.skeleton) or not len(other.skeleton):
            return np.zeros((len(self.rows), len(other.rows)))
        return self.weights @ cloud.entries(self.skeleton, other.skeleton) @ other.weights.T


@lru_cache(maxsize=2)
def _identity(size: int) -> Floats:
    """One for all the first blocks of a size."""
    return np.eye(size)


class Survey(NamedTuple):
    """A block's directions, the faintest first."""

    block: Block
    outer_gram: Floats  # of the skeleton
    directions: Floats  # as rows
    squared_norms: Floats  # of the row that each direction makes
    costs: Floats  # of each as a wavelet of its own, which keeps its diagonal entry

    @classmethod
    def of(cls, cloud: Cloud, block: Block) -> "Survey":
        outer_gram = cloud.outer_gram(block.node, block.skeleton)
        gram = block.weights @ outer_gram @ block.weights.T + block.inner @ block.inner
        squared_norms, vectors = np.linalg.eigh(gram)
        diagonals = np.einsum("ij,ij->j", vectors, block.inner @ vectors)
        costs = 2 * np.maximum(squared_norms - diagonals**2, 0)
        return cls(block, outer_gram, np.ascontiguousarray(vectors.T), np.maximum(squared_norms, 0), costs)


class Retirement(NamedTuple):
    block: Block  # what stays
    rotations: Rotations
    retired: Ints
    diagonal: Floats  # of those rows
    skeleton_error: float = 0.0  # squared


def retire(survey: Survey, chosen: Flags, compact: bool, skeleton_price: float) -> Retirement:
    """Retire the chosen directions, and shrink the skeleton for a squared error of about `skeleton_price`."""
    block = survey.block
    directions = survey.directions[np.argsort(~chosen, kind="stable")]
    rotations, is_retired = _rotations_to(directions, int(np.count_nonzero(chosen)), compact)
    turn = _as_matrix(rotations)
    retired, kept = np.flatnonzero(is_retired), np.flatnonzero(~is_retired)
    rotated = turn @ block.inner
    diagonal = np.einsum("ij,ij->i", rotated[retired], turn[retired])
    inner = rotated[kept] @ turn[kept].T
    pivots, weights, missed = interpolate(survey.outer_gram, turn[kept] @ block.weights, skeleton_price)
    stays = Block(block.node, block.rows[kept], (inner + inner.T) / 2, block.skeleton[pivots], weights)
    return Retirement(stays, _on_rows(rotations, block), block.rows[retired], np.maximum(diagonal, 0), missed)


def aligned(survey: Survey) -> Retirement:
    """Make each direction a row, the faintest first, and retire none."""
    block = survey.block
    rotations, _ = _rotations_to(survey.directions.copy(), len(block.rows), compact=False)
    sequence = rotations.support  # of the rows that the directions go to
    turn = _as_matrix(rotations)[sequence]
    turned = replace(block, rows=block.rows[sequence], inner=turn @ block.inner @ turn.T, weights=turn @ block.weights)
    return Retirement(turned, _on_rows(rotations, block), block.rows[:0], np.empty(0))


def _rotations_to(directions: Floats, count: int, compact: bool) -> tuple[Rotations, Flags]:
    """On a block's own rows, and which of those the first `count` directions go to."""
    size = len(directions)
    places = np.arange(size, dtype=Index)
    starts, sizes, values, is_taken = block_reflectors(
        directions[None], places, np.array([0, size]), np.array([count]), compact
    )
    return Rotations(places, starts, sizes, values), is_taken[np.argsort(places)]


def _as_matrix(rotations: Rotations) -> Floats:
    turn = np.eye(len(rotations.support))
    rotations.apply(turn)
    return turn


def _on_rows(rotations: Rotations, block: Block) -> Rotations:
    return rotations.renamed(block.rows) if len(rotations) else Rotations.none()


def interpolate(gram: Floats, weights: Floats, allowance: float) -> tuple[Ints, Floats, float]:
    """Few of the rows Z with this Gram matrix, weights on them that nearly give `weights @ Z`, and the squared error.

    That is within the allowance, unless it would take too many rows.
    """
    pivots, factor = pivoted_cholesky(gram)
    coefficients = factor @ weights.T
    remainders = np.append(np.cumsum(np.square(coefficients).sum(axis=1)[::-1])[::-1], 0)
    count = min(int(np.count_nonzero(remainders > allowance)), POINTS_PER_ROW * len(weights) + SPARE_POINTS)
    pivots = pivots[:count]
    solved = coefficients[:count]
    back_substitute(np.ascontiguousarray(factor[:count, pivots]), solved)
    return pivots, solved.T, float(remainders[count])


@compiled
def pivoted_cholesky(gram: Floats) -> tuple[Ints, Floats]:
    """The pivots, and R with `gram ≈ Rᵀ R`, until what is left is rounding."""
    size = len(gram)
    left = np.empty(size)
    floor = 0.0
    for i in range(size):
        left[i] = gram[i, i]
        floor = max(floor, ROUNDING * left[i])
    pivots = np.empty(size, np.int64)
    factor = np.empty((size, size))
    for step in range(size):
        pivot = np.argmax(left)
        if left[pivot] <= floor:
            return pivots[:step], factor[:step]
        pivots[step] = pivot
        row = factor[step]
        for i in range(size):
            row[i] = gram[pivot, i]
        for earlier in range(step):
            share = factor[earlier, pivot]
            for i in range(size):
                row[i] -= share * factor[earlier, i]
        scale = left[pivot] ** -0.5
        for i in range(size):
            row[i] = row[i] * scale if left[i] > 0 else 0.0
            left[i] -= row[i] ** 2
        row[pivot] = 1 / scale
        left[pivot] = 0.0
    return pivots, factor


@compiled
def back_substitute(upper: Floats, x: Floats) -> None:
    """Overwrite x with `upper⁻¹ x`."""
    for i in range(len(x) - 1, -1, -1):
        for later in range(i + 1, len(x)):
            share = upper[i, later]
            for c in range(x.shape[1]):
                x[i, c] -= share * x[later, c]
        scale = 1 / upper[i, i]
        for c in range(x.shape[1]):
            x[i, c] *= scale
