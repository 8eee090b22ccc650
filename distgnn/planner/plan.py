"""What each worker of a job will own, send and hold, measured before any training."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

import numpy as np
import torch

from distgnn.config.job import Job
from distgnn.distributed.communicator import Communicator
from distgnn.distributed.fake import FakeCommunicator
from distgnn.errors import JobError, TrainingError
from distgnn.planner.statistics import PartitionStatistics, mean_counts
from distgnn.planner.traffic import Traffic, epoch_traffic
from distgnn.prepare.miniature import Counts
from distgnn.prepare.stages import Prepared
from distgnn.tasks.base import Task
from distgnn.training.memory import worker_bytes
from distgnn.training.probe import Probe, Profile
from distgnn.training.state import TrainingState
from distgnn.training.trainer import compute_context

# The peak of a job on a tiny graph: Python, torch and the kernels, or CUDA's context and libraries.
CPU_RUNTIME_BYTES, GPU_RUNTIME_BYTES = 460 * 2**20, 2**30
_MOST_WORKERS = 1024
_CPU, _META = torch.device("cpu"), torch.device("meta")


@dataclass(frozen=True)
class WorkerPlan:
    nodes: int
    edges: int
    halo: int
    peak: int
    """The most resident bytes, as `peak_memory_mb` counts them, or the most on its GPU."""
    needed: int
    """The same without mapped cache files, whose pages the system can drop and read again."""


@dataclass(frozen=True)
class Plan:
    workers: list[WorkerPlan]
    traffic: Traffic
    recompute: bool = False


class Planner:
    """Plans a job on one graph, for any number of workers."""

    def __init__(self, job: Job, prepared: Prepared, **sizes: int | None) -> None:
        """`sizes` scale the job's graph, as the arguments of `Size.scaled`."""
        self._statistics = statistics = PartitionStatistics(job, prepared, **sizes)
        self.size, self.is_scaled = statistics.size, statistics.size != statistics.real
        self.most_workers = statistics.blocks or _MOST_WORKERS
        """The most that `fewest` tries."""
        info = prepared.graph.info | {"features": self.size.features}
        if self.size.classes != statistics.real.classes:
            info["classes"] = range(self.size.classes)
        prepared = replace(prepared, graph=replace(prepared.graph, info=info))
        self._job, self._gpu, self._profile = job, uses_gpu(job), cache(self._measure)
        targets = int(prepared.graph.info.get("sides", [statistics.real.nodes])[-1])
        values = job.model.solver_values(targets * self.size.nodes // statistics.real.nodes)
        self._solver_bytes = values * job.train.torch_dtype.itemsize
        self._probe = Probe(job, prepared, _META if self._gpu else _CPU)
        try:
            stored = self._profile(1, 0)
        except Exception:
            # A user's model may need values, which meta lacks. Any other error comes again.
            self._probe = replace(self._probe, device=_CPU)
            stored = self._profile(1, 0)
        self.ways = [False, True] if job.cluster.recompute is None else [job.cluster.recompute]
        """The values of `cluster.recompute` that the model has and the job leaves open."""
        if np.array_equal(stored.sizes, self._profile(1, 1).sizes):
            self.ways = [False]

    def plan(self, workers: int, limit: float | None = None) -> Plan:
        """`limit` is each worker's memory: by default, what it would have on this machine."""
        shards, share = list(self._statistics.shards(workers)), float(self.ways[0])
        counts, train = [shard.counts for shard in shards], self._job.train
        steps = math.ceil(self.size.training / (train.batch_size or self.size.training))
        with compute_context(self._job):
            if len(self.ways) > 1:
                share = self._probe.checkpoint_share(counts, limit or self._available(workers))
            probe = replace(self._probe, share=share)
            traffic = epoch_traffic(probe, shards, min(steps, train.steps or steps))
        plans = [WorkerPlan(*own[:3], *self._memory(own, workers, share)) for own in counts]
        return Plan(plans, traffic, share > 0)

    def fewest(self, limit: int, recompute: bool) -> int | None:
        """Return the fewest workers of which none needs more than `limit`, if there is a number."""
        # One by one, since more workers can need more: blocks divide unevenly, and halos grow.
        for workers in range(1, self.most_workers + 1):
            shards = self._statistics.shards(workers)
            # One worker's profile has no halo, and rules out most numbers without a new one.
            needs = (self._memory(s.counts, n, recompute)[1] for s in shards for n in (1, workers))
            if all(need <= limit for need in needs):
                return workers
        return None

    def _available(self, workers: int) -> float:
        if not self._gpu:
            return worker_bytes(Communicator()) // workers
        has_gpu = torch.cuda.is_available()
        return worker_bytes(Communicator(device=torch.device("cuda"))) if has_gpu else math.inf

    def _memory(self, counts: Counts, workers: int, share: float) -> tuple[int, int]:
        """Return a worker's peak with and without mapped files."""
        # Worker counts up to the same power of two share one measurement.
        peak, needed = self._profile(1 << (workers - 1).bit_length(), share).peaks(counts)
        held = self._statistics.batched_bytes // workers + self._solver_bytes
        peak, needed = peak + held, needed + held
        if self._gpu:
            return GPU_RUNTIME_BYTES + needed, GPU_RUNTIME_BYTES + needed
        return (
            CPU_RUNTIME_BYTES + peak + self._statistics.mapped_bytes,
            CPU_RUNTIME_BYTES + needed,
        )

    def _measure(self, workers: int, share: float) -> Profile:
        counts, comm = mean_counts(self._statistics.shards(workers)), FakeCommunicator(0, workers)
        try:
            with compute_context(self._job):
                return replace(self._probe, share=share).profile(
                    counts, comm, partial(_run, self._job)
                )
        except TrainingError as error:
            raise JobError(
                f"The model for {self.size.features:,} features does not fit in this machine's "
                "memory. Lower model.hidden, model.embedding, --features or --classes."
            ) from error


def plan_batches(job: Job, prepared: Prepared, workers: int) -> Plan:
    """Plan a job on a collection, from its first batch. Counts are those of a mean batch."""
    comm, steps, info = FakeCommunicator(0, workers), [], prepared.graph.info

    def step(task: Task, comm: Communicator) -> None:
        TrainingState(task.model, job.train, comm).step(next(task.losses(1)))
        steps.append(task.steps)

    with compute_context(job):
        events = Probe(job, prepared, _CPU, bool(job.cluster.recompute)).trace(comm, step)
    features = prepared.graph["features"]
    held = int(np.cumsum([e.size for e in events if e.shape != features.shape]).max())
    needed = held + (GPU_RUNTIME_BYTES if uses_gpu(job) else CPU_RUNTIME_BYTES)
    mapped = 0 if uses_gpu(job) else features.nbytes * (1 + sum(map(len, prepared.hops.values())))
    part = min(1, (job.train.batch_size or 0) / info["graphs"]) / workers
    nodes, edges = (round(part * n) for n in (info["nodes"], int(prepared.graph["indptr"][-1])))
    traffic = Traffic([0] * workers, steps[0] * sum(comm.reduced))
    return Plan([WorkerPlan(nodes, edges, 0, needed + mapped, needed)] * workers, traffic)


def uses_gpu(job: Job) -> bool:
    device = job.cluster.device
    return device == "cuda" or (device == "auto" and torch.cuda.is_available())


def _run(job: Job, task: Task, comm: Communicator) -> None:
    """Do once all that a run does. The second step finds what the first epoch left behind."""
    state = TrainingState(task.model, job.train, comm)
    for epoch in (1, 2):
        task.model.train()
        for loss in islice(task.losses(epoch), 1):
            state.step(loss)
        task.model.eval()
        with torch.no_grad():
            if epoch == 1:
                state.keep_if_best(task.evaluate(), task.metric)
            else:
                task.final_scores()
                task.predictions()
