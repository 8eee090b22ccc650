from torch import Tensor

from distgnn.graph.view import Graph, Signal
from distgnn.kernels.dense import Linear
from distgnn.models.layers.base import Layer


class LinearLayer(Layer):
    """X Wᵀ + b, which ignores the edges.  [n, d] → [n, e]"""

    uses_edges = False
    has_skip = True

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = Linear(inputs, outputs, bias)

    def forward(self, graph: Graph, x: Signal) -> Tensor:
        return self.linear(graph.operand(x))
