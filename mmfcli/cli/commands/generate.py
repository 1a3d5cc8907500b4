"""`mmf generate`."""

from typing import TYPE_CHECKING, Any

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.session import Report, Session
from mmfcli.errors import OptionError, spelled_as_flags
from mmfcli.files.file_names import format_of
from mmfcli.options import FAMILIES

if TYPE_CHECKING:
    from rich.console import RenderableType


@click.command()
@click.argument("family", metavar="KIND", type=click.Choice(FAMILIES))
@options.file_option("-o", "--output", help="The matrix to write: .mtx, .npz, .npy, .h5, .tsv or .csv.", required=True)
@options.count_option("-n", "--rows", "n", help="The number of rows.")
@options.file_option("--labels", help="hierarchical, points: write the planted labels.")
@options.count_option("--depth", help="hierarchical: levels of communities.  [default: 3]")
@options.count_option("--branching", help="hierarchical: parts of each community.  [default: 2]")
@click.option(
    "--mixing", type=float, metavar="P", help="hierarchical: the chance that an edge leaves its group.  [default: 0.2]"
)
@options.count_option("--degree", metavar="D", help="hierarchical, hubs: about the mean degree.  [default: 16, 10]")
@options.count_option("--core", help="factorizable: rows in the core.  [default: 8]")
@options.count_option("-k", "--order", metavar="K", help="factorizable: rows in one rotation.  [default: 2]")
@options.count_option("--columns", metavar="M", help="low-rank: make it n × M, not symmetric.")
@options.count_option("-r", "--rank", metavar="R", help="low-rank: the rank.  [default: 50]")
@click.option("--coherence", type=float, metavar="G", help="low-rank: γ, from r / n (the default) to 1.")
@click.option("--noise", type=float, metavar="E", help="low-rank: further singular values over the r-th.  [default: 0]")
@click.option(
    "--dimensions", type=click.IntRange(1, 10_000), metavar="D", help="points, grid: of the space.  [default: 3, 2]"
)
@options.count_option("--clusters", metavar="K", help="points: the number of clouds.  [default: 5]")
@options.seed_option
@options.format_option
@options.session_options
def generate(
    session: Session, family: str, output: str, labels: str | None, file_format: str | None, seed: int, **choices: Any
) -> None:
    """Make a matrix with known structure.

    \b
    KIND is one of:
      kronecker     a Kronecker product of 2 × 2 matrices
      hierarchical  a graph with nested communities
      factorizable  a matrix built from random rotations, which has an exact MMF
      low-rank      a matrix of chosen rank, coherence and noise
      points        Gaussian clouds, for --as rbf
      grid          the Poisson matrix of a grid
      hubs          a graph with power-law degrees

    \b
    Examples:
      mmf generate hierarchical -n 4096 --depth 4 -o graph.mtx --labels truth.tsv
      mmf generate low-rank -r 50 --coherence 0.9 --noise 0.1 -o x.npy
    """
    file_format = file_format or format_of(output, "mtx")
    session.check_files([], outputs.in_format(output, file_format), outputs.table(labels))

    from mmfcli.files.writing import write_by_node
    from mmfcli.matrices.vectors import ids_or_numbers

    session.progress("Generating")
    given = {name: value for name, value in choices.items() if value is not None}
    with spelled_as_flags({"columns": "--columns"}):
        matrix, planted = mmfcli.gallery.generate(family, seed=seed, **given)

    if labels:
        if planted is None:
            raise OptionError(f"--labels does not apply to {family}")
        write_by_node(session.writing(labels), ids_or_numbers(None, len(planted)), {"cluster": planted})
    mmfcli.write(session.writing(output), matrix, format=file_format)
    session.finish({"kind": family, "n": matrix.shape[0], "shape": matrix.shape, "seed": seed, "output": output}, _show)


def _show(report: Report) -> list["RenderableType"]:
    from mmfcli.cli.common.terminal import facts

    return [facts({"Wrote": f"{report['output']} ({report['kind']}, {report['shape'][0]:,} × {report['shape'][1]:,})"})]
