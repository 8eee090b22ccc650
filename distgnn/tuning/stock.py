"""The cache entries that a search's trials share, built before the first of them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from distgnn.cache.remote import open_cache
from distgnn.config.files import overridden
from distgnn.config.job import Job
from distgnn.config.resolve import settle
from distgnn.config.search import Search
from distgnn.config.validate import validate
from distgnn.data.config import DataConfig
from distgnn.errors import JobError
from distgnn.models.labelprop import LabelPropConfig
from distgnn.models.link import HeuristicConfig
from distgnn.progress import Progress
from distgnn.training.inputs import Data, open_data, settled_inputs

_WITHOUT_TRAINING = ("train.runs", "train.dtype")


@dataclass(frozen=True)
class Stock:
    data: dict[DataConfig, Data]

    @property
    def notes(self) -> list[str]:
        said = (note for data in self.data.values() for note in data.graph.info["notes"])
        return list(dict.fromkeys(said))


def prepare_stock(search: Search, progress: Progress) -> Stock:
    progress = _WithoutRepeats(progress)
    cache, data, settled = open_cache(search.job.cache_dir, progress), {}, []
    for job in search.probes:
        if job.data not in data:
            data[job.data] = open_data(cache, job.data, progress)
        settled.append(settled_inputs(cache, job, data[job.data], progress)[0])
    if len({(job.task, job.train.metric) for job in settled}) > 1:
        raise JobError(
            "The searched keys of data change the task or the metric, so the trials' scores cannot "
            "be compared. Set task and train.metric, or run a search for each."
        )
    for key, values in search.space.items():
        matters = (_matters(key, values.extremes, job, data[job.data]) for job in search.probes)
        if values.size > 1 and not any(matters):
            raise JobError(
                f"{search.where} has {key}, but its values make no difference to this job. Take "
                f"it out, with {search.where}.{key}=null."
            )
    return Stock(data)


def _matters(key: str, values: Sequence[Any], job: Job, data: Data) -> bool:
    """Whether the values give this job different trials. Settling resets a key that is ignored."""
    if key.startswith("data.") or key == "model.name":
        return True
    is_untrained = isinstance(job.model, LabelPropConfig | HeuristicConfig)
    if is_untrained and key.startswith("train.") and key not in _WITHOUT_TRAINING:
        return False
    silent = Progress()
    try:
        jobs = [validate(overridden(job.settings(), {key: value}), silent) for value in values]
        first, *others = (settle(each, data.source, data.graph.info, silent) for each in jobs)
    except JobError:  # a value that does not go with the rest is at least not ignored
        return True
    return any(other != first for other in others)


class _WithoutRepeats(Progress):
    def __init__(self, progress: Progress) -> None:
        self._progress, self._said = progress, set[str]()

    def note(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._progress.note(message)

    def stage(  # type: ignore[override]
        self, title: str, total_bytes: int | None = None
    ) -> AbstractContextManager[Callable[[int], None]]:
        return self._progress.stage(title, total_bytes)
