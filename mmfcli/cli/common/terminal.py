"""Tables and the progress display. Text from users is never read as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from mmfcli.errors import printable

BAR_WIDTH = 24


def progress_display() -> Progress:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(BAR_WIDTH),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    return Progress(
        SpinnerColumn(), *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    )


def print_all(parts: Iterable[RenderableType]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for number, part in enumerate(parts):
        if number:
            console.print()
        console.print(part)


def cell(value: Any) -> Text:
    if isinstance(value, bool):
        return Text("yes" if value else "no")
    if isinstance(value, int | float):
        return Text(f"{value:,}" if isinstance(value, int) else f"{value:.4g}")
    return Text("–" if value is None else printable(value))


def facts(pairs: dict[str, Any]) -> Table:
    """Names and values in two columns; a value of None is left out."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in pairs.items():
        if value is not None:
            table.add_row(Text(name), cell(value))
    return table


def grid(headings: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 0) -> Table:
    """Columns of figures, after `left` columns of text."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="left" if number < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    return table


def describe_input(about: dict[str, Any]) -> str:
    """One line on how a file was taken."""
    words = [about["format"], about.get("dataset"), about.get("taken_as")]
    if "edges" in about:
        words.append(f"{about['edges']:,} edges from {about['lines']:,} lines")
    if "sides" in about:
        words.append("{:,} and {:,} nodes on its two sides".format(*about["sides"]))
    if "repeats" in about:
        words.append(f"the {about['repeats']} of repeated edges")
    words += _columns_in_words(about)
    if about.get("symmetrized") == "mirrored":
        words.append("its one triangle mirrored")
    elif "asymmetry" in about:
        words.append(f"averaged with its transpose, a relative change of {about['asymmetry']:.2g}")
    if "bandwidth" in about:
        widths = about["bandwidth"] if isinstance(about["bandwidth"], list) else [about["bandwidth"]]
        words.append(f"as {about['as']} with bandwidth {','.join(f'{width:.4g}' for width in widths)}")
    elif "as" in about:
        words.append(f"as {about['as']}")
    return f"{about['file']} ({', '.join(word for word in words if word)})"


def _columns_in_words(about: dict[str, Any]) -> list[str]:
    from mmfcli.formats.selection import listing

    words = []
    if "header" in about:
        words.append("with a header")
    if about.get("skipped_lines"):
        words.append(f"lines of titles or comments skipped: {about['skipped_lines']:,}")
    if "id_column" in about:
        words.append(f"ids from {about['id_column']!r}")
    if about.get("columns"):
        words.append(f"using {listing(about['columns'])}")
    if about.get("left_out"):
        words.append(f"leaving out {listing(about['left_out'])}")
    if about.get("decimal_commas"):
        words.append("with decimal commas")
    if about.get("standardized"):
        words.append("standardized")
    return words
