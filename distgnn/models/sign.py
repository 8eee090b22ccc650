"""SIGN (Frasca et al.): an MLP for each hop of the features, and one more over their results.

It can also attend over a node's hops, and with LRGA over the training nodes.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from distgnn.errors import JobError, require
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.dense import Linear, Operand, add, add_linear, linear
from distgnn.kernels.norm import drop, relu_dropout
from distgnn.kernels.random import Dropout
from distgnn.models.base import DataInfo
from distgnn.models.checkpointing import Checkpointable, checkpointed
from distgnn.models.label_inputs import LabelInputsConfig
from distgnn.models.layers.activation import Masks
from distgnn.models.layers.hop_attention import HopAttention
from distgnn.models.layers.lrga import TrainingNodesLRGA
from distgnn.models.trained import HopsConfig

# Until LRGA, nodes do not interact, so they go in chunks whose hidden layers have this many values.
# With a power of two, the hops' rows would compete for the same sets of a processor's cache.
_VALUES_AT_ONCE = 8_000_000


@dataclass(frozen=True, kw_only=True)
class SignConfig(LabelInputsConfig, HopsConfig):
    order: int = 3
    layers: int = 1
    """The linear maps in each of SIGN's MLPs."""
    input_dropout: float = 0.0
    hop_attention: bool = False
    """Whether each node weighs its hops by attention."""
    lrga_rank: int = 0

    collection_tasks = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.order <= 64, "model.order", self.order, "from 0 to 64")
        require(self.layers >= 1, "model.layers", self.layers, "at least 1")
        rate = self.input_dropout
        require(0 <= rate < 1, "model.input_dropout", rate, "at least 0 and below 1")
        require(self.lrga_rank >= 0, "model.lrga_rank", self.lrga_rank, "0 (none) or more")
        if self.lrga_rank and self.label_inputs:
            raise JobError(
                "With model.lrga_rank and model.label_inputs, a node of sign would attend to rows "
                "that hold its own label. Leave one of them out."
            )

    @property
    def network_title(self) -> str:
        return "SIGN" + " + LRGA" * bool(self.lrga_rank)

    @property
    def slug(self) -> str:
        return self.name + "-lrga" * bool(self.lrga_rank)

    @property
    def label_hops(self) -> int:
        return self.order if self.label_inputs and not self.embedding else 0

    def check_task(self, task: str, data: DataInfo) -> None:
        super().check_task(task, data)
        if self.lrga_rank and task != "node":
            raise JobError(
                "With model.lrga_rank, sign attends to the training nodes, and a link task has "
                "none. Leave the key out, or set model.name=gcn."
            )

    def build(self, inputs: int, outputs: int) -> "Sign":
        return Sign(self, inputs, outputs)


