"""The types of what is launched, and of what launches it."""

from collections.abc import Callable, Iterator
from threading import Event
from typing import Any, Protocol

from distgnn.distributed.communicator import Communicator
from distgnn.progress import Progress

Work = Callable[[Communicator, Progress, Event], Any]
"""Called on every worker, so it must pickle. The event asks it to stop."""

Launch = Callable[[Work, Progress, Event], Any]
"""Runs the work, shows rank 0's progress and returns rank 0's result."""


class Trials(Protocol):
    """A search's trials. They run side by side, and later ones may wait for earlier ones."""

    @property
    def remaining(self) -> int: ...

    def ready(self) -> Iterator[tuple[int, Work]]:
        """The number and the work of each trial that can start now and has not started yet."""

    def record(self, number: int, outcome: Any) -> None:
        """Store a trial's outcome: rank 0's result, or a `DistgnnError`."""


LaunchTrials = Callable[[Trials, Progress, Event], None]
