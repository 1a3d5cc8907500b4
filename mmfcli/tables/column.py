"""A column of a table, and the ids that its cells stand for."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmfcli.formats.number_parser import to_float
from mmfcli.runtime.arrays import Flags, Floats, Ids, Ints
from mmfcli.tables.text import SPREADSHEET_ERRORS

MISSING = frozenset(["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "?", *SPREADSHEET_ERRORS])
# Numbers as they are dressed for people, such as 1,5 or $1,200 or 12%.
DRESSED = re.compile(r"[-+(<>$€£]{0,2} ?\d[\d.,' ]*([eE][-+]?\d+)? ?[%)$€£]?")
# A column's kind is told from this many of its cells.
SAMPLE = 200
# Floats hold every integer up to this one.
EXACT_INTEGERS = 2**53


def is_numeral(cell: str) -> bool:
    return to_float(cell) is not None or DRESSED.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell not in MISSING and not is_numeral(cell)


@dataclass(eq=False)
class Column(ABC):
    number: int  # from 1
    name: str | None  # None if there is no header, and empty if the header leaves it so

    @property
    def label(self) -> str | int:
        """What a user would call it."""
        return self.name or self.number

    def __str__(self) -> str:
        return f"column {self.label!r}"

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def texts(self, rows: slice = slice(None)) -> list[str]: ...

    @abstractmethod
    def taking(self, rows: Ints) -> Self: ...

    @abstractmethod
    def floats(self) -> Floats:
        """NaN where a cell is no number."""

    @property
    @abstractmethod
    def integers(self) -> Ints | None:
        """If every cell is a whole number. 7.0 is one, but 007 is a name."""

    @property
    @abstractmethod
    def is_text(self) -> bool:
        """Whether most of its cells are words."""

    @abstractmethod
    def is_empty(self) -> Flags: ...

    def ids(self) -> Ids:
        return np.array(self.texts(), object) if self.integers is None else self.integers

    @cached_property
    def is_distinct(self) -> bool:
        if self.integers is None:
            return len(set(self.texts())) == len(self)
        return bool(np.diff(np.sort(self.integers)).all())

    @property
    def counts_rows(self) -> bool:
        """Whether it holds consecutive integers: rising from any, or in any sequence from 0 or 1."""
        values = self.integers
        if values is None or int(values.max()) - int(values.min()) != len(values) - 1:
            return False
        return bool((np.diff(values) == 1).all()) or (values.min() in (0, 1) and self.is_distinct)


@dataclass(eq=False)
class NumberColumn(Column):
    values: NDArray[Any]

    def __len__(self) -> int:
        return len(self.values)

    def texts(self, rows: slice = slice(None)) -> list[str]:
        return [str(value) for value in self.values[rows].tolist()]

    def taking(self, rows: Ints) -> Self:
        return type(self)(self.number, self.name, self.values[rows])

    def floats(self) -> Floats:
        return self.values.astype(np.float64, copy=False)

    @cached_property
    def integers(self) -> Ints | None:
        return self.values.astype(np.int64) if self.values.dtype.kind == "i" else whole_numbers(self.values)

    @property
    def is_text(self) -> bool:
        return False

    def is_empty(self) -> Flags:
        return np.zeros(len(self), bool)


def whole_numbers(values: Floats) -> Ints | None:
    if (values == np.round(values)).all() and abs(values).max() < EXACT_INTEGERS:
        return values.astype(np.int64)
    return None
