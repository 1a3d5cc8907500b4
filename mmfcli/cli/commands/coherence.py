"""`mmf coherence`."""

from statistics import median
from typing import TYPE_CHECKING, Any

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.session import Report, Session, fields
from mmfcli.formats.read_options import ReadOptions

if TYPE_CHECKING:
    from rich.console import RenderableType


# The report lists this many of the rows with the greatest leverage, and the terminal shows the second figure.
TOP_ROWS = 10
SHOWN_ROWS = 5
RULES = {
    "given": "as given",
    "all": "every direction above rounding",
    "energy": "chosen to hold 99% of the energy",
    "cap": "the cap; 99% of the energy needs more, so give -r for another",
}


def _rank(context: click.Context, option: click.Parameter, value: str | None) -> Any:
    return value if value in (None, "all") else options.POSITIVE.convert(value, option, context)


@click.command()
@click.argument("file", metavar="INPUT", type=options.FILE)
@click.option(
    "-r",
    "--rank",
    metavar="R|all",
    callback=_rank,
    help="The rank.  [default: enough for 99% of the energy, at most 100]",
)
@click.option(
    "-l",
    "--columns",
    type=options.Counts(),
    help="Only sample this many columns; a list shows how γ changes with them.",
)
@click.option("--exact", is_flag=True, help="Use a truncated SVD of the whole matrix.")
@options.count_option("--trials", default=1, help="Repeat the sampling, to show the spread.")
@options.file_option("--scores", help="Write every row's leverage score, as .tsv or .csv.")
@options.seed_option
@options.plot_option
@options.read_options
@options.session_options
def coherence(
    session: Session, file: str, scores: str | None, plot: str | None, reading: ReadOptions, **choices: Any
) -> None:
    """Tell whether sampling columns will work on a matrix.

    That takes a low rank r that holds most of the energy (the sum of the squared entries), and a low coherence.
    The coherence γ is the largest share of the leading singular subspace that one row holds, and
    μ0 = γ n / r is that against an even spread. By default the estimate is checked against the
    whole matrix until it settles. The matrix may be rectangular.

    \b
    Examples:
      mmf coherence kernel.h5
      mmf coherence points.npy --as rbf -r 20 -l 200 --trials 5
      mmf coherence data.npy -r 50 -l 50,100,200,400 --trials 10 --plot sweep.png
    """
    session.check_files([file], outputs.binary(plot), outputs.table(scores))
    source = session.open(file)

    from mmfcli.files.reading import matrix_in
    from mmfcli.files.writing import write_by_node
    from mmfcli.lowrank.leverage import RANK_CAP
    from mmfcli.matrices.vectors import ids_or_numbers

    matrix = matrix_in(source, reading)

    found = mmfcli.coherence(matrix, progress=session.progress, **choices)

    nodes = ids_or_numbers(found.nodes, matrix.n)
    if scores:
        write_by_node(session.writing(scores), nodes, {"leverage": found.leverage})
    if plot:
        mmfcli.plot(found, path=session.writing(plot))
    top = (-found.leverage).argsort(kind="stable")[:TOP_ROWS]
    report = {
        **fields(found, "gamma", "mu0", "rank", "columns", "status", "rank_rule", "energy", "advice", "meaning"),
        **fields(found, "gap", "ill_defined", "passes", "settled"),
        "rank_cap": RANK_CAP,
        "n": matrix.n,
        "shape": matrix.shape,
        "top_rows": [{"row": row, "node": nodes[row], "leverage": found.leverage[row]} for row in top],
        "sweep": [_sweep_row(size, gammas) for size, gammas in found.sweep.items()],
        "input": matrix.about,
    }
    session.finish(report, _show)


def _sweep_row(size: int, gammas: list[float]) -> Report:
    return {"columns": size, "gamma": median(gammas), "least": min(gammas), "greatest": max(gammas), "trials": gammas}


def _show(report: Report) -> list["RenderableType"]:
    from rich.text import Text

    from mmfcli.cli.common.terminal import describe_input, facts, grid

    how = {
        "sampled": f"sampled from {report['columns']:,} columns",
        "checked": f"checked against all {report['columns']:,} columns" if report["settled"] else "not settled",
        "exact": "exact",
    }
    overview = {
        "Input": describe_input(report["input"]),
        "Rank": f"{report['rank']} ({RULES[report['rank_rule']]})",
        "Energy held": f"{100 * report['energy']:.4g}%",
        "Coherence γ": f"{report['gamma']:.4g} ({how[report['status']]})",
        "μ0": f"{report['mu0']:.4g}, between 1 and {report['n'] / report['rank']:.4g}",
        "Spectral gap": report["gap"] and f"{100 * report['gap']:.3g}%",
        "Advice": report["advice"],
    }
    top_rows = [(str(row["node"]), row["leverage"]) for row in report["top_rows"][:SHOWN_ROWS]]
    parts: list[RenderableType] = [facts(overview), grid(("Node", "Leverage"), top_rows)]
    if sum(len(row["trials"]) for row in report["sweep"]) > 1:
        sweep = [(row["columns"], row["gamma"], row["least"], row["greatest"]) for row in report["sweep"]]
        parts.append(grid(("Columns", "Median γ", "Least", "Greatest"), sweep))
    return [*parts, Text(report["meaning"])]
