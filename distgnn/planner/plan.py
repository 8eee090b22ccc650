"""What each worker of a job will own, send and hold, worked out before any training."""

from collections.abc import Iterator
from dataclasses import dataclass

from distgnn.config.job import Job
from distgnn.distributed.communicator import Communicator
from distgnn.errors import JobError
from distgnn.models.sign import Sign
from distgnn.models.stack import Stack
from distgnn.planner import traffic
from distgnn.planner.footprint import Footprint, footprint
from distgnn.planner.shares import Census, Share
from distgnn.planner.workload import Workload, is_known
from distgnn.prepare.stages import Prepared
from distgnn.training import assemble
from distgnn.training.memory import worker_bytes

_MOST_WORKERS = 1024


@dataclass(frozen=True)
class WorkerPlan:
    nodes: int
    edges: int
    halo: int
    halo_bytes: int | None = None
    """What it sends in an epoch's aggregations. None, like the memory, for an unknown model."""
    memory: Footprint | None = None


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
            raise JobError(
                "plan sizes one large graph, but this is a collection. Its workers share out each "
                "batch, so their memory follows train.batch_size."
            )
        self._job, self._census = job, Census(job, prepared)
        self.size = self._census.size.scaled(**sizes)
        self.is_scaled = self.size != self._census.size
        self.most_workers = self._census.blocks or _MOST_WORKERS
        """The most that `fewest` tries."""
        self._work = Workload(job, prepared, self.size) if is_known(job) else None

    @property
    def estimates_memory(self) -> bool:
        return self._work is not None

    @property
    def ways(self) -> list[bool]:
        """The values of `recompute` that the model has and the job leaves open."""
        work = self._work
        if work is None or not (len(work.layers) > 1 or isinstance(work.encoder, Sign)):
            return [False]
        chosen = self._job.cluster.recompute
        return [False, True] if chosen is None else [chosen]

    def plan(self, workers: int, memory: int | None = None) -> Plan:
        """`memory` is what each worker has: by default, an equal part of this machine's."""
        shares, work = list(self._shares(workers)), self._work
        counts = [(s.whole.count, s.whole.edges, int(s.whole.halo.sum())) for s in shares]
        if work is None:
            return Plan([WorkerPlan(*count) for count in counts])
        allowed = int(
            assemble._ACTIVATIONS_SHARE * (memory or worker_bytes(Communicator()) // workers)
        )
        recompute = self._recomputes(work, shares[0], allowed)
        # Left to itself, SIGN stores all that it may, and recomputes only the rest.
        kept = allowed if recompute and len(self.ways) > 1 and isinstance(work.encoder, Sign) else 0
        sent = traffic.halo_bytes(work, shares, recompute)
        plans = [
            WorkerPlan(*count, sent[share.rank], footprint(work, share, recompute).plus(kept))
            for count, share in zip(counts, shares, strict=True)
        ]
        summed = work.steps * work.weights * work.itemsize if workers > 1 else 0
        return Plan(plans, recompute, summed, traffic.pair_bytes(work, workers))

    def fewest(self, memory: int, recompute: bool) -> int | None:
        """The fewest workers of which none needs more than `memory`, if there is such a number."""
        assert self._work is not None
        # One by one, since more workers can need more: blocks divide unevenly, and halos grow.
        for workers in range(1, self.most_workers + 1):
            needs = (footprint(self._work, share, recompute) for share in self._shares(workers))
            if all(need.needed <= memory for need in needs):
                return workers
        return None

    def _shares(self, workers: int) -> Iterator[Share]:
        return (self._census.share(rank, workers, self.size) for rank in range(workers))

    def _recomputes(self, work: Workload, share: Share, allowed: int) -> bool:
        """What training decides."""
        if len(self.ways) == 1:
            return self.ways[0]
        assert isinstance(work.encoder, Stack | Sign)
        rows = share.training.count if isinstance(work.encoder, Sign) else share.largest
        return rows * work.encoder.floats_per_node() * work.itemsize > allowed
