"""`mmf compare-nystrom`."""

from dataclasses import asdict
from typing import Any

import click

from mmfcli.cli import options as shared
from mmfcli.cli.session import Report, Session
from mmfcli.files.input_options import InputOptions
from mmfcli.runtime.memory import in_words


@click.command("compare-nystrom")
@click.argument("matrix", metavar="INPUT", type=shared.FILE)
@click.option(
    "--ranks", type=shared.Counts(), help="The ranks, and core sizes, to compare at.  [default: 25,50,100, up to n / 2]"
)
@click.option(
    "--trials", type=shared.POSITIVE, default=5, metavar="N", help="Runs of each random method.  [default: 5]"
)
@shared.order_option
@shared.seed_option
@shared.plot_option
@shared.input_options
@shared.session_options
def compare_nystrom(
    session: Session, matrix: str, ranks: list[int] | None, plot: str | None, taking: InputOptions, **choices: Any
) -> None:
    """Compare MMF with Nyström at equal rank and at equal bytes.

    The rivals are Nyström with uniform, leverage-score and randomly pivoted columns, and column
    sampling. The best approximation of each rank and the diagonal alone are there for reference.

    \b
    Examples:
      mmf compare-nystrom kernel.npy
      mmf compare-nystrom points.npy --as rbf --ranks 10,20,40,80 --plot contest.png
    """
    session.check_files([matrix], [], [plot])

    from mmfcli.lowrank.comparison import compare_nystrom as compare

    intake, contents = taking.symmetric(session.open(matrix))
    contest = compare(intake, ranks, progress=session.progress, **choices)
    if plot:
        from mmfcli.plots.figures import plot_contest

        session.writing(plot)
        plot_contest(plot, contest)
    session.finish({"n": intake.n, **asdict(contest), "input": contents.about}, _show)


def _show(report: Report) -> list[Any]:
    from rich.text import Text

    from mmfcli.cli.terminal import describe_input, facts, grid

    def line(row: Report) -> list[Any]:
        error, spectral = (
            "~" * (key in row["estimated"] and row[key] > 0) + f"{row[key]:.3g}"
            for key in ("relative_error", "spectral_error")
        )
        spread = "{:.2g}–{:.2g}".format(*row["error_spread"]) if row["trials"] > 1 else ""
        return [
            row["method"],
            None if row["method"] == "diagonal" else row["rank"],
            in_words(row["stored_bytes"]),
            error,
            spread,
            spectral,
            f"{row['seconds']:.3f}",
        ]

    rows = [row for row in report["results"] if row["method"] != "diagonal" or row is report["results"][-1]]
    coherence = "; ".join(
        f"{'~' * (row['estimated'] or row['ill_defined'])}{row['gamma']:.3g} at rank {row['rank']}"
        for row in report["coherence"]
    )
    notes = {"Input": describe_input(report["input"]), "Coherence γ": coherence}
    notes |= {f"No {method}": reason for method, reason in report["left_out"].items()}
    table = grid(("Method", "Rank", "Size", "Error", "Spread", "Spectral", "Seconds"), map(line, rows), left=1)
    table.caption = "Relative errors, as medians over the trials; ~ marks an estimate."
    return [table, facts(notes), Text(report["verdict"])]
