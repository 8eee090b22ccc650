"""Label propagation (Zhou et al.): the training labels, spread over the edges."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.graph.diffusion import diffuse
from distgnn.graph.view import Graph
from distgnn.kernels import buffers
from distgnn.kernels.adjacency import Array, Norm
from distgnn.kernels.mapped import upload
from distgnn.models.options import SmoothingConfig


@dataclass(frozen=True, kw_only=True)
class LabelPropConfig(SmoothingConfig):
    name: Literal["labelprop"]
    smoothing: float = 0.9

    @property
    def uses_edges(self) -> bool:
        return True

    @property
    def hops(self) -> dict[Norm, int]:
        return {}


class KnownLabels:
    """All that propagation is told of the labels: the classes of the training nodes."""

    def __init__(self, graph: Graph, labels: Array, is_training: Array, classes: int) -> None:
        """Both arrays cover the whole graph."""
        rows, device = np.flatnonzero(is_training[graph.host_ids]), graph.comm.device
        self.rows = upload(rows, device)
        """Among the owned nodes."""
        self.classes = upload(labels[graph.host_ids[rows]].astype(np.int64), device)
        counts = np.bincount(labels[is_training], minlength=classes)
        self.count = int(counts.sum())
        """On all workers."""
        self.shares = upload(counts / self.count, device).to(graph.dtype)

    def one_hot(self) -> Tensor:
        rows = self.shares.new_zeros(len(self.rows), len(self.shares))
        return rows.scatter_(1, self.classes[:, None], 1)


class LabelPropagation(nn.Module):
    """`smoothed`, from no guess at all. It learns nothing, and so is worked out only once."""

    def __init__(self, options: LabelPropConfig, known: KnownLabels) -> None:
        super().__init__()
        self._options, self._known = options, known
        self._outputs: Tensor | None = None

    def forward(self, graph: Graph) -> Tensor:
        if self._outputs is None:
            shares = self._known.shares
            nothing = buffers.empty((len(graph.whole.ids), len(shares)), shares).zero_()
            self._outputs = smoothed(graph, nothing, self._known, self._options)
        return graph.select(self._outputs)


def smoothed(graph: Graph, guess: Tensor, known: KnownLabels, options: SmoothingConfig) -> Tensor:
    """Y ← clamp(α P Y + (1 − α) Y₀, 0, 1), as log-probabilities.  [n, C] → [n, C]

    Y₀ is `guess`, in which the training nodes' rows are overwritten with their labels.
    """
    guess.index_copy_(0, known.rows, known.one_hot())
    settings = options.smoothing_operator, options.smoothing, options.iterations
    scores = diffuse(graph, guess, *settings, lambda y: y.clamp_(0, 1))
    totals = scores.sum(1, keepdim=True)
    # A node that no label reaches is given the classes' shares of the training nodes.
    torch.where(totals > 0, scores.div_(totals), known.shares, out=scores)
    limits = torch.finfo(scores.dtype)
    # A graph's symmetries make exact ties. The last digits, which depend on the order of the sums
    # and so on the workers, must not decide them.
    grid = 2.0 ** (2 * math.log2(limits.eps) // 3)
    return scores.clamp_min_(limits.tiny).log_().div_(grid).round_().mul_(grid)
