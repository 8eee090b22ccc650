"""Link decoders: from node vectors z to a score for each pair (u, v).  [n, d] → [pairs]

f stands for the logarithms of the pair features, and is empty without `model.pair_features`.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from distgnn.graph.pairs import Pairs, Vectors
from distgnn.kernels.dense import Linear, add_linear
from distgnn.kernels.mapped import upload
from distgnn.models.layers.activation import Masks, ReluDropout

if TYPE_CHECKING:
    from distgnn.models.trained import TrainedConfig

# Each pair feature is multiplied by this before log(1 + x), which makes a small one felt.
_GAINS = np.array([1, 4, 64, 1, 1, 64], np.float64)


def log_features(features: Tensor) -> Tensor:
    """Return the pair features as models read them."""
    return (features * upload(_GAINS[: features.shape[1]], features.device)).log1p_()


def dot(pairs: Pairs, z: Vectors) -> Tensor:
    return pairs.product(z).sum(1)


class DotDecoder(nn.Module):
    """zᵤ · zᵥ + MLP(f)"""

    def __init__(self, config: "TrainedConfig") -> None:
        super().__init__()
        count, width = config.pair_feature_count, config.hidden
        layers = (Linear(count, width), nn.ReLU(), Linear(width, 1)) if count else ()
        self.features = nn.Sequential(*layers)

    def forward(self, pairs: Pairs, z: Vectors) -> Tensor:
        score = dot(pairs, z)
        if not self.features:
            return score
        return score + self.features(log_features(pairs.features).to(score.dtype))[:, 0]


class MlpDecoder(nn.Module):
    """MLP([zᵤ ∘ zᵥ, f])"""

    def __init__(self, config: "TrainedConfig") -> None:
        super().__init__()
        widths, count = [config.hidden] * config.decoder_layers + [1], config.pair_feature_count
        self.first, *rest = (Linear(*pair) for pair in pairwise(widths))
        self.rest = nn.ModuleList(rest)
        self.between = nn.ModuleList(ReluDropout(config.dropout) for _ in rest)
        self.features = nn.Linear(count, widths[1], bias=False) if count else None

    def forward(self, pairs: Pairs, z: Vectors) -> Tensor:
        x = self.with_features(pairs, self.first_layer(pairs, z))
        for activation, layer in zip(self.between, self.rest, strict=True):
            x = activation(pairs, x)
            x = layer(x)
        return x[:, 0]

    def first_layer(self, pairs: Pairs, z: Vectors) -> Tensor:
        return self.first(pairs.product(z))

    def with_features(self, pairs: Pairs, x: Tensor) -> Tensor:
        """Add the pair features' part to the first layer's result."""
        if not self.features:
            return x
        return add_linear(x, log_features(pairs.features).to(x.dtype), self.features.weight)


class ResidualDecoder(MlpDecoder):
    """MLP([zᵤ ∘ zᵥ, f]), in which each hidden layer adds zᵤ ∘ zᵥ before its ReLU (Ma et al.)."""

    def forward(self, pairs: Pairs, z: Vectors) -> Tensor:
        product = pairs.product(z)
        x = self.with_features(pairs, self.first(product))
        for activation, layer in zip(self.between, self.rest, strict=True):
            x = activation(pairs, x.add_(product))
            x = layer(x)
        return x[:, 0]


class NcnDecoder(MlpDecoder):
    """MLP([norm(W dropout(zᵤ ∘ zᵥ) + b), Σ z over N(u) ∩ N(v), log(1 + the two degrees), f])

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

    def first_layer(self, pairs: Pairs, z: Vectors) -> Tensor:
        product = self.product_dropout(pairs, pairs.product(z))
        product = self.product(product)
        product = layer_norm(product, product.shape[1:], eps=1e-10)
        degrees = upload(pairs.degrees(), product.device).log1p().to(product.dtype)
        x = self.first(pairs.common_sum(z))
        return add_linear(x, degrees, self.degrees.weight).add_(self.to_score(product))


DECODERS: dict[str, Callable[["TrainedConfig"], nn.Module]] = {
    "dot": DotDecoder,
    "mlp": MlpDecoder,
    "ncn": NcnDecoder,
    "residual": ResidualDecoder,
}
