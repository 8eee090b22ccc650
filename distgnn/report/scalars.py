"""`train.tensorboard`: the history as TensorBoard's scalars, written by the command as it comes."""

import io
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from distgnn.config.job import Job
from distgnn.errors import JobError
from distgnn.metrics import is_score
from distgnn.progress import Progress
from distgnn.storage.folder import Folder
from distgnn.storage.local import LocalFolder
from distgnn.training.history import History

_SECONDS_BETWEEN_UPLOADS = 10


def check_tensorboard(job: Job) -> None:
    if job.train.tensorboard and not find_spec("tensorboard"):
        raise JobError(
            "train.tensorboard is true, but TensorBoard is not installed. Run: pip install "
            "'distgnn[tensorboard]'"
        )


@contextmanager
def with_scalars(job: Job, folder: Folder, progress: Progress) -> Iterator[Progress]:
    """The same progress, which also writes each epoch's scalars if the job asks for them."""
    if not job.train.tensorboard:
        yield progress
        return
    scalars = _Scalars(folder / "tensorboard", progress)
    try:
        yield scalars
        # A run's last epoch may be scored after its record has come.
        for line in {line["run"]: line for line in History(folder).records}.values():
            scalars.add(line)
    finally:
        scalars.flush()


class _Scalars(Progress):
    def __init__(self, folder: Folder, inner: Progress) -> None:
        self._folder, self._inner, self._metric = folder, inner, "score"
        self._files: dict[int, _EventFile] = {}

    def note(self, message: str) -> None:
        self._inner.note(message)

    @contextmanager
    def stage(self, title: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        with self._inner.stage(title, total_bytes) as advance:
            yield advance

    def start_training(self, runs: int, epochs: int, metric: str) -> None:
        self._metric = metric
        self._inner.start_training(runs, epochs, metric)

    def epoch(self, record: Mapping[str, Any]) -> None:
        self.add(record)
        self._inner.epoch(record)

    def add(self, record: Mapping[str, Any]) -> None:
        values = {f"train/{key}": record.get(key) for key in ("loss", "lr", "seconds")}
        for key in filter(is_score, record):
            part, _, metric = key.partition("_")
            values[f"{part}/{metric or self._metric}"] = record[key]
        if (run := record["run"]) not in self._files:
            self.flush()
            self._files[run] = _EventFile(self._folder / f"run-{run}")
        self._files[run].add(record["epoch"], values)

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()


class _EventFile:
    """TensorBoard's own writer has a thread, and reaches S3 only through another library."""

    def __init__(self, folder: Folder) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._folder, self._name = folder, f"events.out.tfevents.{time.time():.6f}.distgnn"
        self._bytes, self._saved, self._saved_at = io.BytesIO(), 0, time.monotonic()
        self._event, self._records = Event, RecordWriter(self._bytes)
        self._epoch: int | None = None
        self._tags: set[str] = set()
        self._write(file_version="brain.Event:2")

    def add(self, epoch: int, values: Mapping[str, float | None]) -> None:
        if self._epoch is None or epoch < self._epoch:
            # This tells a reader to forget the epochs that a resumed run does again.
            self._write(step=epoch, session_log={"status": "START"})
        if epoch != self._epoch:
            self._epoch, self._tags = epoch, set()
        new = {tag: v for tag, v in values.items() if v is not None and tag not in self._tags}
        self._tags |= new.keys()
        scalars = [{"tag": tag, "simple_value": value} for tag, value in new.items()]
        self._write(step=epoch, summary={"value": scalars})
        is_local = isinstance(self._folder, LocalFolder)
        if is_local or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_UPLOADS:
            self.flush()

    def flush(self) -> None:
        if self._saved == self._bytes.tell():
            return
        if self._saved and isinstance(self._folder, LocalFolder):
            with (self._folder.path / self._name).open("ab") as file:
                file.write(self._bytes.getbuffer()[self._saved :])
        else:
            self._folder.write(self._name, self._bytes.getvalue())
        self._saved, self._saved_at = self._bytes.tell(), time.monotonic()

    def _write(self, **fields: Any) -> None:
        self._records.write(self._event(wall_time=time.time(), **fields).SerializeToString())
