"""The process around the commands: signals, closed pipes and the exit status."""

import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from mmfcli.cli.app import mmf
from mmfcli.cli.common.options import CLOSED_PIPE
from mmfcli.cli.common.session import restore_terminal
from mmfcli.files.atomic import discard_unfinished
from mmfcli.runtime import limits

# Compiling needs as deep a stack as a main thread has, and more.
STACK_BYTES = 16 * 2**20
SIGNAL_CHECK_SECONDS = 0.1


def main() -> NoReturn:
    """Run the command on a second thread, so that this one hears a signal during a long compiled call."""
    _plug_closed_streams()
    if limits.usable_threads() < limits.visible_cores():  # OpenBLAS maps a buffer for each thread as it loads
        os.environ["OPENBLAS_NUM_THREADS"] = str(limits.usable_threads())
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _interrupted)
    threading.stack_size(STACK_BYTES)
    worker = threading.Thread(target=_run, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(SIGNAL_CHECK_SECONDS)
    _exit(1)


def _plug_closed_streams() -> None:
    """A file that took the number of a closed standard stream would be sent whatever is meant for that stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    if sys.stderr is None:
        sys.stderr = os.fdopen(2, "w")


def _run() -> None:
    status = 1
    try:
        try:
            mmf(prog_name="mmf")
        except SystemExit as stop:
            status = int(stop.code or 0)
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        status = CLOSED_PIPE
    except OSError as error:
        status = status or 1
        print(f"Error: {error.strerror or error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    _exit(status)


def _interrupted(number: int, frame: FrameType | None) -> None:
    restore_terminal()
    _exit(128 + number)


def _exit(status: int) -> NoReturn:
    """End at once: unwinding would wait for compiled calls, and unloading Numba takes a tenth of a second."""
    discard_unfinished()
    with suppress(OSError, RuntimeError):
        sys.stderr.flush()
    os._exit(status)
