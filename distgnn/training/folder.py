"""The run folder: whose it is, and the files that users read."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from filelock import FileLock, Timeout
from torch import Tensor

from distgnn.cache import atomic
from distgnn.errors import JobError, StorageError
from distgnn.job.files import to_yaml
from distgnn.job.identity import changed_settings
from distgnn.job.job import Job
from distgnn.training.checkpoints import Checkpoints
from distgnn.training.history import History
from distgnn.training.tensors import write_tensors

FORMAT = 1
_RESULTS = ("checkpoints", "metrics.json", "model.safetensors", "predictions.parquet")
_FILES = ("run.json", "job.yaml", "history.jsonl", *_RESULTS)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def history(self) -> History:
        return History(self.path / "history.jsonl")

    def checkpoints(self, run: int) -> Checkpoints:
        return Checkpoints(self.path / "checkpoints" / f"run-{run}")

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Cannot write to the run folder {self.path}: {error.strerror or error}. "
                "Make room there, or set run_dir to another folder."
            ) from error

    @contextmanager
    def claimed(self, job: Job, content: str) -> Iterator[None]:
        """Hold the folder for this job, unless it is in use or holds something else."""
        identity = {"format": FORMAT, "data": content, "settings": changed_settings(job)}
        lock = FileLock(self.path / ".lock", timeout=0)
        with self.writing():
            self._refuse_other(identity)
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise StorageError(
                    f"Another process is training in {self.path}. Wait for it, or set run_dir."
                ) from None
        try:
            with self.writing():
                self._refuse_other(identity)  # again, now that nobody else can change it
                atomic.write_json(self.path / "run.json", identity)
            yield
        finally:
            lock.release()

    def _refuse_other(self, identity: Mapping[str, Any]) -> None:
        advice = "Set run_dir to a new folder, or leave it out to get one."
        if not (self.path / "run.json").exists():
            for name in _FILES:
                if (self.path / name).exists():
                    raise StorageError(f"{self.path} has a {name}, but is not a run. {advice}")
            return
        try:
            stored = json.loads((self.path / "run.json").read_bytes())
            version, data, settings = stored["format"], stored["data"], dict(stored["settings"])
        except (ValueError, KeyError, TypeError):
            raise StorageError(f"{self.path / 'run.json'} is damaged. {advice}") from None
        if version != FORMAT:
            raise StorageError(f"{self.path} was written by a newer distgnn. Upgrade to open it.")
        if not self.history.read() and not any((self.path / name).exists() for name in _RESULTS):
            return  # it failed before its first epoch, so there is nothing to lose
        if data != identity["data"]:
            raise StorageError(f"{self.path} holds a run on other data. {advice}")
        mine = identity["settings"]
        for key in sorted(settings.keys() | mine.keys()):
            if settings.get(key) != mine.get(key):
                theirs, ours = (side.get(key, "the default") for side in (settings, mine))
                raise StorageError(
                    f"{self.path} holds a different run: its {key} is {theirs}, not {ours}. "
                    + advice
                )

    def metrics(self) -> dict[str, Any] | None:
        """The results, if the run has finished."""
        try:
            return dict(json.loads((self.path / "metrics.json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def begin(self, job: Job) -> None:
        """Make way for training, unless that would throw away epochs that are done."""
        finished = self.metrics()
        saved = max(self.checkpoints(0).epochs(), default=0)
        done = max(saved, finished["epochs"] if finished else 0)
        if done > job.train.epochs:
            raise JobError(
                f"train.epochs is {job.train.epochs}, but the run in {self.path} has done {done}. "
                "Raise train.epochs to go on with it, or set a new run_dir."
            )
        if finished and not saved:
            raise StorageError(
                f"The run in {self.path} has no checkpoint to go on from. Set a new run_dir."
            )
        with self.writing():
            if finished:
                (self.path / "metrics.json").replace(
                    self.path / f"metrics-epoch-{finished['epochs']}.json"
                )
            for name in _FILES:
                for leftover in self.path.glob(f"{name}.*{atomic.PARTIAL}"):
                    atomic.remove(leftover)
            # Without its run_dir, the saved job can start a run of its own.
            atomic.write_text(self.path / "job.yaml", to_yaml(job.settings() | {"run_dir": None}))

    def write_model(self, weights: Mapping[str, Tensor]) -> None:
        with atomic.atomically(self.path / "model.safetensors") as draft:
            write_tensors(draft, weights, {})

    def write_predictions(self, columns: Mapping[str, Any]) -> None:
        table = pa.table({name: _column(values) for name, values in columns.items()})
        with atomic.atomically(self.path / "predictions.parquet") as draft:
            pyarrow.parquet.write_table(table, draft)

    def finish(self, metrics: Mapping[str, Any]) -> None:
        with self.writing():
            atomic.write_json(self.path / "metrics.json", metrics)


def _column(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return values
    codes, meanings = values
    return pa.array(meanings).take(pa.array(codes, mask=codes < 0))
