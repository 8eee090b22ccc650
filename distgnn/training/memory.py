"""How much memory a worker has, how much it has needed, and how much a job will need.

The last is measured: the job runs on two miniatures of its graph. A tensor that has the same shape
in both, such as a weight, has it on any graph. Every other is scaled by the count that its rows
stand for: nodes, edges, halo rows, and so on.
"""

import gc
import itertools
import platform
import re
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np
import psutil
import torch

from distgnn.config.job import Job
from distgnn.distributed.communicator import Communicator
from distgnn.distributed.fake import FakeCommunicator
from distgnn.errors import TrainingError
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.kernels.allocations import AllocationTrace, Event
from distgnn.kernels.chunks import shrunk_limits
from distgnn.prepare.miniature import Counts, miniature
from distgnn.prepare.stages import Prepared
from distgnn.tasks.base import Task

Build = Callable[[Job, Prepared, Communicator], Task]
Work = Callable[[Task, FakeCommunicator], object]

# The rest of a worker's memory is for the features, the operator and everything else.
_ACTIVATIONS_SHARE = 0.6
_FIRST_NODES, _SECOND_NODES = 67, 401
_MOST_DEGREE = _MOST_CHUNKS = 32
_MOST_WORKERS = 8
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


def activation_bytes(
    job: Job, prepared: Prepared, counts: Counts, device: torch.device, build: Build
) -> float:
    """Return how much more a worker holds during a step than after it, if it stores everything."""

    def step(task: Task, _: Communicator) -> None:
        for loss in itertools.islice(task.losses(1), 1):
            loss.backward()

    held = profile(job, prepared, counts, FakeCommunicator(device=device), build, step)
    timeline = held.timeline(counts)
    return float(timeline.max() - timeline[-1])


def share_beyond(activations: float, memory: float) -> float:
    """Return the share of the activations that a worker with `memory` has to checkpoint."""
    return max(0.0, 1 - _ACTIVATIONS_SHARE * memory / max(1, activations))


@dataclass(frozen=True)
class Profile:
    """What a job allocated and freed on a miniature, in order."""

    counts: Counts
    """The miniature's."""
    sizes: Array
    """Bytes, which are negative when freed."""
    scaled_by: Array
    """For each size, the index of its count, or -1 if it is the same on any graph."""
    mapped: Array
    """For each size, whether it is that of a cache file."""
    built: int
    """How many of the events came before the task was ready."""

    def timeline(self, counts: Counts, mapped: bool = False) -> Array:
        """Return the bytes that a worker with these counts holds after each event."""
        factors = np.append(np.divide(counts, np.maximum(self.counts, 1)), 1)
        sizes = self.sizes * factors[self.scaled_by] * (self.mapped == mapped)
        return np.cumsum(sizes)[self.built - 1 :]


def profile(
    job: Job, prepared: Prepared, counts: Counts, comm: FakeCommunicator, build: Build, work: Work
) -> Profile:
    """Measure `work` on miniatures in the proportions of `counts`."""
    comm = replace(comm, world_size=min(comm.world_size, _MOST_WORKERS))
    first = _shrunk(counts, _FIRST_NODES, comm.world_size, int)
    events, _ = trace(*on_miniature(job, prepared, first), comm, build, work)
    fixed = {event.shape for event in events}
    seen = set(itertools.chain(*fixed))
    taken = set(seen)

    def unseen(rows: int) -> int:
        # A batch of links has two pairs for each of its edges.
        return next(n for n in itertools.count(rows) if not {n, 2 * n} & taken)

    def distinct(rows: int) -> int:
        taken.add(rows := unseen(rows))
        return rows

    second = _shrunk(counts, _SECOND_NODES, comm.world_size, distinct)
    scale, least = second.nodes / max(1, counts.nodes), second.nodes // _MOST_CHUNKS
    job, prepared = on_miniature(job, prepared, second)
    with shrunk_limits(lambda rows: unseen(max(least, round(rows * scale)))):
        events, built = trace(job, prepared, comm, build, work)
    known = {2 * second.training: Counts._fields.index("training")} if prepared.links else {}
    known |= {count: index for index, count in reversed(list(enumerate(second)))}

    def scaled_by(shape: tuple[int, ...]) -> int:
        if shape in fixed:
            return -1
        rows = max(set(shape) - seen or shape)
        # Chunks, and sums such as nodes and halo, go with the nearer of nodes and edges.
        return known.get(rows, int(rows > max(second.nodes + second.halo, second.edges / 4)))

    tables = {prepared.graph[name].ctypes.data for name in ("features", "hop")}
    columns = ((e.size, scaled_by(e.shape), e.address in tables) for e in events)
    sizes, indices, mapped = map(np.array, zip(*columns, strict=True))
    return Profile(second, sizes, indices, mapped, built)


def on_miniature(job: Job, prepared: Prepared, counts: Counts) -> tuple[Job, Prepared]:
    """Return the job and its data for a miniature that gives each worker `counts`."""
    train = job.train
    if prepared.links:
        batch = counts.training * counts.all_nodes // counts.nodes
        train = replace(train, batch_size=batch, metric=None)
    small = replace(job, train=train, data=replace(job.data, split=None, folds=None))
    return small, miniature(prepared, counts, train.stored_dtype)


def trace(
    job: Job, prepared: Prepared, comm: FakeCommunicator, build: Build, work: Work
) -> tuple[list[Event], int]:
    """Return the allocations of a new task and of `work`, and the number of the former."""
    frugal = buffers.is_frugal()
    try:
        with torch.random.fork_rng(devices=[]), AllocationTrace(comm.device) as recorded:
            task = build(job, prepared, comm)
            built = len(recorded.events)
            work(task, comm)
    finally:
        buffers.be_frugal(frugal)
    # Operators and ids are numpy arrays, which live as long as the task.
    held = list(_arrays(task)) if comm.device.type == "cpu" else []
    return held + recorded.events, len(held) + built


def _shrunk(counts: Counts, nodes: int, workers: int, choose: Callable[[int], int]) -> Counts:
    nodes = choose(nodes)
    edges, halo, training, scored = (round(n * nodes / max(1, counts.nodes)) for n in counts[1:5])
    halo = min(halo and choose(halo), (workers - 1) * nodes)
    edges = choose(max(halo, min(edges, _MOST_DEGREE * nodes), nodes))
    return Counts(
        nodes, edges, halo, choose(max(2, training)), choose(max(4, scored)), workers * nodes
    )


def _arrays(root: object) -> Iterator[Event]:
    """Yield an event for each array that `root` refers to, other than the cache's."""
    visited, due = set(), [root]
    while due:
        item = due.pop()
        if id(item) in visited or isinstance(item, type | ModuleType | FunctionType):
            continue
        visited.add(id(item))
        if not isinstance(item, np.ndarray):
            due += gc.get_referents(item)
        elif item.flags.writeable:
            yield Event(item.shape, item.nbytes, 0)
