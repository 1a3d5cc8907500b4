"""The one way out for matrices, vectors and tables of every format."""

import gzip
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from mmfcli.errors import MMFError, option
from mmfcli.files import atomic
from mmfcli.files.file_names import TEXT_FORMATS, format_of
from mmfcli.formats.datasets import matrix_or_column
from mmfcli.matrices.conversion import MatrixLike, as_ids, as_matrix
from mmfcli.matrices.in_memory import DenseMatrix, SparseMatrix
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import finite_result
from mmfcli.options import FORMATS, one_of
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ids
from mmfcli.runtime.progress import Progress, silent

# About the bytes that one value takes in a text format.
TEXT_BYTES = 23
GZIP_LEVEL = 3


def write(
    path: str | os.PathLike[str],
    a: MatrixLike,
    *,
    format: str | None = None,
    nodes: Ids | None = None,
    columns: Ids | None = None,
    progress: Progress | None = None,
) -> None:
    """Write a matrix or a vector, completely or not at all, with its ids where the format has a place for them.

    Args:
        path: the file; with ".gz" at its end it is compressed, and "-" is standard output.
        a: a vector, or a matrix in any form that `as_matrix` takes.
        format: "mtx", "npz", "npy", "h5", "tsv" or "csv". By default the name tells; failing that, a matrix is
            written as "mtx" and a vector as "tsv".
        nodes: the rows' ids, in place of the matrix's own.
        columns: likewise for the columns.
        progress: called with what is being done and the share of it that is finished.
    """
    name = os.fspath(path)
    matrix = matrix_or_column(a) if isinstance(a, np.ndarray) else as_matrix(a)
    matrix = matrix.afresh()
    if nodes is not None:
        matrix.nodes = _checked_ids(nodes, matrix.n, "rows")
    if columns is not None:
        matrix.column_ids = _checked_ids(columns, matrix.shape[1], "columns")
    kind = format or format_of(name, "tsv" if matrix.is_vector else "mtx")
    one_of("format", kind, FORMATS)
    stays_sparse = matrix.is_sparse and kind in ("mtx", "npz", "h5")
    if not stays_sparse:
        _require_space(name, kind, matrix)
    seeks = kind in ("h5", "npz")
    with ExitStack() as stack:
        stream: Any = stack.enter_context(atomic.written(name, seekable=seeks))
        if name.lower().endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", GZIP_LEVEL, stream, mtime=0))
            if seeks:
                stream = stack.enter_context(atomic.spooled(stream))
        if isinstance(matrix, SparseMatrix) and stays_sparse:
            _write_sparse(stream, kind, matrix)
        else:
            _write_dense(stream, kind, matrix, progress or silent)


def _checked_ids(ids: Ids, count: int, of: str) -> Ids:
    if len(ids) != count:
        raise MMFError(f"there are {len(ids):,} ids for {count:,} {of}")
    return as_ids(ids.tolist() if isinstance(ids, np.ndarray) else ids)


def _require_space(name: str, kind: str, matrix: Matrix) -> None:
    rows, columns = matrix.shape
    size = rows * columns * (TEXT_BYTES if kind in TEXT_FORMATS else 8)
    free = atomic.free_space(name)
    if size <= free:
        return
    message = (
        f"a dense {rows:,} × {columns:,} matrix takes {memory.in_words(size)}, "
        f"and the disk has {memory.in_words(free)} free"
    )
    if matrix.is_sparse:
        message += f"; {option('format', 'npz')} keeps it sparse"
    elif matrix.smaller_ways:
        message += f"; {matrix.smaller_ways}"
    raise MMFError(message)


def _write_sparse(stream: IO[bytes], kind: str, matrix: SparseMatrix) -> None:
    finite_result(matrix.array.data)
    if kind == "h5":
        from mmfcli.formats.hdf5.matrices import write_sparse_hdf5

        write_sparse_hdf5(stream, matrix.array, _stored_ids(matrix))
    elif kind == "npz":
        from mmfcli.formats.npy import write_sparse_npz

        write_sparse_npz(stream, matrix.array, _ids_for_npz(matrix))
    else:
        from mmfcli.formats.matrix_market import write_coordinates

        write_coordinates(stream, matrix.array, matrix.nodes)


def _write_dense(stream: IO[bytes], kind: str, matrix: Matrix, progress: Progress) -> None:
    shape = matrix.shape[:1] if matrix.is_vector else matrix.shape
    if kind == "h5":
        from mmfcli.formats.hdf5.matrices import write_dense_hdf5

        write_dense_hdf5(stream, shape, _strips(matrix, progress), _stored_ids(matrix))
    elif kind == "npz":
        from mmfcli.formats.npy import write_dense_npz

        write_dense_npz(stream, shape, _strips(matrix, progress), _ids_for_npz(matrix))
    elif kind == "npy":
        from mmfcli.formats.npy import write_npy

        write_npy(stream, shape, _strips(matrix, progress))
    elif kind == "mtx":  # which goes column by column
        from mmfcli.formats.matrix_market import write_array

        transposed = matrix if matrix.is_symmetric else DenseMatrix(matrix.toarray().T)
        write_array(stream, matrix.shape, _strips(transposed, progress), matrix.nodes)
    else:
        from mmfcli.formats.table_writer import write_table

        separator = "," if kind == "csv" else "\t"
        write_table(stream, matrix.shape[1], _strips(matrix, progress), matrix.nodes, matrix.column_ids, separator)


def _strips(matrix: Matrix, progress: Progress) -> Iterator[Floats]:
    for rows, block in matrix.strips():
        yield finite_result(block[:, 0] if matrix.is_vector else block)
        progress("Writing", rows.stop / matrix.n)


def _stored_ids(matrix: Matrix) -> dict[str, Ids]:
    """The columns' only if they are not the rows'."""
    ids = {} if matrix.nodes is None else {"nodes": matrix.nodes}
    if matrix.column_ids is not None and (not ids or not np.array_equal(matrix.column_ids, ids["nodes"])):
        ids["columns"] = matrix.column_ids
    return ids


def _ids_for_npz(matrix: Matrix) -> dict[str, Ids]:
    """With text as text, since objects would be pickled."""
    return {
        name: np.array([str(each) for each in ids.tolist()]) if ids.dtype == object else ids
        for name, ids in _stored_ids(matrix).items()
    }


def write_by_node(name: str, nodes: Ids | None, columns: Mapping[str, NDArray[Any]], heading: str = "node") -> None:
    """A table with a header, and any ids in the first column under `heading`; tab-separated unless it is a .csv."""
    from mmfcli.formats.table_writer import as_cells, write_rows

    headings = list(columns)
    cells = [finite_result(column).tolist() for column in columns.values()]
    if nodes is not None:
        headings.insert(0, as_cells(np.array([heading], object))[0])
        cells.insert(0, as_cells(nodes))
    with atomic.written(name, seekable=False) as stream:
        write_rows(stream, chain([headings], zip(*cells, strict=True)), "," if name.lower().endswith(".csv") else "\t")


def write_ids(name: str, nodes: Ids) -> None:
    """One a line."""
    from mmfcli.formats.table_writer import as_cells, write_rows

    with atomic.written(name, seekable=False) as stream:
        write_rows(stream, zip(as_cells(nodes), strict=True))


def write_text(name: str, text: str) -> None:
    with atomic.written(name, seekable=False) as stream:
        stream.write(text.encode())
