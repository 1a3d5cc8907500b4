"""Writing a file completely or not at all."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from mmfcli.errors import MMFError
from mmfcli.formats.source import STANDARD

# A draft's name shows this much of its target's, which keeps it within the limit on names.
NAME_SHOWN = 50
_unfinished: set[Path] = set()
# Inside `together`: each finished draft, and the file that it will replace.
_waiting: ContextVar[list[tuple[Path, Path]] | None] = ContextVar("waiting", default=None)


def is_stream(name: str) -> bool:
    """Whether the name is standard output, a pipe or a device, which can be written but not replaced."""
    if name == STANDARD or name.startswith(("/dev/fd/", "/dev/std", "/proc/self/fd/")):
        return True
    return os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)


def _create_beside(target: Path) -> tuple[Path, IO[bytes]]:
    """A hidden new file in the target's folder, so that renaming it is atomic. The umask applies."""
    draft = target.with_name(f".{target.name[:NAME_SHOWN]}.{os.urandom(6).hex()}.part")
    _unfinished.add(draft)
    return draft, draft.open("x+b")


def require_writable(name: str) -> None:
    if is_stream(name):
        return
    target = Path(os.path.realpath(name))
    if target.is_dir() or name.endswith(os.sep):
        raise MMFError(f"cannot write {name}: it is a folder")
    if target.exists() and not os.access(target, os.W_OK):
        raise MMFError(f"cannot write {name}: it is read-only")
    try:
        draft, file = _create_beside(target)
    except OSError as error:
        raise MMFError(f"cannot write {name}: {error.strerror}") from error
    file.close()
    _discard(draft)


def free_space(name: str) -> float:
    return float("inf") if is_stream(name) else shutil.disk_usage(Path(os.path.realpath(name)).parent).free


@contextmanager
def together() -> Iterator[None]:
    """Files that are written in this block appear only at its end, and none does if it fails."""
    drafts: list[tuple[Path, Path]] = []
    token = _waiting.set(drafts)
    try:
        yield
        for draft, target in drafts:
            with _explaining(str(target)):
                draft.replace(target)
    finally:
        _waiting.reset(token)
        for draft, _ in drafts:
            _discard(draft)


@contextmanager
def written(name: str | os.PathLike[str], seekable: bool = True) -> Iterator[IO[bytes]]:
    """A binary file that appears under `name` only when the block ends without an error."""
    name = os.fspath(name)
    output = _streamed(name, seekable) if is_stream(name) else _drafted(Path(os.path.realpath(name)))
    with together() if _waiting.get() is None else nullcontext(), _explaining(name), output as file:
        yield file


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MMFError(f"cannot write {name}: {error.strerror or error}") from error


@contextmanager
def _drafted(target: Path) -> Iterator[IO[bytes]]:
    drafts = _waiting.get()
    assert drafts is not None
    draft, file = _create_beside(target)
    drafts.append((draft, target))
    with file:
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _streamed(name: str, seekable: bool) -> Iterator[IO[bytes]]:
    with nullcontext(sys.stdout.buffer) if name == STANDARD else open(name, "ab") as stream:
        with spooled(stream) if seekable else nullcontext(stream) as file:
            yield file
        stream.flush()


@contextmanager
def spooled(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """A file that can seek, and is copied to the stream at the end."""
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, stream)


def discard_unfinished() -> None:
    """Remove drafts, for a process that is about to end without unwinding."""
    for draft in list(_unfinished):
        _discard(draft)


def _discard(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()
    _unfinished.discard(draft)
