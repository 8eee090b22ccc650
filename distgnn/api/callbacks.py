"""The user's callbacks. They run in the calling process, wherever the workers are."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from distgnn.errors import JobError, TrainingError
from distgnn.models.custom.diagnostics import described
from distgnn.progress import Progress

Callback = Callable[[dict[str, Any]], object]
"""Takes an epoch's line of `history.jsonl`, and returns True to end that run."""


def check_callbacks(callbacks: object) -> None:
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise JobError(
            f"callbacks is {reprlib.repr(callbacks)}, but must be a list of functions that each "
            "take an epoch's record."
        )


class WithCallbacks(Progress):
    """Passes progress on, and gives the callbacks each epoch once, even if workers repeat it."""

    def __init__(self, inner: Progress, callbacks: Sequence[Callback]) -> None:
        self._inner, self._callbacks, self.can_end_runs = inner, callbacks, bool(callbacks)
        self._ended: dict[tuple[int, int], bool] = {}

    def note(self, message: str) -> None:
        self._inner.note(message)

    def stage(self, title: str, total_bytes: int | None = None) -> Any:
        return self._inner.stage(title, total_bytes)

    def start_training(self, runs: int, epochs: int, metric: str) -> None:
        self._inner.start_training(runs, epochs, metric)

    def epoch(self, record: Mapping[str, Any]) -> None:
        self._inner.epoch(record)

    def ends_run(self, records: Sequence[Mapping[str, Any]]) -> bool:
        places = [(record["run"], record["epoch"]) for record in records]
        for place, record in zip(places, records, strict=True):
            if place not in self._ended:
                answers = [_ask(callback, record) for callback in self._callbacks]
                self._ended[place] = any(answers)
        return any(self._ended[place] for place in places)


def _ask(callback: Callback, record: Mapping[str, Any]) -> bool:
    try:
        answer = callback(dict(record))
    except Exception as error:
        name = getattr(callback, "__name__", type(callback).__name__)
        raise TrainingError(
            f"The callback {name} failed at epoch {record['epoch']}: {described(error)} The same "
            "call resumes the run from its last checkpoint."
        ) from error
    # A logger may return a receipt, which is no request to stop.
    return isinstance(answer, bool | np.bool_) and bool(answer)
