"""Where a job's work runs: in this process, under torchrun, on a local Ray or on a Ray cluster."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

import torch

from distgnn.config.job import ClusterConfig, Job
from distgnn.config.search import Search
from distgnn.distributed.communicator import Communicator
from distgnn.errors import Stopped
from distgnn.kernels.backend import set_threads
from distgnn.launch import ranks, torchrun
from distgnn.launch.events import capture, trial_outcome
from distgnn.launch.preparing import InProcess, WorthRay, prepare_on_ray
from distgnn.launch.ray.client import run_on_ray
from distgnn.launch.ray.request import Request
from distgnn.launch.resources import (
    Resources,
    find_gpus,
    open_device,
    resources_for,
    resources_for_trials,
)
from distgnn.launch.work import Launch, LaunchTrials, Trials, Work
from distgnn.progress import Progress, WithoutRepeats

Result = TypeVar("Result")
KeepLog = Callable[[bytes], None] | None
Launcher = Callable[[Job, KeepLog], Launch]


def on_main_rank(command: Callable[[Launcher], Result]) -> Result:
    """Call `command` with the way to launch a job's workers. Under torchrun, only rank 0 does."""
    if not ranks.detected():
        return command(launcher)
    return torchrun.run(
        lambda launch: command(lambda job, _: launch(resolve_cluster(job, Progress())))
    )


def resolve_cluster(job: Job, progress: Progress) -> ClusterConfig:
    """The cluster settings that the job will run with, with a note on each GPU that it passes over.

    Call it before preparing the data, so that a request that cannot be met fails at once.
    """
    cluster = job.cluster
    if cluster.device == "auto":
        gpus = None if cluster.address else find_gpus()
        if gpus and gpus.problem:
            progress.note(f"Using {'only some GPUs' if gpus.count else 'the CPU'}: {gpus.problem}")
        if (not gpus or gpus.count) and not job.model.runs_on_gpu():
            progress.note(f"Using the CPU: {job.model.name} needs DGL, which runs on no GPU here.")
            cluster = replace(cluster, device="cpu")
    if ranks.detected():
        return torchrun.resolve_cluster(cluster)
    if not cluster.address:
        resources_for(cluster)
    return cluster


def launcher(job: Job, keep_log: KeepLog = None) -> Launch:
    """The way to run work that all of the job's workers do together."""
    job = replace(job, cluster=resolve_cluster(job, Progress()))
    request = _request(job)
    if not job.cluster.address:
        resources = resources_for(job.cluster)
        if resources.workers == 1:
            return partial(_run_in_process, resources)
        request = _on_this_machine(request, resources)
    return partial(run_on_ray, request, keep_log=keep_log)


def trial_launcher(search: Search, keep_log: KeepLog) -> LaunchTrials:
    """The way to run a search's trials, each on workers of its own."""
    cluster, parallel = search.job.cluster, min(search.parallel, search.trials)
    jobs = {job.model.name: job for job in search.probes}.values()
    if any(resolve_cluster(job, Progress()).device == "cpu" for job in jobs):
        cluster = replace(cluster, device="cpu")
    request = replace(
        _request(replace(search.job, cluster=cluster)),
        modules=tuple({module: None for job in jobs for module in own_modules(job)}),
        threads=cluster.threads or 1,  # trials share a cluster's hosts, so only what is reserved
    )
    if not cluster.address:
        resources, parallel = resources_for_trials(cluster, parallel)
        if resources.workers == search.parallel == 1:
            return partial(_run_trials_in_process, resources)
        request = _on_this_machine(request, resources)
    return partial(run_on_ray, replace(request, parallel_trials=parallel), keep_log=keep_log)


def near_the_data(
    job: Job, task: Callable[[Progress], Result], progress: Progress, before_training: bool = False
) -> Result:
    """Run a task in one process: this one, or one on a host of the cluster that sees the data.

    It shares the pieces of large steps out among the job's workers. With `before_training`, first
    make sure that the fewest of them fit on the cluster.
    """
    request = _request(job)
    if not job.cluster.address:
        progress = WithoutRepeats(progress) if job.cluster.most > 1 else progress
        try:
            with InProcess(job.cluster).active():
                return task(progress)
        except WorthRay as large:  # the task starts again there, and finds its finished entries
            request = _on_this_machine(request, large.resources)
    work = partial(prepare_on_ray, request, task)
    if job.cluster.address:
        count = job.cluster.least if before_training else 0
        request = replace(request, least=count, most=count)
    data = {f"data.{key}": path for key, path in job.data.paths().items()}
    result: Result = run_on_ray(replace(request, data=data), work, progress, Event())
    return result


def own_modules(job: Job) -> tuple[str, ...]:
    """The user's code that another host needs."""
    paths = job.model.code_path(), job.train.loss_path()
    return tuple(dict.fromkeys(str(path) for path in paths if path))


def _run_in_process(resources: Resources, work: Work, progress: Progress, stop: Event) -> Any:
    open_device(device := torch.device("cuda" if resources.gpu else "cpu"))
    threads = torch.get_num_threads()
    set_threads(resources.threads)
    try:
        return work(Communicator(device=device), progress, stop)
    finally:
        set_threads(threads)


def _run_trials_in_process(resources: Resources, trials: Trials, _: Progress, stop: Event) -> None:
    for number, work in trials.ready():
        event = capture(partial(_run_in_process, resources, work, Progress(), stop))
        if stop.is_set():
            raise Stopped("Stopped.")
        trials.record(number, trial_outcome(*event))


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