class Sign(Checkpointable):
    """head([branch₀(X), branch₁(S X), …, branchᵣ(Sᴿ X)]).  [n, D] → [n, C]

    Each has `layers` linear maps. ReLU and dropout follow all but the head's last. Hop attention
    takes the place of the concatenation. With LRGA, the head is one map and `layers` LRGA layers.
    """

    by_rows = True

    def __init__(self, config: SignConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self._config, hops, rank = config, config.order + 1, config.lrga_rank
        self.rows_at_once = row_limit(_VALUES_AT_ONCE // config.hidden)
        self.branches = nn.ModuleList(_Branch(config, inputs) for _ in range(hops))
        self.hop_attention = HopAttention(config.hidden) if config.hop_attention else None
        joined = config.hidden * (1 if self.hop_attention else hops)
        hidden = [config.hidden] * (config.layers if rank else config.layers - 1)
        first, *later = pairwise([joined, *hidden, outputs])
        self.join = Linear(*first)
        self.head = nn.ModuleList(
            TrainingNodesLRGA(*pair, rank) if rank else Linear(*pair) for pair in later
        )
        self.masks = nn.ModuleList(_ChunkMasks(config.dropout) for _ in later)

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        # While LRGA sums over the targets, the head must wait for all chunks.
        head_waits = self._config.lrga_rank and self.head[0].needs_all_rows
        rows_without_checkpoint = (1 - self.checkpoint_share) * len(graph.ids)
        done, parts = 0, []
        for stack in self._hops(graph, x):
            for chunk in zip(*(hop.split(self.rows_at_once) for hop in stack), strict=True):
                span = slice(done, done := done + len(chunk[0]))
                stage = partial(self._joined if head_waits else self._outputs, graph, span)
                recomputed = done > rows_without_checkpoint
                parts.append(checkpointed(graph, stage, *chunk, enabled=recomputed))
        out = parts[0] if len(parts) == 1 else torch.cat(parts)
        return self._head(graph, slice(None), out) if head_waits else out

    def outputs_and_vectors(self, graph: Graph, *x: Signal) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the input to the last map, which may be all the branches'."""
        seen: list[Tensor] = []
        with ExitStack() as hooks:
            if self.head or self.hop_attention:
                last, parts = self.head[-1] if self.head else self.join, 1
                hooks.enter_context(last.register_forward_pre_hook(lambda _, h: seen.append(h[-1])))
            else:
                parts = len(self.branches)
                for branch in self.branches:
                    hooks.enter_context(branch.register_forward_hook(lambda *h: seen.append(h[-1])))
            outputs = self(graph, *x)
        return outputs, torch.hstack([torch.cat(seen[part::parts]) for part in range(parts)])

    def _outputs(self, graph: Graph, span: slice, *hops: Operand) -> Tensor:
        return self._head(graph, span, self._joined(graph, span, *hops))

    def _joined(self, graph: Graph, span: slice, *hops: Operand) -> Tensor:
        """Run a chunk of rows. Each branch meets its columns of `join`, so none is concatenated."""
        results = (branch(graph, span, h) for branch, h in zip(self.branches, hops, strict=True))
        if self.hop_attention:
            return self.join(self.hop_attention(*results))
        first, *blocks = self.join.weight.split(self._config.hidden, dim=1)
        out = linear(next(results), first, self.join.bias)
        for block in blocks:
            out = add_linear(out, next(results), block)
        return out

    def _head(self, graph: Graph, span: slice, out: Tensor) -> Tensor:
        for mask, layer in zip(self.masks, self.head, strict=True):
            h = relu_dropout(out, mask(graph, span))
            if not self._config.lrga_rank:
                out = layer(h)
            elif layer is self.head[-1]:
                out = layer(graph, h)
            else:  # without a residual, the deeper head learns slowly
                out = add(out, layer(graph, h))
        return out

    def _hops(self, graph: Graph, x: Signal) -> Iterator[Sequence[Operand]]:
        """Yield X, S X, …, for one chunk of the targets after another."""
        order = self._config.order
        if x is FEATURES and graph.hops.has("symmetric", order):
            sparse, done = graph.sparse_hops(order), 0
            if len(sparse) > order:
                yield sparse
                return
            for stack in graph.hop_stacks(order, first=len(sparse)):
                # A streamed chunk is overwritten by the next, but backward needs it.
                passing = torch.is_grad_enabled() and stack.shape[1] < len(graph.ids)
                span = slice(done, done := done + stack.shape[1])
                yield [*(hop[span] for hop in sparse), *(stack.clone() if passing else stack)]
            return
        hops = [graph.whole.select(x)]
        for _ in range(order):
            hops.append(graph.whole.aggregate(hops[-1], "symmetric"))
        yield [graph.select(hop) for hop in hops]


class _Branch(nn.Module):
    def __init__(self, config: SignConfig, inputs: int) -> None:
        super().__init__()
        widths = [inputs, *[config.hidden] * config.layers]
        self.input_mask = _ChunkMasks(config.input_dropout)
        self.layers = nn.ModuleList(Linear(*pair) for pair in pairwise(widths))
        self.masks = nn.ModuleList(_ChunkMasks(config.dropout) for _ in self.layers)

    def forward(self, graph: Graph, span: slice, x: Operand) -> Tensor:
        if (on_input := self.input_mask(graph, span)).rate:
            x = drop(x, on_input) if isinstance(x, Tensor) else x.dropped(on_input)
        for layer, mask in zip(self.layers, self.masks, strict=True):
            x = h = relu_dropout(layer(x), mask(graph, span))
        return h


class _ChunkMasks(Masks):
    def forward(self, graph: Graph, span: slice) -> Dropout:  # type: ignore[override]
        """Return the mask for a chunk of the targets."""
        return replace(self.mask(graph), ids=graph.ids[span])
