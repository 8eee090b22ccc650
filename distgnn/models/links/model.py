"""Models for link prediction. Calling one on a graph returns a function that scores pairs."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor, nn

from distgnn.graph.pairs import Pairs
from distgnn.graph.view import Graph
from distgnn.models.base import Model
from distgnn.models.links.decoders import DECODERS, DotDecoder

if TYPE_CHECKING:
    from distgnn.models.trained import TrainedConfig

Scorer = Callable[[Pairs], Tensor]


class PairModel(Model):
    """`forward(graph)` returns a `Scorer`."""

    needs_common_neighbour = False
    """Whether a pair without a common neighbour always scores 0."""
    is_dot_product = False
    """Whether a pair's score is the dot product of its nodes' vectors."""

    def node_vectors(self, graph: Graph) -> Tensor:
        raise NotImplementedError


class LinkModel(PairModel):
    """decoder(encoder(graph))"""

    def __init__(self, encoder: nn.Module, config: "TrainedConfig") -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = DECODERS[config.decoder](config)
        self.is_dot_product = isinstance(self.decoder, DotDecoder)

    def forward(self, graph: Graph) -> Scorer:
        return partial(self.decoder, z=self.node_vectors(graph))

    def node_vectors(self, graph: Graph) -> Tensor:
        return self.encoder(graph)
