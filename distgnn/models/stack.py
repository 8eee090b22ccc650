"""Models that are a stack of one kind of layer: gcn, sage and mlp, with or without LRGA."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from distgnn.errors import require
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.adjacency import Norm
from distgnn.kernels.recompute import storing_recipes
from distgnn.models.activation import InputDropout, NormKind, activation
from distgnn.models.gcn import GCNLayer
from distgnn.models.lrga import LRGALayer
from distgnn.models.mlp import LinearLayer
from distgnn.models.options import TrainedOptions
from distgnn.models.sage import SAGELayer

_LAYERS: dict[str, tuple[type[nn.Module], Norm | None]] = {
    "gcn": (GCNLayer, "symmetric"),
    "sage": (SAGELayer, "mean"),
    "mlp": (LinearLayer, None),
}


@dataclass(frozen=True, kw_only=True)
class StackOptions(TrainedOptions):
    name: Literal["gcn", "sage", "mlp"]
    layers: int = 3
    norm: NormKind = "batch"
    residual: bool = False
    input_dropout: float = 0.0
    lrga_rank: int = 0
    lrga_skip: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.layers >= 1, "model.layers", self.layers, "at least 1")
        rate = self.input_dropout
        require(0 <= rate < 1, "model.input_dropout", rate, "at least 0 and below 1")
        require(self.lrga_rank >= 0, "model.lrga_rank", self.lrga_rank, "0 (none) or more")

    @property
    def uses_edges(self) -> bool:
        return _LAYERS[self.name][1] is not None

    @property
    def hops(self) -> dict[Norm, int]:
        """The first layer's aggregation of the features comes from the cache."""
        norm = _LAYERS[self.name][1]
        return {norm: 1} if norm and not self.embedding else {}

    def build(self, inputs: int, outputs: int) -> nn.Module:
        return Stack(self, inputs, outputs)


class Stack(nn.Module):
    """Layers with norm, ReLU and dropout between them. Only the last is limited to the targets."""

    def __init__(self, options: StackOptions, inputs: int, outputs: int) -> None:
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
                    x = _recomputed(graph.whole, partial(self._stage, graph.whole, index), x)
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
        return stored * len(self.between) + (3 * hidden + 6 * rank if rank else 2 * hidden)


def _recomputed(graph: Graph, stage: Callable[[Signal], Tensor], x: Signal) -> Tensor:
    """stage(x), storing only x. Dropout's masks are counter-based, so they come out the same."""

    @contextmanager
    def again() -> Iterator[None]:
        graph.recomputing = True
        try:
            yield
        finally:
            graph.recomputing = False

    return checkpoint(
        stage,
        x,
        use_reentrant=False,
        preserve_rng_state=False,
        context_fn=lambda: (nullcontext(), again()),
    )


def _layer(options: StackOptions, inputs: int, outputs: int, bias: bool) -> nn.Module:
    kind = _LAYERS[options.name][0]
    if not options.lrga_rank:
        return kind(inputs, outputs, bias)
    local, widths = kind(inputs, options.hidden), (inputs, options.hidden, outputs)
    return LRGALayer(local, widths, options.lrga_rank, options.dropout, options.lrga_skip)


def _activation(options: StackOptions) -> nn.Module:
    lrga = options.lrga_rank > 0
    rate = 0.0 if lrga else options.dropout  # an LRGA layer has its dropout inside
    return activation(options.norm, options.hidden, rate, relu_first=lrga)
