"""What each worker runs on."""

import os
from dataclasses import dataclass, replace

import torch

from distgnn.config.job import ClusterConfig
from distgnn.errors import JobError


@dataclass(frozen=True)
class Resources:
    workers: int
    gpu: bool
    threads: int


def resources_for(cluster: ClusterConfig) -> Resources:
    gpus = 0 if cluster.device == "cpu" else torch.cuda.device_count()
    if cluster.device == "cuda" and not gpus:
        raise JobError(
            f"cluster.device is cuda, but torch {torch.__version__} finds no GPU. "
            "Set cluster.device=cpu, or install a CUDA build of torch on a machine with one."
        )
    if 0 < gpus < cluster.least:
        raise JobError(
            f"cluster.workers asks for {cluster.least}, but each needs a GPU and there are {gpus}. "
            "Lower cluster.workers, or set cluster.device=cpu."
        )
    workers = min(cluster.most, gpus or cluster.most)
    return Resources(workers, gpus > 0, cluster.threads or max(1, _cores() // workers))


def resources_for_trials(cluster: ClusterConfig, wanted: int) -> tuple[Resources, int]:
    """What one trial runs on, and how many of the `wanted` trials fit at once."""
    alone = resources_for(cluster)
    room = torch.cuda.device_count() if alone.gpu else _cores() // (cluster.threads or 1)
    at_once = max(1, min(wanted, room // alone.workers))
    return replace(alone, threads=cluster.threads or max(1, alone.threads // at_once)), at_once


def _cores() -> int:
    """torch's own count honours OMP_NUM_THREADS and leaves out hyper-threads."""
    return min(torch.get_num_threads(), os.cpu_count() or 1)
