"""`mmf generate`."""

from inspect import signature
from typing import Any

import click

from mmfcli.cli import options as shared
from mmfcli.cli.options import POSITIVE
from mmfcli.cli.session import Report, Session
from mmfcli.errors import OptionError

KINDS = ("kronecker", "hierarchical", "factorizable", "low-rank", "points", "grid", "hubs")
LABELLED = ("hierarchical", "points")


@click.command()
@click.argument("family", metavar="KIND", type=click.Choice(KINDS))
@shared.output_option("The matrix to write: .mtx, .npz, .npy, .h5, .tsv or .csv.", required=True)
@click.option("-n", "--rows", "n", type=POSITIVE, metavar="N", help="The number of rows.")
@click.option("--labels", type=shared.FILE, metavar="FILE", help="hierarchical, points: write the planted labels.")
@click.option("--depth", type=POSITIVE, metavar="N", help="hierarchical: levels of communities.  [default: 3]")
@click.option("--branching", type=POSITIVE, metavar="N", help="hierarchical: parts of each community.  [default: 2]")
@click.option(
    "--mixing", type=float, metavar="P", help="hierarchical: the chance that an edge leaves its group.  [default: 0.2]"
)
@click.option(
    "--degree", type=POSITIVE, metavar="D", help="hierarchical, hubs: about the mean degree.  [default: 16, 10]"
)
@click.option("--core", type=POSITIVE, metavar="N", help="factorizable: rows in the core.  [default: 8]")
@click.option("-k", "--order", type=POSITIVE, metavar="K", help="factorizable: rows in one rotation.  [default: 2]")
@click.option("--columns", type=POSITIVE, metavar="M", help="low-rank: make it n × M, not symmetric.")
@click.option("-r", "--rank", type=POSITIVE, metavar="R", help="low-rank: the rank.  [default: 50]")
@click.option("--coherence", type=float, metavar="G", help="low-rank: γ, from r / n (the default) to 1.")
@click.option("--noise", type=float, metavar="E", help="low-rank: further singular values over the r-th.  [default: 0]")
@click.option(
    "--dimensions", type=click.IntRange(1, 10_000), metavar="D", help="points, grid: of the space.  [default: 3, 2]"
)
@click.option("--clusters", type=POSITIVE, metavar="K", help="points: the number of clouds.  [default: 5]")
@shared.seed_option
@shared.format_option
@shared.session_options
def generate(
    session: Session, family: str, output: str, labels: str | None, kind: str | None, seed: int, **choices: Any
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
    kind = shared.output_format(output, kind)
    text, binary = shared.by_kind(output, kind)
    session.check_files([], text, binary, [labels])

    import numpy as np

    from mmfcli import gallery
    from mmfcli.files.writing import write_matrix

    build, given = (
        getattr(gallery, family.replace("-", "_")),
        {name: value for name, value in choices.items() if value is not None},
    )
    accepted = signature(build).parameters
    if strays := [name for name in given if name not in accepted] + ["labels"] * (
        bool(labels) and family not in LABELLED
    ):
        raise OptionError(f"--{strays[0]} does not apply to {family}")
    session.progress("Generating")
    made = build(**given, **({"seed": seed} if "seed" in accepted else {}))
    matrix = made[0] if family in LABELLED else made
    session.writing(output)
    write_matrix(output, kind, matrix, advice="write .npz or .mtx")
    if labels:
        from mmfcli.formats.delimited import write_by_node

        write_by_node(labels, np.arange(len(made[1])), {"cluster": made[1]})
    session.finish({"kind": family, "n": matrix.shape[0], "shape": matrix.shape, "seed": seed, "output": output}, _show)


def _show(report: Report) -> list[Any]:
    from mmfcli.cli.terminal import facts

    return [facts({"Wrote": f"{report['output']} ({report['kind']}, {report['shape'][0]:,} × {report['shape'][1]:,})"})]
