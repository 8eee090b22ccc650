"""Models for link prediction. Calling one on a graph returns a function that scores pairs."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor, nn

from distgnn.graph.pairs import Pairs, all_rows
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.kernels.mapped import upload
from distgnn.kernels.matmul import product
from distgnn.models.base import Model
from distgnn.models.links.decoders import DECODERS

if TYPE_CHECKING:
    from distgnn.models.trained import TrainedConfig

Scorer = Callable[[Pairs], Tensor]
Grid = Callable[[Array], Tensor]
"""Maps the original ids of some sources to the scores [all targets, those sources]."""


class PairModel(Model):
    """`forward(graph)` returns a `Scorer`."""

    pair_feature: int | None = None
    """The pair feature that is its whole score, if it is a baseline."""
    is_dot_product = False
    """Whether a pair's score is the dot product of its nodes' vectors."""

    def start(self, graph: Graph) -> None:
        """Choose starting weights. All workers call this together."""

    def node_vectors(self, graph: Graph) -> Tensor:
        raise NotImplementedError

    def grid(self, graph: Graph, finite: Callable[[Tensor], Tensor]) -> Grid | None:
        """Return a quick way to score every target, if there is one. `finite` checks vectors."""
        if not self.is_dot_product:
            return None
        z = all_rows(graph, finite(self.node_vectors(graph)))
        of_targets = z[upload(graph.sides.targets, z.device)] if graph.sides.bipartite else z
        return lambda sources: product(of_targets, z[upload(sources, z.device)].T)


class LinkModel(PairModel):
    """decoder(encoder(graph))"""

    def __init__(self, encoder: nn.Module, config: "TrainedConfig") -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = DECODERS[config.decoder](config)
        self.is_dot_product = config.decoder == "dot" and not config.pair_feature_count
        self._config = config

    def forward(self, graph: Graph) -> Scorer:
        cached = all(graph.hops.has(norm, hop) for norm, hop in self._config.hops.items())
        if self.training and cached and self._config.treats_rows_alone:
            return partial(self.decoder, z=self.encoder)  # which encodes only the batch's nodes
        if self.training and self._config.encodes_ends_last:
            return lambda pairs: self.decoder(pairs, self.encoder(pairs.view_of_ends()))
        return partial(self.decoder, z=self.node_vectors(graph))

    def node_vectors(self, graph: Graph) -> Tensor:
        return self.encoder(graph)
