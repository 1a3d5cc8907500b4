"""`mmf solve`."""

from typing import TYPE_CHECKING, Any

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.session import Report, Session, fields
from mmfcli.errors import MMFError, naming
from mmfcli.files.file_names import format_of
from mmfcli.formats.read_options import ReadOptions
from mmfcli.options import MAX_ITERATIONS

if TYPE_CHECKING:
    from rich.console import RenderableType


METHODS = {
    "cg": "conjugate gradients",
    "minres": "MINRES, since the matrix is indefinite",
    "gmres": "GMRES, since the matrix is not symmetric",
    "direct": "LU factors, since the matrix is dense",
}


@click.command()
@click.argument("file", metavar="INPUT", type=options.FILE)
@click.argument("rhs", type=options.FILE)
@options.file_option(
    "-o", "--output", help="The solution: .npy, .npz, .h5, .mtx, .csv or plain columns.", required=True
)
@click.option("--shift", type=float, default=0.0, metavar="S", help="Add this to the diagonal.")
@options.file_option(
    "--near-null", help="Columns that the matrix nearly annihilates, such as a body's rigid motions. They save time."
)
@click.option(
    "--tol",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=1e-8,
    metavar="E",
    help="The relative residual to reach.  [default: 1e-8]",
)
@options.count_option(
    "--max-iterations", default=MAX_ITERATIONS, help=f"Give up after this many.  [default: {MAX_ITERATIONS}]"
)
@click.option("--triangular", is_flag=True, help="The matrix is triangular, and not half of a symmetric one.")
@options.format_option
@options.read_options
@options.vector_options("rhs-", "the right-hand side")
@options.vector_options("near-null-", "the near-null vectors", "of_near_null")
@options.session_options
def solve(
    session: Session,
    file: str,
    rhs: str,
    output: str,
    near_null: str | None,
    file_format: str | None,
    reading: ReadOptions,
    of_vectors: ReadOptions,
    of_near_null: ReadOptions,
    **choices: Any,
) -> None:
    """Solve A x = b with the original matrix, by a preconditioned Krylov method.

    Definite systems and graph Laplacians use conjugate gradients, indefinite ones MINRES, and those
    that are not symmetric GMRES. A dense matrix is factored. A radial kernel of points is not formed;
    with --shift, that is kernel ridge regression. If neither the tolerance nor the limit of rounding is
    reached, nothing is written and the exit status is 1.

    \b
    Examples:
      mmf solve stiffness.mtx load.txt --near-null rigid-motions.txt -o displacement.txt
      mmf solve edges.txt currents.npy --as laplacian --tol 1e-10 -o voltages.npy
      mmf solve points.csv y.csv --as matern32 --bandwidth 0.5 --shift 0.01 -o weights.csv
    """
    file_format = file_format or format_of(output, "tsv")
    session.check_files([file, rhs, near_null], outputs.in_format(output, file_format))
    source = session.open(file)

    from mmfcli.files.reading import matrix_in
    from mmfcli.matrices.conversion import square
    from mmfcli.matrices.kernels.kernel import Kernel
    from mmfcli.matrices.vectors import column_ids_of, ids_or_numbers, real_vectors

    with naming(source.name):
        matrix = matrix_in(source, reading)
        if not isinstance(matrix, Kernel):
            matrix = square(matrix)
    nodes = ids_or_numbers(matrix.nodes, matrix.n)
    given = session.vectors(rhs, of_vectors, nodes, "rhs-")
    with naming(given.about["file"]):
        b = real_vectors(given, matrix.n, matrix.nodes)
    modes = None if near_null is None else session.vectors(near_null, of_near_null, nodes, "near-null-")

    solution = mmfcli.solve(matrix, b, near_null=modes, progress=session.progress, **choices)

    if solution.converged:
        columns = column_ids_of(given, b)
        mmfcli.write(session.writing(output), solution.x, format=file_format, nodes=solution.nodes, columns=columns)
    report = fields(solution, "converged", "residual", "limited_by_rounding", "iterations", "method", "preconditioner")
    report |= {
        "n": matrix.n,
        "shift": choices["shift"],
        "tol": choices["tol"],
        "input": matrix.about,
        "rhs": given.about,
        "near_null": None if modes is None else modes.about,
    }
    session.finish(report | {"output": output if solution.converged else None}, _show)
    if not solution.converged:
        ran_out = solution.iterations >= choices["max_iterations"]
        advice = "raise --max-iterations or --tol" if ran_out else "the system may be singular"
        if isinstance(matrix, Kernel):
            advice += "; a kernel usually needs a --shift, or a larger one"
        elif not matrix.diagonal().any():
            advice += "; for a graph's Laplacian, use --as laplacian"
        raise MMFError(
            f"did not converge: the residual is {solution.residual:.3g} "
            f"after {solution.iterations:,} iterations; {advice}"
        )


def _show(report: Report) -> list["RenderableType"]:
    from mmfcli.cli.common.terminal import describe_input, facts

    lines = {
        "Input": describe_input(report["input"]),
        "Right-hand side": describe_input(report["rhs"]),
        "Near-null vectors": report["near_null"] and describe_input(report["near_null"]),
        "Shift": report["shift"] or None,
        "Method": METHODS[report["method"]],
        "Preconditioner": None if report["method"] == "direct" else report["preconditioner"],
        "Iterations": report["iterations"],
        "True residual": report["residual"],
        "Above --tol": "rounding allows no smaller residual" if report["limited_by_rounding"] else None,
        "Wrote": report["output"],
    }
    return [facts(lines)]
