"""Measuring how far a square matrix is from symmetric, and mending it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError, option
from mmfcli.matrices.validation import real_array
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import TINY, Array, Floats
from mmfcli.runtime.threads import each

TILE = 256
# Below this, averaging would change the result less than the rotations' own rounding does.
HARMLESS = 1e-14


@dataclass(frozen=True)
class Gap:
    """The largest |a_ij − a_ji|, relative to the largest entries of rows and columns i and j.

    A local scale keeps one huge entry from hiding a real difference elsewhere.
    """

    size: float = 0.0
    row: int = 0
    column: int = 0
    one_triangle: bool = False  # whether only one holds any entries

    def is_rounding(self, precision: float) -> bool:
        """Whether the entries agree in half of their digits."""
        return self.size <= precision**0.5


class Change(NamedTuple):
    """How a matrix was made symmetric, "averaged" or "mirrored", and its `‖A − Aᵀ‖ / 2‖A‖` before."""

    how: str
    asymmetry: float


def tiles(n: int) -> Iterator[tuple[slice, slice]]:
    """Squares that cover the upper triangle, small enough to transpose in cache."""
    return ((slice(i, i + TILE), slice(j, j + TILE)) for i in range(0, n, TILE) for j in range(i, n, TILE))


def widest_gap(a: Array) -> Gap:
    return _dense_gap(a) if isinstance(a, np.ndarray) else _sparse_gap(a)


def _sparse_gap(a: sp.csr_array) -> Gap:
    gaps = (a - a.T).tocoo()
    if not gaps.nnz:
        return Gap()
    entries = a.tocoo()
    largest = np.zeros(a.shape[0])
    for index in entries.coords:
        np.maximum.at(largest, index, abs(entries.data))
    scale = np.sqrt(largest)
    relative = abs(gaps.data) / scale[gaps.row] / scale[gaps.col]
    at = relative.argmax()
    sides = (entries.row - entries.col)[entries.data != 0]
    return Gap(float(relative[at]), gaps.row[at], gaps.col[at], bool(sides.min() >= 0 or sides.max() <= 0))


def _dense_gap(a: Floats) -> Gap:
    scale = np.sqrt(np.max([a.max(axis=0), a.max(axis=1), -a.min(axis=0), -a.min(axis=1)], axis=0) + TINY)

    def compare(tile: tuple[slice, slice]) -> tuple[tuple[float, int, int], bool, bool]:
        """The tile's widest gap and its place, and whether the tile and its mirror image hold any entries."""
        rows, columns = tile
        upper, lower = a[rows, columns], a[columns, rows].T
        if rows == columns:
            upper, lower = np.triu(upper, 1), np.triu(lower, 1)
        relative = abs(upper - lower) / scale[rows, None] / scale[columns]
        i, j = np.unravel_index(relative.argmax(), relative.shape)
        return (float(relative[i, j]), rows.start + i, columns.start + j), bool(upper.any()), bool(lower.any())

    gaps, uppers, lowers = zip(*each(compare, tiles(len(a))), strict=True)
    size, row, column = max(gaps)
    return Gap(size, row, column, any(uppers) != any(lowers))


def asymmetry(a: Array) -> float:
    """`‖A − Aᵀ‖ / 2‖A‖`, which is the relative change that averaging makes."""
    if not isinstance(a, np.ndarray):
        return float(np.linalg.norm((a - a.T).data) / 2 / np.linalg.norm(a.data))

    def squared_gaps(tile: tuple[slice, slice]) -> float:
        rows, columns = tile
        total = np.square(a[rows, columns] - a[columns, rows].T).sum()
        return total if rows == columns else 2 * total

    return float(np.sqrt(sum(each(squared_gaps, tiles(len(a))))) / 2 / np.linalg.norm(a))


def make_symmetric(a: Array, precision: float, symmetrize: bool, overwrite: bool) -> tuple[Array, Change | None]:
    """Average away rounding. With `symmetrize` average any difference, or mirror a lone triangle."""
    gap = widest_gap(a)
    mirror = gap.one_triangle and not gap.is_rounding(precision)
    if not symmetrize and not gap.is_rounding(precision):
        raise MMFError(f"the matrix is not symmetric: {_in_words(gap)}")
    if gap.size <= HARMLESS and isinstance(a, np.ndarray):
        return a, None
    change = Change("mirrored" if mirror else "averaged", asymmetry(a))
    if not isinstance(a, np.ndarray):
        return real_array(a + a.T - sp.diags_array(a.diagonal()) if mirror else (a + a.T) / 2), change
    if not overwrite:
        memory.require(a.nbytes, "symmetrizing the matrix")
    diagonal = a.diagonal().copy()
    result = a if overwrite else np.empty_like(a)
    for rows, columns in tiles(len(a)):
        result[rows, columns] = (a[rows, columns] + a[columns, rows].T) * (1 if mirror else 0.5)
    np.fill_diagonal(result, diagonal)
    return mirror_upper(result), change


def _in_words(gap: Gap) -> str:
    remedy = option("symmetrize", True)
    if gap.one_triangle:
        return f"only one triangle is stored; {remedy} mirrors it"
    i, j = sorted((gap.row + 1, gap.column + 1))
    return (
        f"entries ({i}, {j}) and ({j}, {i}) differ by {gap.size:.2g} of the largest in their rows; "
        f"{remedy} averages the matrix with its transpose"
    )


def mirror_upper(a: Floats) -> Floats:
    """Overwrite the lower triangle with the upper one."""
    for rows, columns in tiles(len(a)):
        upper = a[rows, columns]
        a[columns, rows] = np.triu(upper) + np.triu(upper, 1).T if rows == columns else upper.T
    return a
