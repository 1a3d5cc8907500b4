"""The nodes that the ends of edges name, in order: integers by value, then text."""

from typing import TYPE_CHECKING

import numpy as np

from mmfcli.errors import MMFError, option
from mmfcli.matrices.vectors import plainly_spelled
from mmfcli.runtime.arrays import Ids, Ints
from mmfcli.runtime.threads import each
from mmfcli.tables.column import Column, NumberColumn

if TYPE_CHECKING:
    from mmfcli.tables.cells import TextColumn

INTEGER = r"^[+-]?[0-9]{1,100}$"
# What is left of an id such as NetworkX's `(0, 1)` when its comma is taken for a separator.
OPEN_BRACKET = r"^\([^)]*$"
MISSING_ID = r"^(NA|nan|NaN|NULL|<NA>|#N/A)$"
# Integer ids are looked up in a table, unless that would have over this many places for each end.
SPREAD = 8
# So few words among numbers, and no more than this share of the ids, are strays such as `total` or `NA`.
STRAY_WORDS = 4
STRAY_SHARE = 0.25


def not_edges(reason: str) -> MMFError:
    return MMFError(f"not clearly an edge list: {reason}")


def as_table() -> str:
    return f"to read a table of numbers as a matrix, use {option('text', 'table')}"


def nodes_of(columns: list[Column], certain: bool) -> tuple[Ids, Ints]:
    """The nodes, and for each column its cells' places among them. With `certain`, any cell is an id."""
    integers = each(lambda column: column.integers, columns)
    if not any(values is None for values in integers):
        return _numbered(np.array(integers))
    if any(isinstance(column, NumberColumn) and column.integers is None for column in columns):
        raise _not_ids("the ids have decimals", as_table())

    from mmfcli.tables.cells import distinct_cells

    names, places = distinct_cells(columns)
    if names.holds("\n"):
        raise MMFError("an id runs over several lines; a quote may be left open")
    if not certain and (is_missing := names.matches(MISSING_ID)).any():
        raise _not_ids(f"{names.texts()[int(is_missing.argmax())]!r} may stand for a missing id")
    if not certain and names.holds("(") and (is_cut := names.matches(OPEN_BRACKET)).any():
        cut = names.texts()[int(is_cut.argmax())]
        raise _not_ids(f"{cut[:40]!r} seems to be part of an id", "put ids that hold a separator in double quotes")
    has_numbers = names.matches(r"^[-+.\d]").any()
    if has_numbers and not certain:
        _require_ids(names)
    sequence = _in_order(names) if has_numbers else names.sequence()
    ranks = np.empty(len(names), np.int32)
    ranks[sequence] = np.arange(len(names))
    nodes, merged = _one_spelling(names.taking(sequence))
    return nodes, np.array(each(merged[ranks].take, places))


def _numbered(ends: Ints) -> tuple[Ints, Ints]:
    if ends.min() < 0 or ends.max() > SPREAD * ends.size:
        nodes, places = np.unique(ends, return_inverse=True)
        return nodes.astype(np.int64), places.reshape(ends.shape)
    present = np.zeros(ends.max() + 1, np.bool_)
    present[ends] = True
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[ends]


def _not_ids(reason: str, remedy: str = "") -> MMFError:
    remedy = f"{remedy}, or else" if remedy else "if they are ids, use"
    return not_edges(f"{reason}; {remedy} {option('text', 'edges')}")


def _require_ids(names: "TextColumn") -> None:
    """Refuse ends that are more likely measurements, or numbers with a stray word."""
    is_word = ~names.matches(r"^[+-]?(\d+\.?\d*|\.\d+)([eEdD][+-]?\d+)?$")
    if not is_word.any():
        if not names.matches(INTEGER).all():
            raise _not_ids("the ids have decimals", as_table())
        return
    words = names.taking(np.flatnonzero(is_word))
    if words.matches(r"^-?\d+,\d+$").all():
        raise _not_ids("the ids look like numbers with a comma")
    if len(words) <= min(STRAY_WORDS, STRAY_SHARE * len(names)):
        raise _not_ids(f"words such as {words.texts()[0][:40]!r} stand among numbers")
    decimals = names.matches(r"^[+-]?\d*\.\d+$").sum()
    if decimals >= STRAY_SHARE * len(names):
        raise _not_ids("many ids have decimals", as_table())


def _in_order(names: "TextColumn") -> Ints:
    sequence = names.sequence()
    is_integer = names.matches(INTEGER)[sequence]
    integers = sequence[is_integer]
    values = [int(name) for name in names.taking(integers).texts()]
    by_value = sorted(range(len(values)), key=values.__getitem__)
    return np.concatenate([integers[by_value], sequence[~is_integer]])


def _one_spelling(names: "TextColumn") -> tuple[Ids, Ints]:
    """Names that look alike, but for how Unicode spells é or a space, are one node, spelled as one of them is."""
    nodes = np.array(names.texts(), object)
    same_as = np.arange(len(nodes), dtype=np.int32)
    foreign = np.flatnonzero(~names.is_ascii())[::-1].tolist()
    plain = [plainly_spelled(nodes[place]) for place in foreign]
    spellings = {name: place for place, name in enumerate(nodes.tolist())} if any(map(str.isascii, plain)) else {}
    spellings = {name: place for name, place in spellings.items() if name.isascii()}
    for place, name in zip(foreign, plain, strict=True):
        same_as[place] = spellings.setdefault(name, place)
    is_kept = same_as == np.arange(len(nodes))
    return nodes[is_kept], (np.cumsum(is_kept, dtype=np.int32) - 1)[same_as]
