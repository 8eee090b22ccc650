"""Models for link prediction. Calling one on a graph gives a function that scores its pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.graph.pairs import Pairs
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array, Norm
from distgnn.models.decoders import DECODERS
from distgnn.models.options import TrainedConfig

Scorer = Callable[[Pairs], Tensor]

_WEIGHT_OF_DEGREE: dict[str, Callable[[Array], Array]] = {
    "cn": np.ones_like,
    "aa": lambda degree: 1 / np.log(np.maximum(degree, 2)),
    "ra": np.reciprocal,
}


class LinkModel(nn.Module):
    """decoder(encoder(graph))"""

    def __init__(self, encoder: nn.Module, options: TrainedConfig) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = DECODERS[options.decoder](options)

    def forward(self, graph: Graph) -> Scorer:
        return partial(self.decoder, z=self.encoder(graph))


@dataclass(frozen=True)
class HeuristicConfig:
    name: Literal["cn", "aa", "ra"]

    @property
    def uses_edges(self) -> bool:
        return True

    @property
    def hops(self) -> dict[Norm, int]:
        return {}


class Heuristic(nn.Module):
    """Over the common neighbours: Σ 1 (cn), Σ 1 / log degree (Adamic-Adar) or Σ 1 / degree (ra)."""

    def __init__(self, options: HeuristicConfig) -> None:
        super().__init__()
        self._weight = _WEIGHT_OF_DEGREE[options.name]

    def forward(self, graph: Graph) -> Scorer:
        def score(pairs: Pairs) -> Tensor:
            pair, degrees = pairs.common_degrees()
            sums = np.bincount(pair, self._weight(degrees.astype(np.float64)), len(pairs))
            return torch.from_numpy(sums).to(graph.comm.device, torch.float64)

        return score
