"""Where a job's work runs: in this process, on a Ray of its own, or on a running cluster."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

from distgnn.config.job import ClusterConfig, Job
from distgnn.config.search import Search
from distgnn.distributed.communicator import Communicator
from distgnn.launch import torchrun
from distgnn.launch.in_process import run_course_in_process, run_in_process
from distgnn.launch.ray.client import run_on_ray
from distgnn.launch.ray.request import Request
from distgnn.launch.resources import Resources, resources_for, resources_for_trials
from distgnn.launch.work import Launch, LaunchCourse
from distgnn.models.custom.config import CustomConfig
from distgnn.progress import Progress

Result = TypeVar("Result")
KeepLog = Callable[[bytes], None] | None
Launcher = Callable[[Job, KeepLog], Launch]


def leading(lead: Callable[[Launcher], Result]) -> Result:
    """Call `lead` with the way to launch a job's workers. Under torchrun, rank 0 alone calls it."""
    if not torchrun.detected():
        return lead(launcher)
    return torchrun.run(lambda launch: lead(lambda job, _: launch(checked(job.cluster))))


def checked(cluster: ClusterConfig) -> ClusterConfig:
    """The cluster as it will be. Refuses now what would otherwise be refused after preparing."""
    if torchrun.detected():
        return torchrun.cluster_of(cluster)
    if not cluster.address:
        resources_for(cluster)
    return cluster


def launcher(job: Job, keep_log: KeepLog = None) -> Launch:
    """For work that all of the job's workers do together."""
    request = _request(job)
    if not job.cluster.address:
        resources = resources_for(job.cluster)
        if resources.workers == 1:
            return partial(run_in_process, resources)
        request = _on_this_machine(request, resources)
    return partial(run_on_ray, request, keep_log=keep_log)


def trial_launcher(search: Search, keep_log: KeepLog) -> LaunchCourse:
    """For a search's trials, each on workers of its own."""
    cluster, at_once = search.job.cluster, min(search.parallel, search.trials)
    modules = dict.fromkeys(module for job in search.probes for module in own_modules(job))
    # On a cluster, trials share hosts, so a worker takes no more threads than it has reserved.
    request = replace(_request(search.job), modules=tuple(modules), threads=cluster.threads or 1)
    if not cluster.address:
        resources, at_once = resources_for_trials(cluster, at_once)
        if resources.workers == search.parallel == 1:
            return partial(run_course_in_process, resources)
        request = _on_this_machine(request, resources)
    return partial(run_on_ray, replace(request, at_once=at_once), keep_log=keep_log)


def near_the_data(
    job: Job, task: Callable[[Progress], Result], progress: Progress, before_training: bool = False
) -> Result:
    """Do the work of one process: here, or on a host of the job's cluster that sees the data.

    Before training, it first makes sure that the fewest workers fit, and never waits for more.
    """
    if not job.cluster.address:
        return task(progress)
    data = {f"data.{key}": path for key, path in job.data.paths().items()}
    count = job.cluster.least if before_training else 0
    request = replace(_request(job), least=count, most=count, data=data)
    result: Result = run_on_ray(request, partial(_as_work, task), progress, Event())
    return result


def own_modules(job: Job) -> tuple[str, ...]:
    """The user's code that another host needs."""
    path = job.model.code_path() if isinstance(job.model, CustomConfig) else None
    return (str(path),) if path else ()


def _as_work(
    task: Callable[[Progress], Any], _: Communicator, progress: Progress, __: Event
) -> Any:
    return task(progress)


def _on_this_machine(request: Request, resources: Resources) -> Request:
    count = resources.workers
    return replace(request, least=count, most=count, gpu=resources.gpu, threads=resources.threads)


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
