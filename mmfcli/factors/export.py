"""A factorization's parts as matrices."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp

from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.matrix import BLOCK
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ints, Matrix, strips


def part_of(
    factors: Factorization, part: str, rows: Ints | None, drop: float | None, progress: Callable[[float], None]
) -> Matrix | tuple[tuple[int, int], Iterator[Floats]]:
    """The part, without entries of size `drop` or less. A dense approximation is a shape and row blocks."""
    if part != "approximation":
        matrix = factors.basis() if part == "basis" else factors.h if part == "h" else factors.core
        matrix = matrix if rows is None else matrix[rows]
        return matrix if drop is None else _above(matrix, drop)
    rows = np.arange(factors.n) if rows is None else rows
    height = max(8, BLOCK // factors.n)

    def blocks() -> Iterator[Floats]:
        for strip in strips(len(rows), height):
            yield factors.rows(rows[strip])
            progress(strip.stop / len(rows))

    if drop is None:
        return (len(rows), factors.n), blocks()
    sample = rows[:: max(1, len(rows) // height)]
    expected = _above(factors.rows(sample), drop).nnz * len(rows) / len(sample)
    memory.require(30 * expected, f"keeping about {expected:.2g} entries", "raise --drop, or pick rows with --rows")
    return sp.vstack([_above(block, drop) for block in blocks()], format="csr")


def _above(matrix: Matrix, size: float) -> sp.csr_array:
    if isinstance(matrix, np.ndarray):
        return sp.csr_array(np.where(abs(matrix) > size, matrix, 0))
    return sp.csr_array(matrix.multiply(abs(matrix) > size))
