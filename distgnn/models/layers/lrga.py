"""Low-rank global attention (Puny, Ben-Hamu and Lipman)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from distgnn.graph.view import Graph, Signal
from distgnn.kernels.backend import uses_numba
from distgnn.kernels.blocks import attention_update
from distgnn.kernels.dense import add_linear, linear, unread_linear
from distgnn.kernels.lowrank import attention_maps
from distgnn.kernels.lowrank_within import ETA_FLOOR, attend_within
from distgnn.kernels.norm import drop, relu_dropout
from distgnn.kernels.random import Dropout
from distgnn.models.layers.activation import Masks, NormReluDropout, ReluDropout


class LowRankAttention(nn.Module):
    """Linear([dropout([U (Vᵀ Z) / η, T]), L, X]), without the concatenation.

    U, V, Z, T = relu(linear(X)), each of width k, and η = (ΣU · ΣV) / n over one graph's nodes.
    """

    ends_a_checkpoint = False
    """If so, recomputing needs only what backward reads, and not the result."""

    def __init__(self, widths: tuple[int, int, int], rank: int, dropout: float, skip: bool) -> None:
        """`widths` are those of X, of L and of the result. `skip` keeps X in the list."""
        super().__init__()
        inputs, hidden, outputs = widths
        self.attention_dropout = Masks(dropout)
        self.maps = nn.Linear(inputs, 4 * rank)
        self.skip = skip
        self.parts = [2 * rank, hidden, *([inputs] if skip else [])]
        self.mix = nn.Linear(sum(self.parts), outputs)
        for layer in (self.maps, self.mix):
            nn.init.xavier_normal_(layer.weight)
        nn.init.zeros_(self.maps.bias)
        # Batch norm cancels the bias of a unit that is positive on every node. From exactly 0, Adam
        # with weight decay would grow its rounding error, which differs by the worker count.
        nn.init.constant_(self.mix.bias, 1e-4)

    def weights_from(self, x: Tensor) -> Callable[[int], Tensor]:
        """For one whole graph, return a function from i to row i of U Vᵀ / η."""
        half = self.maps.out_features // 2
        maps = nn.functional.linear(x, self.maps.weight[:half], self.maps.bias[:half])
        u, v = maps.relu_().chunk(2, dim=1)
        eta = u.sum(0) @ v.sum(0) / len(x) + ETA_FLOOR
        return lambda row: v @ u[row] / eta

    def _mixed(self, graph: Graph, x: Signal, local: Callable[[], Tensor]) -> Tensor:
        weight, for_local, *for_x = self.mix.weight.split(self.parts, dim=1)
        unread = self.ends_a_checkpoint and graph.whole.recomputing
        start = partial(unread_linear, None) if unread else linear
        add = partial(unread_linear, bias=None) if unread else add_linear
        # One part after another: backward then holds the gradients of one part at a time.
        out = start(local(), for_local, self.mix.bias)
        if self.skip:
            out = add(out, graph.operand(x), *for_x)
        rows, mask = graph.whole.operand(x), self.attention_dropout.mask(graph)
        if graph.starts is not None:
            attention = attend_within(graph.starts, linear(rows, self.maps.weight, self.maps.bias))
            return add(out, drop(attention, mask) if mask.rate else attention, weight)
        ut, sums = attention_maps(rows, self.maps.weight, self.maps.bias)
        sums, ut = graph.total(sums), graph.select(ut)
        eta = sums[-2] @ sums[-1] / graph.nodes + ETA_FLOOR
        attend = _attend(sums[:-2] / eta)
        if mask.rate:
            return add(out, drop(linear(ut, attend), mask), weight)
        return add(out, ut, weight @ attend)  # U (VᵀZ) W, taken as U ((VᵀZ) W)


class LRGAMixer(LowRankAttention):
    """norm(relu(Linear([dropout([U (Vᵀ Z) / η, T]), L, X]))), for a given L and norm."""

    def forward(self, graph: Graph, x: Tensor, local: Tensor, norm: Masks) -> Tensor:
        whole_block = uses_numba(x) and not (self.training and self.attention_dropout.rate)
        if whole_block and graph.starts is not None and isinstance(norm, NormReluDropout):
            maps = self.maps.weight, self.maps.bias, self.mix.weight, self.mix.bias
            return attention_update(graph.starts, x, local, maps, norm.on(graph))
        return norm(graph, self._mixed(graph, x, lambda: local))


class LRGALayer(LowRankAttention):
    """Linear([dropout([U (Vᵀ Z) / η, T]), dropout(relu(local(X))), X]).  [n, d] → [n, e]"""

    def __init__(
        self,
        local: nn.Module,
        widths: tuple[int, int, int],
        rank: int,
        dropout: float,
        skip: bool,
    ) -> None:
        """`widths` are those of X, of local(X) and of the result. `skip` keeps X in the list."""
        activation = ReluDropout(dropout)
        super().__init__(widths, rank, dropout, skip)
        self.local, self.activation = local, activation

    def forward(self, graph: Graph, x: Signal) -> Tensor:
        return self._mixed(graph, x, lambda: self.activation(graph, self.local(graph, x)))


class TrainingNodesLRGA(nn.Module):
    """Linear([U (Vᵀ Z) / η, T, X]), where V, Z and η cover training nodes.  [n, d] → [n, e]

    In a step those are the view's targets. Otherwise they are all of them, whose Vᵀ Z / η is saved
    with the weights, as batch norm's statistics are. So a prediction needs no other row.
    """

    context: Tensor

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.maps, self.mix = nn.Linear(inputs, 4 * rank), nn.Linear(2 * rank + inputs, outputs)
        self.register_buffer("context", torch.zeros(rank, rank))
        self.measuring = False

    @property
    def needs_all_rows(self) -> bool:
        """Whether it must be given all the targets at once, and by all workers together."""
        return self.training or self.measuring

    def forward(self, graph: Graph, x: Tensor) -> Tensor:
        if self.needs_all_rows:
            ut, sums = attention_maps(x, self.maps.weight, self.maps.bias)
            sums = graph.total(torch.vstack([sums, torch.full_like(sums[0], len(x))]))
            context = sums[:-3] / (sums[-3] @ sums[-2] / sums[-1, 0] + ETA_FLOOR)
            if self.measuring:
                self.context.copy_(context)
        else:
            u_and_t = (torch.cat(rows.chunk(4)[::3]) for rows in (self.maps.weight, self.maps.bias))
            ut = relu_dropout(linear(x, *u_and_t), Dropout(0.0, 0, graph.ids[: len(x)]))
            context = self.context
        for_ut, for_x = self.mix.weight.split([ut.shape[1], x.shape[1]], dim=1)
        return add_linear(linear(x, for_x, self.mix.bias), ut, for_ut @ _attend(context))


def measure_contexts(model: nn.Module, training: Graph) -> None:
    """Set the context of every `TrainingNodesLRGA`. The model must be in evaluation."""
    layers = [part for part in model.modules() if isinstance(part, TrainingNodesLRGA)]
    for layer in layers:
        layer.measuring = True
    if layers:
        model(training)
    for layer in layers:
        layer.measuring = False


def _attend(context: Tensor) -> Tensor:
    """Return the weight of the linear map from [U, T] to [U context, T]."""
    identity = torch.eye(len(context), dtype=context.dtype, device=context.device)
    return torch.block_diag(context.T, identity)


def attention_layers(model: nn.Module) -> list[LowRankAttention]:
    return [part for part in model.modules() if isinstance(part, LowRankAttention)]
