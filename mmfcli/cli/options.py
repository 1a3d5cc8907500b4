"""Options that several commands share."""

import sys
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from mmfcli.cli.session import Session, printable
from mmfcli.errors import MMFError, OptionError
from mmfcli.files.input_options import InputOptions
from mmfcli.options import GRAPH_OPERATORS, KERNELS, KINDS

Command = Callable[..., None]
FILE = click.Path(allow_dash=True, readable=False)
POSITIVE: Any = click.IntRange(min=1)
FORMATS = ("mtx", "npz", "npy", "h5", "tsv", "csv")
CLOSED_PIPE = 141


class Counts(click.ParamType):
    name = "N1,N2,..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[int]:
        return [POSITIVE.convert(word, param, ctx) for word in str(value).split(",")]


seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Seed for random choices.  [default: 0]"
)
order_option = click.option(
    "-k",
    "--order",
    type=click.IntRange(min=2),
    metavar="K",
    help="Rows in one rotation.  [default: 2 if sparse, 32 if dense]",
)
kind_option = click.option(
    "--kind",
    type=click.Choice(KINDS),
    default="auto",
    metavar="KIND",
    help=f"What the matrix is: {', '.join(KINDS[1:])}.  [default: told from its entries]",
)
plot_option = click.option("--plot", type=FILE, metavar="FILE", help="Draw the result to a .png, .svg or .pdf file.")
format_option = click.option(
    "--format", "kind", type=click.Choice(FORMATS), help="The output's format, if its name does not tell."
)


def output_option(text: str, required: bool = False) -> Callable[[Command], Command]:
    return click.option("-o", "--output", type=FILE, metavar="FILE", required=required, help=text)


def output_format(name: str | None, kind: str | None, otherwise: str = "mtx") -> str:
    suffix = (name or "").lower().removesuffix(".gz").rpartition(".")[2]
    suffix = {"hdf5": "h5", "txt": "tsv"}.get(suffix, suffix)
    return kind or (suffix if suffix in FORMATS else otherwise)


def by_kind(name: str | None, kind: str) -> tuple[list[str | None], list[str | None]]:
    """A matrix output, as the lists of text and of binary outputs."""
    return ([name], []) if kind in ("mtx", "tsv", "csv") else ([], [name])


def _with(command: Command, *options: Callable[[Command], Command]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def input_options(command: Command) -> Command:
    """Add the options that say how to take an input, and pass them as one argument, `taking`."""

    @wraps(command)
    def gathered(*arguments: Any, **values: Any) -> None:
        taking = InputOptions(**{field.name: values.pop(field.name) for field in fields(InputOptions)})
        command(*arguments, taking=taking, **values)

    return _with(
        gathered,
        click.option("--dataset", metavar="NAME", help="The matrix to read from a file that holds several."),
        click.option("--as", "derive", type=click.Choice(GRAPH_OPERATORS + KERNELS), metavar="KIND",
                     help=f"Use a graph's {', '.join(GRAPH_OPERATORS)}; "
                          f"or the {', '.join(KERNELS)} kernel of rows of points."),
        click.option("--bandwidth", type=float, metavar="S", help="Of --as rbf.  [default: the median distance]"),
        click.option("--degree", type=POSITIVE, metavar="N", help="Of --as polynomial.  [default: 3]"),
        click.option("--symmetrize", is_flag=True, help="Average with the transpose, or mirror a lone triangle."),
        click.option("--unweighted", is_flag=True, help="Ignore an edge list's third column."),
        click.option("--text", type=click.Choice(["edges", "table"]), help="What plain text holds, if in doubt."),
    )  # fmt: skip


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

    return _with(
        in_session,
        click.option("--threads", type=POSITIVE, metavar="N", help="Threads to use.  [default: all cores]"),
        click.option("--report", type=FILE, metavar="FILE", help="Also write the JSON report to a file."),
        click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, on a terminal too."),
        click.option("-q", "--quiet", is_flag=True, help="No progress or messages."),
    )


class UsageLine(click.ClickException):
    """A usage error whose one line says it all."""

    exit_code = 2
