from torch import Tensor, nn

from distgnn.graph.view import Graph, Signal
from distgnn.models.layers.base import Layer


class GCNLayer(Layer):
    """D̃^-½ (A + I) D̃^-½ X Wᵀ + b  (Kipf and Welling).  [n, d] → [n, e]"""

    operator = "symmetric"

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias)
        nn.init.xavier_uniform_(self.linear.weight)
        if bias:
            nn.init.zeros_(self.linear.bias)

    def forward(self, graph: Graph, x: Signal) -> Tensor:
        return graph.convolve(x, "symmetric", self.linear.weight, self.linear.bias)

    def with_skip(self, graph: Graph, x: Signal, skip: Tensor) -> Tensor:
        return graph.convolve(x, "symmetric", self.linear.weight, self.linear.bias, skip)
