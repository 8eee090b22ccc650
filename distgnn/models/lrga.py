"""Low-rank global attention (Puny, Ben-Hamu and Lipman)."""

import torch
from torch import Tensor, nn

from distgnn.graph.view import Graph, Signal
from distgnn.kernels.dense import add_linear, linear
from distgnn.kernels.lowrank import attention_maps
from distgnn.kernels.norm import drop
from distgnn.models.activation import Masks, ReluDropout

ETA_FLOOR = 1e-6


class LRGALayer(nn.Module):
    """Linear([dropout([U (Vᵀ Z) / η, T]), dropout(relu(local(X))), X]).  [n, d] → [n, e]

    U, V, Z, T = relu(linear(X)), each of width k, and η = (ΣU · ΣV) / n over all nodes.
    """

    def __init__(
        self,
        local: nn.Module,
        widths: tuple[int, int, int],
        rank: int,
        dropout: float,
        skip: bool,
    ) -> None:
        """`widths` are those of X, of local(X) and of the result. `skip` keeps X in the list."""
        super().__init__()
        inputs, hidden, outputs = widths
        self.local = local
        self.activation = ReluDropout(dropout)
        self.attention_dropout = Masks(dropout)
        self.maps = nn.Linear(inputs, 4 * rank)
        self.skip = skip
        self.parts = [rank, rank, hidden, *([inputs] if skip else [])]
        self.mix = nn.Linear(sum(self.parts), outputs)
        for layer in (self.maps, self.mix):
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, graph: Graph, x: Signal) -> Tensor:
        """`plain` without the concatenation. With no mask, U (VᵀZ) W is taken as U ((VᵀZ) W)."""
        for_u, for_t, for_local, *for_x = self.mix.weight.split(self.parts, dim=1)
        # One part after another: backward then holds the gradients of one part at a time.
        out = linear(self.activation(graph, self.local(graph, x)), for_local, self.mix.bias)
        if self.skip:
            out = add_linear(out, graph.select(x), *for_x)
        ut, sums = attention_maps(graph.whole.select(x), self.maps.weight, self.maps.bias)
        sums = graph.total(sums)
        eta = sums[-2] @ sums[-1] / graph.nodes + ETA_FLOOR
        weight, ut = torch.cat([for_u, for_t], dim=1), graph.select(ut)
        attend = torch.block_diag(
            sums[:-2].T / eta, torch.eye(len(sums) - 2, dtype=ut.dtype, device=ut.device)
        )
        if (mask := self.attention_dropout.mask(graph)).rate:
            return add_linear(out, drop(linear(ut, attend), mask), weight)
        return add_linear(out, ut, weight @ attend)

    def plain(self, graph: Graph, x: Signal) -> Tensor:
        u, v, z, t = self.maps(graph.whole.select(x)).relu().chunk(4, dim=1)
        eta = graph.total(u.sum(0)) @ graph.total(v.sum(0)) / graph.nodes + ETA_FLOOR
        attention = graph.select(torch.cat([u @ graph.total(v.T @ z) / eta, t], dim=1))
        attention = drop(attention, self.attention_dropout.mask(graph))
        parts = [attention, self.activation(graph, self.local(graph, x)), graph.select(x)]
        return self.mix(torch.cat(parts if self.skip else parts[:2], dim=1))
