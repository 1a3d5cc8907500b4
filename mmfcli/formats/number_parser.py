"""Reading lines of numbers from text, on all cores.

Library parsers are either several times slower than this or take `1,5` and `1.5D+02` for other
numbers. Whatever the compiled parser cannot convert with certainty goes to Python's own `float`.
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

# Text is parsed in chunks of this many bytes, so many at a time. Benchmark: reading.
CHUNK = 2**20
CHUNKS_AT_ONCE = 32
# The end of a line is sought in this many bytes, then in eight times as many, up to the second figure.
SHORT_LINE = 256
LONGEST_LINE = 2**26
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([edq][+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
LINE_BREAK = re.compile(rb"\r\n?|\n")
SPACE, TAB, LF, CR, HASH, PERCENT, PLUS, MINUS, POINT, ZERO, LETTER_D, LETTER_E = b" \t\n\r#%+-.0de"
LOWER_CASE = 32
TEN = np.uint64(10)
# Digits are gathered while another fits in 64 bits, and an exponent only until it is out of any range.
FULL_DIGITS = np.uint64(10**18)
HUGE_EXPONENT = 10**12
NO_BAD_LINE = -1

# 10^q ≈ significands[q + REACH] · 2^exponents[q + REACH], rounded down to 64 bits. The reach keeps
# every product a normal float64, and the shift keeps 64 bits of the smallest power.
REACH = 285
SHIFT = 1100


class PowersOfTen(NamedTuple):
    significands: Ints
    exponents: Ints


_powers = [(10**q << SHIFT) if q >= 0 else (1 << SHIFT) // 10**-q for q in range(-REACH, REACH + 1)]
POWERS_OF_TEN = PowersOfTen(
    np.array([power >> power.bit_length() - 64 for power in _powers], np.uint64),
    np.array([power.bit_length() - 64 - SHIFT for power in _powers]),
)


class BadLine(MMFError):
    """A line that does not hold the numbers that were expected."""

    def __init__(self, number: int, line: bytes) -> None:
        self.text = line.decode(errors="replace").strip()
        self.where = f"line {number:,} ({self.text[:60]!r})"
        super().__init__(f"{self.where} is not a row of numbers like the others")


class Numbers(NamedTuple):
    integers: Ints  # one column a line
    reals: Floats  # one row a line


def to_float(word: str) -> float | None:
    """The value of a decimal number, with Fortran's exponent letters too; None for anything else."""
    return float(re.sub("[dDqQ]", "e", word)) if NUMBER.fullmatch(word) else None


def comma_advice(line: str) -> str:
    return "; write numbers with a decimal point and no comma" if re.search(r"\d,\d", line) else ""


def read_numbers(
    stream: IO[bytes], first_line: int, integers: int, reals: int, separator: str = " ", strict: bool = False
) -> Numbers:
    """Read the rest of a stream: on each line, `integers` whole numbers and then `reals` numbers.

    Blank lines and lines that start with # or % are skipped. With `strict` there must be no
    comments, and an integer must be spelled the one way in which it would be printed.
    """

    def parse(chunk: bytes) -> Numbers | int:
        """The chunk's numbers, or the offset of its first bad line."""
        most_fields = len(chunk) // 2 + 1
        most_lines = most_fields // (integers + reals) + 1
        numbers = Numbers(np.empty((integers, most_lines), np.int64), np.empty((most_lines, reals)))
        unsure = np.empty((min(most_lines * reals, most_fields), 3), np.int64)
        text = np.frombuffer(chunk, np.uint8)
        lines, doubts, bad = parse_lines(text, ord(separator), strict, POWERS_OF_TEN, numbers, unsure)
        for place, start, stop in unsure[:doubts].tolist():
            value = to_float(chunk[start:stop].decode("latin-1"))
            if value is None:
                return start
            numbers.reals.flat[place] = value
        if bad != NO_BAD_LINE:
            return bad
        return Numbers(_narrowed(numbers.integers[:, :lines]), numbers.reals[:lines].copy())

    origin = stream.tell()
    offset = 0
    parts = [Numbers(np.empty((integers, 0), np.int32), np.empty((0, reals)))]
    chunks = _chunks_of_lines(stream)
    while batch := list(islice(chunks, CHUNKS_AT_ONCE)):
        memory.require(sum(array.nbytes for part in parts for array in part), "reading the file")
        for chunk, part in zip(batch, each(parse, batch), strict=True):
            if not isinstance(part, Numbers):
                raise _bad_line(stream, origin, offset + part, first_line)
            parts.append(part)
            offset += len(chunk)
    return Numbers(np.concatenate([part.integers for part in parts], 1), np.concatenate([part.reals for part in parts]))


def _narrowed(integers: Ints) -> Ints:
    fits = integers.size == 0 or -(2**31) < integers.min() <= integers.max() < 2**31
    return integers.astype(np.int32 if fits else np.int64)


