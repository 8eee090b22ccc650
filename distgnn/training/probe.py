"""Estimating a job's memory by running it on two miniatures of its graph.

A tensor that has the same shape in both, such as a weight, has it on any graph. Every other is
scaled by the count that its rows stand for: nodes, edges, halo rows, and so on.
"""

import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import FunctionType, ModuleType

import numpy as np
import torch

from distgnn.config.job import Job
from distgnn.distributed.communicator import Communicator
from distgnn.distributed.fake import FakeCommunicator
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.kernels.allocations import AllocationTrace, Event
from distgnn.kernels.chunks import shrunk_limits
from distgnn.models.checkpointing import set_activation_checkpointing
from distgnn.prepare.miniature import Counts, entries_in_a_row, miniature
from distgnn.prepare.stages import Prepared
from distgnn.tasks.base import Task
from distgnn.tasks.registry import task_type

Work = Callable[[Task, FakeCommunicator], None]

# The rest of a worker's memory is for the features, the operator and everything else.
_ACTIVATIONS_SHARE = 0.6
# A worker with this much memory for each of its rows is not worth measuring.
_AMPLE_BYTES_PER_ROW = 1 << 18
# The two miniatures' nodes on each worker, and bounds that keep them quick to run.
_FIRST_NODES, _SECOND_NODES = 67, 401
_MOST_DEGREE, _MOST_CHUNKS, _MOST_WORKERS = 32, 32, 8


@dataclass(frozen=True)
class Profile:
    """What a job allocated and freed on a miniature. Each array has an entry for each event."""

    counts: Counts
    """The miniature's."""
    sizes: Array
    """Bytes, which are negative when freed."""
    scaled_by: Array
    """The index of a count, or -1 for a size that is the same on any graph."""
    pooled: Array
    mapped: Array
    """Whether it is a cache file that is being read."""

    def timeline(self, counts: Counts, among: Array) -> Array:
        """Return the bytes that a worker with `counts` holds after each event, of those `among`."""
        factors = np.append(np.divide(counts, np.maximum(self.counts, 1)), 1)
        return np.cumsum(self.sizes * factors[self.scaled_by] * among)

    def peaks(self, counts: Counts) -> tuple[int, int]:
        """Return the most bytes that such a worker holds, with and without mapped files."""
        pool = np.maximum.accumulate(self.timeline(counts, self.pooled & ~self.mapped))
        held = pool + self.timeline(counts, ~self.pooled & ~self.mapped)
        return round((held + self.timeline(counts, self.mapped)).max()), round(held.max())


@dataclass(frozen=True)
class Probe:
    """Runs part of a job as its main worker alone, to see what that allocates and sends."""

    job: Job
    prepared: Prepared
    device: torch.device
    share: float = 0.0
    """Of the activations, to checkpoint."""

    def checkpoint_share(self, workers: Sequence[Counts], limit: float) -> float:
        """Return the share of a step's activations that the fullest worker has no room for."""
        counts = Counts(*np.max(workers, 0).tolist())._replace(scored=0)
        only_a_batch = self.job.task == "node" and self.job.train.batch_size
        if (counts.training if only_a_batch else sum(counts[:4])) * _AMPLE_BYTES_PER_ROW < limit:
            return 0.0

        def step(task: Task, _: Communicator) -> None:
            next(task.losses(1)).backward()

        profile = self.profile(counts, FakeCommunicator(0, len(workers)), step)
        held = profile.timeline(counts, ~profile.mapped)
        return max(0.0, 1 - _ACTIVATIONS_SHARE * limit / max(1.0, float(held.max() - held[-1])))

    def profile(self, counts: Counts, comm: FakeCommunicator, work: Work) -> Profile:
        """Measure `work` on miniatures in the proportions of `counts`."""
        comm = replace(comm, world_size=min(comm.world_size, _MOST_WORKERS), device=self.device)
        first = _shrunk(counts, _FIRST_NODES, comm.world_size, choose=int)
        fixed = {event.shape for event in self.on_miniature(first).trace(comm, work)}
        seen = set(itertools.chain(*fixed))
        taken = set(seen)

        def unseen(rows: int) -> int:
            """Round up to a number that cannot be mistaken for a width or another count."""
            return next(n for n in itertools.count(rows) if not {n, 2 * n} & taken)

        def distinct(rows: int) -> int:
            taken.add(rows := unseen(rows))
            return rows

        second = _shrunk(counts, _SECOND_NODES, comm.world_size, distinct)
        scale, least = second.nodes / max(1, counts.nodes), second.nodes // _MOST_CHUNKS
        small = self.on_miniature(second)
        with shrunk_limits(lambda rows: unseen(max(least, round(rows * scale)))):
            events = small.trace(comm, work)
        # A batch has a negative pair for each of its edges.
        known = {2 * second.training: "training"} | {n: k for k, n in second._asdict().items()}
        known[second.nodes] = "nodes"
        lengths = entries_in_a_row(small.prepared)
        known = {each * n: count for n, count in known.items() for each in lengths} | known

        def scaled_by(shape: tuple[int, ...]) -> int:
            if shape in fixed:
                return -1
            rows = max(set(shape) - seen or shape)
            # Chunks, and sums such as that of nodes and halo, go with the nodes or the edges.
            nearest = (
                "edges" if rows > max(second.nodes + second.halo, second.edges / 4) else "nodes"
            )
            return Counts._fields.index(known.get(rows, nearest))

        files = {small.prepared.graph[name].ctypes.data for name in ("features", "hop")}
        rows = ((e.size, scaled_by(e.shape), e.pooled, e.address in files) for e in events)
        return Profile(second, *map(np.array, zip(*rows, strict=True)))

    def on_miniature(self, counts: Counts) -> "Probe":
        """Return the probe of a miniature that gives each worker `counts`."""
        job, workers = self.job, counts.all_nodes // counts.nodes
        batch_size = job.train.batch_size and counts.training * workers
        train = replace(job.train, batch_size=batch_size, metric=None)
        job = replace(job, train=train, data=replace(job.data, split=None, folds=None))
        return replace(self, job=job, prepared=miniature(self.prepared, counts, train.stored_dtype))

    def trace(self, comm: FakeCommunicator, work: Work) -> list[Event]:
        """Build the task, do `work`, and return what both allocated and freed."""
        frugal, build = buffers.is_frugal(), task_type(self.job, self.prepared.graph.info).build
        try:
            with torch.random.fork_rng(devices=[]), AllocationTrace(comm.device) as trace:
                task = build(self.job, self.prepared, comm)
                set_activation_checkpointing(task.model, self.share)
                work(task, comm)
        finally:
            buffers.be_frugal(frugal)
        # On the CPU, operators and ids are numpy arrays, which live as long as the task.
        return [*(_arrays(task) if comm.device.type == "cpu" else ()), *trace.events]


def _shrunk(counts: Counts, nodes: int, workers: int, choose: Callable[[int], int]) -> Counts:
    nodes = choose(nodes)
    edges, halo, training, scored = (round(n * nodes / max(1, counts.nodes)) for n in counts[1:5])
    halo = min(halo and choose(halo), (workers - 1) * nodes)
    edges = choose(max(halo, min(edges, _MOST_DEGREE * nodes), nodes))
    training, scored = choose(max(2, training)), choose(max(4, scored))
    return Counts(nodes, edges, halo, training, scored, workers * nodes)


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
            yield Event(item.shape, item.nbytes)
