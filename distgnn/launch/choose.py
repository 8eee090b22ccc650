"""Where a job's work runs: in this process, on a Ray of its own, or on a running cluster."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from distgnn.job.job import Job
from distgnn.launch.in_process import run_in_process
from distgnn.launch.on_ray import run_on_ray
from distgnn.launch.request import Request
from distgnn.launch.resources import resources_for
from distgnn.launch.work import Launch
from distgnn.models.own.options import OwnOptions


def launcher(job: Job, keep_log: Callable[[bytes], None] | None = None) -> Launch:
    """For work that all of the job's workers do together."""
    request = _request(job)
    if not job.cluster.address:
        resources = resources_for(job.cluster)
        if resources.workers == 1:
            return partial(run_in_process, resources)
        count = resources.workers
        request = replace(
            request, least=count, most=count, gpu=resources.gpu, threads=resources.threads
        )
    return partial(run_on_ray, request, keep_log=keep_log)


def preparer(job: Job, before_training: bool = False) -> Launch:
    """For the work of one process on the job's cluster.

    Before training, it first makes sure that the fewest workers fit, and never waits for more.
    """
    data = {f"data.{key}": path for key, path in job.data.paths().items()}
    count = job.cluster.least if before_training else 0
    return partial(run_on_ray, replace(_request(job), least=count, most=count, data=data))


def own_modules(job: Job) -> tuple[str, ...]:
    """The user's code that another host needs."""
    path = job.model.code_path() if isinstance(job.model, OwnOptions) else None
    return (str(path),) if path else ()


def _request(job: Job) -> Request:
    cluster = job.cluster
    return Request(
        address=cluster.address,
        least=cluster.least,
        most=cluster.most,
        gpu={"auto": None, "cpu": False, "cuda": True}[cluster.device],
        threads=cluster.threads,
        wait=cluster.wait,
        restarts=cluster.restarts,
        timeout=cluster.timeout,
        shared={"cache_dir": job.cache_dir, "run_dir": job.run_dir or str(Path.cwd() / "runs")},
        modules=own_modules(job),
    )
