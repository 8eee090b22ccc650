"""Untrained link baselines: common neighbours, Adamic-Adar and resource allocation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from distgnn.graph.pairs import Pairs
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.models.base import DataInfo, ModelConfig
from distgnn.models.links.model import PairModel, Scorer
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job

HEURISTICS: dict[str, Callable[[Array], Array]] = {
    "cn": np.ones_like,
    "aa": lambda degree: 1 / np.log(np.maximum(degree, 2)),
    "ra": np.reciprocal,
}
"""What a common neighbour of this degree adds to a pair's score."""


@dataclass(frozen=True, kw_only=True)
class HeuristicConfig(ModelConfig):
    tasks = ("link",)

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        return job.with_values("train", epochs=1, runs=1)  # every run has the same split

    def link_model(self, graph: Graph) -> PairModel:
        return Heuristic(self)


class Heuristic(PairModel):
    """Over the common neighbours: Σ 1 (cn), Σ 1 / log degree (aa) or Σ 1 / degree (ra)."""

    needs_common_neighbour = True

    def __init__(self, config: HeuristicConfig) -> None:
        super().__init__()
        self._weight = HEURISTICS[config.name]

    def forward(self, graph: Graph) -> Scorer:
        def score(pairs: Pairs) -> Tensor:
            pair, degrees = pairs.common_degrees()
            sums = np.bincount(pair, self._weight(degrees.astype(np.float64)), len(pairs))
            return torch.from_numpy(sums).to(graph.comm.device, torch.float64)

        return score
