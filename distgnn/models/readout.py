"""From the nodes' vectors to the outputs for nodes, edges or graphs."""

from collections.abc import Iterable
from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from distgnn.graph.batch import Batch, Level, Pool
from distgnn.graph.view import Graph
from distgnn.kernels.dense import linear

_NARROWEST = 8


class Readout(nn.Module):
    """An MLP that halves its width twice: on hᵢ, on [hⱼ, hᵢ] of an edge j → i, or on pooled h."""

    def __init__(self, width: int, outputs: int, level: Level, pool: Pool) -> None:
        super().__init__()
        self._level, self._pool = level, pool
        inputs = 2 * width if level == "edge" else width
        widths = [inputs, max(inputs // 2, _NARROWEST), max(inputs // 4, _NARROWEST), outputs]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, graph: Graph, h: Tensor) -> Tensor:
        layers = cast(Iterable[nn.Linear], self.layers)
        first, *rest = ((layer.weight, layer.bias) for layer in layers)
        if self._level == "edge":
            x = self._of_edges(graph, h, *first)
        elif self._level == "graph":
            assert isinstance(graph, Batch)
            x = linear(graph.pool(h, self._pool), *first)
        else:
            x = linear(graph.select(h), *first)
        for weight, bias in rest:
            x = linear(x.relu(), weight, bias)
        return x

    def _of_edges(self, graph: Graph, h: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Each half of the map is applied to the nodes, which are fewer than the edges."""
        edges, (for_source, for_target) = graph.incoming(), weight.chunk(2, dim=1)
        j, i = edges.lists.ends(h.device)
        of_sources = linear(edges.sources(h), for_source).index_select(0, j)
        return of_sources.add_(linear(h, for_target, bias).index_select(0, i))
