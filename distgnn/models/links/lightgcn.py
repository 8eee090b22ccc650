"""LightGCN, after He et al., *Simplifying and Powering Graph Convolution Network*."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from distgnn.errors import require
from distgnn.graph.view import Graph
from distgnn.kernels.mapped import upload
from distgnn.models.base import Model, ModelConfig
from distgnn.models.embedding import Embedded
from distgnn.models.links.decoders import dot
from distgnn.models.links.model import PairModel, Scorer


@dataclass(frozen=True, kw_only=True)
class LightGcnConfig(ModelConfig):
    embedding: int = 64
    """The width of the learned node vectors."""
    layers: int = 3
    """L, the last hop in the mean of a node's vectors."""

    tasks = ("link",)
    trainable = True
    title = "LightGCN"
    learns_node_vectors = True
    train_defaults = {"lr": 0.02, "eval_every": 10, "patience": 30}  # noqa: RUF012
    search_space = {  # noqa: RUF012
        "train.lr": {"log": [3e-3, 5e-2]},
        "train.weight_decay": {"log": [1e-10, 1e-5]},
    }

    def __post_init__(self) -> None:
        require(self.embedding >= 1, "model.embedding", self.embedding, "at least 1")
        require(self.layers >= 0, "model.layers", self.layers, "0 or more")

    def link_model(self, graph: Graph) -> PairModel:
        return LightGcn(self, graph)


class LightGcn(PairModel):
    """zᵤ · zᵥ, where Z is the mean of E, SE, …, SᴸE, and S = D^-½ A D^-½. It reads no features."""

    is_dot_product = True

    def __init__(self, config: LightGcnConfig, graph: Graph) -> None:
        super().__init__()
        self.nodes, self._layers = Embedded(Model(), graph, config.embedding), config.layers

    def forward(self, graph: Graph) -> Scorer:
        return partial(dot, z=self.node_vectors(graph))

    def node_vectors(self, graph: Graph) -> Tensor:
        assert graph.partition is not None
        degrees = graph.partition.adjacency.degrees[graph.partition.position[graph.host_ids]]
        z = e = self.nodes.embedding / (self._layers + 1)
        roots = upload(np.where(degrees > 0, degrees, 1) ** -0.5, e.device).to(e.dtype)[:, None]
        for _ in range(self._layers):
            z = e.addcmul(roots, graph.aggregate(roots * z, "sum"))
        return z
