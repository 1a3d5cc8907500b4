"""`mmf info`."""

from dataclasses import asdict
from typing import Any

import click

from mmfcli.cli import options as shared
from mmfcli.cli.factor_report import show_summary, summary
from mmfcli.cli.session import Report, Session
from mmfcli.files.input_options import InputOptions

QUICK_DETERMINANT = 2000


@click.command()
@click.argument("file", metavar="INPUT|FACTORS", type=shared.FILE)
@click.option("--logdet", is_flag=True, help="Find the log-determinant of factors whose core has over 2,000 rows too.")
@click.option(
    "--shift", type=float, default=0.0, metavar="S", help="For the log-determinant: add S times the identity."
)
@shared.input_options
@shared.session_options
def info(session: Session, file: str, logdet: bool, shift: float, taking: InputOptions) -> None:
    """Describe a matrix or a factor file.

    \b
    Examples:
      mmf info graph.mtx
      mmf info cells.h5ad --dataset obsp/connectivities
      mmf info out.h5 --json
    """
    session.check_files([file], [], [])
    source = session.open(file)

    from mmfcli.files.factor_file import VERSION, holds_factors, read_factors
    from mmfcli.matrices.description import describe

    if holds_factors(source):
        factors = read_factors(source)
        report = {"kind": "factors", "file": source.name, "version": VERSION, **summary(factors, source.size)}
        report |= {"has_node_ids": factors.nodes is not None, "options": factors.options}
        session.progress("Finding the determinant")
        sign, size = factors.slogdet(shift) if logdet or factors.core_size <= QUICK_DETERMINANT else (None, None)
        report |= {"logdet": size, "determinant_sign": sign, "shift": shift, "logdet_of": "approximation"}
        session.finish(report | {"logdet_bound": factors.logdet_bound(shift) if sign else None}, _show_factors)
        return
    contents = taking.contents(source)
    description = describe(contents.matrix, session.stage("Measuring"))
    rows, columns = contents.matrix.shape
    shape = {"rows": rows, "columns": columns, "shape": [rows, columns]} | ({"n": rows} if rows == columns else {})
    session.finish({"kind": "matrix", **shape, **asdict(description), "input": contents.about}, _show_matrix)


def _show_factors(report: Report) -> list[Any]:
    sign = report["determinant_sign"]
    words = {None: "not found; --logdet does", 0: "none: the approximation is singular"}
    logdet = words.get(sign) or f"{report['logdet']:.8g}" + " (the determinant is negative)" * (sign < 0)
    if sign:
        bound = report["logdet_bound"]
        logdet += " of the approximation; the matrix's " + (
            "may be far off" if bound is None else f"is within {bound:.2g}"
        )
    return show_summary(
        report, {"Factor file": f"{report['file']} (format version {report['version']})"}, {"Log |det|": logdet}
    )


def _show_matrix(report: Report) -> list[Any]:
    from mmfcli.cli.terminal import describe_input, facts

    finite = not report["non_finite"]
    return [
        facts(
            {
                "Input": describe_input(report["input"]),
                "Shape": f"{report['rows']:,} × {report['columns']:,}, {report['storage']} {report['dtype']}",
                "Nonzeros": f"{report['nonzeros']:,} ({100 * report['density']:.3g}%)",
                "Not finite": report["non_finite"] or None,
                "Entries": f"{report['smallest']:.4g} to {report['largest']:.4g}" if finite else None,
                "Frobenius norm": report["norm"],
                "Symmetry": report["symmetry"],
                "Components": report["components"],
                "Isolated rows": report["isolated"],
                "Diagonal alone": report["diagonal_error"] and f"relative error {report['diagonal_error']:.4g}",
            }
        )
    ]
