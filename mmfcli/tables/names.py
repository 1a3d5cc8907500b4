"""What the name of a column says of it."""

import re
from itertools import pairwise

ID = re.compile(
    r"(?i:(.*[ _.-]|user|sample|node|patient|subject|customer|item|cell|gene|row|obs|uu)?id|id[ _.-].*"
    r"|index|idx|node|vertex|(node[ _]?)?name|sample|subject|barcode|row(names?)?|no\.?|nr\.?|#)"
    r"|.*[a-z](Id|ID)"
)
# What pandas and R write over row numbers, at first or after reading a file and writing it again.
UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")
END = re.compile(
    r"(source|target|src|dst|dest|destination|origin|from|to|head|tail|start|end)[ _]?(node)?[ _]?(id)?"
    r"|(node|vertex|id|user|gene|protein|name)[ _]?(id)?[ _]?[12ab]|[uvij]",
    re.IGNORECASE,
)
WEIGHT = re.compile(r"(edge[ _]?)?weights?|w", re.IGNORECASE)
TIME = re.compile(r"(.*[ _])?(unix)?(time(stamp)?|ts|date(time)?|year|epoch)|t|.*_at", re.IGNORECASE)
OF_EDGE = re.compile(r"(edge[ _]?)?(id|index|type|key|label|name|interaction)", re.IGNORECASE)
LABEL = re.compile(r"(true[ _]?)?(label|class|cluster|community|group|truth|category)", re.IGNORECASE)
TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average|all):?", re.IGNORECASE)
YEARS = range(1800, 2101)


def is_called(pattern: re.Pattern[str], name: str | None) -> bool:
    return name is not None and pattern.fullmatch(name) is not None


def even_steps(cells: list[str]) -> range | None:
    """The integers that two or more cells hold, if they rise in equal steps."""
    if len(cells) < 2 or not all(re.fullmatch(r"0|[1-9][0-9]{0,8}", cell) for cell in cells):
        return None
    values = [int(cell) for cell in cells]
    step = values[1] - values[0]
    if step <= 0 or any(later - earlier != step for earlier, later in pairwise(values)):
        return None
    return range(values[0], values[-1] + 1, step)


def counts_from_zero(cells: list[str]) -> bool:
    """Whether they are 0, 1, 2 and so on, which pandas writes over columns that have no names."""
    return even_steps(cells) == range(len(cells))


def are_years(cells: list[str]) -> bool:
    return all(re.fullmatch("[0-9]{4}", cell) and int(cell) in YEARS for cell in cells)
