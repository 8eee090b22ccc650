"""Train one row, and leave its record in the run folder.

python -m benchmarks.results.measure ROW RUN_DIR CAVEAT [KEY=VALUE ...]

It has a process of its own, so that a job that runs out of memory does not end the others.
"""

import json
import statistics
import sys
import time
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from benchmarks import command
from benchmarks.machine import machine
from benchmarks.results.records import Record, write_records
from benchmarks.results.rows import Row
from distgnn.cli.display import PlainProgress
from distgnn.config.files import parse_overrides, read_job

RECORD, _TIMES = "record.json", "processor-seconds.txt"


class _Timed(PlainProgress):
    """Notes each epoch's processor time on disk, where it outlasts a kill."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._times = folder / _TIMES
        self._since, self._warm = 0.0, False

    def start_training(self, runs: int, epochs: int, metric: str) -> None:
        super().start_training(runs, epochs, metric)
        # The first epoch also loads kernels, so it counts only where it is the only one.
        self._since, self._warm = time.process_time(), runs * epochs == 1

    def epoch(self, record: Mapping[str, Any]) -> None:
        super().epoch(record)
        if self._warm:
            with self._times.open("a") as file:
                print(f"{time.process_time() - self._since:.5f}", file=file)
        self._since, self._warm = time.process_time(), True


def record_of(row: Row, folder: Path, notes: list[str]) -> Record:
    metrics = json.loads((folder / "metrics.json").read_text())
    metric, score = metrics["metric"], "test"
    if row.published and f"test_{row.published.metric}" in metrics:
        metric, score = row.published.metric, f"test_{row.published.metric}"
    epochs = statistics.fmean(run.get("epochs", metrics["epochs"]) for run in metrics["runs"])
    in_this_process = metrics["workers"] == 1 and metrics["device"] == "cpu"
    timed = in_this_process and (folder / _TIMES).exists()
    times = (folder / _TIMES).read_text().split() if timed else []
    seconds = statistics.fmean(map(float, times)) if times else metrics["epoch_seconds"]
    return Record(
        task=read_job(folder / "job.yaml")["task"],
        metric=metric,
        test=metrics[score],
        deviation=metrics[f"{score}_std"],
        runs=len(metrics["runs"]),
        epochs=epochs,
        parameters=metrics["parameters"],
        seconds=round(seconds * epochs, 3),
        by_clock=not times,
        date=date.fromtimestamp((folder / "metrics.json").stat().st_mtime).isoformat(),
        machine=machine(metrics["workers"], metrics["device"], metrics["threads"]),
        digest=row.digest,
        notes=notes,
    )


def main(name: str, run_dir: str, caveat: str, *overrides: str) -> None:
    from distgnn import api

    row, folder = Row.named(name), Path(run_dir)
    api.train(row.settings, parse_overrides(overrides) | {"run_dir": run_dir}, _Timed(folder))
    if not (folder / RECORD).exists():  # or it would pass for this machine's
        write_records(folder / RECORD, {name: record_of(row, folder, [caveat] if caveat else [])})


if __name__ == "__main__":
    command.run(lambda: main(*sys.argv[1:]))
