"""Reading lines of numbers from text, on all cores.

Library parsers are either several times slower than this or take `1,5` and `1.5D+02` for other
numbers. Whatever the kernel cannot convert with certainty goes to Python's own `float`.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

import numpy as np

from mmfcli.errors import MMFError
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Int, Ints
from mmfcli.runtime.jit import compiled, inline
from mmfcli.runtime.threads import each

CHUNK = 2**20
LONGEST_LINE = 2**26
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([edq][+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
SPACE, TAB, LF, CR, HASH, PERCENT, PLUS, MINUS, POINT, ZERO, LETTER_D, LETTER_E = b" \t\n\r#%+-.0de"

# 10^q ≈ SIGNIFICANDS[q + REACH] · 2^EXPONENTS[q + REACH], rounded down to 64 bits. The reach keeps
# every product a normal float64.
REACH = 285
_powers = [(10**q << 1100) if q >= 0 else (1 << 1100) // 10**-q for q in range(-REACH, REACH + 1)]
SIGNIFICANDS = np.array([power >> power.bit_length() - 64 for power in _powers], np.uint64)
EXPONENTS = np.array([power.bit_length() - 64 - 1100 for power in _powers])


class BadLine(MMFError):
    """A line that does not hold the numbers that were expected."""

    def __init__(self, number: int, line: bytes) -> None:
        self.number, self.text = number, line.decode(errors="replace").strip()
        self.where = f"line {number:,} ({self.text[:60]!r})"
        super().__init__(f"{self.where} is not a row of numbers like the others")


class Table(NamedTuple):
    integers: Ints  # one column a line
    reals: Floats  # one row a line


def to_float(word: str) -> float | None:
    """The value of a decimal number, with Fortran's exponent letters too; None for anything else."""
    return float(re.sub("[dDqQ]", "e", word)) if NUMBER.fullmatch(word) else None


def comma_advice(line: str) -> str:
    return "; write numbers with a decimal point and no comma" if re.search(r"\d,\d", line) else ""