def _chunks_of_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Chunks that each end with a line break, which the compiled parser relies on to stay within bounds."""
    while chunk := stream.read(CHUNK):
        yield chunk + rest_of_line(stream) if chunk[-1] not in b"\r\n" else chunk


def rest_of_line(stream: IO[bytes]) -> bytes:
    """Read through the next line break, of any system. The result always ends with one."""
    start = stream.tell()
    size = SHORT_LINE
    while size <= LONGEST_LINE:
        text = stream.read(size + 1)
        end = LINE_BREAK.search(text)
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
    line_start = max(before.rfind(b"\n"), before.rfind(b"\r")) + 1
    return BadLine(first_line + breaks, before[line_start:] + rest_of_line(stream))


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
    half = np.uint64(32)
    low = np.uint64(0xFFFFFFFF)
    bias = 1023  # of a float64's exponent, which starts at its bit 52
    shift: Int = max(bias + 63 - (np.float64(digits).view(np.int64) >> 52), 0)  # the leading zeros, or one fewer
    a = digits << np.uint64(shift)
    b = significands[power + REACH]
    middle = (a >> half) * (b & low) + ((a & low) * (b & low) >> half)
    product = (a >> half) * (b >> half) + (middle >> half) + ((a & low) * (b >> half) + (middle & low) >> half)
    # The true product is a little larger. If all of that range rounds to one float, that is the answer.
    product >>= np.uint64(1)
    value = np.float64(np.int64(product))
    upper = product + np.uint64(16 if cut else 2)
    if upper >> np.uint64(63) or value != np.float64(np.int64(upper)):
        return np.nan
    return value * np.int64(exponents[power + REACH] + 65 - shift + bias << 52).view(np.float64)


@compiled
def parse_lines(
    text: Ints, separator: int, strict: bool, powers: PowersOfTen, numbers: Numbers, unsure: Ints
) -> tuple[int, int, int]:
    """Return the lines read, the fields whose place, start and end are listed in `unsure`, and where a bad line is."""
    significands, exponents = powers
    integers, reals = numbers
    integer_fields = len(integers)
    fields = integer_fields + reals.shape[1]
    at = lines = doubts = field = gaps = 0
    while at < len(text):
        byte = text[np.uint64(at)]
        if ends_field(byte, separator):
            if (byte == LF) | (byte == CR):
                if field != 0 and field != fields:
                    return lines, doubts, at
                lines += field != 0
                field = gaps = 0
            gaps += (byte == separator) & (separator != SPACE)
            at += 1
            continue
        if field == 0 and ((byte == HASH) | (byte == PERCENT)) and not strict:
            while (text[at] != LF) & (text[at] != CR):
                at += 1
            continue
        if field == fields or lines == len(reals) or (separator != SPACE and gaps != field):
            return lines, doubts, at

        # The sign and the digits before any point.
        start = at
        at += (byte == MINUS) | (byte == PLUS)
        first_digit = at
        digits = np.uint64(0)
        power = 0
        cut = False
        while digit_at(text, at) < TEN:
            if digits < FULL_DIGITS:
                digits = digits * TEN + digit_at(text, at)
            else:
                power += 1
                cut = True
            at += 1
        seen = at - first_digit
        if field < integer_fields:
            is_odd = (byte == PLUS) | ((text[first_digit] == ZERO) & (at - start > 1))
            is_too_large = cut or digits >> np.uint64(63)
            if seen == 0 or is_too_large or not ends_field(text[at], separator) or (strict and is_odd):
                return lines, doubts, start
            integers[field, lines] = -np.int64(digits) if byte == MINUS else np.int64(digits)
            field += 1
            continue

        # The fraction and the exponent.
        if text[np.uint64(at)] == POINT:
            at += 1
            while digit_at(text, at) < TEN:
                if digits < FULL_DIGITS:
                    digits = digits * TEN + digit_at(text, at)
                    power -= 1
                else:
                    cut = True
                at += 1
                seen += 1
        letter = text[np.uint64(at)] | LOWER_CASE
        if (letter == LETTER_E) | (letter == LETTER_D):
            sign = text[at + 1]
            at += 1 + ((sign == MINUS) | (sign == PLUS))
            if digit_at(text, at) >= TEN:
                seen = 0
            exponent = 0
            while digit_at(text, at) < TEN:
                exponent = min(10 * exponent + (text[at] - ZERO), HUGE_EXPONENT)
                at += 1
            power += -exponent if sign == MINUS else exponent
        value = nearest_float(digits, power, cut, significands, exponents) if seen else np.nan
        while not ends_field(text[np.uint64(at)], separator):
            value = np.nan
            at += 1
        column = field - integer_fields
        if np.isnan(value):
            unsure[doubts, 0] = lines * reals.shape[1] + column
            unsure[doubts, 1] = start
            unsure[doubts, 2] = at
            doubts += 1
        reals[lines, column] = -value if byte == MINUS else value
        field += 1
    return lines, doubts, NO_BAD_LINE
