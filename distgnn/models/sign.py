"""SIGN (Frasca et al.): an MLP for each hop of the features, and one more over their results."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from distgnn.errors import require
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.adjacency import Norm
from distgnn.kernels.dense import add_linear, linear
from distgnn.kernels.norm import drop, relu_dropout
from distgnn.kernels.random import Dropout
from distgnn.models.activation import Masks
from distgnn.models.options import TrainedConfig
from distgnn.models.recompute import recomputed

# Of one hidden layer. Nodes do not interact, so they go through in runs of this size.
_VALUES_AT_ONCE = 1 << 23


@dataclass(frozen=True, kw_only=True)
class SignConfig(TrainedConfig):
    name: Literal["sign"]
    order: int = 3
    layers: int = 1
    input_dropout: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.order <= 64, "model.order", self.order, "from 0 to 64")
        require(self.layers >= 1, "model.layers", self.layers, "at least 1")
        rate = self.input_dropout
        require(0 <= rate < 1, "model.input_dropout", rate, "at least 0 and below 1")

    @property
    def uses_edges(self) -> bool:
        return self.embedding > 0

    @property
    def hops(self) -> dict[Norm, int]:
        return {} if self.embedding else {"symmetric": self.order}

    def build(self, inputs: int, outputs: int) -> nn.Module:
        return Sign(self, inputs, outputs)


class Sign(nn.Module):
    """head([branch₀(X), branch₁(S X), …, branchᵣ(Sᴿ X)]).  [n, D] → [n, C]

    Each has `layers` linear maps. ReLU and dropout follow all but the head's last.
    """

    def __init__(self, options: SignConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self._options, hops, hidden = options, options.order + 1, [options.hidden] * options.layers
        self._inputs = inputs
        self.most_stored = math.inf
        """How many activations a step may hold. Backward computes the others again."""
        self.rows_at_once = max(1, _VALUES_AT_ONCE // options.hidden)
        self.branches = nn.ModuleList(_Branch(options, inputs) for _ in range(hops))
        first, *later = pairwise([hops * options.hidden, *hidden[1:], outputs])
        self.join = nn.Linear(*first)
        self.head = nn.ModuleList(nn.Linear(*pair) for pair in later)
        self.masks = nn.ModuleList(_RunMasks(options.dropout) for _ in later)

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        stored_for_a_row, done, parts = self.floats_per_node(), 0, []
        for stack in self._hops(graph, x):
            for run in zip(*(hop.split(self.rows_at_once) for hop in stack), strict=True):
                stage = partial(self._of_run, graph, slice(done, done + len(run[0])))
                done += len(run[0])
                again = torch.is_grad_enabled() and done * stored_for_a_row > self.most_stored
                parts.append(recomputed(graph, stage, *run) if again else stage(*run))
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def floats_per_node(self) -> int:
        """How many values a training step holds for each target, unless it recomputes."""
        options, hops = self._options, len(self.branches)
        dropped = hops * self._inputs if options.input_dropout else 0
        return dropped + (hops * options.layers + len(self.head)) * options.hidden

    def _of_run(self, graph: Graph, span: slice, *hops: Tensor) -> Tensor:
        """The concatenation is never formed: each branch meets its own columns of `join`."""
        first, *blocks = self.join.weight.split(self._options.hidden, dim=1)
        results = (branch(graph, span, h) for branch, h in zip(self.branches, hops, strict=True))
        out = linear(next(results), first, self.join.bias)
        for block in blocks:
            out = add_linear(out, next(results), block)
        for mask, layer in zip(self.masks, self.head, strict=True):
            out = _mapped(relu_dropout(out, mask(graph, span)), layer)
        return out

    def _hops(self, graph: Graph, x: Signal) -> Iterator[Sequence[Tensor]]:
        """X, S X, …, for one run of the targets after another."""
        order = self._options.order
        if x is FEATURES and graph.hops.has("symmetric", order):
            for stack in graph.hop_stacks(order):
                # A streamed run is overwritten by the next, but backward needs it.
                passing = torch.is_grad_enabled() and stack.shape[1] < len(graph.ids)
                yield (stack.clone() if passing else stack).unbind()
            return
        hops = [graph.whole.select(x)]
        for _ in range(order):
            hops.append(graph.whole.aggregate(hops[-1], "symmetric"))
        yield [graph.select(hop) for hop in hops]


class _Branch(nn.Module):
    def __init__(self, options: SignConfig, inputs: int) -> None:
        super().__init__()
        widths = [inputs, *[options.hidden] * options.layers]
        self.input_mask = _RunMasks(options.input_dropout)
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.masks = nn.ModuleList(_RunMasks(options.dropout) for _ in self.layers)

    def forward(self, graph: Graph, span: slice, h: Tensor) -> Tensor:
        if (on_input := self.input_mask(graph, span)).rate:
            h = drop(h, on_input)
        for layer, mask in zip(self.layers, self.masks, strict=True):
            h = relu_dropout(_mapped(h, layer), mask(graph, span))
        return h


class _RunMasks(Masks):
    def forward(self, graph: Graph, span: slice) -> Dropout:
        """The mask for a run of the targets."""
        return replace(self.mask(graph), ids=graph.ids[span])


def _mapped(x: Tensor, layer: nn.Module) -> Tensor:
    assert isinstance(layer, nn.Linear)
    return linear(x, layer.weight, layer.bias)