def read_numbers(
    stream: IO[bytes], first_line: int, integers: int, reals: int, separator: str = " ", strict: bool = False
) -> Table:
    """Read the rest of a stream: on each line, `integers` whole numbers and then `reals` numbers.

    Blank lines and lines that start with # or % are skipped. With `strict` there must be no
    comments, and an integer must be spelled the one way in which it would be printed.
    """

    def parse(chunk: bytes) -> Table | int:
        room = len(chunk) // (2 * (integers + reals)) + 1
        table = Table(np.empty((integers, room), np.int64), np.empty((room, reals)))
        unsure = np.empty((min(room * reals + reals, len(chunk) // 2 + 1), 3), np.int64)
        text = np.frombuffer(chunk, np.uint8)
        count, doubts, bad = parse_lines(text, ord(separator), strict, SIGNIFICANDS, EXPONENTS, *table, unsure)
        for place, start, stop in unsure[:doubts].tolist():
            value = to_float(chunk[start:stop].decode("latin-1"))
            if value is None:
                return start
            table.reals.flat[place] = value
        whole = table.integers[:, :count]
        narrow = np.int32 if whole.size and whole.min() > -(2**31) and whole.max() < 2**31 else np.int64
        return bad if bad >= 0 else Table(whole.astype(narrow), table.reals[:count].copy())

    origin, offset, tables = stream.tell(), 0, [Table(np.empty((integers, 0), np.int32), np.empty((0, reals)))]
    chunks = _whole_lines(stream)
    while batch := list(islice(chunks, 32)):
        memory.require(sum(part.nbytes for table in tables for part in table), "reading the file")
        for chunk, table in zip(batch, each(parse, batch), strict=True):
            if not isinstance(table, Table):
                raise _bad_line(stream, origin, offset + table, first_line)
            tables.append(table)
            offset += len(chunk)
    return Table(
        np.concatenate([table.integers for table in tables], 1), np.concatenate([table.reals for table in tables])
    )


def _whole_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Chunks that each end with a line break, which the kernel relies on to stay within bounds."""
    while chunk := stream.read(CHUNK):
        yield chunk + rest_of_line(stream) if chunk[-1] not in b"\r\n" else chunk


def rest_of_line(stream: IO[bytes]) -> bytes:
    """Read through the next line break, of any system. The result always ends with one."""
    start, size = stream.tell(), 256
    while size <= LONGEST_LINE:
        text = stream.read(size + 1)
        end = re.compile(rb"\r\n?|\n").search(text)
        if end and end.start() < size:
            stream.seek(start + end.end())
            return text[: end.end()]
        if len(text) <= size:
            return text + b"\n"
        size *= 8
        stream.seek(start)
    raise MMFError(f"a line is longer than {memory.in_words(LONGEST_LINE)}")


def _bad_line(stream: IO[bytes], origin: int, offset: int, first_line: int) -> BadLine:
    stream.seek(origin)
    before = stream.read(offset)
    breaks = before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")
    return BadLine(
        first_line + breaks, before[max(before.rfind(b"\n"), before.rfind(b"\r")) + 1 :] + rest_of_line(stream)
    )


@inline
def ends_field(byte: int, separator: int) -> bool:
    return (byte == SPACE) | (byte == LF) | (byte == TAB) | (byte == CR) | (byte == separator)


@inline
def digit_at(text: Ints, at: int) -> np.uint64:
    """Above 9 for a byte that is no digit."""
    return np.uint64(text[np.uint64(at)]) - np.uint64(ZERO)


@compiled
def nearest_float(digits: np.uint64, power: int, cut: bool, significands: Ints, exponents: Ints) -> float:
    """`digits · 10^power`, correctly rounded, or NaN where 64 bits cannot tell (after Lemire 2021).

    `cut` says that further digits were left out.
    """
    if digits == 0:
        return 0.0
    if abs(power) > REACH:
        return np.nan
    one, half, low = np.uint64(1), np.uint64(32), np.uint64(0xFFFFFFFF)
    shift: Int = 1086 - (np.float64(digits).view(np.int64) >> 52)  # the leading zeros, or one fewer
    a, b = digits << np.uint64(max(shift, 0)), significands[power + REACH]
    middle = (a >> half) * (b & low) + ((a & low) * (b & low) >> half)
    product = (a >> half) * (b >> half) + (middle >> half) + ((a & low) * (b >> half) + (middle & low) >> half)
    # The true product is a little larger. If all of that range rounds to one float, that is the answer.
    product >>= one
    value = np.float64(np.int64(product))
    upper = product + np.uint64(16 if cut else 2)
    if upper >> np.uint64(63) or value != np.float64(np.int64(upper)):
        return np.nan
    return value * np.int64(exponents[power + REACH] + 65 - max(shift, 0) + 1023 << 52).view(np.float64)


@compiled
def parse_lines(
    text: Ints, separator: int, strict: bool, significands: Ints, exponents: Ints,
    integers: Ints, reals: Floats, unsure: Ints,
) -> tuple[int, int, int]:  # fmt: skip
    """Return the lines read, the fields listed in `unsure`, and the offset of a bad line or −1."""
    whole, fields, ten = len(integers), len(integers) + reals.shape[1], np.uint64(10)
    at = count = doubts = field = gaps = 0
    while at < len(text):
        byte = text[np.uint64(at)]
        if ends_field(byte, separator):
            if (byte == LF) | (byte == CR):
                if field != 0 and field != fields:
                    return count, doubts, at
                count += field != 0
                field = gaps = 0
            gaps += (byte == separator) & (separator != SPACE)
            at += 1
            continue
        if field == 0 and ((byte == HASH) | (byte == PERCENT)) and not strict:
            while (text[at] != LF) & (text[at] != CR):
                at += 1
            continue
        if field == fields or count == len(reals) or (separator != SPACE and gaps != field):
            return count, doubts, at
        start = at
        at += (byte == MINUS) | (byte == PLUS)
        digits, first, power, cut = np.uint64(0), at, 0, False
        while digit_at(text, at) < ten:
            if digits < np.uint64(10**18):
                digits = digits * ten + digit_at(text, at)
            else:
                power, cut = power + 1, True
            at += 1
        seen = at - first
        if field < whole:
            odd = (byte == PLUS) | ((text[first] == ZERO) & (at - start > 1))
            if seen == 0 or cut or digits >> np.uint64(63) or not ends_field(text[at], separator) or (strict and odd):
                return count, doubts, start
            integers[field, count] = -np.int64(digits) if byte == MINUS else np.int64(digits)
            field += 1
            continue
        if text[np.uint64(at)] == POINT:
            at += 1
            while digit_at(text, at) < ten:
                if digits < np.uint64(10**18):
                    digits, power = digits * ten + digit_at(text, at), power - 1
                else:
                    cut = True
                at, seen = at + 1, seen + 1
        if (text[np.uint64(at)] | 32 == LETTER_E) | (text[np.uint64(at)] | 32 == LETTER_D):
            sign, exponent = text[at + 1], 0
            at += 1 + ((sign == MINUS) | (sign == PLUS))
            seen *= digit_at(text, at) < ten
            while digit_at(text, at) < ten:
                exponent = min(10 * exponent + (text[at] - ZERO), 10**12)
                at += 1
            power += -exponent if sign == MINUS else exponent
        value = nearest_float(digits, power, cut, significands, exponents) if seen else np.nan
        while not ends_field(text[np.uint64(at)], separator):
            value, at = np.nan, at + 1
        if np.isnan(value):
            unsure[doubts, 0], unsure[doubts, 1], unsure[doubts, 2] = count * reals.shape[1] + field - whole, start, at
            doubts += 1
        reals[count, field - whole] = -value if byte == MINUS else value
        field += 1
    return count, doubts, -1
