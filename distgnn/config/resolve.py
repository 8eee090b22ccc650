"""Resolving a job: reading its data into the cache, and filling in what depends on that data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from distgnn.cache.entry import Entry
from distgnn.cache.remote import open_cache
from distgnn.cache.store import Cache
from distgnn.config.candidates import Candidate, Race, candidates_of
from distgnn.config.identity import default_run_dir
from distgnn.config.job import AutoJob, Job
from distgnn.data.config import DataConfig
from distgnn.data.warm.origin import Origin
from distgnn.errors import JobError
from distgnn.models.base import DataInfo
from distgnn.models.registry import MODELS
from distgnn.prepare.graph import graph_stage
from distgnn.prepare.source import open_source
from distgnn.prepare.stages import Prepared, prepare_stages
from distgnn.progress import Progress, WithoutRepeats
from distgnn.tasks.registry import choose_task, task_type

Expect = Callable[[Job, Entry], None]
"""Told of each job with a named model and of its graph, before the later stages are built."""


@dataclass(frozen=True)
class CachedData:
    """A graph in the cache. It is small, so it can be sent to workers."""

    name: str
    graph: Entry
    content: str
    """The key of the files that it was read from."""


@dataclass(frozen=True)
class Inputs:
    """A resolved job, and its data in the cache."""

    job: Job
    prepared: Prepared
    content: str
    data_name: str
    race: Race | None = None
    """The candidates of a job that has yet to choose its model, each with its own cache entries."""


def resolve(
    job: Job,
    here: str,
    progress: Progress,
    data: CachedData | None = None,
    origin: Origin | None = None,
    expect: Expect = lambda *_: None,
) -> Inputs:
    """Fill in all that a job leaves open, and build the cache entries that it needs.

    The default `run_dir` lies under the folder `here`. With `data`, no data file is read.
    """
    if job.train.init_from and not origin:
        raise JobError("train.init_from is for train, prepare and plan. Set it to null here.")
    cache = open_cache(job.cache_dir, progress)
    cache.use_for(job.data)
    data = data or open_data(cache, job.data, progress, origin)
    if isinstance(job, AutoJob):
        job, prepared, race = _resolve_auto(cache, data, expect, WithoutRepeats(progress), job)
    else:
        (job, prepared), race = _resolve_named(cache, data, expect, progress, job), None
    run_dir = job.run_dir or f"{here}/{default_run_dir(job, data.name, data.content)}"
    return Inputs(replace(job, run_dir=run_dir), prepared, data.content, data.name, race)


def _resolve_named(
    cache: Cache, data: CachedData, expect: Expect, progress: Progress, job: Job
) -> tuple[Job, Prepared]:
    job = resolve_keys(job, data, progress)
    task = task_type(job, data.graph.info)
    expect(job, data.graph)
    prepared = prepare_stages(cache, data.graph, task.needs(job), data.name)
    job = task.resolve_split(job, prepared, progress)
    return job.with_values("train", weight_decay=job.train.weight_decay or 0.0), prepared


def _resolve_auto(
    cache: Cache, data: CachedData, expect: Expect, progress: Progress, job: AutoJob
) -> tuple[Job, Prepared, Race | None]:
    """Resolve the candidates. If there is only one, its job takes the place of this one."""
    filled, info = resolve_keys(job, data, Progress()), data.graph.info
    job = replace(job, task=filled.task)
    portfolio = task_type(job, info).portfolio(filled, DataInfo.of(info, data.name), data.graph)
    fill = partial(resolve_keys, cached=data, progress=Progress())
    prepare = partial(_resolve_named, cache, data, expect)
    first, *others = candidates = candidates_of(job, portfolio, fill, prepare, progress)
    if not others:
        progress.note(f"model.name is auto, which takes {first.name} for this job.")
        return first.job, first.prepared, None
    constant = None
    if portfolio.constant:
        untrained = replace(first.job, model=portfolio.constant)
        constant = Candidate(
            untrained.model.name, *_resolve_named(cache, data, expect, Progress(), untrained)
        )
    most = max(candidate.job.train.epochs for candidate in candidates)
    job = replace(job, train=replace(filled.train, epochs=most))
    prepared = replace(first.prepared, outcomes=dict(cache.outcomes))
    rules = portfolio.seconds, constant, portfolio.validation_rows, portfolio.splits
    return job, prepared, Race(tuple(candidates), *rules)


def content_of(job: Job, progress: Progress) -> str:
    """Return the key of the job's data files, without parsing them."""
    return open_source(open_cache(job.cache_dir, progress), job.data)[1]


def open_data(
    cache: Cache, config: DataConfig, progress: Progress, origin: Origin | None = None
) -> CachedData:
    source, content = open_source(cache, config, origin=origin)
    graph = graph_stage(cache, source, content)
    counted = ("graphs", "nodes", "edges", "features")
    sizes = (f"{graph.info[what]:,} {what}" for what in counted if what in graph.info)
    for note in [f"{source.name}: {', '.join(sizes)}", *graph.info["notes"]]:
        progress.note(note)
    return CachedData(source.name, graph, content)


def resolve_keys(job: Job, cached: CachedData, progress: Progress) -> Job:
    """Fill in the defaults that need no cache stage: first the task's, and then the model's."""
    data = DataInfo.of(cached.graph.info, cached.name)
    if job.data.folds and job.train.runs == 1:
        job = job.with_values("train", runs=job.data.folds)
    if job.data.split_column and (job.data.folds or isinstance(job.data.split, tuple)):
        key = "data.folds" if job.data.folds else "data.split"
        progress.note(f"{key} makes its own splits, so data.split_column's is unused.")
    if not data.pooled:
        job = job.ignoring(["model.pool"], "predicting whole graphs", progress)
    task = choose_task(job, data, progress)
    if not data.level:
        job.model.check_task(task, data)
    elif task not in job.model.collection_tasks:
        usable = [name for name, config in MODELS.items() if task in config.collection_tasks]
        raise JobError(
            f"model.name is {job.model.name}, which cannot predict the {task}s of a collection. "
            f"Use {', '.join(usable)}."
        )
    job = replace(job, task=task)
    job = task_type(job, cached.graph.info).resolve(job, data, progress)
    job = job.model.resolve(job, data, progress)
    if task == "node" and job.model.hops and not (data.level or job.model.needs_partition):
        return job
    purpose = "node models that read only cached hops"
    return job.ignoring(["train.hop_dtype", "train.hop_rows"], purpose, progress)
