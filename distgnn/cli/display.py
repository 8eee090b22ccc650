"""Progress and tables: live on a terminal, plain lines anywhere else."""

import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from rich import progress as bars
from rich.filesize import decimal

from distgnn.metrics import as_text
from distgnn.progress import Progress

_SECONDS_BETWEEN_LINES = 5


class _Output:
    """Standard output that keeps its first failure, and discards what is printed after that."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            self.failure = error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)


@contextmanager
def lasting_output() -> Iterator[None]:
    """Let a command finish its work when standard output fails. A closed pipe is no error."""
    output: Any = _Output(sys.stdout or io.StringIO())
    try:
        with redirect_stdout(output):
            yield
    except SystemExit as end:
        if end.code or not output.failure or isinstance(output.failure, BrokenPipeError):
            raise
        sys.exit(
            f"Error: Cannot write to standard output: {output.failure.strerror}. The command "
            "finished, but what it printed is lost."
        )


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


class PlainProgress(Progress):
    def __init__(self) -> None:
        self._runs = self._epochs = 1
        self._last_line = -float("inf")
        self._scores = self._metric = ""

    def note(self, message: str) -> None:
        print(message, flush=True)

    @contextmanager
    def stage(self, title: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        self.note(f"{title} ...")
        done, self._last_line = 0, time.monotonic()

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if self._line_is_due():
                self.note(
                    f"  {decimal(done)}" + (f" of {decimal(total_bytes)}" if total_bytes else "")
                )

        yield advance

    def start_training(self, runs: int, epochs: int, metric: str) -> None:
        self._runs, self._epochs, self._metric = runs, epochs, metric
        self._last_line = -float("inf")

    def epoch(self, record: Mapping[str, Any]) -> None:
        line = self._describe(record)
        if self._line_is_due() or record["epoch"] == self._epochs:
            self.note(line)

    def _line_is_due(self) -> bool:
        due = time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES
        if due:
            self._last_line = time.monotonic()
        return due

    def _describe(self, record: Mapping[str, Any]) -> str:
        if "valid" in record:
            self._scores = f"  valid {as_text(self._metric, record['valid'])}"
        run = f"run {record['run'] + 1}/{self._runs}  " if self._runs > 1 else ""
        loss = "" if record["loss"] is None else f"  loss {record['loss']:.4f}"
        return f"{run}epoch {record['epoch']}/{self._epochs}{loss}{self._scores}"


class LiveProgress(PlainProgress):
    def __init__(self, display: bars.Progress) -> None:
        super().__init__()
        self._display = display
        self._training = display.add_task("Training", visible=False)

    def note(self, message: str) -> None:
        self._display.console.out(message, highlight=False)

    @contextmanager
    def stage(self, title: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        bar, started = self._display.add_task(title, total=total_bytes), time.monotonic()
        try:
            yield lambda count: self._display.advance(bar, count)
        finally:
            self._display.remove_task(bar)
        self.note(f"{title}: {time.monotonic() - started:.1f} s")

    def start_training(self, runs: int, epochs: int, metric: str) -> None:
        super().start_training(runs, epochs, metric)
        self._display.reset(self._training, total=runs * epochs, visible=True)

    def epoch(self, record: Mapping[str, Any]) -> None:
        done = record["run"] * self._epochs + record["epoch"]
        self._display.update(self._training, completed=done, description=self._describe(record))


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    if not sys.stdout.isatty():
        yield PlainProgress()
        return
    text = bars.TextColumn("{task.description}", markup=False)
    columns = (text, bars.BarColumn(20), bars.TaskProgressColumn(), bars.TimeRemainingColumn())
    with bars.Progress(*columns, transient=True, refresh_per_second=4) as display:
        yield LiveProgress(display)
