from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from distgnn.graph.view import Graph
from distgnn.kernels.dense import linear
from distgnn.kernels.gated import gated_mean
from distgnn.models.layers.base import Layer

if TYPE_CHECKING:
    from distgnn.models.stack import StackConfig


class GatedGCNLayer(Layer):
    """A hᵢ + Σⱼ σ(êᵢⱼ) B hⱼ / (Σⱼ σ(êᵢⱼ) + 1e-6), and êᵢⱼ = C eᵢⱼ + D hⱼ + E hᵢ.

    After Bresson and Laurent.  [n, d], [edges, d] → [n, d], [edges, d]
    """

    title = "GatedGCN"
    supports_edge_features = True
    has_skip = True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.A, self.B, self.C, self.D, self.E = (nn.Linear(width, width) for _ in range(5))

    @classmethod
    def from_config(cls, config: "StackConfig", inputs: int, outputs: int, bias: bool) -> Layer:
        return cls(config.hidden)

    @property
    def maps(self) -> list[Tensor]:
        """The parameters, in the order of `kernels.blocks.gated_update`."""
        parts = self.B, self.D, self.A, self.E, self.C
        return [parameter for part in parts for parameter in (part.weight, part.bias)]

    def forward(self, graph: Graph, h: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        edges, (a, b, c, d, own) = graph.incoming(), (self.A, self.B, self.C, self.D, self.E)
        # C's bias goes in with E's, so that its gradient is a sum over nodes and not over edges.
        bias = torch.cat([b.bias, d.bias, a.bias, own.bias + c.bias])
        maps = linear(edges.sources(h), torch.cat([b.weight, d.weight, a.weight, own.weight]), bias)
        return gated_mean(edges.lists, maps, linear(e, c.weight))
