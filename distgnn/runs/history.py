"""`history.jsonl`: a line for each epoch, written as it ends. Checkpoints hold a copy."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from distgnn.metrics import is_score
from distgnn.storage import atomic
from distgnn.storage.folder import Folder
from distgnn.storage.local import LocalFolder

NAME = "history.jsonl"
# Object storage cannot append, so each upload is of the whole file.
_SECONDS_BETWEEN_UPLOADS = 10
_IN_A_LINE = {"run", "epoch", "loss", "seconds", "step_seconds"}


class History:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._written = folder, time.monotonic()
        self.records: list[dict[str, Any]] = []
        for line in (folder.read(NAME) or b"").splitlines():
            with suppress(ValueError, TypeError):  # a killed run may leave half a line
                if (record := dict(json.loads(line))).keys() >= _IN_A_LINE:
                    self.records.append(record)

    def append(self, record: Mapping[str, Any]) -> None:
        self.records.append(dict(record))
        if isinstance(self._folder, LocalFolder):
            with (self._folder.path / NAME).open("a", encoding="utf-8") as file:
                file.write(json.dumps(record) + "\n")
        elif time.monotonic() - self._written > _SECONDS_BETWEEN_UPLOADS:
            self._write()

    def flush(self) -> None:
        """Make every line durable: sync it to the disk, or upload it."""
        if isinstance(self._folder, LocalFolder):
            atomic.flush(self._folder.path / NAME)
        else:
            self._write()

    def restore(self, run: int, runs: int, saved: list[dict[str, Any]]) -> None:
        """Replace a run's lines by those that its checkpoint holds."""
        others = set(range(runs)) - {run}
        self.records = [line for line in self.records if line["run"] in others] + saved

    def rewind(self, run: int, epoch: int, scores: Mapping[str, float] | None = None) -> None:
        """Drop a run's lines after this epoch. `scores`, if given, replace that epoch's own."""
        # By epoch: a worker that outlived its command for a moment may have repeated a line.
        kept = {}
        for line in self.records:
            if scores is not None and (line["run"], line["epoch"]) == (run, epoch):
                line = {key: line[key] for key in line if not (is_score(key) or key == "threshold")}
                line |= scores
            if line["run"] != run or line["epoch"] <= epoch:
                kept[line["run"], line["epoch"]] = line
        self.records = [kept[place] for place in sorted(kept)]
        self._write()

    def _write(self) -> None:
        self._folder.write(NAME, "".join(json.dumps(line) + "\n" for line in self.records).encode())
        self._written = time.monotonic()
