"""How much memory a worker has, and how much it has needed."""

import platform
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from distgnn.distributed.communicator import Communicator
from distgnn.errors import TrainingError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def worker_bytes(comm: Communicator) -> int:
    """All of this worker's GPU, or its share of its host's memory."""
    if comm.device.type == "cuda":
        return int(torch.cuda.get_device_properties(comm.device).total_memory)
    total = psutil.virtual_memory().total
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            total = min(total, int(Path(path).read_text()))
    return int(total) // comm.all_gather_object(platform.node()).count(platform.node())


@contextmanager
def explaining_shortage() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        refused = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not refused and not re.search("allocate memory|size calculation overflowed", str(error)):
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
