"""Events from the workers to the command, as lists that fit in JSON. Nothing here imports torch.

An event is its kind, followed by its arguments. The last one is a `result` or an `error`.
"""

import json
import pickle
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distgnn import errors
from distgnn.errors import ClusterError, DistgnnError, PeerLost, TrainingError
from distgnn.progress import Progress

Send = Callable[..., bool | None]
"""Takes an event's kind, and then its arguments. It waits for the answer to a `QUESTION`."""
QUESTION = "ends_run"
_SHORTEST_PAUSE = 0.002


class EventProgress(Progress):
    """Turns each report of progress into an event."""

    def __init__(self, send: Send) -> None:
        self._send = send

    def note(self, message: str) -> None:
        self._send("note", message)

    @contextmanager
    def stage(self, title: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        self.note(f"{title} ...")
        yield lambda _: None

    def start_training(self, runs: int, epochs: int, metric: str) -> None:
        self._send("start_training", runs, epochs, metric)

    def epoch(self, record: Mapping[str, Any]) -> None:
        self._send("epoch", record)

    def ends_run(self, records: Sequence[Mapping[str, Any]]) -> bool:
        return bool(self._send(QUESTION, records))


def pause(asked_at: float, longest: float) -> float:
    """How long to wait for events. Questions hold the workers up, by a small share of an epoch."""
    return min(longest, max(_SHORTEST_PAUSE, (time.monotonic() - asked_at) / 20))


def capture(task: Callable[[], Any]) -> list[Any]:
    """Call `task`, and return its `result` or `error` event. Only `PeerLost` is raised."""
    try:
        return ["result", pickle.dumps(task()).hex()]
    except PeerLost:
        raise
    except Exception as error:
        return error_event(error)


def error_event(error: Exception) -> list[Any]:
    kind, message = type(error).__name__, str(error)
    if not isinstance(error, DistgnnError):
        frame = traceback.extract_tb(error.__traceback__)[-1]
        first_line = message.strip().partition("\n")[0]
        message = f"A worker failed at {frame.filename}:{frame.lineno}: {kind}: {first_line}"
    return ["error", kind, message, "".join(traceback.format_exception(error))]


def unwrap(kind: str, *arguments: Any) -> Any:
    """Return a `result` event's value, or raise an `error` event's error."""
    if kind == "result":
        return pickle.loads(bytes.fromhex(arguments[0]))
    raise getattr(errors, arguments[0], TrainingError)(arguments[1])


def trial_outcome(kind: str, *arguments: Any) -> Any:
    """As `unwrap`, but an error is returned, unless it would fail every other trial too."""
    try:
        return unwrap(kind, *arguments)
    except ClusterError:
        raise
    except DistgnnError as error:
        return error


class EventFile:
    """Events as lines of JSON, which one process appends and another reads."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        path.touch()

    def send(self, *event: Any) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")

    def new_events(self) -> Iterator[list[Any]]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):  # it is still being written
                    return
                self._offset += len(line)
                yield json.loads(line)
