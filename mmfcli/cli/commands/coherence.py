"""`mmf coherence`."""

from typing import Any

import click

from mmfcli.cli import options as shared
from mmfcli.cli.session import Report, Session
from mmfcli.errors import OptionError
from mmfcli.files.input_options import InputOptions

TOP_ROWS = 10
RULES = {
    "given": "as given",
    "all": "every direction above rounding",
    "energy": "chosen to hold 99% of the energy",
    "cap": "the cap; 99% of the energy needs more, so give -r for another",
}


def _rank(context: click.Context, option: click.Parameter, value: str | None) -> Any:
    return value if value in (None, "all") else shared.POSITIVE.convert(value, option, context)


@click.command()
@click.argument("matrix", metavar="INPUT", type=shared.FILE)
@click.option(
    "-r", "--rank", metavar="R|all", callback=_rank, help="The rank.  [default: 99% of the energy, at most 100]"
)
@click.option(
    "-l", "--columns", type=shared.Counts(), help="Estimate from this many sampled columns; a list makes a sweep."
)
@click.option("--exact", is_flag=True, help="Use a truncated SVD of the whole matrix.")
@click.option("--trials", type=shared.POSITIVE, default=1, metavar="N", help="Repeat the sampling, to show the spread.")
@click.option("--scores", type=shared.FILE, metavar="FILE", help="Write every row's leverage score, as .tsv or .csv.")
@shared.seed_option
@shared.plot_option
@shared.input_options
@shared.session_options
def coherence(
    session: Session, matrix: str, rank: Any, columns: list[int] | None, exact: bool, trials: int,
    scores: str | None, seed: int, plot: str | None, taking: InputOptions,
) -> None:  # fmt: skip
    """Tell whether sampling columns will work on a matrix.

    The coherence γ is the largest share of the leading singular subspace that one row holds, and
    μ0 = γ n / r is that against an even spread. By default a sample's estimate is checked against the
    whole matrix until it settles. The matrix may be rectangular.

    \b
    Examples:
      mmf coherence kernel.h5
      mmf coherence points.npy --as rbf -r 20 -l 200 --trials 5
      mmf coherence data.npy -r 50 -l 50,100,200,400 --trials 10 --plot sweep.png
    """
    if exact and columns:
        raise OptionError("--exact uses every column; leave out -l")
    session.check_files([matrix], [], [plot], [scores])

    import numpy as np

    from mmfcli.lowrank.coherence import RANK_CAP
    from mmfcli.lowrank.coherence import coherence as estimate

    contents = taking.contents(session.open(matrix))
    found = estimate(
        contents.matrix, rank, columns=columns, exact=exact, trials=trials, seed=seed, progress=session.progress
    )
    n, m = contents.matrix.shape
    nodes = np.arange(n) if contents.nodes is None else contents.nodes
    top = np.argsort(-found.leverage, kind="stable")[:TOP_ROWS]
    report = {
        **{name: getattr(found, name) for name in ("gamma", "mu0", "rank", "columns", "status", "rank_rule", "energy")},
        **{name: getattr(found, name) for name in ("gap", "ill_defined", "passes", "settled")},
        "rank_cap": RANK_CAP,
        "n": n,
        "shape": [n, m],
        "top_rows": [{"row": row, "node": nodes[row], "leverage": found.leverage[row]} for row in top],
        "sweep": [
            {
                "columns": size,
                "gamma": np.median(values),
                "least": min(values),
                "greatest": max(values),
                "trials": values,
            }
            for size, values in found.sweep.items()
        ],
        "advice": found.advice,
        "meaning": found.meaning,
        "input": contents.about,
    }
    if scores:
        from mmfcli.formats.delimited import write_by_node

        session.writing(scores)
        write_by_node(scores, nodes, {"leverage": found.leverage})
    if plot:
        from mmfcli.plots.figures import plot_coherence

        session.writing(plot)
        plot_coherence(plot, found)
    session.finish(report, _show)


def _show(report: Report) -> list[Any]:
    from rich.text import Text

    from mmfcli.cli.terminal import describe_input, facts, grid

    how = {
        "sampled": f"sampled from {report['columns']:,} columns",
        "checked": f"checked against all {report['columns']:,} columns",
        "exact": "exact",
    }
    overview = {
        "Input": describe_input(report["input"]),
        "Coherence γ": f"{report['gamma']:.4g} ({how[report['status']]})",
        "μ0": f"{report['mu0']:.4g}, between 1 and {report['n'] / report['rank']:.4g}",
        "Rank": f"{report['rank']} ({RULES[report['rank_rule']]})",
        "Energy held": f"{100 * report['energy']:.4g}%",
        "Advice": report["advice"],
        "Spectral gap": report["gap"] and f"{100 * report['gap']:.3g}%",
    }
    parts = [
        facts(overview),
        grid(("Node", "Leverage"), ((str(row["node"]), row["leverage"]) for row in report["top_rows"][:5])),
    ]
    sweep = report["sweep"]
    if len(sweep) > 1 or (sweep and len(sweep[0]["trials"]) > 1):
        parts.append(grid(("Columns", "Median γ", "Least", "Greatest"), (list(row.values())[:4] for row in sweep)))
    return [*parts, Text(report["meaning"])]
