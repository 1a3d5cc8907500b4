"""Opening an input, whatever it arrives through, and telling its format from its first bytes."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from mmfcli.errors import MMFError, OptionError
from mmfcli.files.atomic import STANDARD

UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "npz": rb"PK(\x03\x04|\x05\x06)",
    "hdf5": rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n\x1a\n",
    "mat": rb"MATLAB 5|[\x00-\x34]\x00\x00\x00.{8}[\x00\x01]\x00\x00\x00[^\x00]\x00\x00\x00",
    "matrix-market": rb"(?i)(\xef\xbb\xbf)?(\s*[%#][^\r\n]*[\r\n])*?\s*%+[ \t]*MatrixMarket",
}
# This many bytes tell a file's format.
HEAD = 4096
IN_MEMORY = 256 * 2**20


@dataclass
class Source:
    """A seekable input. `path` is set if the bytes are those of a plain file."""

    name: str
    stream: IO[bytes]
    path: str | None
    format: str = ""

    def rewound(self) -> IO[bytes]:
        self.stream.seek(0)
        return self.stream

    @property
    def size(self) -> int:
        return self.stream.seek(0, os.SEEK_END)

    @contextmanager
    def explaining(self, damaged: bool = True) -> Iterator[None]:
        """Name the file in errors. Libraries raise all kinds for a damaged one, so `damaged` catches all."""
        try:
            yield
        except (OptionError, MemoryError):
            raise
        except MMFError as error:
            if str(error).startswith(f"{self.name}: "):
                raise
            raise MMFError(f"{self.name}: {error}") from error
        except Exception as error:
            if not damaged:
                raise
            raise MMFError(f"{self.name}: the file is damaged or truncated ({error})") from error


@contextmanager
def opened(name: str | os.PathLike[str]) -> Iterator[Source]:
    """Pipes and compressed files are copied out first, because most formats need to seek."""
    name = os.fspath(name)
    with ExitStack() as stack:

        def copied(stream: IO[bytes], unpacked: bool = False) -> IO[bytes]:
            head = stream.read(HEAD)
            if unpacked or not _unpacker(head):
                _format(head)  # refuses what is of no known format, before any more of it is copied
            spool = stack.enter_context(SpooledTemporaryFile(IN_MEMORY))
            try:
                spool.write(head)
                shutil.copyfileobj(stream, spool, 2**20)
            except OSError as error:
                if error.errno is None:
                    raise
                raise MMFError(f"cannot copy it to the temporary folder (TMPDIR): {error.strerror}") from error
            return spool

        if name == STANDARD and sys.stdin is None:
            raise MMFError("standard input is closed; name a file, or pipe one in")
        if name == STANDARD and sys.stdin.isatty():
            raise OptionError("standard input is a terminal; name a file, or pipe one in")
        try:
            stream = sys.stdin.buffer if name == STANDARD else stack.enter_context(open(name, "rb"))
        except OSError as error:
            raise MMFError(f"cannot read {name}: {error.strerror}") from error
        source = Source("standard input" if name == STANDARD else name, stream, name)
        with source.explaining():
            if name == STANDARD or not os.path.isfile(name):
                source.stream, source.path = copied(stream), None
            if unpack := _unpacker(source.rewound().read(HEAD)):
                source.stream, source.path = copied(unpack(source.rewound()), unpacked=True), None
            source.format = _format(source.rewound().read(HEAD))
        yield source


def _unpacker(head: bytes) -> Callable[[Any], Any] | None:
    return next((unpack for signature, unpack in UNPACKERS.items() if re.match(signature, head)), None)


def _format(head: bytes) -> str:
    if not head:
        raise MMFError("the file is empty")
    for name, signature in SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return name
    if _unpacker(head):
        raise MMFError("it is compressed twice; unpack it once")
    if head[257:262] == b"ustar":
        raise MMFError("this is a tar archive; unpack it, and name the matrix file inside")
    if re.match(rb"\s*(<\?xml|<graphml|graph\s*\[|\{\s*\")", head):
        raise MMFError("GraphML, GML and JSON are not read; save the graph as an edge list or as Matrix Market")
    if b"\0" in head:
        raise MMFError("its format is none of Matrix Market, NPY, NPZ, HDF5, MAT and text; save UTF-16 text as UTF-8")
    return "text"
