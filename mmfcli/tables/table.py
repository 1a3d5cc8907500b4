"""A table as it was read, before any use is made of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from mmfcli.errors import MMFError, option
from mmfcli.runtime.arrays import Ints
from mmfcli.tables.column import Column
from mmfcli.tables.header import FirstRow


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    separator: str  # a space for any white space
    first_row: FirstRow  # what the first row was taken for
    comments: list[str]  # those above it
    line_of: Callable[[int], int]  # the number of a row's line, which may be slow to find
    skipped_lines: int = 0  # titles and comments
    uneven: str | None = None  # where a row has too few or too many cells for them to be matched to the columns
    has_row_names: bool = False  # whether the header is one cell short

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def has_header(self) -> bool:
        return self.first_row in (FirstRow.NAMES, FirstRow.KNOWN_WORDS)

    def taking(self, rows: Ints) -> Self:
        columns = [column.taking(rows) for column in self.columns]
        return replace(self, columns=columns, line_of=lambda row: self.line_of(int(rows[row])))

    def place(self, row: int, column: Column) -> str:
        return f"row {row + 1:,} (line {self.line_of(row):,}), {column}"

    def require_even(self) -> None:
        if self.uneven:
            raise MMFError(self.uneven)

    def unclear_header(self, reason: str = "") -> MMFError:
        first = ", ".join(column.texts(slice(1))[0][:20] for column in self.columns[:4])
        return MMFError(
            f"line {self.line_of(0)} ({first}) may be a header{reason}; "
            f"say which with {option('header', True)} or {option('header', False)}"
        )

    def about(self, used: list[Column], others: list[Column]) -> dict[str, Any]:
        """For the report. `others` were read too, but not as the table's content."""
        taken = {*used, *others}
        about: dict[str, Any] = {
            "columns": [column.label for column in used],
            "left_out": [column.label for column in self.columns if column not in taken],
            "skipped_lines": self.skipped_lines,
        }
        if self.has_header:
            about["header"] = [column.name for column in self.columns[self.has_row_names :]]
        return about
