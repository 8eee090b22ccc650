"""What each worker of a job will own, send and hold, measured before any training."""

import sys
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np
import torch

from distgnn.config.job import Job
from distgnn.distributed.communicator import Communicator
from distgnn.distributed.fake import FakeCommunicator
from distgnn.errors import JobError, TrainingError
from distgnn.kernels.adjacency import Array
from distgnn.planner.statistics import PartitionStatistics, Shard
from distgnn.prepare.miniature import Counts
from distgnn.prepare.stages import Prepared
from distgnn.tasks.base import Task
from distgnn.training import memory
from distgnn.training.state import TrainingState
from distgnn.training.trainer import build_task, compute_context

RUNTIME_BYTES = 460 * 2**20
"""Python, torch and the compiled kernels: the peak of a job on a graph of no size to speak of."""

_MOST_WORKERS = 1024
# The cache's labels, split, degrees and numbering.
_MAPPED_BYTES_PER_NODE = 32
# Its batch fetches more rows than its halo has, so the two cannot be mistaken.
_FOR_TRAFFIC = Counts(nodes=200, edges=800, halo=30, training=100, scored=4, all_nodes=400)


@dataclass(frozen=True)
class WorkerPlan:
    nodes: int
    edges: int
    halo: int
    halo_bytes: int
    """What it sends in an epoch's aggregations."""
    peak: int
    """The most resident bytes, as `peak_memory_mb` counts them."""
    needed: int
    """The same without mapped cache files, whose pages the system can drop and read again."""


@dataclass(frozen=True)
class Plan:
    workers: list[WorkerPlan]
    recompute: bool = False
    summed_bytes: int = 0
    """The gradients that all workers add up in an epoch."""
    pair_bytes: int = 0
    """About what each worker of a link task also sends for its pairs."""


