"""Training the candidates by turns, one in memory at a time. All workers do so together."""

import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

from distgnn.auto.rules import Entrant
from distgnn.cache.digests import key_of
from distgnn.config.candidates import Candidate, Race
from distgnn.config.identity import changed_settings
from distgnn.distributed.communicator import Communicator
from distgnn.errors import Diverged
from distgnn.metrics import as_text, merit
from distgnn.progress import Progress
from distgnn.runs.folder import RunFolder
from distgnn.runs.writer import RunWriter
from distgnn.storage.checksum import dump_checked, load_checked
from distgnn.storage.folder import Folder
from distgnn.training.trainer import Record, Trainer

_FORMAT = 1
_SECONDS_BETWEEN_LINES = 30


@dataclass
class Heats:
    """Each heat's outcome is stored, so a race that is resumed takes the course that it took."""

    race: Race
    folder: RunFolder
    timed: bool
    """Whether the clock says what an epoch costs, in place of the cost model."""
    comm: Communicator
    progress: Progress
    stop: Event
    split: int = 0
    """The run whose split and seed the candidates take."""
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By candidate: its best validation score so far, its epochs, and the seconds they took."""
    metric: str = ""

    @property
    def files(self) -> Folder:
        return self.folder.race_files / f"run-{self.split}"

    def folder_of(self, candidate: Candidate) -> RunFolder:
        return RunFolder(self.files / key_of(changed_settings(candidate.job))[:8])

    def run(self, entrant: Entrant, epochs: int) -> None:
        candidate = self.race.named(entrant.name)
        files = self.folder_of(candidate).files
        heat = self.once(files, f"heat-{epochs}", partial(self._train, candidate, epochs))
        result = self.results.setdefault(entrant.name, {"seconds": 0.0})
        result["seconds"] += heat["seconds"]
        if self.timed:
            entrant.spent = result["seconds"]
            entrant.epoch_seconds = heat.get("epoch_seconds") or entrant.epoch_seconds
        else:
            entrant.spent = heat.get("epochs", epochs) * entrant.epoch_seconds
        if failure := heat.get("failure"):
            entrant.failure = failure
            self.progress.note(f"  {entrant.name} is out. {failure}")
            return
        entrant.epochs, entrant.stopped, self.metric = (
            heat["epochs"],
            heat["stopped"],
            heat["metric"],
        )
        entrant.merits = [merit(self.metric, score) for score in heat["scores"]]
        result |= {"valid": heat["valid"], "epochs": entrant.epochs}
        score = as_text(self.metric, heat["valid"])
        self.progress.note(f"  {entrant.name}: valid {score} within {entrant.epochs} epochs")

    def finish(self, candidate: Candidate, epochs: int) -> dict[str, Any]:
        """Train the winner to its end, and return its entry for the `runs` of `metrics.json`."""
        trainer = self._trainer(candidate, epochs, _Unsaved(self.folder_of(candidate), 0))
        return {"model": candidate.name, **trainer.fit()["runs"][0]}

    def once(self, files: Folder, name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Return the main worker's outcome of `work`, which is not done again once it is stored."""
        outcome = None
        if self.comm.is_main:
            with self.folder.explaining(), suppress(ValueError):
                outcome = load_checked(files.read(f"{name}.json"))
        if not (outcome := self.comm.broadcast_object(outcome)):
            outcome = self.comm.broadcast_object({"format": _FORMAT} | work())
            if self.comm.is_main:
                with self.folder.explaining():
                    files.write(f"{name}.json", dump_checked(outcome, None))
        return dict(outcome)

    def _trainer(self, candidate: Candidate, epochs: int, writer: RunWriter) -> Trainer:
        job = candidate.job.with_values("train", epochs=epochs, runs=self.split + 1)
        shown = _Occasional(candidate.name, self.progress)
        return Trainer(job, candidate.prepared, self.comm, writer, shown, self.stop, run=self.split)

    def _train(self, candidate: Candidate, epochs: int) -> dict[str, Any]:
        writer, started = _HeatWriter(self.folder_of(candidate)), time.perf_counter()
        trainer = self._trainer(candidate, epochs, writer)
        try:
            metrics = trainer.fit()
        except Diverged as error:
            return {"failure": str(error), "seconds": time.perf_counter() - started}
        return {
            "metric": metrics["metric"],
            "valid": metrics["valid"],
            "epochs": trainer.runs[0]["epochs"],
            "stopped": writer.stopped,
            "scores": [line["valid"] for line in trainer.history if "valid" in line],
            "seconds": time.perf_counter() - started,
            "epoch_seconds": statistics.median_low(writer.laps or [0]),
        }


class _Unsaved(RunWriter):
    """Resumes and checkpoints a candidate's run, and keeps no results."""

    def save_results(self, trainer: Trainer) -> None:
        pass


class _HeatWriter(_Unsaved):
    """Times the epochs, and ends the run before its final scores."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder, 0)
        self.stopped, self.laps, self._lap_began = False, list[float](), 0.0

    def on_run_start(self, trainer: Trainer) -> None:
        super().on_run_start(trainer)
        self._end_lap(trainer)

    def on_epoch_end(self, trainer: Trainer, record: Record) -> None:
        self.laps.append(time.perf_counter() - self._lap_began)
        super().on_epoch_end(trainer, record)
        self._end_lap(trainer)

    def _end_lap(self, trainer: Trainer) -> None:
        trainer.pruned, self.stopped = trainer.state.is_finished, trainer.state.schedule.stopped
        self._lap_began = time.perf_counter()


class _Occasional(Progress):
    """Shows that a long heat is alive."""

    def __init__(self, name: str, progress: Progress) -> None:
        self._name, self._progress, self._said_at = name, progress, time.monotonic()

    def epoch(self, record: Mapping[str, Any]) -> None:
        if time.monotonic() - self._said_at > _SECONDS_BETWEEN_LINES:
            self._said_at = time.monotonic()
            self._progress.note(f"  {self._name}: epoch {record['epoch']} ...")
