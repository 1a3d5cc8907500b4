"""`mmf nystrom`."""

from typing import TYPE_CHECKING, Any

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.session import Report, Session
from mmfcli.errors import naming
from mmfcli.files.file_names import format_of
from mmfcli.formats.read_options import ReadOptions
from mmfcli.options import SAMPLINGS

if TYPE_CHECKING:
    from rich.console import RenderableType


@click.command()
@click.argument("file", metavar="INPUT", type=options.FILE)
@options.file_option("-o", "--output", help="The factor to write: .npy, .npz, .h5, .mtx, .tsv or .csv.", required=True)
@click.option(
    "-r", "--rank", type=options.POSITIVE, required=True, metavar="R", help="The number of columns to sample."
)
@click.option(
    "--sampling", type=click.Choice(SAMPLINGS), default="uniform", help="How columns are drawn.  [default: uniform]"
)
@options.seed_option
@options.format_option
@options.read_options
@options.session_options
def nystrom(
    session: Session, file: str, output: str, file_format: str | None, reading: ReadOptions, **choices: Any
) -> None:
    """Write a Nyström factor L, with A ≈ L Lᵀ.

    The matrix must be positive semidefinite. Only the sampled columns of a kernel are computed.
    `mmf compare-nystrom` tells which sampling serves, and whether MMF would be better.

    \b
    Examples:
      mmf nystrom points.csv --as rbf -r 100 --sampling pivoted -o factor.npy
    """
    file_format = file_format or format_of(output, "mtx")
    session.check_files([file], outputs.in_format(output, file_format))
    source = session.open(file)

    from mmfcli.files.reading import matrix_in

    matrix = matrix_in(source, reading)

    session.progress("Sampling")
    with naming(source.name):
        factor = mmfcli.nystrom(matrix, **choices)

    mmfcli.write(session.writing(output), factor.left, format=file_format, nodes=factor.nodes)
    report = {"n": matrix.n, "rank": factor.left.shape[1], "sampling": choices["sampling"]}
    session.finish(report | {"input": matrix.about, "output": output}, _show)


def _show(report: Report) -> list["RenderableType"]:
    from mmfcli.cli.common.terminal import describe_input, facts

    written = f"{report['output']} ({report['n']:,} × {report['rank']:,}, {report['sampling']} sampling)"
    return [facts({"Input": describe_input(report["input"]), "Wrote": written})]
