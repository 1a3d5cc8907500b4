"""The one way in for matrices of every format."""

from os import PathLike

import numpy as np

from mmfcli.errors import MMFError
from mmfcli.formats.contents import Contents
from mmfcli.formats.source import Source, opened
from mmfcli.matrices.matrix import LazyMatrix
from mmfcli.matrices.validation import real_matrix
from mmfcli.runtime.threads import workers


def read(
    path: str | PathLike[str], *, dataset: str | None = None, text: str | None = None, unweighted: bool = False
) -> Contents:
    """Read a file in any format that `mmf` takes. The result has `matrix`, `nodes` and `about`.

    The keywords are the command line's `--dataset`, `--text` and `--unweighted`.
    """
    with opened(path) as source, workers(None):
        contents = read_contents(source, dataset, text, unweighted)
        contents.matrix = contents.loaded()
        return contents


def read_contents(source: Source, dataset: str | None, text: str | None, unweighted: bool) -> Contents:
    """A dense matrix may be left in its file, and can then be read for as long as `source` is open."""
    with source.explaining():
        contents = _by_format(source, dataset, text, unweighted)
        if dataset is not None and "dataset" not in contents.about:
            raise MMFError("it holds a single matrix with no name, so --dataset does not apply")
        if unweighted and "edges" not in contents.about:
            raise MMFError("it is not an edge list, so --unweighted does not apply")
        matrix = contents.matrix
        if not isinstance(matrix, LazyMatrix):
            contents.matrix = real_matrix(matrix.reshape(-1, 1) if np.ndim(matrix) == 1 else matrix)
    contents.about = {"format": source.format} | contents.about
    return contents


def _by_format(source: Source, dataset: str | None, text: str | None, unweighted: bool) -> Contents:
    """Each reader is imported only when needed: h5py, SciPy's readers and Numba are slow to load."""
    match source.format:
        case "npy":
            from mmfcli.formats.npy import read_npy

            return read_npy(source)
        case "npz":
            from mmfcli.formats.npy import read_npz

            return read_npz(source, dataset)
        case "hdf5":
            from mmfcli.formats.hdf5 import read_hdf5

            return read_hdf5(source, dataset)
        case "mat":
            from mmfcli.formats.matlab import read_mat

            return read_mat(source, dataset)
        case "matrix-market":
            from mmfcli.formats.matrix_market import read_matrix_market

            return read_matrix_market(source)
    from mmfcli.formats.delimited import read_table
    from mmfcli.formats.edge_list import read_edges

    return read_table(source) if text == "table" else read_edges(source, unweighted, certain=text == "edges")
