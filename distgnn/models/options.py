"""The settings that every trained model has."""

from dataclasses import dataclass
from typing import Literal

from distgnn.errors import require


@dataclass(frozen=True, kw_only=True)
class TrainedOptions:
    name: str
    hidden: int = 256
    dropout: float = 0.5
    embedding: int = 0
    decoder: Literal["mlp", "dot", "ncn"] = "mlp"
    decoder_layers: int = 3

    def __post_init__(self) -> None:
        require(self.hidden >= 1, "model.hidden", self.hidden, "at least 1")
        require(0 <= self.dropout < 1, "model.dropout", self.dropout, "at least 0 and below 1")
        require(self.embedding >= 0, "model.embedding", self.embedding, "0 (none) or more")
        require(self.decoder_layers >= 1, "model.decoder_layers", self.decoder_layers, "at least 1")
