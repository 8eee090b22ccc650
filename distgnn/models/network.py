"""The form of Benchmarking GNNs (Dwivedi et al.): an input map, blocks of one width, a read-out."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from distgnn.graph.batch import Level
from distgnn.graph.edges import Edges
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.dense import linear
from distgnn.kernels.norm import drop
from distgnn.models.activation import InputDropout, Masks, activation
from distgnn.models.layers import LayerConfig
from distgnn.models.lrga import LRGAMixer
from distgnn.models.readout import Readout
from distgnn.models.recompute import recomputed


@dataclass(frozen=True)
class Features:
    width: int
    one_hot: bool = False


class InputMap(nn.Linear):
    """For one-hot features it is a table of learned vectors, which needs no bias."""

    def __init__(self, features: Features, width: int) -> None:
        super().__init__(features.width, width, bias=not features.one_hot)
        if features.one_hot:
            nn.init.normal_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class Update(Masks):
    """dropout(old + relu(norm(new))), for the rows of nodes or of edges."""

    def __init__(self, options: LayerConfig) -> None:
        super().__init__(options.dropout)
        self.norm = activation(options.norm, options.hidden)
        self._residual = options.residual is not False

    def forward(self, rows: Graph | Edges, old: Tensor, new: Tensor) -> Tensor:
        new, mask = self.norm(rows, new), self.mask(rows)
        if self._residual:
            new = new + old
        return drop(new, mask) if mask.rate else new


class Block(nn.Module):
    """h' = update(h, layer(h)) or, with LRGA, norm(relu(Linear([attention(h), that, h])))."""

    def __init__(self, options: LayerConfig) -> None:
        super().__init__()
        width, rank = options.hidden, options.lrga_rank
        self.layer = options.layer(width, width, bias=options.norm != "batch")
        self.nodes = Update(options)
        self.edges = Update(options) if options.name == "gatedgcn" else None
        self.lrga = None
        if rank:
            self.lrga = LRGAMixer((width, width, width), rank, options.dropout, options.lrga_skip)
            self.after = activation(options.norm, width, relu_first=True)

    def forward(
        self, graph: Graph, h: Tensor, e: Tensor | None, last: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        if self.edges:
            new, gates = self.layer(graph, h, e)
            e = None if last else self.edges(graph.incoming(), e, gates)
        else:
            new = self.layer(graph, h)
        new = self.nodes(graph, h, new)
        return (self.after(graph, self.lrga(graph, h, new)) if self.lrga else new), e


class Network(nn.Module):
    """It gives a row for each target node, each edge or each graph."""

    def __init__(
        self, options: LayerConfig, nodes: Features, edges: Features, outputs: int, level: Level
    ) -> None:
        super().__init__()
        self._options, width = options, options.hidden
        self.recompute = False
        """Whether backward runs each block again, instead of storing what is inside it."""
        self.input_dropout = InputDropout(options.input_dropout)
        self.node_map = InputMap(nodes, width)
        self.edge_map = InputMap(edges, width) if options.name == "gatedgcn" else None
        self.blocks = nn.ModuleList(Block(options) for _ in range(options.layers))
        self.readout = Readout(width, outputs, level, options.pool)

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        whole = graph.whole
        h = self.node_map(whole.select(self.input_dropout(whole, x)))
        e = self.edge_map(whole.incoming().features) if self.edge_map else None
        for block in self.blocks:
            stage = partial(block, whole, last=block is self.blocks[-1])
            again = self.recompute and torch.is_grad_enabled()
            h, e = recomputed(whole, stage, h, e) if again else stage(h, e)
        return self.readout(graph, h)

    def floats_held(self, graph: Graph) -> int:
        """About how many values a training step holds, unless it recomputes."""
        width, rank, layers = self._options.hidden, self._options.lrga_rank, len(self.blocks)
        edges = len(graph.incoming().ids) if self.edge_map else 0
        for_a_node = 6 * width + (2 * width + 6 * rank if rank else 0)
        return len(graph.ids) * for_a_node * (layers + 1) + edges * width * (2 * layers + 3)
