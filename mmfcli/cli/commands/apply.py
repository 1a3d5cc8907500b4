"""`mmf apply`."""

from typing import TYPE_CHECKING, Any

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.session import Report, Session, fields
from mmfcli.errors import naming
from mmfcli.files.file_names import format_of
from mmfcli.formats.read_options import ReadOptions
from mmfcli.options import OPERATIONS

if TYPE_CHECKING:
    from rich.console import RenderableType


NO_BOUND = (
    "This is the approximation's result, and may be nothing like the matrix's: the error bound is over 100%. "
    "Factorize with a smaller --tol; for a system, `mmf solve` uses the matrix itself."
)


@click.command()
@click.argument("file", metavar="FACTORS", type=options.FILE)
@click.argument("vectors", type=options.FILE)
@options.file_option("-o", "--output", help="The result: .npy, .npz, .h5, .mtx, .csv or plain columns.", required=True)
@click.option("--op", type=click.Choice(OPERATIONS), metavar="OP", help="What to compute; see above.")
@click.option("--shift", type=float, default=0.0, metavar="S", help="Use the approximation plus S times the identity.")
@options.count_option("--keep", metavar="M", help="Keep each vector's M largest coefficients.")
@click.option("--soft", type=float, metavar="T", help="Shrink every coefficient by T, as the LASSO does.")
@options.format_option
@options.vector_options("", "the vectors")
@options.session_options
def apply(
    session: Session,
    file: str,
    vectors: str,
    output: str,
    file_format: str | None,
    of_vectors: ReadOptions,
    **choices: Any,
) -> None:
    """Compute with the factors, on a vector or on columns.

    \b
    With F = Qᵀ H Q, OP is one of:
      multiply           F x (the default)
      solve              F⁻¹ x
      sqrt               F^½ x
      inverse-sqrt       F^-½ x
      transform          Q x, the wavelet coefficients; sparse with --keep or --soft
      inverse-transform  Qᵀ x
      compress           x from few coefficients (the default with --keep or --soft)

    These are exact for F, and the report bounds their distance from the same with the matrix. Solving with F is
    close only if F's error is small beside the shift, or beside the matrix's least eigenvalue; `mmf solve` uses
    the matrix itself.

    \b
    Examples:
      mmf apply out.h5 x.npy -o y.npy
      seq 34 | mmf apply karate.h5 - --op transform -o -
      mmf apply kernel.h5 y.txt --op solve --shift 0.1 -o alpha.txt
      mmf apply wavelets.h5 signal.npy --keep 100 -o compressed.npy
    """
    file_format = file_format or format_of(output, "tsv")
    session.check_files([file, vectors], outputs.in_format(output, file_format))

    from mmfcli.files.factor_file import factors_in
    from mmfcli.matrices.vectors import column_ids_of, ids_or_numbers, real_vectors

    factors = factors_in(session.open(file))
    given = session.vectors(vectors, of_vectors, ids_or_numbers(factors.nodes, factors.n))
    with naming(given.about["file"]):
        x = real_vectors(given, factors.n, factors.nodes)

    session.progress("Computing")
    result = mmfcli.apply(factors, x, **choices)

    columns = column_ids_of(given, x)
    mmfcli.write(session.writing(output), result.values, format=file_format, nodes=result.nodes, columns=columns)
    report: Report = {"op": result.op, "n": factors.n, "vectors": x.size // factors.n, "shift": choices["shift"]}
    if result.coefficients is not None:
        report |= fields(result, "relative_error", "coefficients")
    if result.error_bound is not None:
        notes = [] if result.error_bound < 1 else [NO_BOUND]
        report |= {"of": "approximation", "error_bound": result.error_bound, "notes": notes}
    session.finish(report | {"input": given.about, "output": output}, _show)


def _show(report: Report) -> list["RenderableType"]:
    from mmfcli.cli.common.terminal import facts

    lines = {
        "Coefficients kept": report.get("coefficients"),
        "Relative error": report.get("relative_error"),
        "Result": _distance(report["error_bound"]) if "error_bound" in report else None,
        "Wrote": f"{report['output']} ({report['op']}, {report['n']:,} × {report['vectors']:,})",
    }
    return [facts(lines)]


def _distance(bound: float | None) -> str:
    if bound is None or bound >= 1:
        return "of the approximation, with no useful bound on its distance from the matrix's"
    return f"of the approximation, within {100 * bound:.2g}% of the matrix's"
