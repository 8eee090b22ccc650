"""Label propagation (Zhou et al.): the training labels, spread over the edges."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import torch
from torch import Tensor

from distgnn.errors import JobError, require
from distgnn.graph.diffusion import Spread, diffuse
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.models.base import DataInfo, Model, ModelConfig
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job


@dataclass(frozen=True, kw_only=True)
class SmoothingConfig(ModelConfig):
    """The keys that label propagation shares with Correct & Smooth."""

    iterations: int = 50
    """The steps of each spreading, in label propagation or Correct & Smooth."""
    smoothing: float = 0.8
    """α for spreading the labels, below 1. A higher value trusts the neighbours more."""
    smoothing_operator: Spread = "symmetric"
    """P for spreading the labels: D^-½ A D^-½, D⁻¹ A or A D⁻¹, in the order of the choices."""

    def __post_init__(self) -> None:
        require(self.iterations >= 1, "model.iterations", self.iterations, "at least 1")
        alpha = self.smoothing
        require(0 <= alpha < 1, "model.smoothing", alpha, "at least 0 and below 1")


@dataclass(frozen=True, kw_only=True)
class LabelPropConfig(SmoothingConfig):
    smoothing: float = 0.9

    tasks = ("node",)
    title = "Label propagation"

    def check_task(self, task: str, data: DataInfo) -> None:
        if not data.classes:
            raise JobError(
                f"labelprop spreads nodes' labels, but {data.name} has none. Set data.label."
            )
        if task not in self.tasks:
            raise JobError(
                "model.name is labelprop, which predicts nodes' classes. Set task=node or, for a "
                "link baseline, model.name=aa."
            )

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        require_classes(data, "labelprop", "Use another model, such as sign.")
        return super().resolve(job, data, progress)

    def for_new_graph(self, advice: str, progress: Progress) -> NoReturn:
        raise JobError(
            "labelprop learns nothing that carries over to a new graph. To spread that graph's "
            f"own labels, {advice}"
        )

    def node_model(self, graph: Graph, classes: int, labels: Array, is_training: Array) -> Model:
        return LabelPropagation(self, KnownLabels(graph, labels, is_training, classes))


def require_classes(data: DataInfo, method: str, advice: str) -> None:
    if (kind := data.label_kind) in ("multilabel", "regression"):
        raise JobError(f"{method} needs one class for each node, not a {kind} label. {advice}")


class KnownLabels:
    """The classes of the training nodes. Propagation sees no other label."""

    def __init__(self, graph: Graph, labels: Array, is_training: Array, classes: int) -> None:
        """Both arrays cover the whole graph."""
        rows, device = np.flatnonzero(is_training[graph.host_ids]), graph.comm.device
        self.rows = upload(rows, device)
        """The owned rows that are training nodes."""
        self.classes = upload(labels[graph.host_ids[rows]].astype(np.int64), device)
        counts = np.bincount(labels[is_training], minlength=classes)
        self.count = int(counts.sum())
        """The number of training nodes on all workers."""
        self.shares = upload(counts / self.count, device).to(graph.dtype)

    def one_hot(self) -> Tensor:
        rows = self.shares.new_zeros(len(self.rows), len(self.shares))
        return rows.scatter_(1, self.classes[:, None], 1)


class LabelPropagation(Model):
    """`smoothed`, starting from zeros. It has no weights, so it is computed only once."""

    def __init__(self, config: LabelPropConfig, known: KnownLabels) -> None:
        super().__init__()
        self._config, self._known = config, known
        self._outputs: Tensor | None = None

    def forward(self, graph: Graph) -> Tensor:
        if self._outputs is None:
            shares = self._known.shares
            nothing = buffers.empty((len(graph.whole.ids), len(shares)), shares).zero_()
            self._outputs = smoothed(graph, nothing, self._known, self._config)
        return graph.select(self._outputs)


def smoothed(graph: Graph, guess: Tensor, known: KnownLabels, config: SmoothingConfig) -> Tensor:
    """Y ← clamp(α P Y + (1 − α) Y₀, 0, 1), as log-probabilities.  [n, C] → [n, C]

    Y₀ is `guess`, in which the training nodes' rows are overwritten with their labels.
    """
    guess.index_copy_(0, known.rows, known.one_hot())
    settings = config.smoothing_operator, config.smoothing, config.iterations
    scores = diffuse(graph, guess, *settings, lambda y: y.clamp_(0, 1))
    totals = scores.sum(1, keepdim=True)
    # A node that no label reaches is given the classes' shares of the training nodes.
    torch.where(totals > 0, scores.div_(totals), known.shares, out=scores)
    limits = torch.finfo(scores.dtype)
    # A graph's symmetries make exact ties. The last digits, which depend on the order of the sums
    # and so on the workers, must not decide them.
    grid = 2.0 ** (2 * math.log2(limits.eps) // 3)
    return scores.clamp_min_(limits.tiny).log_().div_(grid).round_().mul_(grid)
