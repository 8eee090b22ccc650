"""Models that are a stack of one kind of layer, with or without LRGA, on one graph."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.recompute import storing_recipes
from distgnn.models.activation import InputDropout, activation
from distgnn.models.layers import LayerConfig
from distgnn.models.lrga import LRGALayer
from distgnn.models.network import Features, Network
from distgnn.models.recompute import recomputed


@dataclass(frozen=True, kw_only=True)
class StackConfig(LayerConfig):
    def build(self, inputs: int, outputs: int) -> nn.Module:
        if self.name == "gatedgcn":  # its nodes and edges need one width throughout
            return Network(self, Features(inputs), Features(1), outputs, "node")
        return Stack(self, inputs, outputs)


class Stack(nn.Module):
    """Layers with norm, ReLU and dropout between them. Only the last is limited to the targets."""

    def __init__(self, options: StackConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self._options = options
        self.recompute = False
        """Whether backward runs each hidden layer again, instead of storing what is inside it."""
        widths = [inputs, *[options.hidden] * (options.layers - 1), outputs]
        # Batch norm cancels a bias before it. Its gradient would be rounding error alone, which
        # Adam scales up to real steps that differ from one worker count to the next.
        biases = [options.norm != "batch"] * (options.layers - 1) + [True]
        self.layers = nn.ModuleList(
            _layer(options, *pair, bias)
            for pair, bias in zip(pairwise(widths), biases, strict=True)
        )
        self.between = nn.ModuleList(_activation(options) for _ in widths[1:-1])
        self.input_dropout = InputDropout(options.input_dropout) if options.input_dropout else None

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        with storing_recipes():
            for index in range(len(self.layers)):
                last = index == len(self.layers) - 1
                if self.recompute and not last and torch.is_grad_enabled():
                    x = recomputed(graph.whole, partial(self._stage, graph.whole, index), x)
                else:
                    x = self._stage(graph if last else graph.whole, index, x)
        return cast(Tensor, x)

    def _stage(self, graph: Graph, index: int, x: Signal) -> Tensor:
        if not index:
            x = self.input_dropout(graph.whole, x) if self.input_dropout else x
            return self.layers[0](graph, x)
        if self._options.residual and index < len(self.between):
            return self.layers[index](graph, self.between[index - 1](graph, x)) + x
        x = self.between[index - 1](graph.whole, x)
        return self.layers[index](graph, x)

    def floats_per_node(self) -> int:
        """About how many values a training step holds for each node, unless it recomputes."""
        hidden, rank = self._options.hidden, self._options.lrga_rank
        stored = hidden + (hidden + 6 * rank if rank else 0)
        stored += hidden * (self._options.norm == "layer")
        stored += hidden * {"gat": 1, "gin": 2}.get(self._options.name, 0)
        return stored * len(self.between) + (3 * hidden + 6 * rank if rank else 2 * hidden)


def _layer(options: StackConfig, inputs: int, outputs: int, bias: bool) -> nn.Module:
    if not options.lrga_rank:
        return options.layer(inputs, outputs, bias)
    local, widths = options.layer(inputs, options.hidden, True), (inputs, options.hidden, outputs)
    return LRGALayer(local, widths, options.lrga_rank, options.dropout, options.lrga_skip)


def _activation(options: StackConfig) -> nn.Module:
    lrga = options.lrga_rank > 0
    rate = 0.0 if lrga else options.dropout  # an LRGA layer has its dropout inside
    return activation(options.norm, options.hidden, rate, relu_first=lrga)
