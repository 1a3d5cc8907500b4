"""What every command has around it: checked outputs, progress, messages and the report."""

import json
import logging
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, Any

import click

from mmfcli.errors import MMFError, OptionError
from mmfcli.files import atomic
from mmfcli.runtime import memory

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.progress import Progress

    from mmfcli.formats.source import Source

Report = dict[str, Any]
_displays: list["Progress"] = []


def restore_terminal() -> None:
    """Show the cursor again, which a progress display hides."""
    if _displays:
        os.write(2, b"\r\x1b[2K\x1b[?25h")


def printable(text: Any) -> str:
    """Text from files, made safe for a terminal or a one-line log."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


@dataclass
class Session(logging.Handler):
    threads: int | None
    report_file: str | None
    as_json: bool
    quiet: bool
    started: float = field(default_factory=time.perf_counter)
    _stack: ExitStack = field(default_factory=ExitStack)
    _outputs: ExitStack = field(default_factory=ExitStack)
    _stdout_taken: bool = False
    _stage: str = ""

    __hash__ = logging.Handler.__hash__

    @contextmanager
    def running(self) -> Iterator[None]:
        memory.require_enough_to_start()

        from mmfcli.runtime.threads import workers

        super().__init__()
        logger = logging.getLogger("mmfcli")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        with self._stack, workers(self.threads):
            self._stack.enter_context(self._outputs)
            self._outputs.enter_context(atomic.together())
            self._stack.callback(logger.removeHandler, self)
            self._stack.callback(self._stop_display)
            yield

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())

    def say(self, message: str) -> None:
        if _displays:
            _displays[0].console.print(printable(message), markup=False, highlight=False, emoji=False)
        elif not self.quiet:
            click.echo(printable(message), err=True)

    def open(self, name: str) -> "Source":
        """An input that stays open until the command ends."""
        from mmfcli.formats.source import opened

        source = self._stack.enter_context(opened(name))
        self.progress(f"Reading {os.path.basename(source.name)}")
        return source

    def check_files(
        self,
        inputs: list[str | None],
        text: list[str | None],
        binary: list[str | None],
        tables: Sequence[str | None] = (),
    ) -> None:
        """Refuse, before any work, outputs that cannot be written or would destroy something."""
        if sys.stdout is None:
            raise MMFError("standard output is closed; to discard the report, redirect it to /dev/null")
        sources = [name for name in inputs if name is not None]
        outputs = [name for name in (*text, *binary, *tables, self.report_file) if name is not None]
        for name in filter(None, tables):
            if name.lower().endswith((".npy", ".npz", ".h5", ".mtx", ".gz")):
                raise OptionError(f"{name} would hold a table of text; name it .tsv or .csv")
        if sources.count(atomic.STANDARD) > 1:
            raise OptionError("only one input can be standard input")
        for first, second in combinations(outputs, 2):
            if first == second != os.devnull or _same_file(first, second, 1):
                raise OptionError(f"two outputs are both {first}; give each its own name")
        self._stdout_taken = any(name in (atomic.STANDARD, "/dev/stdout") for name in outputs)
        if self._stdout_taken and self.as_json and self.report_file != atomic.STANDARD:
            raise OptionError("standard output carries the data, so --json cannot; use --report FILE")
        for name in outputs:
            if any(_same_file(source, name, 0) for source in sources):
                raise OptionError(f"{name} is also an input, which writing would destroy; choose another name")
            if name in binary and _is_terminal(name):
                raise OptionError("binary data is not sent to a terminal; name a file, or redirect the output")
            atomic.require_writable(name)

    def progress(self, stage: str, share: float | None = None) -> None:
        """Show what is being done and, if known, how much of it is finished."""
        if self.quiet or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
            return
        if not _displays:
            from mmfcli.cli.terminal import progress_display

            _displays.append(progress_display())
            _displays[0].start()
        display = _displays[0]
        if stage != self._stage or not display.task_ids:
            for task in display.task_ids:
                display.remove_task(task)
            display.add_task(printable(stage), total=None)
            self._stage = stage
        if share is not None:
            display.update(display.task_ids[0], total=1, completed=share)

    def stage(self, name: str) -> Callable[[float], None]:
        self.progress(name)
        return lambda share: self.progress(name, share)

    def writing(self, name: str) -> None:
        """Make way for output, which may go to the terminal that shows the progress."""
        if _is_terminal(name):
            self._stop_display()
            self.quiet = True
        self.progress(f"Writing {os.path.basename(name)}")

    def _stop_display(self) -> None:
        while _displays:
            _displays.pop().stop()

    def finish(self, report: Report, show: Callable[[Report], list["RenderableType"]]) -> None:
        """Deliver the report, as JSON or through `show` on a terminal. Only then do the output files appear."""
        self._stop_display()
        report = _strict(report | {"seconds": round(time.perf_counter() - self.started, 3)})
        if self.report_file:
            with atomic.written(self.report_file, seekable=False) as file:
                file.write(json.dumps(report, indent=2).encode() + b"\n")
        if self._stdout_taken:
            for note in report.get("notes", []):
                self.say(note)
        elif self.as_json or not sys.stdout.isatty():
            sys.stdout.write(json.dumps(report) + "\n")
        else:
            from mmfcli.cli.terminal import print_all

            print_all([*show(report), *map(printable, report.get("notes", []))])
        sys.stdout.flush()
        self._outputs.close()


def _strict(value: Any) -> Any:
    """Plain Python values, with null for what JSON has no number for."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _same_file(first: str, output: str, descriptor: int) -> bool:
    """Whether both lead to one plain file. `descriptor` is what a first name of - stands for."""
    names = (descriptor if first == atomic.STANDARD else first, 1 if output == atomic.STANDARD else output)
    if all(map(os.path.exists, names)):
        return os.path.isfile(names[1]) and os.path.samefile(*names)
    return atomic.STANDARD not in (first, output) and os.path.realpath(first) == os.path.realpath(output)


def _is_terminal(name: str) -> bool:
    if name in (atomic.STANDARD, "/dev/stdout"):
        return sys.stdout.isatty()
    return sys.stderr.isatty() if name == "/dev/stderr" else name.startswith(("/dev/tty", "/dev/pts/"))
