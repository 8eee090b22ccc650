"""The steps of a job, joined. The commands call these."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from distgnn.cache.digests import key_of
from distgnn.cache.store import Cache
from distgnn.data.source import locate
from distgnn.job.files import overridden, read_job
from distgnn.job.identity import default_run_dir
from distgnn.job.job import Job
from distgnn.job.settle import fit_batches, settle
from distgnn.job.validate import validate
from distgnn.launch import torchrun
from distgnn.launch.in_process import train_in_process
from distgnn.launch.local_ray import train_on_local_ray
from distgnn.launch.resources import Resources, resources_for
from distgnn.prepare.graph import graph_stage
from distgnn.prepare.stages import Prepared, prepare_stages
from distgnn.progress import Progress
from distgnn.training.assemble import check_split, needs_of
from distgnn.training.folder import RunFolder
from distgnn.training.summary import versions
from distgnn.training.worker import Assignment

JobSource = str | Path | Mapping[str, Any]
"""A job file, the name of a shipped job, or the settings themselves."""


@dataclass(frozen=True)
class Run:
    path: Path
    metrics: dict[str, Any]


@dataclass(frozen=True)
class Inputs:
    """A job with nothing left open, and its data in the cache."""

    job: Job
    prepared: Prepared
    content: str


def prepare(job: JobSource, overrides: Mapping[str, Any], progress: Progress) -> Inputs:
    """Build the cache entries that the job needs and that are missing."""
    return _prepare(_load(job, overrides, progress), progress)


def train(job: JobSource, overrides: Mapping[str, Any], progress: Progress) -> Run:
    """Train the job, or go on with it where its run folder holds an unfinished run."""

    def lead(launch: torchrun.Launch) -> Run:
        loaded = _load(job, overrides, progress)
        resources = torchrun.torchrun_resources(loaded.cluster)
        cluster = replace(loaded.cluster, workers=resources.workers)
        return _train(replace(loaded, cluster=cluster), resources, launch, progress)

    if torchrun.detected():
        return torchrun.run(lead)
    loaded = _load(job, overrides, progress)
    resources = resources_for(loaded.cluster)
    launch = train_in_process if resources.workers == 1 else train_on_local_ray
    return _train(loaded, resources, launch, progress)


def _train(loaded: Job, resources: Resources, launch: torchrun.Launch, progress: Progress) -> Run:
    inputs = _prepare(loaded, progress)
    assert inputs.job.run_dir is not None
    folder, epochs = RunFolder(Path(inputs.job.run_dir)), inputs.job.train.epochs
    with folder.claimed(inputs.job, inputs.content):
        if (metrics := folder.metrics()) and metrics["epochs"] == epochs:
            progress.note("This run has already finished. To train it again, set a new run_dir.")
            return Run(folder.path, metrics)
        folder.begin(inputs.job)
        progress.note(f"Training in {folder.path}")
        metrics = launch(Assignment(inputs.job, inputs.prepared, folder), resources, progress)
        metrics |= {"cache": inputs.prepared.outcomes, "versions": versions()}
        metrics["notes"] = inputs.prepared.graph.info["notes"]
        folder.finish(metrics)
    return Run(folder.path, metrics)


def _load(job: JobSource, overrides: Mapping[str, Any], progress: Progress) -> Job:
    settings = job if isinstance(job, Mapping) else read_job(job)
    # Applied to nothing first, so that a job file may use dotted keys too.
    return validate(overridden(overridden({}, settings), overrides), progress)


def _prepare(job: Job, progress: Progress) -> Inputs:
    cache = Cache(Path(job.cache_dir), progress)
    source = locate(job.data, cache.downloads, progress)
    content = key_of(source.format, cache.content_key(source.files))
    graph = graph_stage(cache, source, content)
    sizes = (f"{graph.info[what]:,} {what}" for what in ("nodes", "edges", "features"))
    for note in [f"{source.name}: {', '.join(sizes)}", *graph.info["notes"]]:
        progress.note(note)
    job = settle(job, source, graph.info, progress)
    prepared = prepare_stages(cache, graph, needs_of(job), source.name)
    check_split(job, prepared)
    if prepared.links:
        job = fit_batches(job, prepared.links.info["edges"], progress)
    run_dir = job.run_dir or str(Path(default_run_dir(job, source.name, content)).resolve())
    return Inputs(replace(job, run_dir=run_dir), prepared, content)
