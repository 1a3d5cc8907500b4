"""`mmf factorize`."""

from typing import TYPE_CHECKING, Any

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.factor_report import notes_on, show_summary, summary
from mmfcli.cli.common.session import Report, Session
from mmfcli.formats.read_options import ReadOptions
from mmfcli.options import KERNELS, METHODS, OBJECTIVES, SEARCHES, Options, budget_in_bytes

if TYPE_CHECKING:
    from rich.console import RenderableType


@click.command()
@click.argument("file", metavar="INPUT", type=options.FILE)
@options.file_option("-o", "--output", help="The factor file to write (HDF5).", required=True)
@options.count_option("-L", "--levels", help="Spread the rotations over this many levels.")
@options.count_option("--core", help="Stop when this many rows are left in the core.")
@click.option(
    "--tol", type=float, metavar="E", help="Stay within this relative error; alone, in the smallest file found."
)
@click.option("--budget", metavar="BYTES", help="Find the least error in a file of this size, such as 5MB.")
@click.option("--sizes", type=options.Counts(), help="The number of rows left after each level.")
@options.order_option
@click.option(
    "--method", type=click.Choice(METHODS), default="parallel", help="Many rotations a level (the default), or one."
)
@click.option(
    "--search", type=click.Choice(SEARCHES), default="greedy", help="How rotations are found.  [default: greedy]"
)
@click.option(
    "--objective",
    type=click.Choice(OBJECTIVES),
    default="error",
    help="Aim for the least error (the default), or for a wavelet basis and a hierarchy on the matrix's graph.",
)
@options.kind_option
@click.option(
    "--refine",
    type=click.IntRange(min=0),
    default=0,
    metavar="SWEEPS",
    help="Afterwards, improve the rotations' angles.",
)
@click.option("--sparse-core", is_flag=True, help="With --tol or --budget, drop the core's small entries too.")
@options.seed_option
@options.plot_option
@options.read_options
@options.session_options
def factorize(
    session: Session, file: str, output: str, plot: str | None, kind: str, reading: ReadOptions, **choices: Any
) -> None:
    """Factorize a symmetric matrix as Qᵀ H Q.

    Q is a product of sparse rotations, and H is diagonal but for a small dense block, the core. Each level of
    rotations takes some rows out of the core. With no rule for stopping, the run heads for a core of ⌈√n⌉ rows,
    but never past a relative error of 0.25. A kernel of many points is never formed, and its error is an
    estimate.

    \b
    Examples:
      mmf factorize graph.mtx -L 20 -o out.h5
      mmf factorize edges.txt.gz --as normalized-laplacian --core 500 -k 8 -o out.h5
      mmf factorize points.npy --as rbf --budget 5MB -o out.h5
    """
    choices["budget"] = budget_in_bytes(choices["budget"])
    Options(**choices)  # refuses contradictions before any reading
    session.check_files([file], outputs.binary(output), outputs.binary(plot))
    source = session.open(file)
    matrix = session.symmetric(source, reading)

    factors = mmfcli.factorize(matrix, kind=kind, progress=session.progress, **choices)

    about = matrix.about
    if plot:
        mmfcli.plot(factors, matrix, path=session.writing(plot))
    del matrix  # a large core needs the input's memory to be written
    file_bytes = factors.save(session.writing(output))
    input_bytes = 8 * factors.n**2 if reading.derive in KERNELS else source.size
    worst = factors.worst_on_diagonal
    report = summary(factors, file_bytes) | {
        "worst_on_diagonal": worst._asdict() if worst else None,
        "input_bytes": input_bytes,
        "notes": notes_on(factors, file_bytes, input_bytes),
        "input": about,
        "output": output,
    }
    session.finish(report, _show)


def _show(report: Report) -> list["RenderableType"]:
    from mmfcli.cli.common.terminal import describe_input

    written = f"{report['output']} in {report['seconds']:.2g} s"
    return show_summary(report, {"Input": describe_input(report["input"])}, {"Wrote": written})
