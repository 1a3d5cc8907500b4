"""Finding the columns that a user names."""

from collections.abc import Mapping, Sequence

from mmfcli.errors import MMFError, option
from mmfcli.formats.read_options import ReadOptions
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.matrix import Matrix

# A message lists at most this many columns.
LISTED = 8


def places_of(wanted: Sequence[str], columns: Mapping[int, str | None], keyword: str) -> list[int]:
    """The places among `columns`, which maps their numbers to their names.

    Each entry of `wanted` is a name or a number, or several with commas between them. A name comes first.
    """
    by_number = {str(number): place for place, number in enumerate(columns)}
    by_name: dict[str | None, list[int]] = {}
    for place, name in enumerate(columns.values()):
        by_name.setdefault(name, []).append(place)
    places = []
    for entry in wanted:
        for word in [entry] if entry in by_name else map(str.strip, entry.split(",")):
            if len(by_name.get(word, [])) > 1:
                raise MMFError(f"{option(keyword)}: several columns are called {word!r}; give their numbers")
            if word not in by_name and word not in by_number:
                known = listing([name or number for number, name in columns.items()])
                raise MMFError(f"{option(keyword)}: there is no column {word!r}, only {known}")
            places.append(by_name[word][0] if word in by_name else by_number[word])
    if len(set(places)) < len(places):
        raise MMFError(f"{option(keyword)} names a column twice")
    if keyword == "id" and len(places) > 1:
        raise MMFError(f"{option(keyword)} takes one column")
    return places


def some_columns(matrix: Matrix, options: ReadOptions) -> Matrix:
    """Those that the options `use` or `ignore` leave, of a matrix that was not read as a table."""
    width = matrix.shape[1]
    names = [None] * width if matrix.column_ids is None else [str(name) for name in matrix.column_ids.tolist()]
    columns = dict(enumerate(names, 1))
    ignored = set(places_of(options.ignore or [], columns, "ignore"))
    places = places_of(options.use or [], columns, "use") or [place for place in range(width) if place not in ignored]
    if not places:
        raise MMFError(f"{option('ignore')} leaves no column")
    chosen = in_memory(matrix.matrix[:, places]).described_as(matrix)
    chosen.column_ids = None if matrix.column_ids is None else matrix.column_ids[places]
    labels = [name or number for number, name in columns.items()]
    left_out = sorted(set(range(width)) - set(places))
    chosen.about = matrix.about | {
        "columns": [labels[place] for place in places],
        "left_out": [labels[place] for place in left_out],
    }
    return chosen


def listing(labels: Sequence[str | int]) -> str:
    shown = ", ".join(map(repr, labels[:LISTED]))
    return f"{shown} and {len(labels) - LISTED:,} more" if len(labels) > LISTED else shown
