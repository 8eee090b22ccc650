"""Predicting each node's label."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.data.config import LabelKind
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, VALID
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.models.correction import CorrectAndSmooth
from distgnn.tasks.targets import METRICS, target_of

# Past this share of the nodes, an operator for the scored rows costs more memory than it saves.
_MOSTLY_SCORED = 0.75


class NodeTask:
    def __init__(
        self,
        graph: Graph,
        model: nn.Module,
        labels: Array,
        classes: Sequence[Any],
        split: Array,
        kind: LabelKind = "multiclass",
        metric: str | None = None,
        correction: CorrectAndSmooth | None = None,
    ) -> None:
        """`labels`, as `tasks.targets` has them, and `split` cover the whole graph, by number."""
        self.model, self._graph, self.metric = model, graph, metric or METRICS[kind][0]
        self.steps = 1 if list(model.parameters()) else 0
        self.correction = correction
        self._labels, self._split = labels, split
        self._target = target_of(kind, classes, model, labels[split == TRAIN], self.metric)
        self._counts = np.bincount(split, minlength=len(SPLIT_NAMES)).tolist()
        owned = split[graph.host_ids]
        self._training = graph.restrict(np.flatnonzero(owned == TRAIN))
        self._training_labels = self._on_device(labels[self._training.host_ids])
        self._scored = graph
        if self._counts[VALID] + self._counts[TEST] < _MOSTLY_SCORED * graph.nodes:
            self._scored = graph.restrict(np.flatnonzero((owned == VALID) | (owned == TEST)))
        self._parts = {}
        for name, code in (("valid", VALID), ("test", TEST)):
            rows = np.flatnonzero(split[self._scored.host_ids] == code)
            truth = labels[self._scored.host_ids[rows]]
            self._parts[name] = self._on_device(rows), self._on_device(truth)

    def _on_device(self, values: Array) -> Tensor:
        tensor = torch.from_numpy(values).to(self._graph.comm.device)
        return tensor if tensor.is_floating_point() else tensor.long()

    def losses(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        if not self.steps:
            return
        self._graph.step = epoch
        loss = self._target.loss(self.model(self._training), self._training_labels)
        yield loss / self._counts[TRAIN]

    def evaluate(self) -> dict[str, float]:
        return self._scores(self.model(self._scored))

    def corrected_scores(self) -> dict[str, float]:
        """Ask only once the weights are final."""
        return self._scores(self._scored.select(self._corrected))

    @cached_property
    def _corrected(self) -> Tensor:
        assert self.correction is not None
        return self.correction(self._graph, self.model(self._graph))

    def _scores(self, outputs: Tensor) -> dict[str, float]:
        if self._graph.total(outputs.amax(1).isfinite().logical_not().sum()[None]).item():
            return dict.fromkeys(self._parts, np.nan)
        return {
            name: self._target.score(self.metric, self._graph, outputs[rows], labels)
            for name, (rows, labels) in self._parts.items()
        }

    def predictions(self) -> dict[str, Any]:
        summary = self._target.summarise(
            self._corrected if self.correction else self.model(self._graph)
        )
        ids, *gathered = (
            self._graph.comm.gather(column).cpu().numpy() for column in (self._graph.ids, *summary)
        )
        by_id = np.argsort(ids)
        ids = ids[by_id]
        return {
            "id": ids,
            "split": (self._split[ids] - 1, SPLIT_NAMES[1:]),
            **self._target.columns([column[by_id] for column in gathered], self._labels[ids]),
        }
