"""`mmf reconstruct`."""

import re
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.session import Report, Session, fields
from mmfcli.errors import OptionError, naming
from mmfcli.files.file_names import format_of
from mmfcli.formats.read_options import ReadOptions
from mmfcli.options import PARTS

if TYPE_CHECKING:
    from rich.console import RenderableType

    from mmfcli.factors.factorization import Factorization
    from mmfcli.runtime.arrays import Ints

ESTIMATES = {"probes": "estimated from random vectors", "rows": "estimated from sampled rows"}


@click.command()
@click.argument("file", metavar="FACTORS", type=options.FILE)
@options.file_option("-o", "--output", help="The matrix to write: .mtx, .npz, .npy, .h5, .tsv or .csv.")
@click.option(
    "--part", type=click.Choice(PARTS), default="approximation", help="Qᵀ H Q (the default), Q, H, or H's core block."
)
@click.option("--rows", metavar="LIST", help="Only these rows, counted from 0, such as 3,10:20 (20 is left out).")
@click.option("--nodes", metavar="LIST", help="Only the rows of these node ids, separated by commas.")
@click.option(
    "--drop", type=click.FloatRange(min=0), metavar="T", help="Leave out entries of size T or less, and write sparse."
)
@options.file_option("--ids", help="Also write the node id of each output row, one a line.")
@click.option("--against", type=options.FILE, metavar="INPUT", help="Measure the error against this matrix.")
@options.format_option
@options.read_options
@options.session_options
def reconstruct(
    session: Session,
    file: str,
    output: str | None,
    part: str,
    rows: str | None,
    nodes: str | None,
    drop: float | None,
    ids: str | None,
    against: str | None,
    file_format: str | None,
    reading: ReadOptions,
) -> None:
    """Write the approximation or a factor as a matrix, or check the error.

    The approximation is dense even for a sparse matrix, and is written in blocks. With --against, the
    input is taken as it was for `mmf factorize`; input options given here take precedence, so --as none
    takes a matrix that is derived already.

    \b
    Examples:
      mmf reconstruct out.h5 -o approximation.npy
      mmf reconstruct out.h5 --part basis -o q.npz
      mmf reconstruct out.h5 --rows 0:100 --drop 1e-3 -o rows.mtx
      mmf reconstruct out.h5 --against graph.mtx
    """
    if not (output or against):
        raise OptionError("there is nothing to do; give -o FILE, --against INPUT or both")
    file_format = file_format or format_of(output or "", "mtx")
    session.check_files([file, against], outputs.in_format(output, file_format), outputs.text(ids))

    import numpy as np

    from mmfcli.files.factor_file import factors_in
    from mmfcli.files.writing import write_ids

    factors = factors_in(session.open(file))
    report = fields(factors, "n", "core_size", "relative_error")
    chosen = None if rows is None else _listed_rows(rows, factors.core_size if part == "core" else factors.n)
    if against:
        report |= _verified(session, factors, against, reading)
    if output:
        session.progress("Reconstructing")
        wanted = None if nodes is None else nodes.split(",")
        matrix = mmfcli.reconstruct(factors, part, rows=chosen, nodes=wanted, drop=drop, progress=session.progress)
        mmfcli.write(session.writing(output), matrix, format=file_format, progress=session.progress)
        if ids:
            numbers = np.array(wanted, int) if wanted and matrix.nodes is None else chosen
            numbers = np.arange(matrix.n) if numbers is None else numbers
            write_ids(session.writing(ids), numbers if matrix.nodes is None else matrix.nodes)
        nonzeros = getattr(matrix.matrix, "nnz", None) if matrix.is_sparse else None
        report |= {"part": part, "shape": matrix.shape, "nonzeros": nonzeros, "output": output}
    session.finish(report, _show)


def _listed_rows(listing: str, count: int) -> "Ints":
    import numpy as np

    ranges = []
    for word in listing.split(","):
        found = re.fullmatch(r"\s*(?:(?P<row>\d+)|(?P<first>\d*):(?P<last>\d*))\s*", word)
        if not found:
            raise OptionError(f"--rows: {word!r} is neither a row such as 3 nor a range such as 10:20")
        first = int(found["row"] or found["first"] or 0)
        last = first + 1 if found["row"] else int(found["last"] or count)
        if not first < last <= count:
            raise OptionError(f"--rows: {word!r} is not within 0:{count}")
        ranges.append(np.arange(first, last))
    return np.concatenate(ranges)


def _verified(session: Session, factors: "Factorization", against: str, reading: ReadOptions) -> Report:
    source = session.open(against)
    matrix = session.symmetric(source, reading.over(factors.options.get("input", {}), source.format))
    with naming(source.name):
        found = mmfcli.verify(factors, matrix, progress=session.progress)
    return asdict(found) | {"relative_error": found.measured_error, "input": matrix.about}


def _show(report: Report) -> list["RenderableType"]:
    from mmfcli.cli.common.terminal import describe_input, facts

    lines = {"Stated error": f"{report.get('stated_error', report['relative_error']):.6g}"}
    if "measured_error" in report:
        how = ESTIMATES.get(report["measured_by"], "exact")
        if report["measured_uncertainty"] is not None:
            how = f"± {report['measured_uncertainty']:.2g}, {how}"
        lines["Measured error"] = f"{report['measured_error']:.6g} ({how})"
        lines["Against"] = describe_input(report["input"])
        if not report["same_matrix"]:
            lines["Against"] += ", which is not the matrix that was factorized"
    if "output" in report:
        lines["Wrote"] = f"{report['output']} ({report['part']}, {report['shape'][0]:,} × {report['shape'][1]:,})"
    return [facts(lines)]
