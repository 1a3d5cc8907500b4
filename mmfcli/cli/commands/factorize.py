"""`mmf factorize`."""

from typing import Any

import click

from mmfcli.cli import options as shared
from mmfcli.cli.factor_report import notes_on, show_summary, summary
from mmfcli.cli.options import POSITIVE
from mmfcli.cli.session import Report, Session
from mmfcli.files.input_options import InputOptions
from mmfcli.options import KERNELS, METHODS, OBJECTIVES, SEARCHES, Options


@click.command()
@click.argument("matrix", metavar="INPUT", type=shared.FILE)
@shared.output_option("The factor file to write (HDF5).", required=True)
@click.option("-L", "--levels", type=POSITIVE, metavar="N", help="Get there in this many levels.")
@click.option("--core", type=POSITIVE, metavar="N", help="Stop at this many active rows.")
@click.option("--tol", type=float, metavar="E", help="Stop before the relative error passes E.")
@click.option("--budget", metavar="BYTES", help="The least error in a file of this size, such as 5MB.")
@click.option("--sizes", type=shared.Counts(), help="The rows active after each level.")
@shared.order_option
@click.option(
    "--method", type=click.Choice(METHODS), default="parallel", help="Many rotations a level (the default), or one."
)
@click.option(
    "--search", type=click.Choice(SEARCHES), default="greedy", help="How rotations are found.  [default: greedy]"
)
@click.option(
    "--objective", type=click.Choice(OBJECTIVES), default="error", help="Least error (the default), or true wavelets."
)
@shared.kind_option
@click.option("--refine", type=click.IntRange(min=0), default=0, metavar="SWEEPS", help="Then improve the rotations.")
@shared.seed_option
@shared.plot_option
@shared.input_options
@shared.session_options
def factorize(
    session: Session, matrix: str, output: str, plot: str | None, kind: str, taking: InputOptions, **choices: Any
) -> None:
    """Factorize a symmetric matrix as Qᵀ H Q.

    Q is a product of sparse rotations, and H is diagonal but for a small core. With no rule for
    stopping, the run heads for a core of ⌈√n⌉ rows, but never past a relative error of 0.25.

    \b
    Examples:
      mmf factorize graph.mtx -L 20 -o out.h5
      mmf factorize edges.txt.gz --as normalized-laplacian --core 500 -k 8 -o out.h5
      mmf factorize points.npy --as rbf --budget 5MB -o out.h5
    """
    options = Options(**choices)
    session.check_files([matrix], [], [output, plot])
    source = session.open(matrix)

    from mmfcli.engine.factorize import factorize_intake
    from mmfcli.factors.packing import DATASET_BYTES
    from mmfcli.files.factor_file import save, stored_nodes

    intake, contents = taking.symmetric(source)
    intake = intake.standing_for(kind)
    recorded = taking.given()
    reserved = len(repr(recorded).encode("unicode-escape"))
    reserved += 0 if contents.nodes is None else stored_nodes(contents.nodes).nbytes + DATASET_BYTES
    session.progress("Factorizing")
    factors = factorize_intake(intake, options, session.progress, reserved)
    factors.nodes, factors.options["input"] = contents.nodes, recorded
    if not plot:  # a large core needs the input's room to be written
        del intake
        contents.matrix = None
    session.writing(output)
    file_bytes = save(factors, output)
    report = summary(factors, file_bytes) | {"input": contents.about, "output": output}
    input_bytes = 8 * factors.n**2 if taking.derive in KERNELS else source.size
    report |= {"input_bytes": input_bytes, "notes": notes_on(factors, file_bytes, input_bytes)}
    report["worst_on_diagonal"] = factors.worst_on_diagonal and factors.worst_on_diagonal._asdict()
    if plot:
        from mmfcli.plots.figures import plot_factorization

        session.writing(plot)
        plot_factorization(plot, factors, intake)
    session.finish(report, _show)


def _show(report: Report) -> list[Any]:
    from mmfcli.cli.terminal import describe_input

    written = f"{report['output']} in {report['seconds']:.2g} s"
    return show_summary(report, {"Input": describe_input(report["input"])}, {"Wrote": written})
