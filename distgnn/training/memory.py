"""How much memory a worker has, how much it has needed, and whether its activations fit."""

import platform
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import torch

from distgnn.config.job import Job
from distgnn.data.dataset import TRAIN
from distgnn.distributed.communicator import Communicator
from distgnn.errors import TrainingError
from distgnn.kernels.buffers import is_out_of_memory
from distgnn.kernels.mapped import forget
from distgnn.prepare.miniature import Counts
from distgnn.prepare.split import run_split
from distgnn.prepare.stages import Prepared
from distgnn.tasks.base import Task
from distgnn.training.probe import Probe

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def worker_bytes(comm: Communicator) -> int:
    """Return this worker's share of the memory of its GPU or its host."""
    if comm.device.type == "cuda":
        card = torch.cuda.get_device_properties(comm.device)
        total, place = card.total_memory, str(card.uuid)  # Ray numbers each worker's card 0
    else:
        total, place = psutil.virtual_memory().total, platform.node()
        for path in _CONTAINER_LIMITS:
            with suppress(OSError, ValueError):
                total = min(total, int(Path(path).read_text()))
    return int(total) // comm.all_gather_object(place).count(place)


@contextmanager
def explaining_out_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise TrainingError(
            "A worker ran out of memory. Set cluster.recompute=true, use more GPUs, or lower "
            "model.hidden, model.embedding or train.batch_size."
        ) from error


def reset_peak() -> None:
    """Forget what came before, such as preparing the data. Only Linux can."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_mb() -> float:
    """The peak resident memory in MiB, mapped files included."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) / 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def checkpoint_share(job: Job, prepared: Prepared, task: Task, comm: Communicator) -> float:
    """Return the share of the task's activations to checkpoint. All workers call it together."""
    graph, edges, halo = task.graph, 0, 0
    if graph.partition:
        adjacency, (low, high) = graph.partition.adjacency, graph.bounds[comm.rank : comm.rank + 2]
        neighbours = adjacency.indices[adjacency.indptr[low] : adjacency.indptr[high]]
        edges = len(neighbours)
        if comm.world_size > 1:
            reached = np.zeros(graph.nodes, bool)
            reached[neighbours], reached[low:high] = True, False
            halo = int(np.count_nonzero(reached))
            forget(adjacency.indices)
    if prepared.links:
        training = prepared.graph.info["edges"] // comm.world_size
    else:
        training = np.count_nonzero(run_split(prepared.graph, job.data, 0)[graph.host_ids] == TRAIN)
    if job.train.batch_size:
        training = min(training, job.train.batch_size // comm.world_size)
    own = Counts(len(graph.ids), edges, halo, int(training), 0, graph.nodes)
    counts, limits = zip(*comm.all_gather_object((own, worker_bytes(comm))), strict=True)
    share = Probe(job, prepared, comm.device).checkpoint_share(counts, min(limits))
    return float(comm.broadcast_object(share))
