"""G-NAMRFF for links: a pair's score is a sum of curves, each of one number."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.graph.pairs import Pairs
from distgnn.graph.view import Graph
from distgnn.kernels.additive import ShapeFunctions
from distgnn.kernels.chunks import row_limit
from distgnn.kernels.dense import weighted_sum
from distgnn.kernels.mapped import upload
from distgnn.kernels.pairs import pair_gap
from distgnn.models.checkpointing import checkpointed
from distgnn.models.links.averages import EndAverages, owned_hops
from distgnn.models.links.decoders import log_features
from distgnn.models.links.model import PairModel, Scorer

if TYPE_CHECKING:
    from distgnn.models.gnamrff.config import GnamrffConfig

# Pairs go through in chunks with so many features at each end. Backward reads the chunks beyond
# the first few again, so a wide batch takes no more memory than a narrow one.
_VALUES_AT_ONCE, _STORED_CHUNKS = 1 << 23, 2


class CurveSum(nn.Module):
    """Σₖ fₖ(xₖ), where fₖ(x) = (Φₖ(x) − Φₖ(0))ᵀ wₖ and Φₖ(x) ∝ cos(aₖ x + bₖ).  [n, D] → [n]"""

    a: Tensor
    b: Tensor
    gain: Tensor

    def __init__(self, config: "GnamrffConfig", inputs: int) -> None:
        super().__init__()
        shape = inputs, config.frequencies
        self.register_buffer("a", torch.randn(shape) / config.bandwidth)
        self.register_buffer("b", torch.rand(shape) * 2 * math.pi)
        self.register_buffer("gain", torch.tensor(math.sqrt(2 / config.frequencies)))
        self.w = nn.Parameter(torch.zeros(shape))
        self._shapes = ShapeFunctions(self.a, self.b)

    def forward(self, x: Tensor) -> Tensor:
        if not self._shapes.are_for(self.a, self.b):  # the model was moved, cast or loaded
            self._shapes = ShapeFunctions(self.a, self.b)
        w = self.w * self.gain
        return self._shapes(x, w[:, :, None])[:, 0] - (self.b.cos() * w).sum()

    def terms(self, x: Tensor) -> Tensor:
        """Return each fₖ(xₖ), by the formula.  [n, D] → [n, D]"""
        waves = torch.addcmul(self.b, x[:, :, None], self.a).cos_().sub_(self.b.cos())
        return waves.mul_(self.w).sum(2) * self.gain


class AdditiveLinks(PairModel):
    """c + Σⱼ fⱼ(pair feature j) + Σₖ [gₖ(x̃ᵤₖ) + gₖ(x̃ᵥₖ) + hₖ(|x̃ᵤₖ − x̃ᵥₖ|)]

    X̃ = Σₕ αₕ Pʰ X, on the graph without the pair's edge. P takes the neighbours' mean, and the α
    are positive and sum to 1, so x̃ is an average in the feature's own units.
    """

    def __init__(self, config: "GnamrffConfig", inputs: int) -> None:
        super().__init__()
        self.order, self.inputs = config.order, inputs
        self.intercept = nn.Parameter(torch.zeros(()))
        self.of_pair = CurveSum(config, config.pair_feature_count)
        if inputs:
            self.free_alpha = nn.Parameter(torch.zeros(self.order + 1))
            self.of_end, self.of_gap = CurveSum(config, inputs), CurveSum(config, inputs)

    @property
    def alpha(self) -> Tensor:
        return self.free_alpha.softmax(0)

    @torch.no_grad()
    def start(self, graph: Graph) -> None:
        """Fit the frequencies to each feature's size, and slow curves that all move at once."""
        if not self.inputs:
            return
        sums = torch.zeros(2, self.inputs, dtype=torch.float64)
        step = max(1, _VALUES_AT_ONCE // self.inputs)
        for ids in np.split(graph.host_ids, range(step, len(graph.ids), step)):
            graph.hops.read("mean", 0, ids, x := sums.new_empty(len(ids), self.inputs))
            sums += torch.stack([x.count_nonzero(0), x.square_().sum(0)])
        counts, squares = graph.total(sums.to(graph.comm.device))
        units = torch.where(counts > 0, squares / counts, 1).sqrt()
        for curves in (self.of_end, self.of_gap):
            curves.a /= units[:, None]
            curves.gain /= (counts.sum() / graph.nodes).clamp_min(1).sqrt()

    def forward(self, graph: Graph) -> Scorer:
        return partial(self._score, graph, self._uncached(graph))

    def filtered_ends(self, graph: Graph, pairs: Pairs) -> Tensor:
        """Return x̃ at both ends.  [2, pairs, D]"""
        averages = EndAverages(graph, self.order, pairs, self._uncached(graph))
        return self._filtered(averages[:])

    def node_vectors(self, graph: Graph) -> Tensor:
        """Return X̃ on all of the graph's edges."""
        hops = owned_hops(graph, self.order if self.inputs else 0)
        if not self.inputs:
            return hops[0]
        assert graph.partition is not None
        degrees = graph.partition.adjacency.degrees[graph.partition.position[graph.host_ids]]
        alone = upload(degrees[:, None] == 0, graph.comm.device)
        return torch.where(alone, hops[0], weighted_sum(self.alpha, torch.stack(hops)))

    def _uncached(self, graph: Graph) -> list[Tensor] | None:
        cached = graph.hops.has("mean", self.order) or not self.inputs
        return None if cached else owned_hops(graph, self.order)

    def _score(self, graph: Graph, owned: list[Tensor] | None, pairs: Pairs) -> Tensor:
        score = self.intercept + self.of_pair(log_features(pairs.features).to(graph.dtype))
        if not self.inputs:
            return score
        averages = EndAverages(graph, self.order, pairs, owned)
        step, parts = row_limit(_VALUES_AT_ONCE // self.inputs), list[Tensor]()
        for start in range(0, max(1, len(pairs)), step):
            stage = partial(self._of_features, averages, slice(start, start + step))
            parts.append(checkpointed(graph, stage, enabled=len(parts) >= _STORED_CHUNKS))
        return score + torch.cat(parts)

    def _of_features(self, averages: EndAverages, span: slice) -> Tensor:
        x = self._filtered(averages[span])
        return self.of_end(x.flatten(0, 1)).view(x.shape[:2]).sum(0) + self.of_gap(pair_gap(x))

    def _filtered(self, stack: Tensor) -> Tensor:
        return weighted_sum(self.alpha, stack.flatten(1, 2)).view(stack.shape[1:])
