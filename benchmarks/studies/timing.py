"""A training epoch of G-NAMRFF beside one of GNAN, on the same split and batches, taking turns."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.inputs import dense_rows
from benchmarks.studies.gnan import Gnan, shell_means, shell_shares
from distgnn.config.resolve import Inputs
from distgnn.data.dataset import TRAIN
from distgnn.distributed.communicator import Communicator
from distgnn.prepare.split import run_split
from distgnn.training.state import TrainingState
from distgnn.training.trainer import build_task

_TURNS, _LEAST_SECONDS = 3, 0.2


def epoch_times(inputs: Inputs) -> dict[str, Any]:
    """Each model's parameters and median processor seconds, after one untimed turn."""
    task = build_task(inputs.job, inputs.prepared, Communicator(), 0)
    state, epochs = TrainingState(task.model, inputs.job.train, Communicator()), itertools.count(1)
    model, losses = gnan_training(inputs)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def ours() -> None:
        for loss in task.losses(next(epochs)):
            state.step(loss)

    def theirs() -> None:
        for loss in losses():
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    turns = [(_seconds(ours), _seconds(theirs)) for _ in range(1 + _TURNS)][1:]
    counts = state.parameter_count(), sum(weights.numel() for weights in model.parameters())
    return {
        name: {"seconds": statistics.median(seconds), "parameters": count}
        for name, count, *seconds in zip(("G-NAMRFF", "GNAN"), counts, *turns, strict=True)
    }


def gnan_training(inputs: Inputs) -> tuple[Gnan, Callable[[], Iterator[Tensor]]]:
    """The model, and a function that yields an epoch's losses."""
    entry = inputs.prepared.graph
    x = torch.tensor(dense_rows(entry, "features")).float()
    labels = torch.tensor(entry["labels"]).long()
    edges = entry["indices"].astype(np.int32), entry["indptr"].astype(np.int32)
    adjacency = csr_array((np.ones(len(edges[0])), *edges), (len(x), len(x)))
    training = np.flatnonzero(run_split(entry, inputs.job.data, 0) == TRAIN)
    torch.manual_seed(0)
    model = Gnan(x.shape[1], len(entry.info["classes"]))

    if inputs.job.task == "node":
        means, x = shell_means(adjacency, training).float(), x.T.contiguous().T

        def of_nodes() -> Iterator[Tensor]:
            yield cross_entropy(model.of_nodes(x, means, len(training)), labels[training])

        return model, of_nodes

    starts, size = np.array(entry["starts"]), inputs.job.train.batch_size or len(training)
    shares, random = shell_shares(adjacency, starts).float(), np.random.default_rng(0)

    def of_graphs() -> Iterator[Tensor]:
        for graphs in np.split(random.permutation(training), range(size, len(training), size)):
            rows = np.concatenate([np.arange(starts[g], starts[g + 1]) for g in graphs])
            graph_of = torch.repeat_interleave(torch.tensor(starts[graphs + 1] - starts[graphs]))
            outputs = model.of_graphs(x[rows], shares[rows], graph_of, len(graphs))
            yield cross_entropy(outputs, labels[graphs])

    return model, of_graphs


def _seconds(epoch: Callable[[], None]) -> float:
    """Short epochs are repeated, and averaged."""
    start, count = time.process_time(), 0
    while (taken := time.process_time() - start) < _LEAST_SECONDS:
        epoch()
        count += 1
    return taken / count
