"""`mmf reconstruct`."""

import re
from typing import TYPE_CHECKING, Any

import click

from mmfcli.cli import options as shared
from mmfcli.cli.session import Report, Session
from mmfcli.errors import MMFError, OptionError
from mmfcli.files.input_options import InputOptions

if TYPE_CHECKING:
    from mmfcli.factors.factorization import Factorization
    from mmfcli.runtime.arrays import Ints

ADVICE = "pick rows with --rows, drop small entries with --drop, or write the sparse --part basis and --part h"


@click.command()
@click.argument("file", metavar="FACTORS", type=shared.FILE)
@shared.output_option("The matrix to write: .mtx, .npz, .npy, .h5, .tsv or .csv.")
@click.option(
    "--part",
    type=click.Choice(["approximation", "basis", "h", "core"]),
    default="approximation",
    help="Qᵀ H Q (the default), Q, H, or the core block of H.",
)
@click.option("--rows", metavar="LIST", help="Only these rows, counted from 0, such as 3,10:20 (20 is left out).")
@click.option("--nodes", metavar="LIST", help="Only the rows of these node ids, separated by commas.")
@click.option(
    "--drop", type=click.FloatRange(min=0), metavar="T", help="Leave out entries of size T or less, and write sparse."
)
@click.option("--ids", type=shared.FILE, metavar="FILE", help="Also write the node id of each output row, one a line.")
@click.option("--against", type=shared.FILE, metavar="INPUT", help="Measure the error against this matrix.")
@shared.format_option
@shared.input_options
@shared.session_options
def reconstruct(
    session: Session, file: str, output: str | None, part: str, rows: str | None, nodes: str | None,
    drop: float | None, ids: str | None, against: str | None, kind: str | None, taking: InputOptions,
) -> None:  # fmt: skip
    """Write the approximation or a factor as a matrix, or check the error.

    The approximation is dense even for a sparse matrix, and is written in blocks. With --against, the
    input is taken as it was for `mmf factorize`; input options given here take precedence.

    \b
    Examples:
      mmf reconstruct out.h5 -o approximation.npy
      mmf reconstruct out.h5 --part basis -o q.npz
      mmf reconstruct out.h5 --rows 0:100 --drop 1e-3 -o rows.mtx
      mmf reconstruct out.h5 --against graph.mtx
    """
    if not (output or against):
        raise OptionError("there is nothing to do; give -o FILE, --against INPUT or both")
    if rows and nodes:
        raise OptionError("give --rows or --nodes, not both")
    kind = shared.output_format(output, kind)
    text, binary = shared.by_kind(output, kind)
    session.check_files([file, against], [*text, ids], binary)

    from mmfcli.factors.export import part_of
    from mmfcli.files import atomic
    from mmfcli.files.factor_file import read_factors
    from mmfcli.files.writing import RowBlocks, write_matrix
    from mmfcli.formats.delimited import as_cells, write_rows

    factors = read_factors(session.open(file))
    report: Report = {"n": factors.n, "core_size": factors.core_size, "relative_error": factors.relative_error}
    everything = factors.core_rows if part == "core" else range(factors.n)
    chosen = _chosen(factors, everything, rows, nodes)
    if against:
        report |= _measured(session, factors, against, taking)
    if output:
        session.writing(output)
        matrix = part_of(factors, part, chosen, drop, session.stage("Reconstructing"))
        names = _names(factors, everything, chosen)
        if isinstance(matrix, tuple):
            matrix = RowBlocks(matrix[0], matrix[1], symmetric=chosen is None)
        labelled = factors.nodes is not None or part == "core"
        write_matrix(
            output, kind, matrix, names if labelled else None, ADVICE if part == "approximation" else "write .npz"
        )
        if ids:
            with atomic.written(ids, seekable=False) as stream:
                write_rows(stream, zip(as_cells(names), strict=True))
        report |= {"part": part, "shape": matrix.shape, "nonzeros": getattr(matrix, "nnz", None), "output": output}
    session.finish(report, _show)


def _names(factors: "Factorization", everything: Any, chosen: "Ints | None") -> Any:
    import numpy as np

    rows = np.asarray(everything) if chosen is None else np.asarray(everything)[chosen]
    return rows if factors.nodes is None else factors.nodes[rows]


def _chosen(factors: "Factorization", everything: Any, rows: str | None, nodes: str | None) -> "Ints | None":
    """Places among the part's rows."""
    import numpy as np

    if nodes is not None:
        places = {str(name): place for place, name in enumerate(_names(factors, everything, None).tolist())}
        if missing := [name for name in nodes.split(",") if name not in places]:
            raise OptionError(f"--nodes: there is no row for the node {missing[0]!r}")
        return np.array([places[name] for name in nodes.split(",")])
    if rows is None:
        return None
    ranges, count = [], len(everything)
    for word in rows.split(","):
        if not (found := re.fullmatch(r"\s*(?:(\d+)|(\d*):(\d*))\s*", word)):
            raise OptionError(f"--rows: {word!r} is neither a row such as 3 nor a range such as 10:20")
        first, last = (int(found[1]), int(found[1]) + 1) if found[1] else (int(found[2] or 0), int(found[3] or count))
        if not first < last <= count:
            raise OptionError(f"--rows: {word!r} is not within 0:{count}")
        ranges.append(np.arange(first, last))
    return np.concatenate(ranges)


def _measured(session: Session, factors: "Factorization", against: str, taking: InputOptions) -> Report:
    import numpy as np

    from mmfcli.factors.verification import measure

    source, recorded = session.open(against), dict(factors.options.get("input", {}))
    if source.format not in ("npz", "hdf5", "mat"):
        recorded.pop("dataset", None)
    if source.format != "text":
        recorded.pop("unweighted", None)
    intake, contents = _as_factorized(source, factors, [taking.over(recorded), taking])
    if intake.n != factors.n:
        raise MMFError(f"{source.name} has {intake.n:,} rows, and the factors have {factors.n:,}")
    if contents.nodes is not None and factors.nodes is not None and not np.array_equal(contents.nodes, factors.nodes):
        raise MMFError(f"{source.name} and the factors have different node ids")
    residual = measure(factors, intake, session.stage("Measuring the error"))
    return {
        "relative_error": residual.relative_error,
        "stated_error": factors.relative_error,
        "measured_error": residual.relative_error,
        "measured_by": residual.method,
        "same_matrix": intake.fingerprint == factors.fingerprint,
        "input": contents.about,
    }


def _as_factorized(source: Any, factors: "Factorization", ways: list[InputOptions]) -> Any:
    """The file may hold the original input, or the matrix derived from it. Prefer the way that gives that matrix."""
    first: Any = None
    for way in dict.fromkeys(ways):
        try:
            found = way.symmetric(source)
        except MMFError as error:
            first = first or error
            continue
        if found[0].fingerprint == factors.fingerprint:
            return found
        first = first or found
    if isinstance(first, MMFError):
        raise first
    return first


def _show(report: Report) -> list[Any]:
    from mmfcli.cli.terminal import describe_input, facts

    lines = {"Stated error": f"{report.get('stated_error', report['relative_error']):.6g}"}
    if "measured_error" in report:
        how = "estimated from random vectors" if report["measured_by"] == "probes" else "exact"
        lines["Measured error"] = f"{report['measured_error']:.6g} ({how})"
        lines["Against"] = describe_input(report["input"]) + ", which is not the matrix that was factorized" * (
            not report["same_matrix"]
        )
    if "output" in report:
        lines["Wrote"] = f"{report['output']} ({report['part']}, {report['shape'][0]:,} × {report['shape'][1]:,})"
    return [facts(lines)]
