from torch import Tensor, nn

from distgnn.graph.view import Graph, Signal
from distgnn.models.layers.base import Layer


class SkipLayer(Layer):
    """layer(X) + X Wᵀ: a learned skip  (Luo, Shi and Wu).  [n, d] → [n, e]"""

    def __init__(self, layer: Layer, inputs: int, outputs: int) -> None:
        super().__init__()
        self.layer, self.skip = layer, nn.Linear(inputs, outputs, bias=False)

    def forward(self, graph: Graph, x: Signal) -> Tensor:
        return self.layer.with_skip(graph, x, self.skip.weight)
