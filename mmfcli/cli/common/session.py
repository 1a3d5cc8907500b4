"""What every command has around it: its inputs, its checked outputs, progress, messages and the report."""

import json
import logging
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click

from mmfcli.cli.common import outputs
from mmfcli.errors import MMFError, OptionError, naming, printable, spelled_as_flags
from mmfcli.files import atomic
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.source import STANDARD, Source, opened
from mmfcli.runtime import memory

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.progress import Progress

    from mmfcli.matrices.matrix import Matrix
    from mmfcli.matrices.vectors import VectorsLike
    from mmfcli.runtime.arrays import Ids

Report = dict[str, Any]

# The flags that are not their Python keyword with dashes.
IRREGULAR_FLAGS = {"levels": "-L", "order": "-k", "columns": "-l", "derive": "--as"}
# The options for vectors and labels, whose flags have a prefix where a command reads a matrix too.
VECTOR_KEYWORDS = ("dataset", "use", "ignore", "id", "header")
_displays: list["Progress"] = []


def restore_terminal() -> None:
    """Show the cursor again, which a progress display hides."""
    if _displays:
        os.write(2, b"\r\x1b[2K\x1b[?25h")


class Session(logging.Handler):
    def __init__(self, threads: int | None, report_file: str | None, as_json: bool, quiet: bool) -> None:
        super().__init__()
        self._threads = threads
        self._report_file = report_file
        self._as_json = as_json
        self._quiet = quiet
        self._started = time.perf_counter()
        self._stack = ExitStack()
        self._drafts = ExitStack()
        self._stdout_taken = False
        self._stage = ""

    @contextmanager
    def running(self) -> Iterator[None]:
        memory.require_enough_to_start()

        from mmfcli.runtime.threads import workers

        logger = logging.getLogger("mmfcli")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        with self._stack, spelled_as_flags(IRREGULAR_FLAGS), workers(self._threads), self._drafts:
            self._drafts.enter_context(atomic.together())
            self._stack.callback(logger.removeHandler, self)
            self._stack.callback(self._stop_display)
            yield

    def check_files(self, inputs: Iterable[str | None], *files: outputs.Output) -> None:
        """Refuse, before any work, outputs that cannot be written or would destroy something."""
        if sys.stdout is None:
            raise MMFError("standard output is closed; to discard the report, redirect it to /dev/null")
        files = (*files, outputs.text(self._report_file))
        self._stdout_taken = any(file.name in outputs.STANDARD_OUTPUTS for file in files)
        if self._stdout_taken and self._as_json and self._report_file != STANDARD:
            raise OptionError("standard output carries the data, so --json cannot; use --report FILE")
        outputs.check_files(inputs, files)

    def open(self, name: str) -> Source:
        """An input that stays open until the command ends."""
        source = self._stack.enter_context(opened(name))
        self.progress(f"Reading {os.path.basename(source.name)}")
        return source

    def symmetric(self, source: Source, reading: ReadOptions) -> "Matrix":
        """The matrix in a file, checked here so that the report can say if it was mended, and errors name the file.

        A kernel, or a file that is too large, is left as it is.
        """
        from mmfcli.files.reading import matrix_in
        from mmfcli.matrices.conversion import symmetric
        from mmfcli.matrices.on_disk import DiskMatrix

        with naming(source.name):
            matrix = matrix_in(source, reading)
            stays = matrix.is_symmetric or (isinstance(matrix, DiskMatrix) and matrix.is_too_large)
            return matrix if stays else symmetric(matrix)

    def vectors(self, name: str, reading: ReadOptions, nodes: "Ids", prefix: str = "") -> "Matrix":
        from mmfcli.files.reading import vectors_in

        with spelled_as_flags(_with_prefix(prefix)):
            return vectors_in(self.open(name), reading, nodes)

    def labels(self, name: str, reading: ReadOptions, nodes: "Ids") -> tuple["VectorsLike", Report]:
        from mmfcli.files.reading import labels_in

        with spelled_as_flags(_with_prefix("truth-")):
            return labels_in(self.open(name), reading, nodes)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())

    def say(self, message: str) -> None:
        if _displays:
            _displays[0].console.print(printable(message), markup=False, highlight=False, emoji=False)
        elif not self._quiet:
            click.echo(printable(message), err=True)

    def progress(self, stage: str, share: float | None = None) -> None:
        """Show what is being done and, if known, how much of it is finished."""
        if self._quiet or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
            return
        if not _displays:
            from mmfcli.cli.common.terminal import progress_display

            _displays.append(progress_display())
            _displays[0].start()
        display = _displays[0]
        if stage != self._stage or not display.task_ids:
            for task in display.task_ids:
                display.remove_task(task)
            display.add_task(printable(stage), total=None)
            self._stage = stage
        if share:
            display.update(display.task_ids[0], total=1, completed=share)

    def writing(self, name: str) -> str:
        """Make way for output, which may go to the terminal that shows the progress. Returns the name."""
        if outputs.is_terminal(name):
            self._stop_display()
            self._quiet = True
        self.progress(f"Writing {os.path.basename(name)}")
        return name

    def _stop_display(self) -> None:
        while _displays:
            _displays.pop().stop()

    def finish(self, report: Report, show: Callable[[Report], list["RenderableType"]]) -> None:
        """Deliver the report, as JSON or through `show` on a terminal. Only then do the output files appear."""
        self._stop_display()
        report = _strict(report | {"seconds": round(time.perf_counter() - self._started, 3)})
        notes = [*_notes_on_input(report.get("input", {})), *report.get("notes", [])]
        if notes:
            report["notes"] = notes
        if self._report_file:
            with atomic.written(self._report_file, seekable=False) as file:
                file.write(json.dumps(report, indent=2).encode() + b"\n")
        if self._stdout_taken:
            for note in notes:
                self.say(note)
        elif self._as_json or not sys.stdout.isatty():
            sys.stdout.write(json.dumps(report) + "\n")
        else:
            from mmfcli.cli.common.terminal import print_all

            print_all([*show(report), *map(printable, notes)])
        sys.stdout.flush()
        self._drafts.close()


def _with_prefix(prefix: str) -> dict[str, str]:
    return {keyword: f"--{prefix}{keyword}" for keyword in VECTOR_KEYWORDS}


def _notes_on_input(about: Report) -> list[str]:
    if "swamped_by" not in about:
        return []
    return [
        f"Column {about['swamped_by']!r} has nearly all the variance, so the other columns hardly count. "
        "If their units differ, use --standardize."
    ]


def fields(result: object, *names: str) -> Report:
    """These attributes of a result, for its report."""
    return {name: getattr(result, name) for name in names}


def _strict(value: Any) -> Any:
    """Plain Python values, with null for what JSON has no number for."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