class Planner:
    def __init__(self, job: Job, prepared: Prepared, **sizes: int | None) -> None:
        """`sizes` scale the job's graph, as the arguments of `Size.scaled`."""
        if "graphs" in prepared.graph.info:
            raise JobError("plan sizes one large graph, but this is a collection.")
        self._statistics = statistics = PartitionStatistics(job, prepared, **sizes)
        self.size, self.is_scaled = statistics.size, statistics.size != statistics.real
        self.most_workers = statistics.blocks or _MOST_WORKERS
        """The most that `fewest` tries."""
        info = prepared.graph.info | {"features": self.size.features}
        if self.size.classes != statistics.real.classes:
            info["classes"] = range(self.size.classes)
        self._job, self._prepared = job, replace(prepared, graph=replace(prepared.graph, info=info))
        self._device = torch.device("cpu")
        self._profile = cache(self._measure)

    @cached_property
    def ways(self) -> list[bool]:
        """The values of `cluster.recompute` that the model has and the job leaves open."""
        if np.array_equal(self._profile(1, 0).sizes, self._profile(1, 1).sizes):
            return [False]
        chosen = self._job.cluster.recompute
        return [False, True] if chosen is None else [chosen]

    def plan(self, workers: int, limit: int | None = None) -> Plan:
        """`limit` is each worker's memory: by default, an equal part of this machine's."""
        shards, share = list(self._statistics.shards(workers)), float(self.ways[0])
        if len(self.ways) > 1:
            largest = Counts(*np.max([shard.counts for shard in shards], 0).tolist())
            given = self._job, self._prepared, largest, self._device, partial(_build, share=0)
            limit = limit or memory.worker_bytes(Communicator()) // workers
            share = memory.share_beyond(memory.activation_bytes(*given), limit)
        sent, summed, pairs = self._traffic(shards, share)
        plans = [
            WorkerPlan(*shard.counts[:3], halo_bytes, *self._memory(shard.counts, workers, share))
            for shard, halo_bytes in zip(shards, sent, strict=True)
        ]
        return Plan(plans, share > 0, summed, pairs)

    def fewest(self, limit: int, recompute: bool) -> int | None:
        """Return the fewest workers of which none needs more than `limit`, if there is a number."""
        # One by one, since more workers can need more: blocks divide unevenly, and halos grow.
        for workers in range(1, self.most_workers + 1):
            shards = self._statistics.shards(workers)
            if all(self._memory(s.counts, workers, recompute)[1] <= limit for s in shards):
                return workers
        return None

    def _memory(self, counts: Counts, workers: int, share: float) -> tuple[int, int]:
        """Return a worker's peak with and without mapped files."""
        # Worker counts up to the same power of two share one measurement.
        profile = self._profile(1 << (workers - 1).bit_length(), share)
        held = RUNTIME_BYTES + np.maximum.accumulate(profile.timeline(counts))
        mapped = profile.timeline(counts, mapped=True) + _MAPPED_BYTES_PER_NODE * self.size.nodes
        if self._prepared.links:  # any pair may be in any worker's batch
            mapped += 8 * (self.size.edges + self.size.training + self.size.scored)
        return round((held + mapped).max()), round(held[-1])

    def _measure(self, workers: int, share: float) -> memory.Profile:
        comm = FakeCommunicator(0, workers, self._device)
        given = self._job, self._prepared, _mean(list(self._statistics.shards(workers))), comm
        try:
            with compute_context(self._job):
                return memory.profile(*given, partial(_build, share=share), self._run)
        except TrainingError as error:
            raise JobError(
                f"A model of {self.size.features:,} features does not fit in memory. Lower "
                "model.hidden, model.embedding, --features or --classes."
            ) from error

    def _run(self, task: Task, comm: Communicator) -> None:
        """Do once all that a run does. The second step finds what the first one left behind."""
        state = TrainingState(task.model, self._job.train, comm)
        for epoch in (1, 2):
            task.model.train()
            for loss in islice(task.losses(epoch), 1):
                state.step(loss)
            if epoch == 1:
                state.keep_if_best(_evaluate(task), task.metric)
        task.model.eval()
        with torch.no_grad():
            task.final_scores()
            task.predictions()

    def _traffic(self, shards: list[Shard], share: float) -> tuple[list[int], int, int]:
        """Return an epoch's bytes: of each worker's halos, of gradients, and of a worker's pairs.

        A step runs on a miniature, and the rows of each transfer tell which halo it serves.
        """
        if len(shards) == 1:
            return [0], 0, 0
        build, comm = partial(_build, share=share), FakeCommunicator(0, 2, extra_rows=1)
        job, prepared = memory.on_miniature(self._job, self._prepared, _FOR_TRAFFIC)
        with compute_context(job):
            memory.trace(job, prepared, comm, build, self._step)
        own = next(PartitionStatistics(job, prepared).shards(2)).halos[:, 1]
        halos = np.array([shard.halos for shard in shards])  # [receiver, kind, owner]
        real: dict[int, Array] = {}
        for kind in (1, 0):
            # Rows go out to the peers' halos, and the gradients of a worker's own halo go back.
            real |= {own[kind] + 1: halos[:, kind].sum(0), own[kind]: halos[:, kind].sum(1)}
        widths = [(rows, nbytes // rows) for rows, nbytes in comm.sent if rows in real]
        sent = sum((real[rows] * width for rows, width in widths), np.zeros(len(shards), int))
        if not self._prepared.links:
            return sent.tolist(), sum(comm.reduced), 0
        train, mean = self._job.train, _mean(shards)
        steps = min(-(-self.size.training // (train.batch_size or 1)), train.steps or sys.maxsize)
        comm = FakeCommunicator(0, len(shards))
        with compute_context(job):
            small = memory.profile(self._job, self._prepared, mean, comm, build, self._step).counts
        halo_bytes = small.halo * sum(width for _, width in widths)
        pairs = (
            (sum(nbytes for _, nbytes in comm.sent) - halo_bytes) * mean.training / small.training
        )
        steps *= bool(comm.reduced)
        return (steps * sent).tolist(), steps * sum(comm.reduced), round(steps * pairs)

    def _step(self, task: Task, comm: FakeCommunicator) -> None:
        """Leave in `comm` what a step sends or, if nothing is learned, an evaluation."""
        state = TrainingState(task.model, self._job.train, comm)
        for epoch in (1, 2) if task.steps else ():  # the first also sets up the exchanges
            comm.sent.clear()
            comm.reduced.clear()
            state.step(next(task.losses(epoch)))
        if not task.steps:
            _evaluate(task)


def _build(job: Job, prepared: Prepared, comm: Communicator, share: float) -> Task:
    return build_task(
        replace(job, cluster=replace(job.cluster, recompute=share > 0)), prepared, comm, 0
    )


@torch.no_grad()
def _evaluate(task: Task) -> dict[str, float]:
    task.model.eval()
    return task.evaluate()


def _mean(shards: list[Shard]) -> Counts:
    return Counts(*map(round, np.mean([shard.counts for shard in shards], 0)))
