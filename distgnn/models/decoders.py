"""From node vectors z to a score for each pair (u, v).  [n, d] → [pairs]"""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from distgnn.graph.pairs import Pairs
from distgnn.kernels.dense import add_linear, linear
from distgnn.models.activation import ReluDropout
from distgnn.models.options import TrainedOptions


class DotDecoder(nn.Module):
    """zᵤ · zᵥ"""

    def forward(self, pairs: Pairs, z: Tensor) -> Tensor:
        return pairs.product(z).sum(1)


class MlpDecoder(nn.Module):
    """MLP(zᵤ ∘ zᵥ) or, as in NCN (Wang, Yang and Zhang), MLP([zᵤ ∘ zᵥ, Σ z over N(u) ∩ N(v)])."""

    def __init__(self, options: TrainedOptions) -> None:
        super().__init__()
        self.common = options.decoder == "ncn"
        widths = [options.hidden] * options.decoder_layers + [1]
        widths[0] *= 2 if self.common else 1
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.between = nn.ModuleList(ReluDropout(options.dropout) for _ in widths[2:])

    def forward(self, pairs: Pairs, z: Tensor) -> Tensor:
        first, *rest = cast(Sequence[nn.Linear], self.layers)
        weights = first.weight.split(z.shape[1], dim=1)
        x = linear(pairs.product(z), weights[0], first.bias)
        if self.common:
            x = add_linear(x, pairs.common_sum(z), weights[1])
        for activation, layer in zip(self.between, rest, strict=True):
            x = activation(pairs, x)
            x = linear(x, layer.weight, layer.bias)
        return x[:, 0]
