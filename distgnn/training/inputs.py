"""All that comes before the workers start."""

from dataclasses import dataclass, replace
from typing import NoReturn

from distgnn.cache.entry import Entry
from distgnn.cache.remote import open_cache
from distgnn.cache.store import Cache
from distgnn.config.identity import default_run_dir
from distgnn.config.job import Job
from distgnn.config.resolve import fit_batches, settle
from distgnn.data.config import DataConfig
from distgnn.data.source import Source
from distgnn.prepare.graph import graph_stage
from distgnn.prepare.source import open_source
from distgnn.prepare.stages import Prepared, prepare_stages
from distgnn.progress import Progress
from distgnn.training.assemble import check_split, needs_of
from distgnn.training.gnamrff import with_weight_decay


@dataclass(frozen=True)
class Inputs:
    """A job with nothing left open, and its data in the cache."""

    job: Job
    prepared: Prepared
    content: str


@dataclass(frozen=True)
class Data:
    """A graph in the cache, and what is known of its source. Workers can be sent it."""

    source: Source
    graph: Entry
    content: str


def prepare_inputs(job: Job, here: str, progress: Progress) -> Inputs:
    """`here` is the command's own folder, under which a run goes by default."""
    cache = open_cache(job.cache_dir, progress)
    data = open_data(cache, job.data, progress)
    job, prepared = settled_inputs(cache, job, data, progress)
    run_dir = job.run_dir or f"{here}/{default_run_dir(job, data.source.name, data.content)}"
    return Inputs(replace(job, run_dir=run_dir), prepared, data.content)


def open_data(cache: Cache, options: DataConfig, progress: Progress) -> Data:
    source, content = open_source(cache, options)
    graph = graph_stage(cache, source, content)
    counted = ("graphs", "nodes", "edges", "features")
    sizes = (f"{graph.info[what]:,} {what}" for what in counted if what in graph.info)
    for note in [f"{source.name}: {', '.join(sizes)}", *graph.info["notes"]]:
        progress.note(note)
    return Data(replace(source, files=(), reader=_read_already), graph, content)


def settled_inputs(cache: Cache, job: Job, data: Data, progress: Progress) -> tuple[Job, Prepared]:
    """This needs the cache alone, and none of the data's files."""
    job = settle(job, data.source, data.graph.info, progress)
    prepared = prepare_stages(cache, data.graph, needs_of(job), data.source.name)
    check_split(job, prepared)
    job = with_weight_decay(job, prepared.graph)
    if prepared.links:
        job = fit_batches(job, prepared.links.info["edges"], progress)
    return job, prepared


def _read_already() -> NoReturn:
    raise RuntimeError("The source has been read into the cache.")
