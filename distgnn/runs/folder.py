"""The run folder: claiming it for a job, and reading and writing its files."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from torch import Tensor

from distgnn.cache.entry import Entry
from distgnn.config.files import settings_of, to_yaml
from distgnn.config.identity import changed_settings
from distgnn.config.job import Job
from distgnn.config.released import comparable
from distgnn.config.validate import validate
from distgnn.errors import DistgnnError, JobError, StorageError
from distgnn.models.custom.weights import from_stored, to_stored
from distgnn.progress import Progress
from distgnn.runs import history
from distgnn.runs.base import Checksums, OutputFolder, both_values, differing_key
from distgnn.runs.choice import Choice
from distgnn.runs.tables import as_table
from distgnn.storage.address import absolute
from distgnn.storage.checksum import file_checksum
from distgnn.storage.folder import Folder, open_folder
from distgnn.training.checkpoints import Checkpoints
from distgnn.training.state import Position
from distgnn.training.tensors import DamagedFile, read_tensors, write_tensors

_RECORD, _JOB, _METRICS = "run.json", "job.yaml", "metrics.json"
MODEL, PREDICTIONS, _IDS = "model.safetensors", "predictions.parquet", "ids.parquet"
LINKS, ORIGIN = "links.parquet", "origin.parquet"
_RESULTS = (_METRICS, MODEL, PREDICTIONS)
_FILES = (_RECORD, _JOB, _IDS, LINKS, ORIGIN, history.NAME, "checkpoints", "ray.log", *_RESULTS)
# New results wait here until all runs have ended, so that the earlier ones stay usable.
_STAGED = "checkpoints/results"
_RACE = "checkpoints/race"
_IN_METRICS = {
    *("metric", "valid", "valid_std", "test", "test_std", "runs", "best_run", "best_epoch"),
    *("epochs", "parameters", "epoch_seconds", "step_seconds", "peak_memory_mb", "workers"),
    *("by_worker", "device", "cache", "versions", "notes"),
}


@dataclass(frozen=True)
class RunFolder(OutputFolder):
    graph: Entry | None = None
    """While training: the data, whose ids and encoding are written with the results."""

    @classmethod
    def open(cls, run_dir: str | Path) -> "RunFolder":
        """Open the folder of a run that has begun, finished or not."""
        folder = cls(open_folder(absolute("run_dir", str(run_dir))))
        with folder.explaining():
            if not folder.files.has(_RECORD):
                raise StorageError(
                    f"{folder.address} is not a run folder: it has no {_RECORD}. Give the one "
                    "that `distgnn train` named."
                )
        return folder

    def checkpoints(self, run: int) -> Checkpoints:
        return Checkpoints(self.files / "checkpoints" / f"run-{run}")

    @property
    def race_files(self) -> Folder:
        """Where candidates keep their state, until one is chosen."""
        return self.files / _RACE

    def choice(self) -> Choice | None:
        """Read what `model.name: auto` chose, if it has. The epochs are those last trained."""
        record = self.identity()
        if "choice" not in record:
            return None
        if "epochs" in record:
            record["choice"]["train"]["epochs"] = record["epochs"]
        return Choice(**record["choice"])

    def adopt(self, choice: Choice, winner: Job) -> None:
        """Make this the folder of the winner's job, which the job that chose it may claim too."""
        record = self.identity() | {"settings": changed_settings(winner), "choice": asdict(choice)}
        record["files"] |= self._write_job(winner)
        self._write_record(_RECORD, record)
        self.files.remove(_RACE)

    @contextmanager
    def claimed(self, job: Job, content: str, lost: Event, progress: Progress) -> Iterator[None]:
        """Hold the folder for this job, unless it is in use or holds something else."""
        identity = {"data": content, "settings": changed_settings(job)}
        with self.explaining():
            self._refuse_other(identity)
            with self._held("training", lost, progress):
                begun = self._refuse_other(identity)  # again, now that nobody can change it
                digests = {"code": job.model.code_digest(), "loss": job.train.loss_digest()}
                for key, name in (("code", job.model.name), ("loss", job.train.loss)):
                    if begun and begun.get(key) != digests[key]:
                        progress.warning(
                            f"The code of {name} has changed since this run began. To train the "
                            "new code from the start, set a new run_dir."
                        )
                if not begun:
                    self._write_record(_RECORD, identity | digests | {"files": {}})
                yield

    def is_of_format_1(self) -> bool:
        with self.explaining():
            return self.files.has(_RECORD) and self.identity()["first_format"] == 1

    def identity(self) -> dict[str, Any]:
        """Read `run.json`, which identifies the job, its data, and the files that are complete."""
        with self._reading_record(_RECORD) as stored:
            if stored["format"] == 1:
                names = (_JOB, *_RESULTS) if self.files.has(_METRICS) else ()
                stored["files"] = dict.fromkeys(names)
            return stored | {"data": str(stored["data"]), "settings": dict(stored["settings"])}

    def _refuse_other(self, identity: Mapping[str, Any]) -> dict[str, Any] | None:
        """Refuse a folder that holds another job. If this one has begun, return its identity."""
        present = self.files.names()
        if _RECORD not in present:
            for name in (*_FILES, "search.json"):
                if name in present:
                    raise self._refusal(f" has a {name}, but is not a run: it has no {_RECORD}")
            return None
        stored = self.identity()
        if not set(present) & {"checkpoints", *_RESULTS} and not self.files.read(history.NAME):
            return None  # it failed before its first epoch, so there is nothing to lose
        if stored["data"] != identity["data"]:
            raise self._refusal(" holds a run on other data")
        ours = comparable(identity["settings"], stored["first_format"])
        theirs = stored["settings"]
        if (choice := self.choice()) and choice.asked["model.name"] == ours["model.name"]:
            theirs = choice.asked
        if key := differing_key(theirs, ours):
            raise self._refusal(f" holds a different run: {both_values(key, theirs, ours)}")
        return stored

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Yield a local path to a file, unless it differs from the checksum in `run.json`."""
        with self.explaining(), self.files.reading(name) as path:
            written = self.identity()["files"].get(name)
            if not path.is_file() or (written and written != file_checksum(path)):
                raise self._damage(name)
            try:
                yield path
            except (DistgnnError, OSError, ValueError, TypeError, pa.ArrowException) as error:
                if written or getattr(error, "errno", None):
                    raise
                raise self._damage(name) from None  # in format 1, only reading reveals damage

    def _damage(self, name: str) -> DamagedFile:
        return DamagedFile(
            f"{self.address}/{name} is damaged or missing, or was edited. Run the training command "
            "again, which restores it."
        )

    def settings(self) -> dict[str, Any]:
        """Read `job.yaml`. It may have been edited, as long as it describes the same run."""
        with self.explaining(), self.files.reading(_JOB) as path:
            try:
                settings = settings_of(path, {})
                job = validate(settings | {"cluster": None, "cache_dir": None}, Progress())
            except JobError:
                raise self._damage(_JOB) from None
        stored = self.identity()
        if not all(isinstance(settings.get(key), dict) for key in ("data", "model", "train")):
            raise self._damage(_JOB)
        if stored["settings"] != comparable(changed_settings(job), stored["first_format"]):
            raise self._damage(_JOB)
        # A number that was raised for an extension has not been trained yet.
        settings["train"]["epochs"] = stored.get("epochs", job.train.epochs)
        return settings

    def history(self) -> list[dict[str, Any]]:
        if history.NAME in self.identity()["files"]:
            with self.reading(history.NAME):
                pass
        return history.History(self.files).records

    def metrics(self) -> dict[str, Any] | None:
        """Read the results, if the run has finished."""
        if _METRICS not in self.identity()["files"]:
            return None
        with self.reading(_METRICS) as path:
            metrics = dict(json.loads(path.read_bytes()))
        if not metrics.keys() >= _IN_METRICS:
            raise self._damage(_METRICS)
        return metrics

    def read_model(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Read the weights, and notes that hold the `encoding` and the `feature_names`."""
        with self.reading(MODEL) as path:
            weights, notes = read_tensors(open_folder(str(path.parent)), path.name)
        return from_stored(weights, notes), notes

    def read_table(self, name: str) -> pa.Table:
        with self.reading(name) as path:
            return pyarrow.parquet.ParquetFile(path).read()

    def damaged(self) -> list[str]:
        """List the complete files that can no longer be read as they were written."""
        readers: dict[str, Any] = {_JOB: self.settings, history.NAME: self.history}
        readers |= {_METRICS: self.metrics, MODEL: self.read_model}
        found = []
        for name in self.identity()["files"]:
            try:
                readers.get(name, partial(self.read_table, name))()
            except DamagedFile:
                found.append(name)
        return found

    def restore_job(self, job: Job, progress: Progress) -> None:
        """Write `job.yaml` again, which needs no checkpoint."""
        record = self.identity()
        self._keep_changed([_JOB], {}, progress)
        record["files"] |= self._write_job(job)
        self._write_record(_RECORD, record)

    def begin(self, job: Job, finished_epochs: int, progress: Progress) -> None:
        """Prepare the folder for training. Refuse a job of fewer epochs than are done."""
        record, positions = self.identity(), self.checkpoints(0).positions()
        if job.train.epochs == finished_epochs:  # a restoration passes over an unfinished extension
            positions = self.checkpoints(0).up_to(finished_epochs) or positions
        saved = max(positions, default=Position(0, 0))
        files, done = record["files"], max(saved.epoch + (saved.step > 0), finished_epochs)
        if done > job.train.epochs:
            raise JobError(
                f"train.epochs is {job.train.epochs}, but the run in {self.address} has done "
                f"{done}. Raise train.epochs to go on with it, or set a new run_dir."
            )
        if _METRICS in files and not any(saved):
            raise StorageError(
                f"The run in {self.address} has no checkpoint to go on from: checkpoints/run-0 "
                "holds no shared.safetensors. Set a new run_dir."
            )
        self._keep_changed({*files, *_RESULTS}, files, progress)
        self._remove_drafts(_FILES)
        files.pop(history.NAME, None)  # it is about to grow
        if _METRICS not in files:
            files |= self._write_job(job)
        self._write_record(_RECORD, record)

    def stage(self, weights: Mapping[str, Tensor], predictions: Mapping[str, Any]) -> None:
        """Write the best run's results, for `finish` to put in place."""
        assert self.graph is not None
        notes = {key: self.graph.info.get(key) for key in ("encoding", "feature_names")}
        stored, layout = to_stored(weights)
        write_tensors(self.files / _STAGED, MODEL, stored, notes | layout)
        self._stage_columns(PREDICTIONS, predictions)

    def finish(self, job: Job, metrics: Mapping[str, Any], earlier: dict[str, Any] | None) -> None:
        """Put the new results in place of the `earlier` ones, if there are any."""
        names = [MODEL, PREDICTIONS]
        names += [name for name in (LINKS, ORIGIN) if self.files.has(f"{_STAGED}/{name}")]
        if self.graph and job.model.learns_node_vectors:
            self._stage_columns(_IDS, {"id": np.arange(self.graph.info["nodes"])})
            names.append(_IDS)
        if earlier and earlier["epochs"] != metrics["epochs"]:
            kept = f"metrics-epoch-{earlier['epochs']}.json"
            if not self.files.has(kept):
                self._write_text(kept, json.dumps(earlier, indent=2) + "\n")
        files = self._write_job(job)
        for name in names:
            with self.files.reading(f"{_STAGED}/{name}") as path, self.files.writing(name) as draft:
                files[name] = file_checksum(path)
                shutil.move(path, draft)
        with self.files.reading(history.NAME) as path:
            files[history.NAME] = file_checksum(path)
        files |= self._write_text(_METRICS, json.dumps(metrics, indent=2) + "\n")
        self._write_record(_RECORD, self.identity() | {"files": files, "epochs": job.train.epochs})
        self.files.remove(_STAGED)
        for run in range(job.train.runs):
            self.checkpoints(run).prune(job.train.epochs)

    def _write_job(self, job: Job) -> Checksums:
        # Without its run_dir, the saved job can start a run of its own.
        return self._write_text(_JOB, to_yaml(job.settings() | {"run_dir": None}))

    def _stage_columns(self, name: str, columns: Mapping[str, Any]) -> None:
        assert self.graph is not None
        self.stage_table(name, as_table(columns, self.graph))

    def stage_table(self, name: str, table: pa.Table, **options: Any) -> None:
        with self.files.writing(f"{_STAGED}/{name}") as draft:
            pyarrow.parquet.write_table(table, draft, **options)
