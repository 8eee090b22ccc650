from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from distgnn.graph.view import Graph, Signal
from distgnn.kernels.dense import Linear
from distgnn.models.layers.activation import NormKind, activation
from distgnn.models.layers.base import Layer

if TYPE_CHECKING:
    from distgnn.models.stack import StackConfig


class GINLayer(Layer):
    """MLP((1 + ε) X + A X), with ε learned  (Xu, Hu, Leskovec and Jegelka).  [n, d] → [n, e]

    The MLP is a linear map to `hidden` columns, norm, ReLU and another linear map.
    """

    operator = "sum"

    def __init__(
        self, inputs: int, outputs: int, bias: bool, hidden: int, norm: NormKind = "batch"
    ) -> None:
        super().__init__()
        self.epsilon = nn.Parameter(torch.zeros(1))
        self.first = Linear(inputs, hidden, bias=norm != "batch")
        self.between = activation(norm, hidden)
        self.second = Linear(hidden, outputs, bias)

    @classmethod
    def from_config(cls, config: "StackConfig", inputs: int, outputs: int, bias: bool) -> Layer:
        return cls(inputs, outputs, bias, config.hidden, config.norm)

    def forward(self, graph: Graph, x: Signal) -> Tensor:
        whole = graph.whole  # batch norm needs every node
        if whole.maps_first(x, "sum"):
            weight = self.first.weight
            first = whole.convolve(x, "sum", weight, self.first.bias, (1 + self.epsilon) * weight)
        else:
            first = self.first(whole.aggregate(x, "sum").addcmul(1 + self.epsilon, whole.select(x)))
        inner = self.between(whole, first)
        return self.second(graph.select(inner))
