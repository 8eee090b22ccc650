"""`history.jsonl`: a line for each epoch, written as it ends."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distgnn.cache import atomic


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

    def rewind(self, run: int, epoch: int) -> None:
        """Forget a run's epochs after this one, since they are about to be repeated."""
        kept = (line for line in self.read() if line["run"] != run or line["epoch"] <= epoch)
        atomic.write_text(self.path, "".join(json.dumps(line) + "\n" for line in kept))
