"""`history.jsonl`: a line for each epoch, written as it ends."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distgnn.cache import atomic


def is_score(key: str) -> bool:
    return key.startswith(("valid", "test"))


@dataclass(frozen=True)
class History:
    path: Path

    def append(self, record: Mapping[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def read(self) -> list[dict[str, Any]]:
        records = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else []:
            with suppress(ValueError):  # a killed run may leave half a line
                records.append(json.loads(line))
        return records

    def rewind(self, run: int, epoch: int, scores: Mapping[str, float] | None = None) -> None:
        """End a run's lines at this epoch. `scores`, if given, replace that epoch's own."""
        lines = []
        for line in self.read():
            if scores is not None and (line["run"], line["epoch"]) == (run, epoch):
                line = {key: line[key] for key in line if not is_score(key)} | dict(scores)
            if line["run"] != run or line["epoch"] <= epoch:
                lines.append(json.dumps(line) + "\n")
        atomic.write_text(self.path, "".join(lines))
