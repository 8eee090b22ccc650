"""How workers reach the command that started them: lines of JSON in a file."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from distgnn.progress import Progress


class EventWriter(Progress):
    def __init__(self, path: Path) -> None:
        self._path = path

    def send(self, kind: str, *arguments: Any) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([kind, *arguments]) + "\n")

    def note(self, message: str) -> None:
        self.send("note", message)

    def start_training(self, runs: int, epochs: int) -> None:
        self.send("start_training", runs, epochs)

    def epoch(self, record: Mapping[str, Any]) -> None:
        self.send("epoch", record)


class EventReader:
    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def new_events(self) -> Iterator[list[Any]]:
        """Each whole line that has not been returned yet."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                yield json.loads(line)
