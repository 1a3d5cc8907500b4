"""The report on a factorization, for `factorize` and `info`."""

from typing import TYPE_CHECKING

from mmfcli.cli.common.session import Report, fields
from mmfcli.runtime.memory import in_words

if TYPE_CHECKING:
    from rich.console import RenderableType

    from mmfcli.factors.factorization import Factorization

# Each reason for stopping, and what would change the result.
STOPS = {
    "default core": ("the default core of ⌈√n⌉ rows", "--core or --tol moves it"),
    "default tol": ("the default limit of 0.25 on the error", "--tol or --core moves it"),
    "core": ("--core", "a larger core lowers the error"),
    "tol": ("--tol", "a larger one gives a smaller core"),
    "file size": ("the smallest file found within --tol", "further levels would not shrink it"),
    "budget": ("--budget", "a larger one lowers the error"),
    "sizes": ("--sizes", ""),
    "levels": ("-L", "more levels give a smaller core"),
    "rows": ("running out of rows", ""),
}
# A matrix whose diagonal alone leaves this error is an adjacency matrix, perhaps with a few self-loops.
ADJACENCY_DIAGONAL_ERROR = 0.99
WHAT_SERVES_A_GRAPH = (
    "An adjacency matrix rarely compresses. Its Laplacian (--as normalized-laplacian) has a far lower error, "
    "and --objective smooth gives wavelets and a hierarchy."
)
WHAT_FACTORS_ADD = "What it adds is the basis, and a cheap inverse, square root and determinant."
SEMIDEFINITE_WITHIN_ERROR = "The factors of a semidefinite matrix are then semidefinite only to within their error."
# A diagonal entry whose error is this many times the relative error is one that the latter hides.
HIDDEN_FACTOR = 10


def summary(factors: "Factorization", file_bytes: int) -> Report:
    reason, remedy = STOPS.get(factors.stopped_by, (factors.stopped_by, ""))
    return {
        **fields(factors, "n", "levels", "core_size", "relative_error", "absolute_error", "diagonal_error"),
        "error_uncertainty": factors.error_uncertainty,
        "sparse_core": bool(factors.options.get("sparse_core")),
        "rotations": len(factors.rotations),
        **{name: factors.options.get(name) for name in ("order", "method", "search", "objective", "taken_as")},
        "stopped_by": factors.stopped_by,
        "stop_reason": f"{reason}; {remedy}" if remedy and factors.relative_error else reason,
        "file_bytes": file_bytes,
        "fingerprint": factors.fingerprint,
        "per_level": [level._asdict() for level in factors.per_level],
    }


def notes_on(factors: "Factorization", file_bytes: int, input_bytes: int) -> list[str]:
    """What a user should know before relying on new factors."""
    notes = []
    if file_bytes > input_bytes:
        is_adjacency = factors.diagonal_error > ADJACENCY_DIAGONAL_ERROR and factors.options["objective"] == "error"
        advice = WHAT_SERVES_A_GRAPH if is_adjacency else WHAT_FACTORS_ADD
        notes.append(
            f"The factor file is larger than the input ({in_words(input_bytes)}), so it is no compression. {advice}"
        )
    if factors.options.get("sparse_core"):
        notes.append(f"Small entries of the core were dropped. {SEMIDEFINITE_WITHIN_ERROR}")
    found = factors.worst_on_diagonal
    if found and found.worst > max(1, HIDDEN_FACTOR * factors.relative_error):
        notes.append(
            f"The diagonal entry of row {found.row} is off by {found.worst:.3g} times its size: the relative error "
            "speaks for the largest rows only. If rows have different units, scale the matrix to a unit diagonal first."
        )
    return notes


def show_summary(report: Report, first: Report, last: Report) -> list["RenderableType"]:
    """A table of the levels, and the summary's facts between the caller's own."""
    from mmfcli.cli.common.terminal import facts, grid
    from mmfcli.factors.factorization import abridged

    method = f"{report['method']}, order {report['order']}, {report['search']} search"
    if report["objective"] == "smooth":
        method += ", smooth objective"
    overview = {
        "Method": method,
        "Taken as": report["taken_as"],
        "Rows": f"{report['n']:,}, of which {report['core_size']:,} in the core",
        "Relative error": f"{_error_words(report)} (the diagonal alone: {report['diagonal_error']:.4g})",
        "Core": "sparse, so semidefinite only to within the error" if report["sparse_core"] else None,
        "Diagonal": _diagonal_words(report.get("worst_on_diagonal")),
        "Stopped by": report["stop_reason"],
        "File size": in_words(report["file_bytes"]),
    }
    if not report["levels"]:
        return [facts(first | overview | last)]
    headings = ("Level", "Active rows", "Rotations", "Error so far")
    rows = (["…"] * len(headings) if level is None else list(level.values()) for level in abridged(report["per_level"]))
    return [grid(headings, rows), facts(first | overview | last)]


def _error_words(report: Report) -> str:
    if report["error_uncertainty"] is None:
        return f"{report['relative_error']:.4g}"
    return f"{report['relative_error']:.3g} ± {report['error_uncertainty']:.2g}, estimated from sampled rows"


def _diagonal_words(found: Report | None) -> str | None:
    if found is None:
        return None
    words = f"worst relative error {found['worst']:.3g}, in row {found['row']}"
    return words if found["exact"] else f"{words}, among the rows compared"
