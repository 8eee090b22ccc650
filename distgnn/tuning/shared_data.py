"""The cache entries that a search's trials share, built before the first of them."""

from collections.abc import Sequence
from typing import Any

from distgnn.cache.remote import open_cache
from distgnn.config.files import overridden
from distgnn.config.job import Job
from distgnn.config.resolve import CachedData, open_data, resolve, resolve_keys
from distgnn.config.search import Search
from distgnn.config.validate import validate
from distgnn.data.config import DataConfig
from distgnn.errors import JobError
from distgnn.progress import Progress, WithoutRepeats

_USED_WITHOUT_TRAINING = ("train.runs", "train.dtype")


SharedData = dict[DataConfig, CachedData]


def prepare_shared_data(search: Search, progress: Progress) -> SharedData:
    """Prepare the data of every probe, and refuse a search whose trials would not differ."""
    progress = WithoutRepeats(progress)
    cache, data, resolved = open_cache(search.job.cache_dir, progress), SharedData(), []
    for job in search.probes:
        if job.data not in data:
            data[job.data] = open_data(cache, job.data, progress)
        resolved.append(resolve(job, "", progress, data[job.data]).job)
    if len({(job.task, job.train.metric) for job in resolved}) > 1:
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
    return data


def _matters(key: str, values: Sequence[Any], job: Job, data: CachedData) -> bool:
    """Whether the values give this job different trials. Resolving resets a key that is ignored."""
    if key.startswith("data.") or key == "model.name":
        return True
    if not job.model.trainable and key.startswith("train.") and key not in _USED_WITHOUT_TRAINING:
        return False
    silent = Progress()
    try:
        jobs = [validate(overridden(job.settings(), {key: value}), silent) for value in values]
        first, *others = (resolve_keys(each, data, silent) for each in jobs)
    except JobError:  # a value that does not go with the rest is at least not ignored
        return True
    return any(other != first for other in others)
