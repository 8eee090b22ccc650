from torch import Tensor, nn

from distgnn.graph.view import Graph, Signal
from distgnn.models.layers.base import Layer


class SAGELayer(Layer):
    """X W₁ᵀ + b + D⁻¹ A X W₂ᵀ  (Hamilton, Ying and Leskovec; mean aggregator).  [n, d] → [n, e]"""

    title = "GraphSAGE"
    operator = "mean"
    has_skip = True

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs, bias)
        self.neighbours = nn.Linear(inputs, outputs, bias=False)

    def forward(self, graph: Graph, x: Signal) -> Tensor:
        return graph.convolve(x, "mean", self.neighbours.weight, self.own.bias, self.own.weight)
