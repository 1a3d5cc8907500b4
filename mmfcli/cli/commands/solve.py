"""`mmf solve`."""

from typing import Any

import click

from mmfcli.cli import options as shared
from mmfcli.cli.session import Report, Session
from mmfcli.errors import MMFError
from mmfcli.files.input_options import InputOptions
from mmfcli.files.vectors import read_vectors, write_vectors

METHODS = {
    "cg": "conjugate gradients",
    "minres": "MINRES, since the matrix is indefinite",
    "gmres": "GMRES, since the matrix is not symmetric",
}


@click.command()
@click.argument("matrix", metavar="INPUT", type=shared.FILE)
@click.argument("rhs", type=shared.FILE)
@shared.output_option("The solution: .npy, .npz, .h5, .mtx, .csv or plain columns.", required=True)
@click.option(
    "--tol",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=1e-8,
    metavar="E",
    help="The relative residual to reach.  [default: 1e-8]",
)
@click.option(
    "--max-iterations",
    type=shared.POSITIVE,
    default=5000,
    metavar="N",
    help="Give up after this many.  [default: 5000]",
)
@click.option("--triangular", is_flag=True, help="The matrix is triangular, and not half of a symmetric one.")
@click.option("--rhs-dataset", metavar="NAME", help="The right-hand side, in a file that holds several arrays.")
@shared.format_option
@shared.input_options
@shared.session_options
def solve(
    session: Session, matrix: str, rhs: str, output: str, tol: float, max_iterations: int, rhs_dataset: str | None,
    triangular: bool, kind: str | None, taking: InputOptions,
) -> None:  # fmt: skip
    """Solve A x = b with the original matrix, preconditioned by multigrid.

    Definite systems and graph Laplacians use conjugate gradients, indefinite ones MINRES, and those
    that are not symmetric GMRES. If neither the tolerance nor the limit of rounding is reached, nothing
    is written and the exit status is 1.

    \b
    Examples:
      mmf solve stiffness.mtx load.txt -o displacement.txt
      mmf solve edges.txt currents.npy --as laplacian --tol 1e-10 -o voltages.npy
    """
    kind = shared.output_format(output, kind, "tsv")
    session.check_files([matrix, rhs], *shared.by_kind(output, kind))

    from mmfcli.solvers.systems import solve as solve_system

    intake, contents = taking.square(session.open(matrix))
    b = read_vectors(session, rhs, rhs_dataset, intake.n, contents.nodes, "--rhs-dataset")
    session.progress("Building the preconditioner")
    solution = solve_system(
        intake, b, tol=tol, max_iterations=max_iterations, triangular=triangular, progress=session.progress
    )
    if solution.converged:
        write_vectors(session, output, kind, solution.x, contents.nodes)
    report = {
        name: getattr(solution, name)
        for name in ("converged", "residual", "iterations", "method", "preconditioner", "limited_by_rounding")
    }
    report |= {"n": intake.n, "tol": tol, "input": contents.about, "output": output if solution.converged else None}
    session.finish(report, _show)
    if not solution.converged:
        ran_out = solution.iterations >= max_iterations
        advice = "raise --max-iterations or --tol" if ran_out else "the system may be singular"
        advice += "; for a graph's Laplacian, use --as laplacian" * (not intake.matrix.diagonal().any())
        raise MMFError(
            f"did not converge: the residual is {solution.residual:.3g} "
            f"after {solution.iterations:,} iterations; {advice}"
        )


def _show(report: Report) -> list[Any]:
    from mmfcli.cli.terminal import describe_input, facts

    lines = {
        "Input": describe_input(report["input"]),
        "Method": METHODS[report["method"]],
        "Preconditioner": report["preconditioner"],
        "Iterations": report["iterations"],
        "True residual": report["residual"],
        "Above --tol": "rounding allows no smaller residual" if report["limited_by_rounding"] else None,
        "Wrote": report["output"],
    }
    return [facts(lines)]
