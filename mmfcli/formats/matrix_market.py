"""Matrix Market, as NIST specifies it and as programs really write it."""

import io
import re
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.contents import Contents
from mmfcli.formats.number_parser import BadLine, Table, comma_advice, read_numbers, rest_of_line
from mmfcli.formats.source import Source
from mmfcli.matrices.validation import require_room
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ints, strips

BANNER = {
    "object": ("matrix", "vector"),
    "format": ("coordinate", "array"),
    "field": ("real", "double", "integer", "unsigned-integer", "pattern", "complex"),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}


def read_matrix_market(source: Source) -> Contents:
    (kind, layout, field, symmetry), sizes, line = _header(source)
    coordinate, dimensions = layout == "coordinate", 1 if kind == "vector" else 2
    if len(sizes) != dimensions + coordinate or not all(size.isdigit() for size in sizes):
        expected = ", ".join(["rows", "columns"][:dimensions] + ["entries"] * coordinate)
        raise MMFError(
            f"line {line} should be the size line ({expected}), but is {b' '.join(sizes)[:60].decode('latin-1')!r}"
        )
    rows, columns = [*map(int, sizes[:dimensions]), 1][:2]
    sign = {"general": 0, "skew-symmetric": -1}.get(symmetry, 1)
    if sign and rows != columns:
        raise MMFError(f"the banner says {symmetry}, but the size line says {rows} × {columns}, which is not square")
    if coordinate:
        promised = int(sizes[-1])
        require_room((rows, columns), promised * (2 if sign else 1))
    else:
        promised = rows * (rows + sign) // 2 if sign else rows * columns
        memory.require(16 * rows * columns, f"a dense {rows:,} × {columns:,} matrix")
    table = _body(source.stream, line, dimensions * coordinate, int(field != "pattern" or not coordinate))
    if (found := len(table.reals)) != promised:
        cause = "the file may be truncated" if found < promised else "the size line may be wrong or missing"
        raise MMFError(f"the size line promises {promised:,} entries, and the file has {found:,}; {cause}")
    about = {"layout": layout, "field": field, "symmetry": symmetry}
    if not coordinate:
        return Contents(_from_columns(table.reals.ravel(), rows, columns, sign), about=about)
    i, j = table.integers if dimensions == 2 else (table.integers[0], np.ones(promised, np.int32))
    for indices, size in ((i, rows), (j, columns)):
        if promised and not 1 <= indices.min() <= indices.max() <= size:
            at = np.argmax((indices < 1) | (indices > size))
            raise MMFError(f"entry {at + 1:,} has the index {indices[at]}; indices run from 1 to {size:,}")
        indices -= 1
    values = np.ones(promised, np.bool_) if field == "pattern" else table.reals.ravel()
    return Contents(_from_entries(i, j, values, (rows, columns), sign), about=about)


def _header(source: Source) -> tuple[list[str], list[bytes], int]:
    """The banner's four words, the size line's words, and its number. The stream is left after it."""
    end, stream, number = source.size, source.rewound(), 0
    words: list[str] = []
    while stream.tell() < end:
        line, number = rest_of_line(stream).removeprefix(b"\xef\xbb\xbf").strip(), number + 1
        if not words and (banner := re.match(rb"%+\s*matrixmarket(.*)", line.lower())):
            words = [*banner[1].decode("latin-1").split(), "general"][:4]
            for word, (name, choices) in zip([*words, "", "", ""], BANNER.items(), strict=False):
                if word not in choices:
                    raise MMFError(f"the banner's {name} is {word!r}, not one of {', '.join(choices)}")
            if words[2] == "complex":
                raise MMFError("the matrix has complex entries; only real numbers are supported")
        elif line and line[:1] not in b"%#":
            return words, line.split(maxsplit=3), number
    raise MMFError("the file ends before its size line; it may be truncated")


def _body(stream: IO[bytes], size_line: int, integers: int, reals: int) -> Table:
    try:
        return read_numbers(stream, size_line + 1, integers, reals)
    except BadLine as line:
        expected = (
            " and ".join([["", "an index", "two indices"][integers], "a value" * reals]).strip().removeprefix("and ")
        )
        short = "; the file may be truncated" * (len(line.text.split()) < integers + reals)
        advice = comma_advice(line.text) or short
        raise MMFError(f"{line.where} should hold {expected.removesuffix(' and')}{advice}") from None


def _from_columns(values: Floats, rows: int, columns: int, sign: int) -> Floats:
    if not sign:
        return values.reshape(columns, rows).T
    a, at = np.zeros((rows, rows)), 0
    for j in range(rows):
        first = j + (sign < 0)
        a[first:, j] = column = values[at : at + rows - first]
        a[j, first:] = sign * column
        at += rows - first
    return a


def _from_entries(i: Ints, j: Ints, values: NDArray[Any], shape: tuple[int, int], sign: int) -> sp.csr_array:
    """Repeated entries add up, as in assembling a system; in a pattern, where values are bool, they do not."""
    listed = sp.csr_array((values, (i, j)), shape).astype(np.float64, copy=False)
    if not sign:
        return listed
    diagonal = listed.diagonal()
    if sign < 0 and diagonal.any():
        raise MMFError("the banner says skew-symmetric, but the diagonal is not zero")
    mirror = sp.csr_array(listed.T)
    mirror.data *= sign
    mirror.data[mirror.indices == np.repeat(np.arange(shape[0], dtype=np.int32), np.diff(mirror.indptr))] = 0
    if (i > j).any() and (i < j).any():  # an entry that both triangles list counts once
        mirror.eliminate_zeros()
        repeated = sp.csr_array(mirror.multiply(listed != 0))
        clash = sp.coo_array(repeated - listed.multiply(mirror != 0))
        if (differs := abs(clash.data) > 0).any():
            row, column = (index[differs.argmax()] + 1 for index in clash.coords)
            raise MMFError(
                f"both triangles list entry ({row}, {column}), with values that the banner's symmetry forbids"
            )
        mirror = mirror - repeated
    return sp.csr_array(listed + mirror)


def _written_body(matrix: Any) -> bytes:
    from scipy.io import mmwrite

    buffer = io.BytesIO()
    mmwrite(buffer, matrix, field="real", symmetry="general")
    return buffer.getvalue().split(b"\n", 3)[3]  # past the banner, an empty comment and the size line


def write_matrix_market(
    stream: IO[bytes], matrix: sp.csr_array | tuple[tuple[int, ...], Iterable[Floats]], comments: Iterable[str]
) -> None:
    """A dense matrix comes as its shape and as blocks whose rows are its columns."""
    rows, columns = (*matrix[0], 1)[:2] if isinstance(matrix, tuple) else matrix.shape
    layout, count = ("array", "") if isinstance(matrix, tuple) else ("coordinate", f" {matrix.nnz}")
    lines = [
        f"%%MatrixMarket matrix {layout} real general",
        *(f"% {line}" for line in comments),
        f"{rows} {columns}{count}",
    ]
    stream.write("".join(f"{line}\n" for line in lines).encode())
    if isinstance(matrix, tuple):
        for block in matrix[1]:
            stream.write(_written_body(block.reshape(-1, 1)))
        return
    entries = sp.coo_array(matrix)
    for strip in strips(entries.nnz, 2**21):
        data, *coordinates = (array[strip] for array in (entries.data, *entries.coords))
        stream.write(_written_body(sp.coo_array((data, tuple(coordinates)), matrix.shape)))
