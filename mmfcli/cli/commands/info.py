"""`mmf info`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

import mmfcli
from mmfcli.cli.common import options
from mmfcli.cli.common.factor_report import show_summary, summary
from mmfcli.cli.common.session import Report, Session
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.source import Source

if TYPE_CHECKING:
    from rich.console import RenderableType


# The determinant of a core of up to this many rows takes no time to speak of.
QUICK_DETERMINANT = 2000


@click.command()
@click.argument("file", metavar="INPUT|FACTORS", type=options.FILE)
@click.option("--logdet", is_flag=True, help="Find the log-determinant of factors whose core has over 2,000 rows too.")
@click.option(
    "--shift", type=float, default=0.0, metavar="S", help="For the log-determinant: add S times the identity."
)
@options.read_options
@options.session_options
def info(session: Session, file: str, logdet: bool, shift: float, reading: ReadOptions) -> None:
    """Describe a matrix or a factor file.

    \b
    Examples:
      mmf info graph.mtx
      mmf info cells.h5ad --dataset obsp/connectivities
      mmf info out.h5 --json
    """
    session.check_files([file])
    source = session.open(file)

    from mmfcli.files.factor_file import is_factor_file

    if is_factor_file(source):
        session.finish(_of_factors(session, source, logdet, shift), _show_factors)
    else:
        session.finish(_of_matrix(session, source, reading), _show_matrix)


def _of_factors(session: Session, source: Source, logdet: bool, shift: float) -> Report:
    from mmfcli.files.factor_file import FACTOR_FILE, factors_in

    factors = factors_in(source)
    sign = size = None
    if logdet or factors.core_size <= QUICK_DETERMINANT:
        session.progress("Finding the determinant")
        sign, size = factors.slogdet(shift)
    return {
        "kind": "factors",
        "file": source.name,
        "version": FACTOR_FILE.version,
        **summary(factors, source.size),
        "has_node_ids": factors.nodes is not None,
        "options": factors.options,
        "logdet": size,
        "logdet_of": "approximation",
        "logdet_bound": factors.logdet_bound(shift) if sign else None,
        "determinant_sign": sign,
        "shift": shift,
    }


def _of_matrix(session: Session, source: Source, reading: ReadOptions) -> Report:
    from mmfcli.files.reading import matrix_in

    matrix = matrix_in(source, reading)
    description = mmfcli.describe(matrix, progress=session.progress)
    rows, columns = matrix.shape
    report: Report = {"kind": "matrix", "rows": rows, "columns": columns, "shape": matrix.shape}
    if rows == columns:
        report["n"] = rows
    return report | asdict(description) | {"input": matrix.about}


def _show_factors(report: Report) -> list["RenderableType"]:
    file = f"{report['file']} (format version {report['version']})"
    return show_summary(report, {"Factor file": file}, {"Log |det|": _logdet_words(report)})


def _logdet_words(report: Report) -> str:
    if report["determinant_sign"] is None:
        return "not found; --logdet does"
    if report["determinant_sign"] == 0:
        return "none: the approximation is singular"
    words = f"{report['logdet']:.8g} of the approximation"
    if report["determinant_sign"] < 0:
        words += ", whose determinant is negative"
    if report["logdet_bound"] is None:
        return f"{words}; the matrix's may be far off"
    return f"{words}; the matrix's is within {report['logdet_bound']:.2g}"


def _show_matrix(report: Report) -> list["RenderableType"]:
    from mmfcli.cli.common.terminal import describe_input, facts

    lines = {
        "Input": describe_input(report["input"]),
        "Shape": f"{report['rows']:,} × {report['columns']:,}, {report['storage']} {report['dtype']}",
        "Nonzeros": f"{report['nonzeros']:,} ({100 * report['density']:.3g}%)",
        "Not finite": report["non_finite"] or None,
        "Entries": None if report["non_finite"] else f"{report['smallest']:.4g} to {report['largest']:.4g}",
        "Frobenius norm": report["norm"],
        "Symmetry": report["symmetry"],
        "Components": report["components"],
        "Isolated rows": report["isolated"],
        "Diagonal alone": report["diagonal_error"] and f"relative error {report['diagonal_error']:.4g}",
    }
    return [facts(lines)]
