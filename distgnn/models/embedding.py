"""Learned node vectors. Each worker holds those of its own nodes."""

import math

import torch
from torch import Tensor, nn

from distgnn.graph.view import FEATURES, Graph
from distgnn.kernels.random import random_bits, random_key

_ROWS_AT_ONCE = 1 << 14


class Embedded(nn.Module):
    """model([X, E]), where E is learned and starts Glorot-uniform."""

    def __init__(self, model: nn.Module, graph: Graph, width: int) -> None:
        super().__init__()
        self.model, self.ids, self.nodes = model, torch.from_numpy(graph.host_ids), graph.nodes
        key, bound = random_key(int(torch.randint(2**62, ()))), math.sqrt(6 / (graph.nodes + width))
        parts = [random_bits(key, ids, width) / 2**31 - 1 for ids in self.ids.split(_ROWS_AT_ONCE)]
        self.embedding = nn.Parameter(torch.cat(parts) * bound)

    def forward(self, graph: Graph) -> Tensor:
        if not graph.hops.width:
            return self.model(graph, self.embedding)
        return self.model(graph, torch.cat([graph.whole.select(FEATURES), self.embedding], dim=1))


def sharded_parameters(model: nn.Module) -> dict[str, Embedded]:
    """The parameters that have a row for each owned node, by name, with their modules."""
    return {
        f"{prefix}.embedding".lstrip("."): module
        for prefix, module in model.named_modules()
        if isinstance(module, Embedded)
    }
