"""The bytes that workers send in an epoch, found by running a step on a miniature."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from distgnn.distributed.fake import FakeCommunicator
from distgnn.kernels.adjacency import Array
from distgnn.planner.statistics import PartitionStatistics, Shard, mean_counts
from distgnn.prepare.miniature import Counts
from distgnn.tasks.base import Task
from distgnn.training.probe import Probe
from distgnn.training.state import TrainingState

# Its two halos and its batch all differ in size, so the rows of a transfer tell what it serves.
_MINIATURE = Counts(nodes=200, edges=800, halo=30, training=100, scored=4, all_nodes=400)


@dataclass(frozen=True)
class Traffic:
    halos: list[int]
    """What each worker sends in its aggregations."""
    gradients: int = 0
    """What all workers add up."""
    pairs: int = 0
    """About what each worker also sends for the pairs of its batches."""


def epoch_traffic(probe: Probe, shards: Sequence[Shard], steps: int) -> Traffic:
    """Return the traffic of `steps` steps or, if nothing is learned, that of one evaluation."""
    if len(shards) == 1:
        return Traffic([0])

    def step(task: Task, comm: FakeCommunicator) -> None:
        state = TrainingState(task.model, probe.job.train, comm)
        for epoch in (1, 2) if task.steps else ():  # the first also sets up the exchanges
            comm.sent.clear()
            comm.reduced.clear()
            state.step(next(task.losses(epoch)))
        if not task.steps:
            with torch.no_grad():
                task.evaluate()

    probe, comm = replace(probe, device=torch.device("cpu")), FakeCommunicator(0, 2, extra_rows=1)
    small = probe.on_miniature(_MINIATURE)
    small.trace(comm, step)
    own = next(PartitionStatistics(small.job, small.prepared).shards(2)).halos[:, 1]
    halos = np.array([shard.halos for shard in shards])  # [receiver, kind, owner]
    real: dict[int, Array] = {}
    for kind, rows in enumerate(own):
        # Rows go out to the peers' halos, and the gradients of a worker's own halo go back.
        real |= {rows + 1: halos[:, kind].sum(0), rows: halos[:, kind].sum(1)}
    widths = [(rows, size // rows) for rows, size in comm.sent if rows in real]
    sent = sum((real[rows] * width for rows, width in widths), np.zeros(len(shards), int))
    pairs = 0.0
    if len(widths) < len(comm.sent):
        # How many of the pairs' nodes are distinct depends on the graph's proportions.
        comm, mean = FakeCommunicator(0, len(shards)), mean_counts(shards)
        counts = probe.profile(mean, comm, step).counts
        others = sum(size for _, size in comm.sent) - counts.halo * sum(w for _, w in widths)
        pairs = others * mean.training / counts.training
    return Traffic((steps * sent).tolist(), steps * sum(comm.reduced), round(steps * pairs))
