"""The report on a factorization, for `factorize` and `info`."""

from typing import TYPE_CHECKING, Any

from mmfcli.cli.session import Report
from mmfcli.runtime.memory import in_words

if TYPE_CHECKING:
    from mmfcli.factors.factorization import Factorization

STOPS = {
    "default core": "the default core of ⌈√n⌉ rows; --core or --tol moves it",
    "default tol": "the default limit of 0.25 on the error; --tol or --core moves it",
    "core": "--core; a larger core lowers the error",
    "tol": "--tol; a larger one gives a smaller core",
    "file size": "the smallest file found within --tol; further levels would not shrink it",
    "budget": "--budget; a larger one lowers the error",
    "sizes": "--sizes",
    "levels": "-L; more levels give a smaller core",
    "rows": "running out of rows",
}
# A matrix whose diagonal alone leaves this error is an adjacency matrix, perhaps with a few self-loops.
ADJACENCY_DIAGONAL_ERROR = 0.99
WHAT_SERVES_A_GRAPH = (
    "An adjacency matrix rarely compresses. Its Laplacian (--as normalized-laplacian) has a far lower error, "
    "and --objective smooth gives wavelets and a hierarchy."
)
WHAT_FACTORS_ADD = "What it adds is the basis, and a cheap inverse, square root and determinant."
# A diagonal entry whose error is this many times the relative error is one that the latter hides.
HIDDEN_FACTOR = 10


def summary(factors: "Factorization", file_bytes: int) -> Report:
    options = factors.options
    return {
        "n": factors.n,
        "levels": factors.levels,
        "core_size": factors.core_size,
        "relative_error": factors.relative_error,
        "absolute_error": factors.relative_error * factors.norm,
        "diagonal_error": factors.diagonal_error,
        "rotations": len(factors.rotations),
        **{name: options[name] for name in ("order", "method", "search", "objective")},
        "taken_as": options.get("taken_as"),
        "stopped_by": factors.stopped_by,
        "stop_reason": STOPS[factors.stopped_by] if factors.relative_error else STOPS[factors.stopped_by].split(";")[0],
        "file_bytes": file_bytes,
        "fingerprint": factors.fingerprint,
        "per_level": [level._asdict() for level in factors.per_level],
    }


def show_summary(report: Report, first: dict[str, Any], last: dict[str, Any]) -> list[Any]:
    from mmfcli.cli.terminal import facts, grid
    from mmfcli.factors.factorization import abridged

    levels = grid(
        ("Level", "Active rows", "Rotations", "Error so far"),
        (["…"] * 4 if level is None else list(level.values()) for level in abridged(report["per_level"])),
    )
    method = f"{report['method']}, order {report['order']}, {report['search']} search"
    overview = {
        "Method": method + ", smooth objective" * (report["objective"] == "smooth"),
        "Taken as": report["taken_as"],
        "Rows": f"{report['n']:,}, of which {report['core_size']:,} in the core",
        "Relative error": f"{report['relative_error']:.4g} (the diagonal alone: {report['diagonal_error']:.4g})",
        "Diagonal": _diagonal_words(report.get("worst_on_diagonal")),
        "Stopped by": report["stop_reason"],
        "File size": in_words(report["file_bytes"]),
    }
    return [levels] * bool(report["levels"]) + [facts(first | overview | last)]


def _diagonal_words(found: Report | None) -> str | None:
    if found is None:
        return None
    rows = "" if found["exact"] else ", among the rows compared"
    return f"worst relative error {found['worst']:.3g}, in row {found['row']}{rows}"


def notes_on(factors: "Factorization", file_bytes: int, input_bytes: int) -> list[str]:
    """What a user should know before relying on new factors."""
    notes = []
    if file_bytes > input_bytes:
        words = f"The factor file is larger than the input ({in_words(input_bytes)}), so it is no compression. "
        is_adjacency = factors.diagonal_error > ADJACENCY_DIAGONAL_ERROR and factors.options["objective"] == "error"
        notes.append(words + (WHAT_SERVES_A_GRAPH if is_adjacency else WHAT_FACTORS_ADD))
    found = factors.worst_on_diagonal
    if found and found.worst > max(1, HIDDEN_FACTOR * factors.relative_error):
        notes.append(
            f"The diagonal entry of row {found.row} is off by {found.worst:.3g} times its size: the relative error "
            "speaks for the largest rows only. If rows have different units, scale the matrix to a unit diagonal first."
        )
    return notes
