from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from distgnn.graph.view import Graph, Signal
from distgnn.kernels.attention import attended_mean
from distgnn.kernels.dense import linear
from distgnn.models.layers.base import Layer

if TYPE_CHECKING:
    from distgnn.models.stack import StackConfig


class GATLayer(Layer):
    """Σⱼ softmaxⱼ(leaky_relu(s·zⱼ + t·zᵢ)) zⱼ + b  (Veličković et al.).  [n, d] → [n, e]

    Z = X Wᵀ, and j runs over i and its neighbours. Each head has an equal part of the e columns.
    """

    uses_heads = True

    def __init__(self, inputs: int, outputs: int, bias: bool = True, heads: int = 1) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias)
        self.scores = nn.Parameter(torch.empty(2, heads, outputs // heads))
        """The attention vectors s and t of each head."""
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.normal_(self.scores, std=(outputs // heads) ** -0.5)
        if bias:
            nn.init.zeros_(self.linear.bias)

    @classmethod
    def from_config(cls, config: "StackConfig", inputs: int, outputs: int, bias: bool) -> Layer:
        return cls(inputs, outputs, bias, config.heads if outputs == config.hidden else 1)

    def forward(self, graph: Graph, x: Signal) -> Tensor:
        edges, rows, (_, heads, each) = graph.incoming(), graph.whole.operand(x), self.scores.shape
        by_head = self.linear.weight.unflatten(0, (heads, each))
        # The scores are linear in x too, so one product gives Z and both of them.
        scoring = (self.scores[..., None] * by_head).sum(2).flatten(0, 1)
        weight = torch.cat([self.linear.weight, scoring])
        if isinstance(rows, Tensor) and rows.shape[1] <= len(weight):
            maps = linear(edges.sources(rows), weight)
        else:
            maps = edges.sources(linear(rows, weight))
        out = graph.select(attended_mean(edges.lists, maps, heads))
        return out if self.linear.bias is None else out + self.linear.bias
