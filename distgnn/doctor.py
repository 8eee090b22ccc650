"""Checks of what training needs, each tried for real."""

import platform
import shutil
import time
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
from distgnn.distributed.communicator import Communicator
from distgnn.errors import DistgnnError, TrainingError
from distgnn.launch import choose, host_checks
from distgnn.launch.resources import find_gpus
from distgnn.prepare.metis import metis
from distgnn.progress import Progress
from distgnn.training.summary import versions

Verdict = Literal["ok", "warning", "failed"]
_GB = 10**9
_EXCHANGED_VALUES = 1 << 22


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    detail: str


def examine(overrides: Mapping[str, Any], progress: Progress) -> Iterator[Finding]:
    """`overrides` are a job's keys, of which `cluster`, `cache_dir` and `run_dir` matter."""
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


def _exchange(comm: Communicator, _: Progress, __: Event) -> str:
    share = [_EXCHANGED_VALUES // comm.world_size] * comm.world_size
    mine = torch.full((sum(share),), float(comm.rank), device=comm.device)
    total, started = comm.all_reduce(mine[:1]).item(), time.perf_counter()
    arrived = comm.all_to_all_async(mine, share, share)().cpu()
    seconds = time.perf_counter() - started
    expected = torch.arange(float(comm.world_size)).repeat_interleave(share[0])
    if total != sum(range(comm.world_size)) or not arrived.equal(expected):
        raise TrainingError("The workers' sum or exchange gave wrong values. Reinstall torch.")
    hosts, builds = zip(*comm.all_gather_object((platform.node(), str(versions()))), strict=True)
    if len(set(builds)) > 1:
        raise TrainingError(f"The hosts' versions differ: {' and '.join(sorted(set(builds)))}.")
    if comm.world_size == 1:
        return f"one worker on {comm.device.type} runs; there is no second to exchange with"
    return (
        f"{comm.world_size} workers on {comm.device.type}, on {len(set(hosts))} host(s), summed "
        f"and exchanged {mine.nbytes / 1e6:.0f} MB each in {seconds:.2f} s"
    )
