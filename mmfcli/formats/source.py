"""Opening an input, whatever it arrives through."""

import bz2
import gzip
import lzma
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from mmfcli.errors import MMFError, OptionError, naming
from mmfcli.formats.signatures import format_of_head, has_late_hdf5_signature

# The name that stands for standard input or output.
STANDARD = "-"
UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# This many bytes tell a file's format.
HEAD = 4096
# A copy of an input is made this many bytes at a time, and stays in memory up to the second figure.
CHUNK = 2**20
IN_MEMORY = 256 * 2**20


@dataclass
class Source:
    """A seekable input."""

    name: str
    stream: IO[bytes]
    format: str
    path: str | None = None  # of a file that holds just what the stream does

    def rewound(self) -> IO[bytes]:
        self.stream.seek(0)
        return self.stream

    @property
    def size(self) -> int:
        return self.stream.seek(0, os.SEEK_END)


@contextmanager
def decoding() -> Iterator[None]:
    """Around a library's reading of a file, and nothing else: libraries raise all kinds of errors for a damaged one."""
    try:
        yield
    except (MMFError, MemoryError):
        raise
    except Exception as error:
        raise MMFError(f"the file is damaged or truncated ({error})") from error


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Pipes and compressed files are copied out first, because most formats need to seek."""
    path = os.fspath(path)
    name = "standard input" if path == STANDARD else path
    with ExitStack() as stack:
        stream = _standard_input() if path == STANDARD else stack.enter_context(_file(path))
        with naming(name):
            head = stream.read(HEAD)
            is_file = path != STANDARD and os.path.isfile(path)
            if unpack := _unpacker(head):
                if not is_file:
                    stream = stack.enter_context(_copied(head, stream))
                stream.seek(0)
                with decoding():
                    stream = unpack(stream)
                    head = stream.read(HEAD)
                if _unpacker(head):
                    raise MMFError("it is compressed twice; unpack it once")
            if is_file and not unpack:
                kind = "hdf5" if _is_after_user_block(head, stream) else format_of_head(head)
            else:
                kind = format_of_head(head)  # before any more of an unknown format is copied
                stream = stack.enter_context(_copied(head, stream))
                kind = "hdf5" if _is_after_user_block(head, stream) else kind
        yield Source(name, stream, kind, path if is_file and not unpack else None)


def _standard_input() -> IO[bytes]:
    if sys.stdin is None:
        raise MMFError("standard input is closed; name a file, or pipe one in")
    if sys.stdin.isatty():
        raise OptionError("standard input is a terminal; name a file, or pipe one in")
    return sys.stdin.buffer


def _file(path: str) -> IO[bytes]:
    try:
        return open(path, "rb")
    except OSError as error:
        raise MMFError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def _copied(head: bytes, rest: IO[bytes]) -> Iterator[IO[bytes]]:
    with SpooledTemporaryFile(IN_MEMORY) as spool:
        chunk = head
        while chunk:
            try:
                spool.write(chunk)
            except OSError as error:
                raise MMFError(f"cannot copy it to the temporary folder (TMPDIR): {error.strerror}") from error
            with decoding():
                chunk = rest.read(CHUNK)
        yield spool


def _unpacker(head: bytes) -> Callable[[Any], Any] | None:
    return next((unpack for signature, unpack in UNPACKERS.items() if re.match(signature, head)), None)


def _is_after_user_block(head: bytes, stream: IO[bytes]) -> bool:
    """An archive or an array may hold an HDF5 file's bytes, and is still what it starts as."""
    return not head.startswith((b"PK", b"\x93NUMPY")) and has_late_hdf5_signature(stream, HEAD)
