"""All that comes before the workers start."""

from dataclasses import dataclass, replace

from distgnn.cache.remote import open_cache
from distgnn.job.identity import default_run_dir
from distgnn.job.job import Job
from distgnn.job.settle import fit_batches, settle
from distgnn.prepare.graph import graph_stage
from distgnn.prepare.source import open_source
from distgnn.prepare.stages import Prepared, prepare_stages
from distgnn.progress import Progress
from distgnn.training.assemble import check_split, needs_of


@dataclass(frozen=True)
class Inputs:
    """A job with nothing left open, and its data in the cache."""

    job: Job
    prepared: Prepared
    content: str


def prepare_inputs(job: Job, here: str, progress: Progress) -> Inputs:
    """`here` is the command's own folder, under which a run goes by default."""
    cache = open_cache(job.cache_dir, progress)
    source, content = open_source(cache, job.data)
    graph = graph_stage(cache, source, content)
    sizes = (f"{graph.info[what]:,} {what}" for what in ("nodes", "edges", "features"))
    for note in [f"{source.name}: {', '.join(sizes)}", *graph.info["notes"]]:
        progress.note(note)
    job = settle(job, source, graph.info, progress)
    prepared = prepare_stages(cache, graph, needs_of(job), source.name)
    check_split(job, prepared)
    if prepared.links:
        job = fit_batches(job, prepared.links.info["edges"], progress)
    run_dir = job.run_dir or f"{here}/{default_run_dir(job, source.name, content)}"
    return Inputs(replace(job, run_dir=run_dir), prepared, content)
