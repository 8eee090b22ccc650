"""What is launched, and what launches it."""

from collections.abc import Callable, Iterator
from threading import Event
from typing import Any, Protocol

from distgnn.distributed.communicator import Communicator
from distgnn.progress import Progress

Work = Callable[[Communicator, Progress, Event], Any]
"""Called on every worker, so it must pickle. The event asks it to stop."""

Launch = Callable[[Work, Progress, Event], Any]
"""Runs the work, shows the leader's progress and returns the leader's result."""


class Course(Protocol):
    """A search: pieces of work that run side by side, of which later ones wait for earlier ones."""

    @property
    def remaining(self) -> int: ...

    def ready(self) -> Iterator[tuple[int, Work]]:
        """Each piece that can start now and has not been given out, with its number."""

    def record(self, number: int, outcome: Any) -> None:
        """`outcome` is the leader's result, or a `DistgnnError`."""


LaunchCourse = Callable[[Course, Progress, Event], None]
