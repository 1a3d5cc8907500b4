"""Options that several commands share."""

import sys
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from mmfcli.cli.common.session import VECTOR_KEYWORDS, Session
from mmfcli.errors import MMFError, OptionError, printable
from mmfcli.formats.read_options import DERIVED, REPEATS, TEXT_KINDS, ReadOptions
from mmfcli.options import FORMATS, GRAPH_OPERATORS, KERNELS, KINDS, NEIGHBORS

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

FILE = click.Path(allow_dash=True, readable=False)
POSITIVE: Any = click.IntRange(min=1)
REAL: Any = click.FLOAT
CLOSED_PIPE = 141


class Counts(click.ParamType):
    name = "N1,N2,..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[int]:
        return [POSITIVE.convert(word, param, ctx) for word in str(value).split(",")]


class Bandwidths(click.ParamType):
    name = "S,..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float | list[float]:
        widths = [REAL.convert(word, param, ctx) for word in str(value).split(",")]
        return widths if len(widths) > 1 else widths[0]


class UsageLine(click.ClickException):
    """A usage error whose one line says it all."""

    exit_code = 2


def file_option(*flags: str, help: str, required: bool = False) -> Decorator:
    return click.option(*flags, type=FILE, metavar="FILE", required=required, help=help)


def count_option(*flags: str, help: str, metavar: str = "N", default: int | None = None) -> Decorator:
    return click.option(*flags, type=POSITIVE, metavar=metavar, default=default, help=help)


def table_options(prefix: str, table: str) -> tuple[Decorator, ...]:
    """How to take a table's columns. With a prefix such as "rhs-", they are for a command's second input."""
    use = "The columns to use, by name or by number from 1, such as x,y or 2,3."
    return (
        click.option(
            f"--{prefix}use",
            multiple=True,
            metavar="COLUMNS",
            help=f"The columns of {table} to use." if prefix else f"{use} For edges: the ends, then any weight.",
        ),
        click.option(f"--{prefix}ignore", multiple=True, metavar="COLUMNS", help=f"Columns of {table} to leave out."),
        click.option(f"--{prefix}id", metavar="COLUMN", help=f"The column of {table} that names the rows."),
        click.option(
            f"--{prefix}header/--{prefix}no-header",
            default=None,
            help=f"Whether the first row of {table} names its columns, if in doubt.",
        ),
    )


seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Seed for random choices.  [default: 0]"
)
order_option = click.option(
    "-k",
    "--order",
    type=click.IntRange(min=2),
    metavar="K",
    help="Rows in one rotation; more give a lower error and a larger file.  [default: 2 if sparse, 32 if dense]",
)
kind_option = click.option(
    "--kind",
    type=click.Choice(KINDS),
    default="auto",
    metavar="KIND",
    help=f"What the matrix is: {', '.join(KINDS[1:])}.  [default: told from its entries]",
)
plot_option = file_option("--plot", help="Draw the result to a .png, .svg or .pdf file.")
format_option = click.option(
    "--format", "file_format", type=click.Choice(FORMATS), help="The output's format, if its name does not tell."
)
READ_OPTIONS = (
    click.option("--dataset", metavar="NAME", help="The matrix to read from a file that holds several."),
    click.option(
        "--as",
        "derive",
        type=click.Choice(DERIVED),
        metavar="MATRIX",
        help=f"Use a graph's {', '.join(GRAPH_OPERATORS)}; of rows of points, their knn graph or "
        f"the {', '.join(KERNELS)} kernel; or none.",
    ),
    click.option(
        "--bandwidth", type=Bandwidths(), help="Of the kernel: one, or one a column.  [default: the median distance]"
    ),
    count_option("--degree", help="Of --as polynomial.  [default: 3]"),
    count_option(
        "--neighbors", metavar="K", help=f"Of --as knn, or for the operator of that graph.  [default: {NEIGHBORS}]"
    ),
    click.option("--symmetrize", is_flag=True, help="Average with the transpose, or mirror a lone triangle."),
    click.option("--bipartite", is_flag=True, help="An edge's two ends, or rows and columns, are two kinds of node."),
    click.option("--text", type=click.Choice(TEXT_KINDS), help="What plain text holds, if in doubt."),
    *table_options("", "a table"),
    click.option("--standardize", is_flag=True, help="Give each column a mean of 0 and a standard deviation of 1."),
    click.option("--unweighted", is_flag=True, help="Ignore all of an edge list's columns but the two ends."),
    click.option("--repeats", type=click.Choice(REPEATS), help="Combine the weights of an edge that is listed again."),
)
SESSION_OPTIONS = (
    count_option("--threads", help="Threads to use.  [default: all cores]"),
    file_option("--report", help="Also write the JSON report to a file."),
    click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, on a terminal too."),
    click.option("-q", "--quiet", is_flag=True, help="No progress or messages."),
)


def _with(command: Command, options: tuple[Decorator, ...]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def read_options(command: Command) -> Command:
    """Add the options that say how to take an input, and pass them as one argument, `reading`."""

    @wraps(command)
    def gathered(*arguments: Any, **values: Any) -> None:
        reading = ReadOptions(**{field.name: values.pop(field.name) for field in fields(ReadOptions)})
        command(*arguments, reading=reading, **values)

    return _with(gathered, READ_OPTIONS)


def vector_options(prefix: str, table: str, argument: str = "of_vectors") -> Decorator:
    """Add the options that say how to take vectors or labels, and pass them as one argument."""
    dataset = click.option(f"--{prefix}dataset", metavar="NAME", help=f"Where to find {table}, among several arrays.")

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(*arguments: Any, **values: Any) -> None:
            given = {keyword: values.pop(prefix.replace("-", "_") + keyword) for keyword in VECTOR_KEYWORDS}
            command(*arguments, **{argument: ReadOptions(**given)}, **values)

        return _with(gathered, (dataset, *table_options(prefix, table)))

    return decorate


def session_options(command: Command) -> Command:
    """Add the options of every command, pass it a `Session`, and turn users' errors into one line."""

    @wraps(command)
    def in_session(threads: int | None, report: str | None, as_json: bool, quiet: bool, **values: Any) -> None:
        session = Session(threads, report, as_json, quiet)
        try:
            with session.running():
                command(session, **values)
        except OptionError as error:
            raise UsageLine(printable(error)) from error
        except MMFError as error:
            raise click.ClickException(printable(error)) from error
        except MemoryError as error:
            raise click.ClickException(f"out of memory ({error})" if str(error) else "out of memory") from error
        except BrokenPipeError:
            sys.exit(CLOSED_PIPE)

    return _with(in_session, SESSION_OPTIONS)
