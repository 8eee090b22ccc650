"""Predicting the labels of a collection's graphs, of their nodes or of their edges."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, VALID
from distgnn.graph.batch import Batch, Collection, Level
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.kernels.random import random_key
from distgnn.models.measured_norms import MeasuredNorms
from distgnn.tasks.targets import Target

# Without gradients, more graphs fit the same memory.
_LARGER_IN_EVALUATION = 2
_BATCHES_FOR_NORMS = 16


@dataclass(frozen=True)
class Labels:
    """A row for each graph, node or edge of the collection."""

    level: Level
    values: Array
    """As `tasks.targets` has them."""
    known: Array
    """Whether each row has a label."""
    target: Target
    metric: str


class CollectionTask:
    def __init__(
        self,
        collection: Collection,
        model: nn.Module,
        labels: Labels,
        split: Array,
        batch_size: int,
        seed: int,
    ) -> None:
        """`split` has a code for each graph."""
        self.model, self.metric, self.collection = model, labels.metric, collection
        self._labels, self._split, self._size, self._seed = labels, split, batch_size, seed
        self._training, self._norms = np.flatnonzero(split == TRAIN), MeasuredNorms(model)
        self.steps = -(-len(self._training) // batch_size)
        starts = collection.starts_of(labels.level)
        unknown = np.diff(np.searchsorted(np.flatnonzero(~labels.known), starts))
        self._labelled = np.diff(starts) - unknown
        """How many labels each graph has."""

    def losses(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        for step, graphs in enumerate(self._shuffled(epoch)[first:], first):
            batch = Batch(self.collection, graphs, (epoch - 1) * self.steps + step)
            loss = self._labels.target.loss(*self._outputs_and_labels(batch))
            yield loss / int(self._labelled[graphs].sum())

    def evaluate(self) -> dict[str, float]:
        full = max(1, len(self._training) // self._size)  # a short last batch would weigh too much
        sample = self._shuffled(0)[: min(full, _BATCHES_FOR_NORMS)]
        self._norms.measure(Batch(self.collection, graphs) for graphs in sample)
        scores = {}
        for name, code in (("valid", VALID), ("test", TEST)):
            parts = []
            for batch in self.batches(np.flatnonzero(self._split == code)):
                parts.append(self._outputs_and_labels(batch))
            outputs, labels = (torch.cat(part) for part in zip(*parts, strict=True))
            diverged = batch.total(outputs.isfinite().logical_not().sum()[None]).item()
            target = self._labels.target
            scores[name] = np.nan if diverged else target.score(self.metric, batch, outputs, labels)
        return scores

    def predictions(self, target: Target | None = None) -> dict[str, Any]:
        """`target` may give other columns than the task's own."""
        level, comm = self._labels.level, self.collection.comm
        target = target or self._labels.target
        parts = [
            (upload(batch.rows(level), comm.device), *target.summarise(self.model(batch)))
            for batch in self.batches(np.arange(len(self.collection)))
        ]
        rows, *summary = (
            comm.gather(torch.cat(part)).cpu().numpy() for part in zip(*parts, strict=True)
        )
        in_order = np.argsort(rows, kind="stable")
        rows = rows[in_order]
        graphs = np.searchsorted(self.collection.starts_of(level), rows, side="right") - 1
        return {
            **self._places(rows, graphs),
            "split": (self._split[graphs] - 1, SPLIT_NAMES[1:]),
            **target.columns([column[in_order] for column in summary], self._labels.values[rows]),
        }

    def batches(self, graphs: Array) -> Iterator[Batch]:
        """These graphs in order, for evaluation."""
        size = self._size * _LARGER_IN_EVALUATION
        for start in range(0, len(graphs), size):
            yield Batch(self.collection, graphs[start : start + size])

    def _shuffled(self, epoch: int) -> list[Array]:
        """The training graphs of each step."""
        random = np.random.default_rng(random_key(self._seed, epoch, "graphs"))
        order = random.permutation(self._training)
        return [order[start : start + self._size] for start in range(0, len(order), self._size)]

    def _outputs_and_labels(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Of this worker's rows that have a label."""
        outputs, rows, device = self.model(batch), batch.rows(self._labels.level), batch.comm.device
        if not (known := self._labels.known[rows]).all():
            outputs, rows = outputs[upload(np.flatnonzero(known), device)], rows[known]
        labels = upload(self._labels.values[rows], device)
        return outputs, labels if labels.is_floating_point() else labels.long()

    def _places(self, rows: Array, graphs: Array) -> dict[str, Array]:
        if self._labels.level == "graph":
            return {"id": graphs}
        if self._labels.level == "node":
            return {"graph": graphs, "id": rows}
        adjacency = self.collection.adjacency
        targets = np.searchsorted(adjacency.indptr, rows, side="right") - 1
        return {"graph": graphs, "source": adjacency.indices[rows].astype(int), "target": targets}
