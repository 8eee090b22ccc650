"""The settings that every trained model has, and those that label propagation shares with them."""

from dataclasses import dataclass
from typing import Literal

from distgnn.errors import require
from distgnn.graph.diffusion import Spread


@dataclass(frozen=True, kw_only=True)
class SmoothingConfig:
    name: str
    iterations: int = 50
    smoothing: float = 0.8
    smoothing_operator: Spread = "symmetric"

    def __post_init__(self) -> None:
        require(self.iterations >= 1, "model.iterations", self.iterations, "at least 1")
        require(
            0 <= self.smoothing < 1, "model.smoothing", self.smoothing, "at least 0 and below 1"
        )


@dataclass(frozen=True, kw_only=True)
class TrainedConfig(SmoothingConfig):
    correct_and_smooth: bool = False
    correction: float = 0.8
    correction_operator: Spread = "symmetric"
    correction_scale: float | None = None
    hidden: int = 256
    dropout: float = 0.5
    embedding: int = 0
    decoder: Literal["mlp", "dot", "ncn"] = "mlp"
    decoder_layers: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.correction <= 1, "model.correction", self.correction, "from 0 to 1")
        scale, expected = self.correction_scale, "from 0 to 1000, or null to have it chosen"
        require(scale is None or 0 <= scale <= 1000, "model.correction_scale", scale, expected)
        require(self.hidden >= 1, "model.hidden", self.hidden, "at least 1")
        require(0 <= self.dropout < 1, "model.dropout", self.dropout, "at least 0 and below 1")
        require(self.embedding >= 0, "model.embedding", self.embedding, "0 (none) or more")
        require(self.decoder_layers >= 1, "model.decoder_layers", self.decoder_layers, "at least 1")
