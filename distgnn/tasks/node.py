"""Node classification."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, VALID
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array

# Past this share of the nodes, an operator for the scored rows costs more memory than it saves.
_MOSTLY_SCORED = 0.75


class NodeTask:
    metric = "accuracy"

    def __init__(
        self, graph: Graph, model: nn.Module, labels: Array, classes: Sequence[Any], split: Array
    ) -> None:
        """`labels` and `split` cover the whole graph, by original id."""
        self.model, self._graph = model, graph
        self._labels, self._classes, self._split = labels, classes, split
        self._counts = np.bincount(split, minlength=len(SPLIT_NAMES)).tolist()
        owned = split[graph.host_ids]
        self._training = graph.restrict(np.flatnonzero(owned == TRAIN))
        self._training_labels = self._on_targets(labels, self._training)
        self._scored = graph
        if self._counts[VALID] + self._counts[TEST] < _MOSTLY_SCORED * graph.nodes:
            self._scored = graph.restrict(np.flatnonzero((owned == VALID) | (owned == TEST)))
        self._scored_labels = self._on_targets(labels, self._scored)
        self._scored_split = self._on_targets(split, self._scored)

    @staticmethod
    def _on_targets(values: Array, view: Graph) -> Tensor:
        return torch.from_numpy(values[view.host_ids]).to(view.team.device, torch.int64)

    def losses(self, epoch: int) -> Iterator[Tensor]:
        self._graph.step = epoch
        loss = cross_entropy(self.model(self._training), self._training_labels, reduction="sum")
        yield loss / self._counts[TRAIN]

    def evaluate(self) -> dict[str, float]:
        best, predicted = self.model(self._scored).max(1)
        right = predicted == self._scored_labels
        counts = [(right & (self._scored_split == part)).sum() for part in (VALID, TEST)]
        broken = best.isfinite().logical_not().sum()
        valid, test, broken = self._graph.total(torch.stack([*counts, broken])).tolist()
        if broken:
            valid = test = np.nan
        return {"valid": valid / self._counts[VALID], "test": test / self._counts[TEST]}

    def predictions(self) -> dict[str, Any]:
        logits = self.model(self._graph)
        best, predicted = logits.max(1)
        confidence = (best - logits.logsumexp(1)).exp()
        ids, predicted, confidence = (
            self._graph.team.gather(column).cpu().numpy()
            for column in (self._graph.ids, predicted, confidence)
        )
        by_id = np.argsort(ids)
        ids = ids[by_id]
        return {
            "id": ids,
            "split": (self._split[ids] - 1, SPLIT_NAMES[1:]),
            "label": (self._labels[ids], self._classes),
            "prediction": (predicted[by_id], self._classes),
            "confidence": confidence[by_id],
        }
