"""A user's own model, as docs/own-models.md describes one. It needs no DGL."""

from torch import Tensor, nn

from distgnn.nn import GCNLayer, Graph, SAGELayer


class Model(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int = 32) -> None:
        super().__init__()
        self.first, self.last = SAGELayer(inputs, width, bias=False), GCNLayer(width, outputs)
        self.between = nn.Sequential(nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.3))

    def forward(self, graph: Graph, x: Tensor) -> Tensor:
        x = self.between(self.first(graph, x))
        x = graph.aggregate(x, "mean") + x - graph.total(x.sum(0)) / graph.nodes
        return self.last(graph, x)
