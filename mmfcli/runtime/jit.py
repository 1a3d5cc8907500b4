"""Compiling hot loops with Numba."""

import hashlib
import logging
import os
import stat
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    # Otherwise the run that compiles and later runs call different copies of a function, which round differently.
    "forceinline": True,
}


class _Announcer(event.Listener):
    """Logs the first compilation of one of our functions, which would otherwise be an unexplained wait."""

    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].__module__.startswith("mmfcli"):
            self.told = True
            logging.getLogger("mmfcli").info("Compiling for this machine; later runs skip this.")

    def on_end(self, ended: Any) -> None:
        """Nothing to tell."""


class _Stopwatch(event.Listener):
    """Adds up the time in which any thread holds, or waits for, the lock under which Numba compiles and loads code."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._lock = threading.Lock()
        self._holders = 0
        self._since = 0.0

    def on_start(self, started: object) -> None:
        with self._lock:
            if self._holders == 0:
                self._since = time.perf_counter()
            self._holders += 1

    def on_end(self, ended: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self.seconds += time.perf_counter() - self._since


_stopwatch = _Stopwatch()
event.register("numba:compile", _Announcer())
event.register("numba:compiler_lock", _stopwatch)


def loading_seconds() -> float:
    """The time that this process has spent on compiling code, or loading it from the cache."""
    return _stopwatch.seconds


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the machine code for later processes."""
    options: dict[str, Any] = _OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the installation nor the home folder is writable
        dispatcher = numba.njit(cache=_use_private_cache(), **options)(function)
    # Numba drops cached code when the function's own file changes, but the code also holds whatever the
    # function takes from other files. There is no public way to say so. The version is compared before the rest
    # of an index is unpickled, which would fail if it named a class that has since moved.
    if index := getattr(getattr(dispatcher, "_cache", None), "_cache_file", None):
        index._version = index._source_stamp = (numba.__version__, _digest_of_sources())
    return cast(Function, dispatcher)


@cache
def _digest_of_sources() -> bytes:
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.digest()


def subroutine(function: Function) -> Function:
    """A function that only compiled code calls, and that may take and return lanes.

    It counts no references to arrays, which can take a fifth of a short function's time. So it cannot make an array.
    """
    return cast(Function, register_jitable(_nrt=False, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A part of a compiled function that is too small to be worth a call."""
    return cast(Function, numba.njit(inline="always")(function))


def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """In compiled code: start loading `array[index]`. An index past the end is harmless.

    On large graphs without locality, loops otherwise spend most of their time waiting for memory.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(array)(context, builder, arguments[0])
        row = context.cast(builder, arguments[1], index, numba.intp)
        pointer = ir.IntType(8).as_pointer()
        word = ir.IntType(32)
        offset = builder.mul(row, builder.extract_value(view.strides, 0))
        address = builder.gep(builder.bitcast(view.data, pointer), [offset])
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(call, [address, word(0), word(3), word(1)])  # to read, into all caches, as data

    return numba.void(array, index), emit


prefetch: Any = intrinsic(_prefetch)


def _use_private_cache() -> bool:
    """Point Numba at a temporary folder, if nobody else can put code into it."""
    try:
        folder = Path(tempfile.gettempdir(), f"mmfcli-cache-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return False
    if status.st_uid != os.getuid() or status.st_mode != stat.S_IFDIR | 0o700:
        return False
    numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
    return True
