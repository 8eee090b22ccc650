"""Read-outs: from node vectors to an output for each node, edge or graph."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from distgnn.graph.batch import Batch, Pool
from distgnn.graph.view import Graph
from distgnn.kernels.dense import Linear, linear
from distgnn.models.base import DataInfo, Model

_MIN_WIDTH = 8


class NodeReadout(nn.Module):
    """An MLP on hᵢ that halves its width twice (Dwivedi et al.), or one linear map."""

    def __init__(self, width: int, outputs: int, pool: Pool, mlp: bool = True) -> None:
        super().__init__()
        self._pool = pool
        widths = [width, *[max(width // 2, _MIN_WIDTH), max(width // 4, _MIN_WIDTH)] * mlp, outputs]
        self.layers = nn.ModuleList(Linear(*pair) for pair in pairwise(widths))

    def forward(self, graph: Graph, h: Tensor) -> Tensor:
        first, *rest = cast(Iterable[Linear], self.layers)
        x = self._first_layer(graph, h, first)
        for layer in rest:
            x = layer(x.relu())
        return x

    def vectors(self, graph: Graph, h: Tensor) -> Tensor:
        """Return what the MLP reads."""
        return graph.select(h)

    def _first_layer(self, graph: Graph, h: Tensor, layer: Linear) -> Tensor:
        return layer(self.vectors(graph, h))


class GraphReadout(NodeReadout):
    """The same MLP on each graph's pooled h."""

    def vectors(self, graph: Graph, h: Tensor) -> Tensor:
        return cast(Batch, graph).pool(h, self._pool)


class EdgeReadout(NodeReadout):
    """The same MLP on [hⱼ, hᵢ] for each edge j → i."""

    def __init__(self, width: int, outputs: int, pool: Pool, mlp: bool = True) -> None:
        super().__init__(2 * width, outputs, pool, mlp)

    def vectors(self, graph: Graph, h: Tensor) -> Tensor:
        edges = graph.incoming()
        j, i = edges.lists.ends(h.device)
        return torch.hstack([edges.sources(h).index_select(0, j), h.index_select(0, i)])

    def _first_layer(self, graph: Graph, h: Tensor, layer: Linear) -> Tensor:
        # Each half of the weight is applied to the nodes, which are fewer than the edges.
        edges, (for_source, for_target) = graph.incoming(), layer.weight.chunk(2, dim=1)
        j, i = edges.lists.ends(h.device)
        of_sources = linear(edges.sources(h), for_source).index_select(0, j)
        return of_sources.add_(linear(h, for_target, layer.bias).index_select(0, i))


READOUTS = {"node": NodeReadout, "graph": GraphReadout, "edge": EdgeReadout}


class _WithReadout(Model):
    def __init__(self, encoder: Model, readout: Callable[[Batch, Tensor], Tensor]) -> None:
        super().__init__()
        self.encoder, self.readout = encoder, readout

    def forward(self, batch: Batch) -> Tensor:
        return self.readout(batch, self.encoder(batch))


def with_readout(
    build: Callable[[int, int], Model], data: DataInfo, hidden: int, pool: Pool
) -> Model:
    """Make a model of nodes serve a collection.

    A graph's output pools those of its nodes. An edge's is an MLP of `hidden` values from each end.
    """
    if data.level == "edge":
        return _WithReadout(build(data.features, hidden), EdgeReadout(hidden, data.classes, pool))
    model = build(data.features, data.classes)
    return _WithReadout(model, lambda batch, y: batch.pool(y, pool)) if data.pooled else model
