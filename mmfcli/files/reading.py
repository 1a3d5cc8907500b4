"""The one way in for matrices of every format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any, cast

from mmfcli.errors import MMFError, naming, option
from mmfcli.formats.read_options import FORMATS_OF, ReadOptions
from mmfcli.formats.selection import some_columns
from mmfcli.formats.source import Source, opened
from mmfcli.matrices.bipartite import bipartite
from mmfcli.matrices.conversion import loaded, symmetric
from mmfcli.matrices.graphs import graph_operator
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.kernels.scales import standardize, swamping_column
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.vectors import VectorsLike
from mmfcli.options import GRAPH_OPERATORS, KERNELS
from mmfcli.runtime.arrays import Ids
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
            derive: as `--as`: a graph's "laplacian", "normalized-laplacian" or "diffusion"; or of rows of points,
                a kind of `Kernel`, or "knn" for their `knn_graph`.
            bandwidth: of that kernel, as for `Kernel`.
            degree: of "polynomial"; by default 3.
            neighbors: of "knn". With a graph's operator, that is of the points' `knn_graph`.
            symmetrize: average the matrix with its transpose, or mirror a lone triangle.
            bipartite: take the two ends of edges, or the rows and the columns of a matrix, as two kinds of node.
            text: what plain text holds, "edges" or "table", if that is in doubt.
            header: whether the first row of a table names its columns, if that is in doubt.
            use: the columns to use, by name or by number from 1. For edges: the two ends, and perhaps a weight.
            ignore: the columns to leave out.
            id: the column that names the rows.
            standardize: give each column a mean of 0 and a standard deviation of 1.
            unweighted: ignore all of an edge list's columns but the ends.
            repeats: "sum", "mean" or "max" of the weights of an edge that is listed more than once.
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
    with naming(source.name):
        matrix = _derived(_stored(source, options), options)
    matrix.read_with = options.given()
    return matrix


def graph_or_points_in(source: Source, options: ReadOptions) -> Matrix:
    """As `matrix_in`. Unless the options say what to make of it, a table of points gives its `knn_graph`."""
    from mmfcli.matrices.kernels.neighbour_graphs import is_table_of_points

    as_points = replace(options, derive="knn")
    if options.derive or options.bipartite or options.symmetrize:
        return matrix_in(source, options)
    if options.neighbors:
        return matrix_in(source, as_points)
    with naming(source.name):
        if options.use and _is_text_of_points(source, options):  # named columns pass for ends, whatever they hold
            return matrix_in(source, as_points)
        try:
            stored = _stored(source, options)
        except MMFError:
            if not _is_text_of_points(source, options):
                raise
            stored = _stored(source, as_points)
            if not is_table_of_points(stored):
                raise
        matrix = _derived(stored, as_points) if is_table_of_points(stored) else stored
    matrix.read_with = options.given()
    return matrix


def _is_text_of_points(source: Source, options: ReadOptions) -> bool:
    if source.format != "text" or options.text:
        return False
    from mmfcli.files.text_files import holds_points

    return holds_points(source, options)


def vectors_in(source: Source, options: ReadOptions, nodes: Ids) -> Matrix:
    """A vector or columns, for a matrix with these nodes. One column of text is a vector."""
    with naming(source.name):
        if source.format != "text":
            return _stored(source, options)
        from mmfcli.files.text_files import vectors_in_text

        _require_applicable(source, options)
        return from_file(source, vectors_in_text(source, options, nodes))


def labels_in(source: Source, options: ReadOptions, nodes: Ids) -> tuple[VectorsLike, dict[str, Any]]:
    """The known labels of these nodes, and how they were taken."""
    if source.format != "text":
        labels = vectors_in(source, options, nodes)
        return labels, labels.about
    from mmfcli.files.text_files import labels_in_text

    with naming(source.name):
        values, about = labels_in_text(source, options, nodes)
    return cast(VectorsLike, values), {"file": source.name, "format": "table"} | about


def _stored(source: Source, options: ReadOptions) -> Matrix:
    """What the file holds, in the columns that the user means."""
    _require_applicable(source, options)
    matrix = from_file(source, _by_format(source, options))
    if options.dataset is not None and "dataset" not in matrix.about:
        raise MMFError(f"it holds a single matrix with no name, so {option('dataset')} does not apply")
    if (options.use or options.ignore) and "columns" not in matrix.about:
        matrix = some_columns(matrix, options)
    if options.standardize:
        matrix = standardize(matrix)
    if options.bipartite and "sides" not in matrix.about:
        if "edges" in matrix.about:
            raise MMFError(f"the file tells its nodes apart already, so {option('bipartite')} does not apply")
        matrix = bipartite(matrix)
    return matrix


def _require_applicable(source: Source, options: ReadOptions) -> None:
    options.check()
    for keyword in options.given().keys() & FORMATS_OF.keys():
        if source.format not in FORMATS_OF[keyword]:
            raise MMFError(f"{option(keyword)} does not apply to the format {source.format}")


def from_file(source: Source, matrix: Matrix) -> Matrix:
    matrix.about = {"file": source.name, "format": source.format} | matrix.about
    return matrix


def _derived(stored: Matrix, options: ReadOptions) -> Matrix:
    matrix: Matrix
    if options.takes_points:
        stored = loaded(stored)
        if not isinstance(options.bandwidth, list) and (place := swamping_column(stored)) is not None:
            label = stored.about["columns"][place] if "columns" in stored.about else place + 1
            stored.about = stored.about | {"swamped_by": label}
    if options.derive in KERNELS:
        degree = 3 if options.degree is None else options.degree
        matrix = kernel = Kernel(stored, options.derive, options.bandwidth, degree)
        matrix.about = stored.about | {"as": options.derive}
        if kernel.bandwidth:
            matrix.about["bandwidth"] = kernel.bandwidth
        return matrix
    if options.takes_points:
        from mmfcli.matrices.kernels.neighbour_graphs import knn_graph

        stored = knn_graph(stored, options.neighbors)
    if options.derive in GRAPH_OPERATORS:
        matrix = graph_operator(stored, options.derive, options.symmetrize)
        matrix.about = matrix.about | {"as": options.derive}
        return matrix
    if options.symmetrize:
        mended = symmetric(stored, symmetrize=True)
        return in_memory(mended.array).described_as(mended)
    return stored


def _by_format(source: Source, options: ReadOptions) -> Matrix:
    """Each reader is imported only when needed: h5py, Arrow, NetworkX and Numba are slow to load."""
    match source.format:
        case "npy":
            from mmfcli.formats.npy import read_npy

            return read_npy(source)
        case "npz":
            from mmfcli.formats.npy import read_npz

            return read_npz(source, options.dataset)
        case "hdf5":
            from mmfcli.formats.hdf5.matrices import read_hdf5

            return read_hdf5(source, options.dataset)
        case "mat":
            from mmfcli.formats.matlab import read_mat

            return read_mat(source, options.dataset)
        case "matrix-market":
            from mmfcli.formats.matrix_market import read_matrix_market

            return read_matrix_market(source)
        case "text":
            from mmfcli.files.text_files import matrix_in_text

            return matrix_in_text(source, options)
    from mmfcli.networks.graph_files import read_graph_file

    return read_graph_file(source, options)
