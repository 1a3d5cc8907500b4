"""Whether a table's first row names its columns."""

from enum import Enum, auto
from typing import NamedTuple

from mmfcli.tables import names
from mmfcli.tables.column import MISSING, is_numeral, is_word
from mmfcli.tables.names import is_called

# Fewer numbers than this in equal steps are chance, unless they count from zero or follow a name.
SERIES = 3


class FirstRow(Enum):
    NAMES = auto()
    KNOWN_WORDS = auto()  # such as `source,target` over text, which may yet be ids
    UNCLEAR = auto()  # numbers that may be names
    DATA = auto()  # or names of no known kind over text, which only the use of the table can tell


class Head(NamedTuple):
    """A row that may be a header, and some of those below it."""

    first: list[str]
    rows: list[list[str]]
    is_quoted: bool  # the first row
    is_from_pandas: bool  # whether pandas could have written the file, by its separator and its lack of comments


def first_row_of(head: Head) -> FirstRow:
    first = head.first
    known_ends = sum(is_called(names.END, cell) for cell in first) >= 2
    if not head.rows:
        return FirstRow.NAMES if known_ends and len(first[0]) > 1 else FirstRow.DATA
    if leaves_out_row_names(head):
        are_numbers_below = not any(is_word(cell) for row in head.rows for cell in row[1:])
        if head.is_quoted or known_ends or (are_numbers_below and all(map(is_word, first))):
            return FirstRow.NAMES
        return FirstRow.DATA
    below = [[row[place] for row in head.rows if place < len(row)] for place in range(len(first))]
    if first[0] == "" and len(first) > 1:
        return FirstRow.NAMES
    over_numbers = [is_word(cell) and _are_numbers(cells) for cell, cells in zip(first, below, strict=True)]
    if any(over_numbers):
        # In `x 2` over `1 2`, the word is as likely a node.
        has_numbers = any(map(is_numeral, first))
        is_plain = not has_numbers or is_called(names.ID, first[0]) or is_called(names.UNNAMED, first[0])
        return FirstRow.NAMES if is_plain or sum(over_numbers) > 1 else FirstRow.UNCLEAR
    if not any(map(is_numeral, first)):
        is_known = known_ends or any(is_called(names.ID, cell) or is_called(names.LABEL, cell) for cell in first)
        return FirstRow.KNOWN_WORDS if is_known else FirstRow.DATA
    if is_called(names.ID, first[0]):
        return FirstRow.NAMES
    return _of_numbers(first, below, head.is_from_pandas)


def leaves_out_row_names(head: Head) -> bool:
    """R writes no name over its row names."""
    return bool(head.rows) and all(len(row) == len(head.first) + 1 for row in head.rows)


def _are_numbers(cells: list[str]) -> bool:
    return any(map(is_numeral, cells)) and not any(map(is_word, cells))


def _of_numbers(first: list[str], below: list[list[str]], is_from_pandas: bool) -> FirstRow:
    """Columns may be named by years, by their places, by other steps such as wavelengths, or as the rows are."""
    follows_word = is_word(first[0])
    if follows_word:
        first = first[1:]
        below = below[1:]
    is_series = len(first) >= (2 if follows_word else SERIES)
    if is_series and names.are_years(first) and first == sorted(set(first)):
        return FirstRow.DATA if names.are_years(below[-1]) else FirstRow.NAMES
    if first == ["0"] and not follows_word and len(below[0]) > 1 and _hold_no_integers(below[0]):
        return FirstRow.UNCLEAR
    if names.counts_from_zero(first):
        if all(map(_hold_no_integers, below)):
            return FirstRow.NAMES
        if not follows_word and is_from_pandas:
            return FirstRow.NAMES if any(map(_hold_no_integers, below)) else FirstRow.UNCLEAR
    if len(first) >= SERIES and names.even_steps(first) and _hold_no_integers(below[0]):
        return FirstRow.UNCLEAR
    return FirstRow.DATA


def _hold_no_integers(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING]
    return bool(present) and not any(cell.lstrip("-+").isdigit() for cell in present)
