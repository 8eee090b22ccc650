"""Link decoders: from node vectors z to a score for each pair (u, v).  [n, d] → [pairs]"""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

from torch import Tensor, nn
from torch.nn.functional import layer_norm

from distgnn.graph.pairs import Pairs
from distgnn.kernels.dense import Linear, add_linear
from distgnn.kernels.mapped import upload
from distgnn.models.layers.activation import Masks, ReluDropout

if TYPE_CHECKING:
    from distgnn.models.trained import TrainedConfig


class DotDecoder(nn.Module):
    """zᵤ · zᵥ"""

    def forward(self, pairs: Pairs, z: Tensor) -> Tensor:
        return pairs.product(z).sum(1)


class MlpDecoder(nn.Module):
    """MLP(zᵤ ∘ zᵥ)"""

    def __init__(self, config: "TrainedConfig") -> None:
        super().__init__()
        widths = [config.hidden] * config.decoder_layers + [1]
        self.first, *rest = (Linear(*pair) for pair in pairwise(widths))
        self.rest = nn.ModuleList(rest)
        self.between = nn.ModuleList(ReluDropout(config.dropout) for _ in rest)

    def forward(self, pairs: Pairs, z: Tensor) -> Tensor:
        x = self.first_layer(pairs, z)
        for activation, layer in zip(self.between, self.rest, strict=True):
            x = activation(pairs, x)
            x = layer(x)
        return x[:, 0]

    def first_layer(self, pairs: Pairs, z: Tensor) -> Tensor:
        return self.first(pairs.product(z))


class NcnDecoder(MlpDecoder):
    """MLP([norm(W dropout(zᵤ ∘ zᵥ) + b), Σ z over N(u) ∩ N(v), log(1 + the two degrees)])

    After Wang, Yang and Zhang. The product is quadratic in z and the sum linear. Without the norm,
    which is over each pair's own values, one of them drowns the other; without b, the norm would
    erase the product's size. The authors' encoder adds its bias before it aggregates, which tells
    their decoder of the degrees. The encoders here do not, so the degrees are an input.
    """

    def __init__(self, config: "TrainedConfig") -> None:
        super().__init__(config)
        self.product = Linear(config.hidden, config.hidden)
        self.product_dropout = Masks(config.dropout)
        self.degrees = nn.Linear(2, self.first.out_features, bias=False)
        # With a single layer, the normalised product needs a map of its own to one score.
        self.to_score = nn.Linear(config.hidden, 1, bias=False) if not self.rest else nn.Identity()

    def first_layer(self, pairs: Pairs, z: Tensor) -> Tensor:
        product = self.product_dropout(pairs, pairs.product(z))
        product = self.product(product)
        product = layer_norm(product, z.shape[1:], eps=1e-10)
        degrees = upload(pairs.degrees(), z.device).log1p().to(z.dtype)
        x = self.first(pairs.common_sum(z))
        return add_linear(x, degrees, self.degrees.weight).add_(self.to_score(product))


DECODERS: dict[str, Callable[["TrainedConfig"], nn.Module]] = {
    "dot": lambda _: DotDecoder(),
    "mlp": MlpDecoder,
    "ncn": NcnDecoder,
}
