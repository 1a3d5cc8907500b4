"""Measuring how far a square matrix is from symmetric, and mending it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmfcli.errors import MMFError
from mmfcli.matrices.validation import precision_of
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Matrix
from mmfcli.runtime.threads import each

TILE = 256
# Below this, averaging would change the result less than the rotations' own rounding does.
HARMLESS = 1e-14


@dataclass(frozen=True)
class Asymmetry:
    """The largest |a_ij − a_ji|, relative to the largest entries of rows and columns i and j.

    A local scale keeps one huge entry from hiding a real difference elsewhere.
    """

    size: float
    row: int
    column: int
    one_triangle: bool

    def is_rounding(self, dtype: np.dtype[Any]) -> bool:
        return self.size <= (precision_of(dtype) ** 0.5 if dtype.kind == "f" else 0)


@dataclass(frozen=True)
class Mended:
    """How a matrix was made symmetric, "averaged" or "mirrored", and its `‖A − Aᵀ‖ / 2‖A‖` before."""

    how: str
    asymmetry: float


def skew_share(a: Matrix) -> float:
    """`‖A − Aᵀ‖ / 2‖A‖`, which is the relative change that averaging makes."""
    if not isinstance(a, np.ndarray):
        return float(np.linalg.norm((a - a.T).data) / 2 / np.linalg.norm(a.data))

    def squared_gaps(tile: tuple[slice, slice]) -> float:
        rows, columns = tile
        total = np.square(a[rows, columns] - a[columns, rows].T).sum()
        return total if rows == columns else 2 * total

    return float(np.sqrt(sum(each(squared_gaps, tiles(len(a))))) / 2 / np.linalg.norm(a))


def tiles(n: int) -> Iterator[tuple[slice, slice]]:
    """Squares that cover the upper triangle, small enough to transpose in cache."""
    return ((slice(i, i + TILE), slice(j, j + TILE)) for i in range(0, n, TILE) for j in range(i, n, TILE))


def asymmetry(a: Matrix) -> Asymmetry:
    if not isinstance(a, np.ndarray):
        gaps, entries, largest = sp.coo_array(a - a.T), sp.coo_array(a), np.zeros(a.shape[0])
        for index in entries.coords:
            np.maximum.at(largest, index, abs(entries.data))
        scale = np.sqrt(largest)
        if not gaps.nnz:
            return Asymmetry(0.0, 0, 0, False)
        relative = abs(gaps.data) / scale[gaps.row] / scale[gaps.col]
        at, sides = relative.argmax(), (entries.row - entries.col)[entries.data != 0]
        return Asymmetry(float(relative[at]), gaps.row[at], gaps.col[at], bool(sides.min() >= 0 or sides.max() <= 0))

    def compare(tile: tuple[slice, slice]) -> tuple[float, int, int, bool, bool]:
        rows, columns = tile
        upper, lower = a[rows, columns], a[columns, rows].T
        if rows == columns:
            upper, lower = np.triu(upper, 1), np.triu(lower, 1)
        relative = abs(upper - lower) / scale[rows, None] / scale[columns]
        i, j = np.unravel_index(relative.argmax(), relative.shape)
        return float(relative[i, j]), rows.start + i, columns.start + j, bool(upper.any()), bool(lower.any())

    scale = np.sqrt(np.max([a.max(axis=0), a.max(axis=1), -a.min(axis=0), -a.min(axis=1)], axis=0) + 1e-300)
    found = each(compare, tiles(len(a)))
    return Asymmetry(*max(found)[:3], any(tile[3] for tile in found) != any(tile[4] for tile in found))


def make_symmetric(a: Matrix, dtype: np.dtype[Any], symmetrize: bool, overwrite: bool) -> tuple[Matrix, Mended | None]:
    """Average away rounding. With `symmetrize` average any difference, or mirror a lone triangle."""
    found = asymmetry(a)
    mirror = found.one_triangle and not found.is_rounding(dtype)
    if not symmetrize and mirror:
        raise MMFError("the matrix is not symmetric: only one triangle is stored; --symmetrize mirrors it")
    if not symmetrize and not found.is_rounding(dtype):
        i, j = sorted((found.row + 1, found.column + 1))
        raise MMFError(
            f"the matrix is not symmetric: entries ({i}, {j}) and ({j}, {i}) differ by {found.size:.2g} of the "
            "largest in their rows; --symmetrize averages the matrix with its transpose"
        )
    if found.size <= HARMLESS and isinstance(a, np.ndarray):
        return a, None
    mended = Mended("mirrored" if mirror else "averaged", skew_share(a))
    if not isinstance(a, np.ndarray):
        a = sp.csr_array(a + a.T - sp.diags_array(a.diagonal()) if mirror else (a + a.T) / 2)
        a.sum_duplicates()
        return sp.csr_array((a.data, a.indices.astype(np.int32), a.indptr.astype(np.int32)), a.shape), mended
    if not overwrite:
        memory.require(a.nbytes, "symmetrizing the matrix")
    result, diagonal = a if overwrite else np.empty_like(a), a.diagonal().copy()
    for rows, columns in tiles(len(a)):
        result[rows, columns] = (a[rows, columns] + a[columns, rows].T) * (1 if mirror else 0.5)
    np.fill_diagonal(result, diagonal)
    return mirror_upper(result), mended


def mirror_upper(a: Floats) -> Floats:
    """Overwrite the lower triangle with the upper one."""
    for rows, columns in tiles(len(a)):
        upper = a[rows, columns]
        a[columns, rows] = np.triu(upper) + np.triu(upper, 1).T if rows == columns else upper.T
    return a
