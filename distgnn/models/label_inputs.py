"""Training labels as inputs (Wang et al.). A node's output never depends on its own label.

A model that passes messages is shown half of the labels, and learns from the other half. A model on
cached hops reads those of the labels: see `prepare/label_hops.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from distgnn.errors import JobError
from distgnn.graph.view import Graph, Signal
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.kernels.random import random_key, random_parts
from distgnn.models.base import DataInfo, Model
from distgnn.models.labelprop import KnownLabels, require_classes
from distgnn.models.trained import TrainedConfig
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job


@dataclass(frozen=True, kw_only=True)
class LabelInputsConfig(TrainedConfig):
    """For a model that can read its neighbours' training labels."""

    label_inputs: bool = False
    """Whether a node reads the training labels of other nodes."""

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        if job.task != "node" or data.level:
            job = job.ignoring(["model.label_inputs"], "the nodes of one graph", progress)
        elif not (self.uses_edges or self.label_hops):
            job = job.ignoring(["model.label_inputs"], "models that read neighbours", progress)
        elif self.label_inputs:
            require_classes(data, "model.label_inputs", "Set it to false.")
        return super().resolve(job, data, progress)

    def for_new_graph(self, advice: str, progress: Progress) -> TrainedConfig:
        if self.label_inputs:
            raise JobError(
                "With model.label_inputs, the model relies on the labels of a node's neighbours, "
                "and a new graph has no training labels. Train with model.label_inputs=false for "
                f"a model that carries over or, to use that graph's own labels, {advice}"
            )
        return super().for_new_graph(advice, progress)

    def node_model(self, graph: Graph, classes: int, labels: Array, is_training: Array) -> Model:
        if not self.label_inputs or self.label_hops:
            return super().node_model(graph, classes, labels, is_training)
        known = KnownLabels(graph, labels, is_training, classes)
        return WithLabels(self._encoder(graph, classes, classes), graph, known, is_training)


class WithLabels(Model):
    """model([X, Y]), where Y has the one-hot labels of the training nodes that are shown.

    A step hides a random half. As in dropout, the others count double. Evaluation shows them all.
    """

    def __init__(self, model: Model, graph: Graph, known: KnownLabels, is_training: Array) -> None:
        super().__init__()
        self.model, self._known = model, known
        self._salt = int(torch.randint(2**62, ()))
        self._all_ids = np.flatnonzero(is_training)
        self._own_ids = graph.host_ids[is_training[graph.host_ids]]
        self._joined: Tensor | None = None

    def forward(self, graph: Graph) -> Tensor:
        hidden = self._halves(graph.whole.step) == 0 if self.training else None
        return self.model(graph, self._inputs(graph.whole, hidden))

    def loss_rows(self, graph: Graph) -> tuple[Tensor, int]:
        step = graph.whole.step
        rows = upload(np.flatnonzero(self._halves(step) == 0), graph.comm.device)
        return rows, int(np.count_nonzero(self._halves(step, self._all_ids) == 0))

    def final_outputs(self, graph: Graph) -> Tensor:
        return self._held_out(graph, lambda x: [self.model(graph, x)])[0]

    def outputs_and_vectors(self, graph: Graph, *_: Signal) -> tuple[Tensor, Tensor]:
        outputs, vectors = self._held_out(graph, lambda x: self.model.outputs_and_vectors(graph, x))
        return outputs, vectors

    def _held_out(
        self, graph: Graph, run: Callable[[Tensor], Sequence[Tensor]]
    ) -> Sequence[Tensor]:
        """Run with all labels, and take each half of the training nodes from a run without it."""
        results = run(self._inputs(graph, None))
        for half in range(2):
            hidden = self._halves(0) == half
            rows = self._known.rows[upload(np.flatnonzero(hidden), graph.comm.device)]
            for result, blind in zip(results, run(self._inputs(graph, hidden)), strict=True):
                result[rows] = blind[rows]
        return results

    def _halves(self, step: int, ids: Array | None = None) -> Array:
        """Draw 0 or 1 for each of these nodes, by default the owned training nodes."""
        return random_parts(random_key(self._salt, step), self._own_ids if ids is None else ids, 2)

    def _inputs(self, whole: Graph, hidden: Array | None) -> Tensor:
        """Return [X, Y]. X is copied only once, and each call overwrites Y."""
        known, width = self._known, whole.hops.width
        if self._joined is None:
            shape = len(whole.ids), width + len(known.shares)
            self._joined = buffers.empty(shape, known.shares).zero_()
            whole.hops.read("symmetric", 0, whole.host_ids, self._joined[:, :width])
        values = np.ones(len(self._own_ids)) if hidden is None else 2.0 * ~hidden
        shown = upload(values, whole.comm.device).to(whole.dtype)
        return self._joined.index_put_((known.rows, width + known.classes), shown)
