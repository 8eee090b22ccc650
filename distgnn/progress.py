"""Progress reporting. The base class is silent."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class Progress:
    """Override what you want to show."""

    can_end_runs = False
    """Whether workers in other processes must wait for `ends_run`."""

    def note(self, message: str) -> None:
        """Show something that the user should know, in one line."""

    def warning(self, message: str) -> None:
        """Show a note that casts doubt on the result."""
        self.note(message)

    @contextmanager
    def stage(self, title: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        """Show a step that takes a while. Yield a function to call with each count of bytes."""
        yield lambda _: None

    def start_training(self, runs: int, epochs: int, metric: str) -> None:
        """Training is about to begin, or to begin again after a worker was lost."""

    def epoch(self, record: Mapping[str, Any]) -> None:
        """An epoch has ended; `record` is its line of `history.jsonl`."""

    def ends_run(self, records: Sequence[Mapping[str, Any]]) -> bool:
        """Say whether a run is to end after these epochs of it, as if it had stopped early."""
        return False


class LoggedProgress(Progress):
    def note(self, message: str) -> None:
        logging.getLogger("distgnn").info("%s", message)

    def warning(self, message: str) -> None:
        logging.getLogger("distgnn").warning("%s", message)

    def epoch(self, record: Mapping[str, Any]) -> None:
        logging.getLogger("distgnn").debug("%s", record)


class WithoutRepeats(Progress):
    """Passes each note on once, for several jobs on the same data."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._said = progress, set[str]()

    def note(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._progress.note(message)

    def warning(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._progress.warning(message)

    def stage(  # type: ignore[override]
        self, title: str, total_bytes: int | None = None
    ) -> AbstractContextManager[Callable[[int], None]]:
        return self._progress.stage(title, total_bytes)
