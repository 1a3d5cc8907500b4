"""The one way out for matrices of every format."""

import gzip
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from math import prod
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.files import atomic
from mmfcli.formats.npy import write_npy, write_npz
from mmfcli.matrices.matrix import BLOCK
from mmfcli.matrices.validation import finite_result
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Matrix, as_array, strips

# About the bytes that one value takes in a text format.
TEXT_BYTES = 23


@dataclass
class RowBlocks:
    """A dense matrix or vector that is produced while it is written."""

    shape: tuple[int, ...]
    blocks: Iterable[Floats]
    symmetric: bool = False

    @classmethod
    def of(cls, matrix: Matrix) -> "RowBlocks":
        height = BLOCK // max(1, prod(matrix.shape[1:]))
        return cls(matrix.shape, (as_array(matrix[rows]) for rows in strips(matrix.shape[0], height)))


def write_matrix(
    name: str, kind: str, matrix: Matrix | RowBlocks, nodes: NDArray[Any] | None = None, advice: str = ""
) -> None:
    """Write in the format `kind`, with the rows' ids where the format has a place for them."""
    if isinstance(matrix, np.ndarray) or (sp.issparse(matrix) and kind not in ("mtx", "npz", "h5")):
        matrix = RowBlocks.of(matrix)
    if isinstance(matrix, RowBlocks):
        size = prod(matrix.shape) * (8 if kind in ("npy", "npz", "h5") else TEXT_BYTES)
        if size > (free := atomic.free_space(name)):
            shape = " × ".join(f"{length:,}" for length in matrix.shape)
            message = (
                f"a dense {shape} matrix takes {memory.in_words(size)}, and the disk has {memory.in_words(free)} free"
            )
            raise MMFError(f"{message}; {advice}" if advice else message)
        matrix = RowBlocks(matrix.shape, map(finite_result, matrix.blocks), matrix.symmetric)
    else:
        finite_result(matrix.data)
    with ExitStack() as stack:
        seeks = kind in ("h5", "npz")
        stream: Any = stack.enter_context(atomic.written(name, seekable=seeks))
        if name.lower().endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 3, stream, mtime=0))
            stream = stack.enter_context(atomic.spooled(stream)) if seeks else stream
        _write(stream, kind, matrix, nodes)


def _write(stream: IO[bytes], kind: str, matrix: sp.csr_array | RowBlocks, nodes: NDArray[Any] | None) -> None:
    dense = (matrix.shape, matrix.blocks) if isinstance(matrix, RowBlocks) else None
    if kind == "h5":
        from mmfcli.formats.hdf5 import write_hdf5

        write_hdf5(stream, dense or matrix, nodes)
    elif kind == "npz":
        arrays = (
            {} if dense else {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape", "format")}
        )
        ids = {} if nodes is None else {"nodes": np.array(nodes.tolist())}
        write_npz(stream, arrays | ids, dense)
    elif kind == "mtx":
        from mmfcli.formats.matrix_market import write_matrix_market

        if dense and not matrix.symmetric:  # the format goes column by column
            memory.require(24 * prod(matrix.shape), "writing a dense Matrix Market file", "write .npy or .h5 instead")
            dense = matrix.shape, RowBlocks.of(np.concatenate(list(matrix.blocks)).T).blocks
        comments = [] if nodes is None else (f"row {row} is node {node}" for row, node in enumerate(nodes.tolist(), 1))
        write_matrix_market(stream, dense or matrix, comments)
    elif kind == "npy":
        write_npy(stream, matrix.shape, matrix.blocks)
    else:
        from mmfcli.formats.delimited import write_table

        write_table(stream, matrix.blocks, nodes, "," if kind == "csv" else "\t")
