"""Matrix Market, as NIST specifies it and as programs really write it."""

import io
import re
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from mmfcli.errors import MMFError
from mmfcli.formats.number_parser import BadLine, Numbers, comma_advice, read_numbers, rest_of_line
from mmfcli.formats.source import Source
from mmfcli.matrices.conversion import ids_of_texts
from mmfcli.matrices.in_memory import in_memory
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_sparse_fits
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ids, Ints, strips

CHOICES = {
    "object": ("matrix", "vector"),
    "format": ("coordinate", "array"),
    "field": ("real", "double", "float", "integer", "unsigned-integer", "pattern", "complex"),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
NODE_COMMENT = re.compile(rb"% row (\d+) is node (.*)")
# Entries are written this many at a time.
WRITTEN_ENTRIES = 2**21


class Banner(NamedTuple):
    object: str
    layout: str
    field: str
    symmetry: str

    @property
    def dimensions(self) -> int:
        return 1 if self.object == "vector" else 2

    @property
    def mirror_sign(self) -> int:
        """What an entry's mirror image is multiplied by; 0 if it has none."""
        return {"general": 0, "skew-symmetric": -1}.get(self.symmetry, 1)


class SizeLine(NamedTuple):
    number: int
    words: list[bytes]


def read_matrix_market(source: Source) -> Matrix:
    banner, size_line, names = _header(source)
    if banner.field == "pattern" and _has_values(source.stream, banner):
        banner = banner._replace(field="real")
    read = _coordinates if banner.layout == "coordinate" else _array
    matrix = in_memory(read(source.stream, banner, size_line))
    if len(names) == matrix.n:
        matrix.nodes = ids_of_texts(names)
        matrix.column_ids = matrix.nodes if matrix.n == matrix.shape[1] else None
    matrix.about = {"layout": banner.layout, "field": banner.field, "symmetry": banner.symmetry}
    return matrix


def _has_values(stream: IO[bytes], banner: Banner) -> bool:
    """Some collections call a file a pattern, and still list values. The stream stays where it is."""
    start = stream.tell()
    first_entry = rest_of_line(stream).split()
    stream.seek(start)
    return len(first_entry) == banner.dimensions + 1 and first_entry[0].isdigit()


def _header(source: Source) -> tuple[Banner, SizeLine, list[str]]:
    """And the rows' ids, from the comments that `_write_header` makes. The stream is left after the size line."""
    end = source.size
    stream = source.rewound()
    banner = None
    names: list[str] = []
    number = 0
    while stream.tell() < end:
        line = rest_of_line(stream).removeprefix(BYTE_ORDER_MARK).strip()
        number += 1
        if banner is None and (found := re.match(rb"%+\s*matrixmarket(.*)", line.lower())):
            banner = _banner(found[1].decode("latin-1").split())
        elif banner and line and line[:1] not in b"%#":
            return banner, SizeLine(number, line.split(maxsplit=3)), names
        elif (found := NODE_COMMENT.fullmatch(line)) and found[1] == b"%d" % (len(names) + 1):
            names.append(found[2].decode(errors="replace"))
    raise MMFError("the file ends before its size line; it may be truncated")


def _banner(words: list[str]) -> Banner:
    banner = Banner(*[*words, "general", "", "", ""][:4])
    for word, (name, choices) in zip(banner, CHOICES.items(), strict=True):
        if word not in choices:
            raise MMFError(f"the banner's {name} is {word!r}, not one of {', '.join(choices)}")
    if banner.field == "complex":
        raise MMFError("the matrix has complex entries; only real numbers are supported")
    return banner


def _shape(banner: Banner, line: SizeLine, *further: str) -> tuple[int, int]:
    """From a size line that has these further numbers too."""
    names = [*["rows", "columns"][: banner.dimensions], *further]
    if len(line.words) != len(names) or not all(word.isdigit() and len(word) < 100 for word in line.words):
        text = b" ".join(line.words)[:60].decode("latin-1")
        raise MMFError(f"line {line.number} should be the size line ({', '.join(names)}), but is {text!r}")
    rows = int(line.words[0])
    columns = int(line.words[1]) if banner.dimensions == 2 else 1
    if banner.mirror_sign and rows != columns:
        raise MMFError(
            f"the banner says {banner.symmetry}, but the size line says {rows} × {columns}, which is not square"
        )
    return rows, columns


def _body(stream: IO[bytes], size_line: SizeLine, indices: int, values: int, promised: int) -> Numbers:
    try:
        numbers = read_numbers(stream, size_line.number + 1, indices, values)
    except BadLine as line:
        expected = [["an index", "two indices"][indices - 1]] if indices else []
        expected += ["a value"] if values else []
        advice = comma_advice(line.text)
        if not advice and len(line.text.split()) < indices + values:
            advice = "; the file may be truncated"
        raise MMFError(f"{line.where} should hold {' and '.join(expected)}{advice}") from None
    if (found := len(numbers.reals)) != promised:
        cause = "the file may be truncated" if found < promised else "the size line may be wrong or missing"
        raise MMFError(f"the size line promises {promised:,} entries, and the file has {found:,}; {cause}")
    return numbers


def _array(stream: IO[bytes], banner: Banner, size_line: SizeLine) -> Floats:
    """The values go column by column, and in a symmetric matrix only down from the diagonal."""
    rows, columns = _shape(banner, size_line)
    sign = banner.mirror_sign
    memory.require(2 * 8 * rows * columns, f"a dense {rows:,} × {columns:,} matrix")
    values = _body(stream, size_line, 0, 1, rows * (rows + sign) // 2 if sign else rows * columns).reals.ravel()
    if not sign:
        return values.reshape(columns, rows).T
    a = np.zeros((rows, rows))
    at = 0
    for j in range(rows):
        first = j + 1 if sign < 0 else j
        column = values[at : at + rows - first]
        a[first:, j] = column
        a[j, first:] = sign * column
        at += len(column)
    return a


def _coordinates(stream: IO[bytes], banner: Banner, size_line: SizeLine) -> sp.csr_array:
    shape = _shape(banner, size_line, "entries")
    promised = int(size_line.words[-1])
    require_sparse_fits(shape, 2 * promised if banner.mirror_sign else promised)
    is_pattern = banner.field == "pattern"
    numbers = _body(stream, size_line, banner.dimensions, 0 if is_pattern else 1, promised)
    i = numbers.integers[0]
    j = numbers.integers[1] if banner.dimensions == 2 else np.ones(promised, np.int32)
    for indices, size in zip((i, j), shape, strict=True):
        if promised and not 1 <= indices.min() <= indices.max() <= size:
            at = np.argmax((indices < 1) | (indices > size))
            raise MMFError(f"entry {at + 1:,} has the index {indices[at]}; indices run from 1 to {size:,}")
        indices -= 1
    # Repeated entries add up, as in assembling a system; in a pattern, where values are bool, they do not.
    values: NDArray[Any] = np.ones(promised, np.bool_) if is_pattern else numbers.reals.ravel()
    listed = sp.csr_array((values, (i, j)), shape).astype(np.float64, copy=False)
    return _mirrored(listed, i, j, banner.mirror_sign) if banner.mirror_sign else listed


def _mirrored(listed: sp.csr_array, i: Ints, j: Ints, sign: int) -> sp.csr_array:
    if sign < 0 and listed.diagonal().any():
        raise MMFError("the banner says skew-symmetric, but the diagonal is not zero")
    mirror = sp.csr_array(listed.T)
    mirror.data *= sign
    mirror.data[mirror.indices == np.repeat(np.arange(listed.shape[0], dtype=np.int32), np.diff(mirror.indptr))] = 0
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


def write_array(stream: IO[bytes], shape: tuple[int, int], columns: Iterable[Floats], nodes: Ids | None) -> None:
    """A dense matrix, from blocks whose rows are its columns."""
    _write_header(stream, "array", shape, nodes)
    for block in columns:
        stream.write(_written_body(block.reshape(-1, 1)))


def write_coordinates(stream: IO[bytes], array: sp.csr_array, nodes: Ids | None) -> None:
    _write_header(stream, "coordinate", (*array.shape, array.nnz), nodes)
    entries = array.tocoo()
    for strip in strips(entries.nnz, WRITTEN_ENTRIES):
        part = sp.coo_array((entries.data[strip], (entries.row[strip], entries.col[strip])), array.shape)
        stream.write(_written_body(part))


def _write_header(stream: IO[bytes], layout: str, sizes: tuple[int, ...], nodes: Ids | None) -> None:
    lines = [f"%%MatrixMarket matrix {layout} real general"]
    if nodes is not None:
        lines += [
            f"% row {row} is node {' '.join(str(node).splitlines())}" for row, node in enumerate(nodes.tolist(), 1)
        ]
    lines.append(" ".join(map(str, sizes)))
    stream.write("".join(f"{line}\n" for line in lines).encode())


def _written_body(array: NDArray[Any] | sp.coo_array) -> bytes:
    from scipy.io import mmwrite

    buffer = io.BytesIO()
    mmwrite(buffer, array, field="real", symmetry="general")
    return buffer.getvalue().split(b"\n", 3)[3]  # past the banner, an empty comment and the size line
