"""How long work tells its caller what it is doing. The base class is silent."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class Progress:
    """Override what you want to show."""

    def note(self, message: str) -> None:
        """Something that the user should know, in one line."""

    @contextmanager
    def stage(self, title: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        """A step that takes a while. Yields a function to call with each count of bytes done."""
        yield lambda _: None

    def start_training(self, runs: int, epochs: int, metric: str) -> None:
        """Training is about to begin, or to begin again after a worker was lost."""

    def epoch(self, record: Mapping[str, Any]) -> None:
        """An epoch has ended; `record` is its line of `history.jsonl`."""
