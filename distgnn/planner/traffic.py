"""The bytes that each worker sends in an epoch's training steps."""

from collections.abc import Iterator, Sequence

import numpy as np

from distgnn.kernels.adjacency import Array
from distgnn.models.gnamrff import GnamrffConfig
from distgnn.models.labelprop import LabelPropConfig
from distgnn.planner.shares import Share
from distgnn.planner.workload import Workload

_ID_BYTES = 8


def halo_bytes(work: Workload, shares: Sequence[Share], recompute: bool) -> list[int]:
    """Rows that go out to other workers' halos, and the gradients of its own halo that go back."""
    whole = np.array([share.whole.halo for share in shares])
    if isinstance(options := work.job.model, LabelPropConfig):  # its one epoch is the spreading
        return (whole.sum(0) * work.outputs * work.itemsize * options.iterations).tolist()
    training = np.array([share.training.halo for share in shares])
    sent = np.zeros(len(shares), np.int64)
    for width, last, forward, backward in _aggregations(work, recompute):
        halos: Array = training if last else whole  # [receiver, owner]
        sent += width * (forward * halos.sum(0) + backward * halos.sum(1))
    return (sent * _value_bytes(work) * work.steps).tolist()


def pair_bytes(work: Workload, workers: int) -> int:
    """About what one worker sends so that a link task's pairs meet their nodes' vectors."""
    foreign = work.fetched(workers) * (workers - 1) // workers
    return work.steps * foreign * (_ID_BYTES + 2 * work.outputs * _value_bytes(work))


def _aggregations(work: Workload, recompute: bool) -> Iterator[tuple[int, bool, int, int]]:
    """Each one's width, whether it serves only the loss's rows, and its passes each way."""
    options = work.job.model
    if isinstance(options, GnamrffConfig) and not work.cached:
        yield work.inputs, False, options.order, options.order if work.embedding else 0
    for layer in work.layers:
        again = recompute and not layer.last and not layer.ends_in_aggregation
        yield layer.exchanged, layer.last, 1 + again, layer.returns_gradient


def _value_bytes(work: Workload) -> int:
    return 2 if work.job.train.dtype == "bfloat16" else work.itemsize
