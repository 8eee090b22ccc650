"""This machine's usable GPUs and cores, and how workers share them."""

import os
import platform
import re
import warnings
from dataclasses import dataclass, replace
from functools import cache

import torch

from distgnn.config.job import ClusterConfig
from distgnn.errors import ClusterError, JobError


@dataclass(frozen=True)
class Resources:
    workers: int
    gpu: bool
    threads: int


@dataclass(frozen=True)
class Gpus:
    count: int
    """Devices 0 to count − 1 are usable. CUDA numbers the fastest first."""
    problem: str | None = None
    """Why the others are not, if there are others."""


@cache
def find_gpus() -> Gpus:
    """Count the GPUs that both the driver and this build of torch support, without opening any."""
    # Until CUDA has started, torch counts through NVML, which lists cards under any driver.
    if not torch.cuda.device_count():
        return Gpus(0)
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own, about the same problems
            torch.cuda.init()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        # CUDA's own words if torch quotes them, or else torch's first sentence.
        quoted = re.search(r"Error \d+: .*", str(error))
        reason = quoted[0] if quoted else re.split(r"\. |\n", str(error).strip())[0]
        return Gpus(
            0,
            f"torch {torch.__version__} cannot start CUDA ({reason}). Update the NVIDIA driver, or "
            "install a build of torch for the driver's CUDA version.",
        )
    for index in range(count := torch.cuda.device_count()):
        major, minor = torch.cuda.get_device_capability(index)
        if not _has_kernels_for(major, minor):
            problem = f"torch {torch.__version__} has no kernels for GPU {index}"
            return Gpus(index, f"{problem} (sm_{major}{minor}). Install a build that has.")
    return Gpus(count)


def _has_kernels_for(major: int, minor: int) -> bool:
    """A binary runs on later cards of its own generation, and PTX on all later cards."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        (int(high), int(low)) <= (major, minor) and (kind == "compute" or int(high) == major)
        for kind, high, low in built
    )


def open_device(device: torch.device) -> None:
    """Run a first kernel on a GPU, so that one that is full or taken fails with a clear message."""
    if device.type != "cuda":
        return
    try:
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError) as error:  # the latter from a build without CUDA
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise ClusterError(
            f"Cannot use {device} on {platform.node()} with torch {torch.__version__} ({reason}). "
            "Check it with nvidia-smi and distgnn doctor, choose another with "
            "CUDA_VISIBLE_DEVICES, or set cluster.device=cpu."
        ) from error


def resources_for(cluster: ClusterConfig) -> Resources:
    """What the job gets on this machine. Raises `JobError` if it asks for GPUs that are missing."""
    gpus = Gpus(0) if cluster.device == "cpu" else find_gpus()
    if cluster.device == "cuda" and not gpus.count:
        raise JobError(
            f"cluster.device is cuda, but {gpus.problem} Or set cluster.device=cpu."
            if gpus.problem
            else f"cluster.device is cuda, but torch {torch.__version__} finds no GPU. "
            "Set cluster.device=cpu, or install a CUDA build of torch on a machine with one."
        )
    if 0 < gpus.count < cluster.least:
        raise JobError(
            f"cluster.workers asks for {cluster.least}, but each needs a GPU and there are "
            f"{gpus.count}. Lower cluster.workers, or set cluster.device=cpu."
        )
    workers = min(cluster.most, gpus.count or cluster.most)
    return Resources(workers, gpus.count > 0, cluster.threads or max(1, _cores() // workers))


def builder_resources(cluster: ClusterConfig) -> Resources:
    """As many of the workers as this machine has room for, since the job may be for another."""
    gpus = 0 if cluster.device == "cpu" else find_gpus().count
    workers = min(cluster.most, gpus or os.cpu_count() or 1)
    return Resources(workers, gpus > 0, cluster.threads or max(1, _cores() // workers))


def resources_for_trials(cluster: ClusterConfig, wanted: int) -> tuple[Resources, int]:
    """What one trial gets, and how many of the `wanted` trials fit at once."""
    alone = resources_for(cluster)
    capacity = find_gpus().count if alone.gpu else _cores() // (cluster.threads or 1)
    parallel = max(1, min(wanted, capacity // alone.workers))
    return replace(alone, threads=cluster.threads or max(1, alone.threads // parallel)), parallel


def _cores() -> int:
    """torch's own count honours OMP_NUM_THREADS and leaves out hyper-threads."""
    return min(torch.get_num_threads(), os.cpu_count() or 1)
