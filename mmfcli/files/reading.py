"""The one way in for matrices of every format."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from mmfcli.errors import MMFError, naming, option
from mmfcli.files.read_options import ReadOptions
from mmfcli.formats.source import Source, opened
from mmfcli.matrices.conversion import loaded, symmetric
from mmfcli.matrices.graphs import graph_operator
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.kernel_matrix import Kernel
from mmfcli.matrices.matrix import Matrix
from mmfcli.options import GRAPH_OPERATORS, KERNELS
from mmfcli.runtime.threads import workers


def read(path: str | PathLike[str], *, threads: int | None = None, **options: Any) -> Matrix:
    """Read a file in any format that `mmf` takes.

    The result can be passed to any function. Its `matrix` is the NumPy or SciPy array, its `nodes` are the rows'
    ids if the file has any, and its `about` says how the file was taken.

    Args:
        path: the file, which may be compressed; "-" is standard input.
        threads: by default all cores.
        options: the command line's options for inputs:
            dataset: the matrix to read from a file that holds several.
            derive: as `--as`: a graph's "laplacian", "normalized-laplacian" or "diffusion", or the "linear",
                "rbf" or "polynomial" `Kernel` of rows of points.
            bandwidth: of "rbf"; by default the median distance.
            degree: of "polynomial"; by default 3.
            symmetrize: average the matrix with its transpose, or mirror a lone triangle.
            unweighted: ignore all of an edge list's columns but the ends.
            text: what plain text holds, "edges" or "table", if that is in doubt.
    """
    with open_matrix(path, threads=threads, **options) as matrix:
        return matrix if isinstance(matrix, Kernel) else loaded(matrix)


@contextmanager
def open_matrix(path: str | PathLike[str], *, threads: int | None = None, **options: Any) -> Iterator[Matrix]:
    """As `read`, in a `with` block, during which a dense NPY or HDF5 matrix stays in its file.

    Args:
        path: the file.
        threads: by default all cores.
        options: those of `read`.
    """
    with opened(path) as source:
        with workers(threads):
            matrix = matrix_in(source, ReadOptions(**options))
        yield matrix


def matrix_in(source: Source, options: ReadOptions) -> Matrix:
    """The matrix that the user means. It may need `source` to stay open."""
    options.check()
    with naming(source.name):
        stored = _by_format(source, options)
        if options.dataset is not None and "dataset" not in stored.about:
            raise MMFError(f"it holds a single matrix with no name, so {option('dataset')} does not apply")
        if options.unweighted and "edges" not in stored.about:
            raise MMFError(f"it is not an edge list, so {option('unweighted')} does not apply")
        stored.about = {"file": source.name, "format": source.format} | stored.about
        matrix = _derived(stored, options)
    matrix.read_with = options.given()
    return matrix


def _derived(stored: Matrix, options: ReadOptions) -> Matrix:
    matrix: Matrix
    if options.derive in KERNELS:
        degree = 3 if options.degree is None else options.degree
        matrix = kernel = Kernel(stored, options.derive, options.bandwidth, degree)
        matrix.about = stored.about | {"as": options.derive}
        if kernel.bandwidth:
            matrix.about["bandwidth"] = kernel.bandwidth
        return matrix
    if options.derive in GRAPH_OPERATORS:
        matrix = graph_operator(stored, options.derive, options.symmetrize)
        matrix.about = matrix.about | {"as": options.derive}
        return matrix
    if options.symmetrize:
        mended = symmetric(stored, symmetrize=True)
        return in_memory(mended.array).described_as(mended)
    return stored


def _by_format(source: Source, options: ReadOptions) -> Matrix:
    """Each reader is imported only when needed: h5py, SciPy's readers and Numba are slow to load."""
    match source.format:
        case "npy":
            from mmfcli.formats.npy import read_npy

            return read_npy(source)
        case "npz":
            from mmfcli.formats.npy import read_npz

            return read_npz(source, options.dataset)
        case "hdf5":
            from mmfcli.formats.hdf5 import read_hdf5

            return read_hdf5(source, options.dataset)
        case "mat":
            from mmfcli.formats.matlab import read_mat

            return read_mat(source, options.dataset)
        case "matrix-market":
            from mmfcli.formats.matrix_market import read_matrix_market

            return read_matrix_market(source)
    from mmfcli.formats.delimited import read_table
    from mmfcli.formats.edge_list import read_edges

    if options.text == "table" or (options.text is None and options.derive in KERNELS):
        return read_table(source)
    return read_edges(source, options.unweighted, certain=options.text == "edges")


def vectors_in(source: Source, dataset: str | None) -> Matrix:
    """A vector or columns. One column of text is a vector."""
    vectors = matrix_in(source, ReadOptions(dataset=dataset, text="table"))
    vectors.is_vector |= source.format == "text" and vectors.shape[1] == 1
    return vectors
