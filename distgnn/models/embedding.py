"""Learned node vectors. Each worker holds those of its own nodes."""

import math

import torch
from torch import Tensor, nn

from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.random import random_bits, random_key
from distgnn.models.base import Model

_ROWS_AT_ONCE = 1 << 14


class Embedded(Model):
    """model([X, E]), where E is learned and starts Glorot-uniform."""

    def __init__(self, model: Model, graph: Graph, width: int) -> None:
        super().__init__()
        self.model, self.ids, self.nodes = model, torch.from_numpy(graph.host_ids), graph.nodes
        key, bound = random_key(int(torch.randint(2**62, ()))), math.sqrt(6 / (graph.nodes + width))
        parts = [random_bits(key, ids, width) / 2**31 - 1 for ids in self.ids.split(_ROWS_AT_ONCE)]
        self.embedding = nn.Parameter(torch.cat(parts) * bound)

    def forward(self, graph: Graph, *x: Signal) -> Tensor:
        return self.model(graph, self._inputs(graph, *x))

    def outputs_and_vectors(self, graph: Graph, *x: Signal) -> tuple[Tensor, Tensor]:
        return self.model.outputs_and_vectors(graph, self._inputs(graph, *x))

    def _inputs(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        if x is FEATURES and not graph.hops.width:
            return self.embedding
        return torch.cat([graph.whole.select(x), self.embedding], dim=1)


def sharded_parameters(model: nn.Module) -> dict[str, Embedded]:
    """Return the modules of the parameters that have a row for each owned node, by their names."""
    return {
        f"{prefix}.embedding".lstrip("."): module
        for prefix, module in model.named_modules()
        if isinstance(module, Embedded)
    }
