"""The kinds of label: for each, its loss, its scores and its columns of predictions.

`outputs` is [nodes, width]. `labels` is [nodes] of class numbers or, for the kinds that have
values, [nodes, width] with NaN where there is none.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from distgnn.cache.entry import Entry
from distgnn.data.dataset import SPLIT_NAMES, TEST, VALID
from distgnn.errors import JobError, require
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.models.base import DataInfo
from distgnn.tasks.own_loss import Loss
from distgnn.tasks.ranking import average_precision, rank_metric
from distgnn.tasks.threshold import DEFAULT, best_for_f1, fewest_errors

if TYPE_CHECKING:
    from distgnn.config.job import Job

METRICS: dict[str, tuple[str, ...]] = {
    "multiclass": ("accuracy", "balanced_accuracy"),
    "binary": ("auc", "accuracy", "balanced_accuracy", "f1", "ap"),
    "multilabel": ("f1", "auc", "ap"),
    "regression": ("rmse", "mae"),
}
"""The metrics of each kind of label. The first is the default."""
RANKED = ("auc", "ap")


class Target(ABC):
    @abstractmethod
    def losses(self, outputs: Tensor, labels: Tensor, own: Loss | None = None) -> Tensor:
        """Return each row's loss, by the user's `own` function if there is one."""

    @abstractmethod
    def score(self, metric: str, graph: Graph, outputs: Tensor, labels: Tensor) -> float:
        """Compute the metric over the rows of all workers, which call this together."""

    @abstractmethod
    def summarise(self, outputs: Tensor) -> list[Tensor]:
        """Reduce the outputs to what `columns` needs, before they are gathered."""

    @abstractmethod
    def columns(self, summary: list[Array], labels: Array) -> dict[str, Any]:
        """Name the columns of predictions."""

    def with_probabilities(self) -> "Target":
        """Return the target whose columns include each class's probability."""
        return self

    def with_threshold(self, threshold: float | None) -> "Target":
        """Return the target that decides at this threshold, if one is given."""
        return self

    def choose_threshold(self, graph: Graph, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        """Fit the threshold to all workers' validation rows, if there is one, and name it."""
        return {}


@dataclass(frozen=True, kw_only=True)
class Decided(Target):
    """A target whose rows are positive from some score on."""

    threshold: Tensor | None = None
    """A scalar on the host, which is a buffer of the model. Without it, the likelier side wins."""
    fit: Callable[[Array, Array], float] | None = None

    @abstractmethod
    def _scores(self, outputs: Tensor) -> Tensor:
        """Compute the probability of being positive, in the shape of the labels."""

    def with_threshold(self, threshold: float | None) -> "Decided":
        if threshold is None:
            return self
        return replace(self, threshold=torch.tensor(threshold, dtype=torch.float64), fit=None)

    @property
    def _cut(self) -> Tensor | None:
        """None where the likelier side wins, which gives an exact tie to the negative one."""
        return None if self.fit is fewest_errors and self.threshold == DEFAULT else self.threshold

    def choose_threshold(self, graph: Graph, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        if self.threshold is None or self.fit is None:
            return {}
        gathered = (graph.comm.gather(rows) for rows in (self._scores(outputs), labels))
        scores, flags = (rows.cpu().numpy() for rows in gathered)
        known = ~np.isnan(flags)
        best = graph.comm.broadcast_object(self.fit(scores[known], flags[known] == 1))
        self.threshold.fill_(best)
        return {"threshold": best}


def labels_of(graph: Entry) -> Array:
    has_values = graph.info["label_kind"] in ("multilabel", "regression")
    return graph["label_values" if has_values else "labels"]


def resolve_metric(job: "Job", data: DataInfo) -> str:
    """Return the job's metric, or else the one that the set is published with, or the default."""
    *some, last = metrics = METRICS[data.label_kind]
    expected = f"{', '.join(some)} or {last} for {job.task}s with a {data.label_kind} label"
    require(job.train.metric in (None, *metrics), "train.metric", job.train.metric, expected)
    return job.train.metric or (data.metric if data.metric in metrics else metrics[0])


def check_splits(job: "Job", graph: Entry, split_of: Callable[[int], Array]) -> None:
    """Refuse now a split that cannot be drawn or scored. `split_of(run)` has each row's code."""
    labels, ranked = labels_of(graph), job.train.metric in RANKED
    for split in map(split_of, range(job.train.runs if ranked else 1)):
        for code in (VALID, TEST) if ranked else ():
            if not len(_rankable(labels.reshape(len(labels), -1)[split == code])):
                other = "accuracy" if labels.ndim == 1 else "f1"
                score = "ROC AUC" if job.train.metric == "auc" else "average precision"
                raise JobError(
                    f"The {SPLIT_NAMES[code]} {job.task}s are all of one class, so they have no "
                    f"{score}. Give that part more {job.task}s, or set train.metric to {other}."
                )


def target_of(
    job: "Job", info: Mapping[str, Any], model: nn.Module, training: Array, metric: str
) -> Target:
    """Choose the target whose loss suits `metric`. `training` has all workers' training labels."""
    kind, names, threshold = info["label_kind"], info["classes"], None
    if kind == "regression":
        return Quantity(model, training, absolute=metric == "mae")
    fit = best_for_f1 if metric == "f1" else fewest_errors
    if metric in ("f1", *RANKED) and job.data.version > 1:
        threshold = torch.tensor(DEFAULT, dtype=torch.float64)
        model.register_buffer("decision_threshold", threshold)
    if kind == "multilabel":
        return Flags(names, threshold=threshold, fit=fit)
    return Classes(names, kind == "binary", threshold=threshold, fit=fit)


@dataclass(frozen=True)
class Classes(Decided):
    """One class for each row."""

    names: Sequence[Any]
    binary: bool
    probabilities: bool = False

    def with_probabilities(self) -> "Classes":
        return replace(self, probabilities=True)

    def losses(self, outputs: Tensor, labels: Tensor, own: Loss | None = None) -> Tensor:
        return (own or partial(cross_entropy, reduction="none"))(outputs, labels)

    def score(self, metric: str, graph: Graph, outputs: Tensor, labels: Tensor) -> float:
        if metric in RANKED:
            return _ranked(metric, graph, outputs[:, 1:] - outputs[:, :1], labels[:, None])
        chosen = self._chosen(outputs)
        right = chosen == labels
        if metric == "f1":
            return _ratio(graph, 2 * (chosen * labels).sum(), chosen.sum() + labels.sum())
        if metric == "balanced_accuracy":
            counts = [rows.bincount(minlength=len(self.names)) for rows in (labels[right], labels)]
            found, present = graph.total(torch.stack(counts)).double()
            return (found / present).nanmean().item()
        return _ratio(graph, right.sum(), torch.ones_like(right).sum())

    def summarise(self, outputs: Tensor) -> list[Tensor]:
        predicted = self._chosen(outputs)
        confidence = (outputs.gather(1, predicted[:, None])[:, 0] - outputs.logsumexp(1)).exp()
        positive = [self._scores(outputs)] if self.binary else []
        each = [outputs.softmax(1)] if self.probabilities else []
        return [predicted, confidence, *positive, *each]

    def _scores(self, outputs: Tensor) -> Tensor:
        return (outputs[:, 1] - outputs.logsumexp(1)).exp()

    def _chosen(self, outputs: Tensor) -> Tensor:
        if (cut := self._cut) is None:
            return outputs.argmax(1)
        return (self._scores(outputs).double() >= cut).long()

    def columns(self, summary: list[Array], labels: Array) -> dict[str, Any]:
        columns: dict[str, Any] = {
            "label": (labels, self.names),
            "prediction": (summary[0], self.names),
        }
        columns |= dict(zip(("confidence", "score")[: 1 + self.binary], summary[1:], strict=False))
        each = zip(self.names, summary[-1].T.copy(), strict=True) if self.probabilities else ()
        return columns | {f"probability_{name}": column for name, column in each}


@dataclass(frozen=True)
class Flags(Decided):
    """Any number of labels for a node, each with a logistic output. They share one threshold."""

    names: Sequence[str]

    def losses(self, outputs: Tensor, labels: Tensor, own: Loss | None = None) -> Tensor:
        loss = own or partial(binary_cross_entropy_with_logits, reduction="none")
        each = loss(outputs, labels.nan_to_num().to(outputs.dtype))
        return each.masked_fill(labels.isnan(), 0).mean(1)

    def score(self, metric: str, graph: Graph, outputs: Tensor, labels: Tensor) -> float:
        if metric in RANKED:
            return _ranked(metric, graph, outputs, labels)
        chosen, true = self._chosen(outputs) & ~labels.isnan(), labels == 1
        return _ratio(graph, 2 * (chosen & true).sum(), chosen.sum() + true.sum())

    def summarise(self, outputs: Tensor) -> list[Tensor]:
        return [self._scores(outputs), self._chosen(outputs).to(torch.uint8)]

    def _scores(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def _chosen(self, outputs: Tensor) -> Tensor:
        if (cut := self._cut) is None:
            return outputs > 0
        return self._scores(outputs).double() >= cut

    def columns(self, summary: list[Array], labels: Array) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        each = zip(self.names, summary[0].T, summary[1].T, labels.T, strict=True)
        for name, score, chosen, flags in each:
            columns[f"label_{name}"] = (np.nan_to_num(flags, nan=-1).astype(np.int8), [False, True])
            columns[f"prediction_{name}"] = chosen > 0
            columns[f"score_{name}"] = np.ascontiguousarray(score)
        return columns


class Quantity(Target):
    """Regression on the standardised label, whose mean and scale are saved with the weights."""

    def __init__(self, model: nn.Module, training: Array, absolute: bool = False) -> None:
        self._absolute = absolute
        varies = len(training) and np.ptp(training)
        scaling = [training.mean() if len(training) else 0, training.std() if varies else 1]
        device = next(model.parameters()).device
        self._scaling = torch.tensor(scaling, dtype=torch.float64, device=device)
        model.register_buffer("label_scaling", self._scaling)

    def losses(self, outputs: Tensor, labels: Tensor, own: Loss | None = None) -> Tensor:
        mean, scale = self._scaling
        guesses, values = outputs[:, 0], ((labels[:, 0] - mean) / scale).to(outputs.dtype)
        if own:
            return own(guesses, values)
        return (guesses - values).abs() if self._absolute else (guesses - values).square()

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


def _rankable(labels: Array) -> Array:
    """Find the columns of labels [rows, width] with both a 0 and a 1, and so a ROC AUC."""
    return np.flatnonzero((labels == 0).any(0) & (labels == 1).any(0))


def _ratio(graph: Graph, part: Tensor, whole: Tensor) -> float:
    above, below = graph.total(torch.stack([part, whole])).tolist()
    return above / below if below else 0.0


def _ranked(metric: str, graph: Graph, scores: Tensor, labels: Tensor) -> float:
    """Compute ROC AUC or average precision on the main worker: ranks cannot be summed."""
    values, flags = (graph.comm.gather(rows).cpu().numpy() for rows in (scores, labels))
    area = average_precision if metric == "ap" else partial(rank_metric, metric)
    areas = [
        area(values[flags[:, i] == 1, i], values[flags[:, i] == 0, i]) for i in _rankable(flags)
    ]
    mean = sum(areas) / max(1, len(areas))
    return graph.total(torch.tensor([mean], dtype=torch.float64, device=scores.device)).item()
