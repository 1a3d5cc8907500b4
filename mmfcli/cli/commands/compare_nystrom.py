"""`mmf compare-nystrom`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.session import Report, Session
from mmfcli.formats.read_options import ReadOptions
from mmfcli.runtime.memory import in_words

if TYPE_CHECKING:
    from rich.console import RenderableType


@click.command("compare-nystrom")
@click.argument("file", metavar="INPUT", type=options.FILE)
@click.option(
    "--ranks",
    type=options.Counts(),
    help="The ranks, and core sizes, to compare at.  [default: 25,50,100, up to n / 2]",
)
@options.count_option("--trials", default=5, help="Runs of each random method.  [default: 5]")
@options.order_option
@options.seed_option
@options.plot_option
@options.read_options
@options.session_options
def compare_nystrom(session: Session, file: str, plot: str | None, reading: ReadOptions, **choices: Any) -> None:
    """Compare MMF with Nyström at equal rank and at equal bytes.

    The rivals are Nyström with uniform, leverage-score and randomly pivoted columns, and column
    sampling. The best approximation of each rank and the diagonal alone are there for reference.

    \b
    Examples:
      mmf compare-nystrom kernel.npy
      mmf compare-nystrom points.npy --as rbf --ranks 10,20,40,80 --plot contest.png
    """
    session.check_files([file], outputs.binary(plot))
    matrix = session.symmetric(session.open(file), reading)

    comparison = mmfcli.compare_nystrom(matrix, progress=session.progress, **choices)

    if plot:
        mmfcli.plot(comparison, path=session.writing(plot))
    notes = ["`mmf nystrom` writes a Nyström factor."] if comparison.winner == "nystrom" else []
    session.finish({"n": matrix.n, **asdict(comparison), "notes": notes, "input": matrix.about}, _show)


def _show(report: Report) -> list["RenderableType"]:
    from rich.text import Text

    from mmfcli.cli.common.terminal import describe_input, facts, grid

    *others, last = report["results"]
    rows = [*(row for row in others if row["method"] != "diagonal"), last]  # the diagonal has no rank
    table = grid(("Method", "Rank", "Size", "Error", "Spread", "Spectral", "Seconds"), map(_line, rows), left=1)
    table.caption = "Relative errors, as medians over the trials; ~ marks an estimate."
    coherences = [
        f"{_figure(row['gamma'], row['estimated'] or row['ill_defined'])} at rank {row['rank']}"
        for row in report["coherence"]
    ]
    notes = {"Input": describe_input(report["input"]), "Coherence γ": "; ".join(coherences) or None}
    notes |= {f"No {method}": reason for method, reason in report["left_out"].items()}
    return [table, facts(notes), Text(report["verdict"])]


def _line(row: Report) -> list[object]:
    return [
        row["method"],
        None if row["method"] == "diagonal" else row["rank"],
        in_words(row["stored_bytes"]),
        _figure(row["relative_error"], "relative_error" in row["estimated"]),
        "{:.2g}–{:.2g}".format(*row["error_spread"]) if row["trials"] > 1 else "",
        _figure(row["spectral_error"], "spectral_error" in row["estimated"]),
        f"{row['seconds']:.3f}",
    ]


def _figure(value: float | None, is_estimate: bool) -> str:
    if value is None:
        return ""
    return f"~{value:.3g}" if is_estimate and value > 0 else f"{value:.3g}"
