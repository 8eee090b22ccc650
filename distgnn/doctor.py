"""`distgnn doctor`: try out each thing that training needs."""

import platform
import shutil
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any, Literal

import numpy as np
import torch

from distgnn.cache.remote import open_cache
from distgnn.config.files import overridden
from distgnn.config.job import Job
from distgnn.config.validate import validate
from distgnn.distributed.communicator import Communicator, probe_collectives
from distgnn.errors import DistgnnError, TrainingError
from distgnn.kernels.gpu import self_check
from distgnn.launch import choose, host_checks
from distgnn.launch.resources import find_gpus
from distgnn.prepare.metis import metis
from distgnn.progress import Progress
from distgnn.training.summary import versions

Verdict = Literal["ok", "warning", "failed"]
_GB = 10**9


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    detail: str


def examine(overrides: Mapping[str, Any], progress: Progress) -> Iterator[Finding]:
    """Run each check. Of the job's keys in `overrides`, `cluster` and the folders matter."""
    workers = [1, 2] if "cluster.address" in overrides else max(2, find_gpus().count)
    cluster = {"workers": workers, "restarts": 0}
    settings = {"data": {"name": "demo"}, "model": {"name": "gcn"}, "cluster": cluster}
    job = validate(overridden(settings, overrides), progress)
    job = replace(job, run_dir=job.run_dir or job.cache_dir)
    checks: dict[str, Callable[[], tuple[Verdict, str]]] = {
        "versions": _versions,
        "DGL": _dgl,
        "GPUs": _gpus,
        "shared memory": _shared_memory,
        "disk": lambda: _disk(job),
        "collective": lambda: _collective(job),
        "GPU kernels": lambda: _kernels(job),
    }
    for subject, check in checks.items():
        try:
            yield Finding(subject, *check())
        except Exception as error:  # whatever breaks is a finding
            kind = "" if isinstance(error, DistgnnError) else f"{type(error).__name__}: "
            yield Finding(subject, "failed", kind + str(error).strip().partition("\n")[0])


def _versions() -> tuple[Verdict, str]:
    found = versions()
    listed = ", ".join(f"{name} {version}" for name, version in found.items())
    if missing := sorted({"dgl", "ray"} - found.keys()):
        return "failed", f"{listed}. Install {' and '.join(missing)}."
    return "ok", listed


def _dgl() -> tuple[Verdict, str]:
    nodes = np.arange(64)
    ring = np.sort(np.stack([np.roll(nodes, 1), np.roll(nodes, -1)], 1)).ravel().astype(np.int32)
    block = metis(np.arange(0, 129, 2), ring, np.ones(64, np.int64), 2)
    cut = int((block != np.roll(block, 1)).sum())
    if not 0 < cut <= 8:
        return "failed", f"METIS cut a ring in {cut} places, not 2. Reinstall dgl."
    return "ok", "imports, and its METIS bisects a ring"


def _gpus() -> tuple[Verdict, str]:
    gpus = find_gpus()
    cards = map(torch.cuda.get_device_properties, range(gpus.count))
    usable = ", ".join(f"{card.name} ({card.total_memory / _GB:.0f} GB)" for card in cards)
    if gpus.problem:
        return "warning", f"{usable or 'none is usable'}; {gpus.problem}"
    if not usable and shutil.which("nvidia-smi"):
        return "warning", f"torch {torch.__version__} finds none, but there is a driver."
    return "ok", usable or "none on this machine"


def _shared_memory() -> tuple[Verdict, str]:
    free = shutil.disk_usage("/dev/shm").free if Path("/dev/shm").is_dir() else 0
    if free < _GB:
        return "warning", (
            f"{free / _GB:.2f} GB free in /dev/shm, which Ray and NCCL use. In Docker, give "
            "--shm-size=8g."
        )
    return "ok", f"{free / _GB:.0f} GB free in /dev/shm"


def _disk(job: Job) -> tuple[Verdict, str]:
    marker = host_checks.Marker("cache_dir", job.cache_dir)
    for action in ("write", "remove"):
        if isinstance(answer := marker.attempt(action), DistgnnError):
            raise answer
    local = open_cache(job.cache_dir).root
    free = shutil.disk_usage(host_checks.nearest_existing(str(local))).free
    detail = f"{job.cache_dir} can be written; {free / _GB:.0f} GB free for {local}"
    if free < 10 * _GB:
        return "warning", f"{detail}. A large graph needs more: set cache_dir."
    return "ok", detail


def _collective(job: Job) -> tuple[Verdict, str]:
    if not job.cluster.address and job.cluster.device == "auto" and find_gpus().count < 2:
        job = replace(job, cluster=replace(job.cluster, device="cpu"))
    return "ok", choose.launcher(job)(_exchange, Progress(), Event())


def _kernels(job: Job) -> tuple[Verdict, str]:
    job = replace(job, cluster=replace(job.cluster, workers=(1, job.cluster.most)))
    found = {}
    if job.cluster.device != "cpu" and (job.cluster.address or find_gpus().count):
        found = choose.launcher(job)(_self_check, Progress(), Event())
    if not found:
        return "ok", "not checked: no worker has a GPU"
    if failed := [name for name, reason in found.items() if reason]:
        reason = " ".join(found[failed[0]].split())
        return "warning", f"slower torch code stands in for {', '.join(failed)}. {reason}"
    return "ok", f"all {len(found)} match their references"


def _self_check(comm: Communicator, _: Progress, __: Event) -> dict[str, str | None]:
    """For each Triton kernel, why it falls back on some worker, or None."""
    with warnings.catch_warnings(action="ignore", category=self_check.KernelFallback):
        own = self_check.check_all(comm.device) if comm.device.type == "cuda" else {}
    reports = comm.all_gather_object(own)
    return {name: next((r[name] for r in reports if r[name]), None) for name in own}


def _exchange(comm: Communicator, _: Progress, __: Event) -> str:
    if comm.world_size == 1:
        return f"one worker on {comm.device.type} runs; there is no second to exchange with"
    started = time.perf_counter()
    probe_collectives(comm, 60)
    seconds = time.perf_counter() - started
    hosts, builds = zip(*comm.all_gather_object((platform.node(), str(versions()))), strict=True)
    if len(set(builds)) > 1:
        raise TrainingError(f"The hosts' versions differ: {' and '.join(sorted(set(builds)))}.")
    return (
        f"{comm.world_size} workers on {comm.device.type}, on {len(set(hosts))} host(s), summed "
        f"and exchanged rows correctly in {seconds:.2f} s"
    )
