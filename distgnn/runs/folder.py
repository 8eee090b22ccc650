"""The run folder: claiming it for a job, and reading and writing its files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from torch import Tensor

from distgnn.cache.entry import Entry
from distgnn.config.files import read_job, to_yaml
from distgnn.config.identity import changed_settings
from distgnn.config.job import Job
from distgnn.errors import JobError, StorageError
from distgnn.progress import Progress
from distgnn.runs import history
from distgnn.runs.tables import as_table
from distgnn.storage.address import absolute
from distgnn.storage.atomic import PARTIAL
from distgnn.storage.folder import Folder, explaining, open_folder
from distgnn.training.checkpoints import Checkpoints
from distgnn.training.state import Position
from distgnn.training.tensors import read_tensors, write_tensors

FORMAT = 1
_RESULTS = ("checkpoints", "metrics.json", "model.safetensors", "predictions.parquet")
_FILES = ("run.json", "job.yaml", "ids.parquet", history.NAME, *_RESULTS)


@dataclass(frozen=True)
class OutputFolder:
    """What the folders of a run and of a search have in common."""

    files: Folder

    @property
    def address(self) -> str:
        return self.files.address

    def explaining(self) -> AbstractContextManager[None]:
        return explaining("run_dir", self.address)

    @contextmanager
    def _held(self, activity: str, lost: Event, progress: Progress) -> Iterator[None]:
        with self.files.claimed(lost, progress) as held:
            if not held:
                raise StorageError(
                    f"Another process is {activity} in {self.address}. Wait for it, or set run_dir."
                )
            yield

    @contextmanager
    def _reading_record(self, name: str, version: int) -> Iterator[dict[str, Any]]:
        """Yield a JSON file of this format version. A failure to use it reports it as damaged."""
        try:
            stored = json.loads(self.files.read(name) or b"")
            if stored["format"] != version:
                raise StorageError(f"{self.address} is from a newer distgnn. Upgrade to open it.")
            yield stored
        except (ValueError, KeyError, TypeError):
            raise self._refusal(f"/{name} is damaged") from None

    def _write_json(self, name: str, value: Any) -> None:
        self.files.write(name, (json.dumps(value, indent=2) + "\n").encode())

    def _remove_drafts(self, of: tuple[str, ...]) -> None:
        for name in self.files.names():
            if name.startswith(tuple(f"{own}." for own in of)) and name.endswith(PARTIAL):
                self.files.remove(name)

    def _refusal(self, problem: str) -> StorageError:
        return StorageError(
            f"{self.address}{problem}. Set run_dir to a new folder, or leave it out to get one."
        )


def differing_key(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> str | None:
    keys = (key for key in theirs.keys() | ours.keys() if theirs.get(key) != ours.get(key))
    return min(keys, default=None)


def both_values(key: str, theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> str:
    return f"its {key} is {theirs.get(key, 'the default')}, not {ours.get(key, 'the default')}"


@dataclass(frozen=True)
class RunFolder(OutputFolder):
    graph: Entry | None = None
    """While training: the data, whose ids and encoding are written with the results."""

    @classmethod
    def open(cls, run_dir: str | Path) -> "RunFolder":
        """Open the folder of a run that has begun, finished or not."""
        folder = cls(open_folder(absolute("run_dir", str(run_dir))))
        with folder.explaining():
            if not (folder.files.has("run.json") and folder.files.has("job.yaml")):
                raise StorageError(
                    f"{folder.address} is not a run folder. Give the one that `distgnn train` "
                    "named."
                )
        return folder

    def checkpoints(self, run: int) -> Checkpoints:
        return Checkpoints(self.files / "checkpoints" / f"run-{run}")

    @contextmanager
    def claimed(self, job: Job, content: str, lost: Event, progress: Progress) -> Iterator[None]:
        """Hold the folder for this job, unless it is in use or holds something else."""
        identity = {"format": FORMAT, "data": content, "settings": changed_settings(job)}
        with self.explaining():
            self._refuse_other(identity)
            with self._held("training", lost, progress):
                begun = self._refuse_other(identity)  # again, now that nobody can change it
                code = job.model.code_digest()
                if begun and begun.get("code") != code:
                    progress.note(
                        f"The code of {job.model.name} has changed since this run began. To train "
                        "the new code from the start, set a new run_dir."
                    )
                self._write_json("run.json", begun or identity | {"code": code})
                yield

    def identity(self) -> dict[str, Any]:
        """Read `run.json`, which identifies the job and its data."""
        with self._reading_record("run.json", FORMAT) as stored:
            return stored | {"data": str(stored["data"]), "settings": dict(stored["settings"])}

    def _refuse_other(self, identity: Mapping[str, Any]) -> dict[str, Any] | None:
        """Refuse a folder that holds another job. If this one has begun, return its identity."""
        present = self.files.names()
        if "run.json" not in present:
            for name in (*_FILES, "search.json"):
                if name in present:
                    raise self._refusal(f" has a {name}, but is not a run")
            return None
        stored = self.identity()
        if not set(present) & set(_RESULTS) and not self.history():
            return None  # it failed before its first epoch, so there is nothing to lose
        if stored["data"] != identity["data"]:
            raise self._refusal(" holds a run on other data")
        if key := differing_key(stored["settings"], identity["settings"]):
            difference = both_values(key, stored["settings"], identity["settings"])
            raise self._refusal(f" holds a different run: {difference}")
        return stored

    def settings(self) -> dict[str, Any]:
        """Read `job.yaml`, without validating it."""
        with self.explaining(), self.files.reading("job.yaml") as path:
            return read_job(path)

    def history(self) -> list[dict[str, Any]]:
        return history.History(self.files).records

    def metrics(self) -> dict[str, Any] | None:
        """Read the results, if the run has finished."""
        try:
            return dict(json.loads(self.files.read("metrics.json") or b""))
        except ValueError:
            return None

    def begin(self, job: Job) -> None:
        """Prepare the folder for training. Refuse a job of fewer epochs than are done."""
        finished = self.metrics()
        saved = max(self.checkpoints(0).positions(), default=Position(0, 0))
        done = max(saved.epoch + (saved.step > 0), finished["epochs"] if finished else 0)
        if done > job.train.epochs:
            raise JobError(
                f"train.epochs is {job.train.epochs}, but the run in {self.address} has done "
                f"{done}. Raise train.epochs to go on with it, or set a new run_dir."
            )
        if finished and not any(saved):
            raise StorageError(
                f"The run in {self.address} has no checkpoint to go on from. Set a new run_dir."
            )
        if finished:
            self._write_json(f"metrics-epoch-{finished['epochs']}.json", finished)
            self.files.remove("metrics.json")
            self.files.remove("report.html")
        self._remove_drafts(_FILES)
        # Without its run_dir, the saved job can start a run of its own.
        self.files.write("job.yaml", to_yaml(job.settings() | {"run_dir": None}).encode())
        if self.graph and job.model.learns_node_vectors:
            self.write_table("ids.parquet", {"id": np.arange(self.graph.info["nodes"])})

    def write_model(self, weights: Mapping[str, Tensor]) -> None:
        info = self.graph.info if self.graph else {}
        notes = {key: info.get(key) for key in ("encoding", "feature_names")}
        write_tensors(self.files, "model.safetensors", weights, notes)

    def read_model(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Read the weights, and notes that hold the `encoding` and the `feature_names`."""
        with self.explaining():
            return read_tensors(self.files, "model.safetensors")

    def read_table(self, name: str) -> pa.Table:
        with self.explaining(), self.files.reading(name) as path:
            try:
                return pyarrow.parquet.ParquetFile(path).read()
            except (FileNotFoundError, pa.ArrowInvalid):
                raise StorageError(f"{self.address}/{name} is damaged or missing.") from None

    def write_table(self, name: str, columns: Mapping[str, Any]) -> None:
        assert self.graph is not None
        with self.files.writing(name) as draft:
            pyarrow.parquet.write_table(as_table(columns, self.graph), draft)

    def finish(self, metrics: Mapping[str, Any]) -> None:
        self._write_json("metrics.json", metrics)
