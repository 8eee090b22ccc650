"""`train.tensorboard`: logs each epoch's loss and scores for TensorBoard, from the driver."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distgnn.config.job import Job
from distgnn.errors import JobError
from distgnn.metrics import is_score
from distgnn.progress import Progress
from distgnn.runs.history import History
from distgnn.storage.folder import Folder
from distgnn.storage.local import LocalFolder

_SECONDS_BETWEEN_UPLOADS = 10


def check_tensorboard(job: Job) -> None:
    if job.train.tensorboard and not find_spec("tensorboard"):
        raise JobError(
            "train.tensorboard is true, but TensorBoard is not installed. Run: pip install "
            "'distgnn[tensorboard]'"
        )


@contextmanager
def with_scalars(job: Job, folder: Folder, progress: Progress) -> Iterator[Progress]:
    """Wrap `progress` so that it also logs each epoch, if the job asks for TensorBoard."""
    if not job.train.tensorboard:
        yield progress
        return
    with TemporaryDirectory() as scratch:
        scalars = _Scalars(folder / "tensorboard", Path(scratch), progress)
        try:
            yield scalars
            # A run's last epoch may be scored after its record has come.
            for line in {line["run"]: line for line in History(folder).records}.values():
                scalars.add(line)
        finally:
            scalars.close()


class _Scalars(Progress):
    """Passes progress on, and logs each epoch. Event files for S3 are staged in `scratch`."""

    def __init__(self, folder: Folder, scratch: Path, inner: Progress) -> None:
        self._folder, self._scratch, self._inner, self._metric = folder, scratch, inner, "score"
        self._root = folder.path if isinstance(folder, LocalFolder) else scratch
        self._writer: Any = None
        self._run: int | None = None
        self._latest: dict[int, tuple[int, set[str]]] = {}
        """For each run, its latest epoch and the tags that were logged for it."""
        self._uploaded_at = time.monotonic()

    def note(self, message: str) -> None:
        self._inner.note(message)

    def stage(self, title: str, total_bytes: int | None = None) -> Any:
        return self._inner.stage(title, total_bytes)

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
        values = {tag: value for tag, value in values.items() if value is not None}
        run, epoch = record["run"], record["epoch"]
        latest, logged = self._latest.get(run, (-1, set()))
        if epoch == latest and values.keys() <= logged:
            return
        if run != self._run or epoch < latest:
            self._open(run, epoch)
            logged = set()
        for tag in values.keys() - (logged if epoch == latest else set()):
            self._writer.add_scalar(tag, values[tag], epoch)
        self._writer.flush()
        self._run, self._latest[run] = run, (epoch, set(values))
        if time.monotonic() - self._uploaded_at > _SECONDS_BETWEEN_UPLOADS:
            self._upload()

    def _open(self, run: int, epoch: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.close()
        # TensorBoard orders event files by name, and a name has the time only to the second.
        if any(f".{int(time.time())}." in name for name in (self._folder / f"run-{run}").names()):
            time.sleep(1 - time.time() % 1)
        # purge_step tells a reader to forget the epochs that a resumed run does again.
        self._writer = SummaryWriter(str(self._root / f"run-{run}"), purge_step=epoch)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._upload()

    def _upload(self) -> None:
        for path in self._scratch.glob(f"run-{self._run}/*"):
            self._folder.write(f"{path.parent.name}/{path.name}", path.read_bytes())
        self._uploaded_at = time.monotonic()
