"""The kinds of label: for each, its loss, its scores and its columns of predictions.

`outputs` is [nodes, width]. `labels` is [nodes] of class numbers or, for the kinds that have
values, [nodes, width] with NaN where there is none.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from distgnn.data.config import LabelKind
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.tasks.ranking import average_precision, rank_metric

METRICS: dict[str, tuple[str, ...]] = {
    "multiclass": ("accuracy", "balanced_accuracy"),
    "binary": ("auc", "accuracy", "balanced_accuracy", "f1", "ap"),
    "multilabel": ("f1", "auc", "ap"),
    "regression": ("rmse", "mae"),
}
"""The first is the default."""
RANKED = ("auc", "ap")


class Target(Protocol):
    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The sum over these nodes."""

    def score(self, metric: str, graph: Graph, outputs: Tensor, labels: Tensor) -> float:
        """Over the rows of all workers, who call this together."""

    def summarise(self, outputs: Tensor) -> list[Tensor]:
        """What `columns` needs of each node's outputs."""

    def columns(self, summary: list[Array], labels: Array) -> dict[str, Any]: ...


def target_of(
    kind: LabelKind,
    names: Sequence[Any],
    model: nn.Module,
    training: Array,
    metric: str | None = None,
) -> Target:
    """`training` holds all workers' training labels. The loss is the one that suits `metric`."""
    if kind == "regression":
        return Quantity(model, training, absolute=metric == "mae")
    if kind == "multilabel":
        return Flags(names)
    if metric != "balanced_accuracy":
        return Classes(names, kind == "binary")
    # Each class weighs the same in all, and the mean weight is 1.
    counts = np.bincount(training.astype(np.int64), minlength=len(names))
    weights = len(training) / max(1, int(np.count_nonzero(counts))) / counts.clip(1)
    like = next(model.parameters(), None)  # a model that learns nothing has no loss
    return Classes(names, kind == "binary", None if like is None else like.new_tensor(weights))


class Classes:
    def __init__(self, classes: Sequence[Any], binary: bool, weights: Tensor | None = None) -> None:
        self._classes, self._binary, self._weights = classes, binary, weights

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(outputs, labels, self._weights, reduction="sum")

    def score(self, metric: str, graph: Graph, outputs: Tensor, labels: Tensor) -> float:
        if metric in RANKED:
            return _ranked(metric, graph, outputs[:, 1:] - outputs[:, :1], labels[:, None])
        chosen = outputs.argmax(1)
        right = chosen == labels
        if metric == "f1":
            return _ratio(graph, 2 * (chosen * labels).sum(), chosen.sum() + labels.sum())
        if metric == "balanced_accuracy":
            counts = [
                rows.bincount(minlength=len(self._classes)) for rows in (labels[right], labels)
            ]
            found, present = graph.total(torch.stack(counts)).double()
            return (found / present).nanmean().item()
        return _ratio(graph, right.sum(), torch.ones_like(right).sum())

    def summarise(self, outputs: Tensor) -> list[Tensor]:
        (best, predicted), total = outputs.max(1), outputs.logsumexp(1)
        positive = [(outputs[:, 1] - total).exp()] if self._binary else []
        return [predicted, (best - total).exp(), *positive]

    def columns(self, summary: list[Array], labels: Array) -> dict[str, Any]:
        columns = {"label": (labels, self._classes), "prediction": (summary[0], self._classes)}
        return columns | dict(zip(("confidence", "score"), summary[1:], strict=False))


class Flags:
    """Any number of labels for a node, each with a logistic output of its own."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        known = (~labels.isnan()).to(outputs.dtype)
        flags = labels.nan_to_num().to(outputs.dtype)
        total = binary_cross_entropy_with_logits(outputs, flags, known, reduction="sum")
        return total / len(self._names)

    def score(self, metric: str, graph: Graph, outputs: Tensor, labels: Tensor) -> float:
        if metric in RANKED:
            return _ranked(metric, graph, outputs, labels)
        chosen, true = (outputs > 0) & ~labels.isnan(), labels == 1
        return _ratio(graph, 2 * (chosen & true).sum(), chosen.sum() + true.sum())

    def summarise(self, outputs: Tensor) -> list[Tensor]:
        return [outputs.sigmoid()]

    def columns(self, summary: list[Array], labels: Array) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for name, score, flags in zip(self._names, summary[0].T, labels.T, strict=True):
            columns[f"label_{name}"] = (np.nan_to_num(flags, nan=-1).astype(np.int8), [False, True])
            columns[f"prediction_{name}"] = score > 0.5
            columns[f"score_{name}"] = np.ascontiguousarray(score)
        return columns


class Quantity:
    """The model predicts the standardised label. It keeps the mean and scale with its weights."""

    def __init__(self, model: nn.Module, training: Array, absolute: bool = False) -> None:
        self._absolute = absolute
        varies = len(training) and np.ptp(training)
        scaling = [training.mean() if len(training) else 0, training.std() if varies else 1]
        device = next(model.parameters()).device
        self._scaling = torch.tensor(scaling, dtype=torch.float64, device=device)
        model.register_buffer("label_scaling", self._scaling)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        mean, scale = self._scaling
        errors = outputs - ((labels - mean) / scale).to(outputs.dtype)
        return (errors.abs() if self._absolute else errors.square()).sum()

    def score(self, metric: str, graph: Graph, outputs: Tensor, labels: Tensor) -> float:
        errors = (self.summarise(outputs)[0] - labels[:, 0]).abs()
        power = 2 if metric == "rmse" else 1
        return _ratio(graph, errors.pow(power).sum(), torch.ones_like(errors).sum()) ** (1 / power)

    def summarise(self, outputs: Tensor) -> list[Tensor]:
        mean, scale = self._scaling
        return [outputs[:, 0].double() * scale + mean]

    def columns(self, summary: list[Array], labels: Array) -> dict[str, Any]:
        values = labels[:, 0]
        codes = np.where(np.isnan(values), -1, np.arange(len(values)))
        return {"label": (codes, values), "prediction": summary[0]}


def rankable(labels: Array) -> Array:
    """Of labels [nodes, width], the columns that have both a 0 and a 1, and so a ROC AUC."""
    return np.flatnonzero((labels == 0).any(0) & (labels == 1).any(0))


def _ratio(graph: Graph, part: Tensor, whole: Tensor) -> float:
    above, below = graph.total(torch.stack([part, whole])).tolist()
    return above / below if below else 0.0


def _ranked(metric: str, graph: Graph, scores: Tensor, labels: Tensor) -> float:
    """Ranks cannot be summed from parts, so the leader computes them and tells the others."""
    values, flags = (graph.comm.gather(rows).cpu().numpy() for rows in (scores, labels))
    area = average_precision if metric == "ap" else partial(rank_metric, metric)
    areas = [
        area(values[flags[:, i] == 1, i], values[flags[:, i] == 0, i]) for i in rankable(flags)
    ]
    mean = sum(areas) / max(1, len(areas))
    return graph.total(torch.tensor([mean], dtype=torch.float64, device=scores.device)).item()
