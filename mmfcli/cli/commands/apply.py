"""`mmf apply`."""

from typing import Any

import click

from mmfcli.cli import options as shared
from mmfcli.cli.session import Report, Session
from mmfcli.errors import OptionError
from mmfcli.files.vectors import read_vectors, write_vectors

POWERS = {"multiply": 1.0, "solve": -1.0, "sqrt": 0.5, "inverse-sqrt": -0.5}
SHIFTED = tuple(POWERS)
OPERATIONS = (*SHIFTED, "transform", "inverse-transform", "compress")
NO_BOUND = (
    "This is the approximation's result, and may be nothing like the matrix's: the error bound is over 100%. "
    "Factorize with a smaller --tol; for a system, `mmf solve` uses the matrix itself."
)


@click.command()
@click.argument("file", metavar="FACTORS", type=shared.FILE)
@click.argument("vectors", type=shared.FILE)
@shared.output_option("The result: .npy, .npz, .h5, .mtx, .csv or plain columns.", required=True)
@click.option("--op", type=click.Choice(OPERATIONS), metavar="OP", help="What to compute; see above.")
@click.option("--shift", type=float, default=0.0, metavar="S", help="Use the approximation plus S times the identity.")
@click.option("--keep", type=shared.POSITIVE, metavar="M", help="Keep each vector's M largest coefficients.")
@click.option("--soft", type=float, metavar="T", help="Shrink every coefficient by T, as the LASSO does.")
@click.option("--dataset", metavar="NAME", help="The vectors to read from a file that holds several arrays.")
@shared.format_option
@shared.session_options
def apply(
    session: Session, file: str, vectors: str, output: str, op: str | None, shift: float, keep: int | None,
    soft: float | None, dataset: str | None, kind: str | None,
) -> None:  # fmt: skip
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

    These are exact for F. Solving with F is close to solving with the matrix only if F's error is
    small beside the shift, or beside the matrix's least eigenvalue; `mmf solve` uses the matrix itself.

    \b
    Examples:
      mmf apply out.h5 x.npy -o y.npy
      seq 34 | mmf apply karate.h5 - --op transform -o -
      mmf apply kernel.h5 y.txt --op solve --shift 0.1 -o alpha.txt
      mmf apply wavelets.h5 signal.npy --keep 100 -o compressed.npy
    """
    sparse = keep is not None or soft is not None
    op = op or ("compress" if sparse else "multiply")
    if op == "compress" and not sparse:
        raise OptionError("--op compress needs --keep or --soft")
    if sparse and op not in ("compress", "transform"):
        raise OptionError("--keep and --soft go with --op compress or --op transform")
    if shift and op not in SHIFTED:
        raise OptionError(f"--shift goes with --op {', '.join(SHIFTED)}")
    kind = shared.output_format(output, kind, "tsv")
    session.check_files([file, vectors], *shared.by_kind(output, kind))

    import numpy as np

    from mmfcli.files.factor_file import read_factors

    factors = read_factors(session.open(file))
    x = read_vectors(session, vectors, dataset, factors.n, factors.nodes).astype(float)
    report: Report = {"op": op, "n": factors.n, "vectors": x.size // factors.n, "shift": shift}
    session.progress("Computing")
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse:
            compressed = factors.compress(x, keep=keep, soft=soft)
            result = compressed.signal if op == "compress" else compressed.coefficients
            report |= {
                "relative_error": compressed.relative_error,
                "coefficients": np.count_nonzero(compressed.coefficients),
            }
        elif op == "multiply":
            result = factors @ x + shift * x
        else:
            result = getattr(factors, op.replace("-", "_"))(x, *[shift] * (op in SHIFTED))
    write_vectors(session, output, kind, result, factors.nodes)
    if op in POWERS:
        bound = factors.error_bound(POWERS[op], x, result, shift)
        report |= {"of": "approximation", "error_bound": bound, "notes": [] if bound < 1 else [NO_BOUND]}
    session.finish(report | {"output": output}, _show)


def _show(report: Report) -> list[Any]:
    from mmfcli.cli.terminal import facts

    written = f"{report['output']} ({report['op']}, {report['n']:,} × {report['vectors']:,})"
    return [
        facts(
            {
                "Coefficients kept": report.get("coefficients"),
                "Relative error": report.get("relative_error"),
                "Result": report.get("of") and _distance(report["error_bound"]),
                "Wrote": written,
            }
        )
    ]


def _distance(bound: float | None) -> str:
    if bound is None or bound >= 1:
        return "of the approximation, with no useful bound on its distance from the matrix's"
    return f"of the approximation, within {100 * bound:.2g}% of the matrix's"
