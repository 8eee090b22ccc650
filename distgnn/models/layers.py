"""The kinds of layer, and the settings of the models that are made of one kind."""

from dataclasses import dataclass
from typing import Literal

from torch import nn

from distgnn.errors import require
from distgnn.graph.batch import Pool
from distgnn.kernels.adjacency import Norm
from distgnn.models.activation import NormKind
from distgnn.models.gat import GATLayer
from distgnn.models.gatedgcn import GatedGCNLayer
from distgnn.models.gcn import GCNLayer
from distgnn.models.gin import GINLayer
from distgnn.models.mlp import LinearLayer
from distgnn.models.options import TrainedConfig
from distgnn.models.sage import SAGELayer

_OPERATORS: dict[str, Norm] = {"gcn": "symmetric", "sage": "mean", "gin": "sum"}
_PLAIN = {"gcn": GCNLayer, "sage": SAGELayer, "mlp": LinearLayer}


@dataclass(frozen=True, kw_only=True)
class LayerConfig(TrainedConfig):
    name: Literal["gcn", "sage", "gat", "gin", "gatedgcn", "mlp"]
    layers: int = 3
    heads: int = 4
    norm: NormKind = "batch"
    residual: bool | None = None
    input_dropout: float = 0.0
    lrga_rank: int = 0
    lrga_skip: bool = True
    pool: Pool = "mean"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.layers >= 1, "model.layers", self.layers, "at least 1")
        require(self.heads >= 1, "model.heads", self.heads, "at least 1")
        divides = self.name != "gat" or self.hidden % self.heads == 0
        require(divides, "model.hidden", self.hidden, f"a multiple of model.heads ({self.heads})")
        rate = self.input_dropout
        require(0 <= rate < 1, "model.input_dropout", rate, "at least 0 and below 1")
        require(self.lrga_rank >= 0, "model.lrga_rank", self.lrga_rank, "0 (none) or more")

    @property
    def uses_edges(self) -> bool:
        return self.name != "mlp"

    @property
    def hops(self) -> dict[Norm, int]:
        """The first layer's aggregation of the features comes from the cache."""
        norm = _OPERATORS.get(self.name)
        return {norm: 1} if norm and not self.embedding else {}

    def layer(self, inputs: int, outputs: int, bias: bool) -> nn.Module:
        if self.name == "gatedgcn":
            return GatedGCNLayer(self.hidden)
        if self.name == "gat":
            return GATLayer(inputs, outputs, bias, self.heads if outputs == self.hidden else 1)
        if self.name == "gin":
            return GINLayer(inputs, outputs, bias, self.hidden, self.norm)
        return _PLAIN[self.name](inputs, outputs, bias)
