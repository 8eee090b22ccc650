"""G-NAMRFF's curves, the paper's form of it, and pooling for whole graphs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.graph.batch import Batch
from distgnn.graph.hops import Hops
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.additive import ShapeFunctions
from distgnn.kernels.adjacency import Array
from distgnn.kernels.backend import uses_numba
from distgnn.kernels.dense import weighted_sum
from distgnn.kernels.per_feature import stretch
from distgnn.kernels.wide.curves import Term, WideCurves, is_wide
from distgnn.models.base import Model
from distgnn.models.gnamrff.first_filter import first_filter

if TYPE_CHECKING:
    from distgnn.models.gnamrff.config import GnamrffConfig

_LABELS_PER_FEATURE = 4
# Written in the Laplacian's powers, more hops than this would be lost to rounding.
_MOST_LAPLACIAN_START = 8
# In a sum, a constant counts once for each node and the intercept only once. These factors, for
# graphs of some tens of nodes, change how fast the optimiser moves each, and not the model.
_SLOWER_CONSTANTS, _FASTER_INTERCEPT = 32, 16


@dataclass(frozen=True)
class Reading:
    """What a model's curves are read at: z = scales × (mixture · hops), for each input."""

    mixture: Tensor
    """[curves of an input, hops]"""
    centre: Tensor
    scales: Tensor
    """[curves of an input, inputs]"""
    averaged: bool
    """Whether the hops are `Averages` less the centre. If not, they are SʰX."""
    alpha: Tensor | None
    """The learned filter, unless each hop has a curve."""

    @property
    def by_hop(self) -> bool:
        return self.alpha is None


class Curves(Model):
    """A sum of curves Σₖ Φₖ(zₖ)ᵀ wₖ, where Φₖ(z) = √(2/M) cos(aₖ z + bₖ).  [n, K] → [n, C]

    a ~ N(0, 1) / Θ and b ~ U(0, 2π) are fixed. The optimiser moves w through `free_w`, an
    invertible linear change of its coordinates.
    """

    a: Tensor
    b: Tensor

    def __init__(self, config: "GnamrffConfig", curves: int, outputs: int) -> None:
        super().__init__()
        shape = curves, config.frequencies
        self.register_buffer("a", torch.randn(shape) / config.bandwidth)
        self.register_buffer("b", torch.rand(shape) * 2 * math.pi)
        self.free_w = nn.Parameter(torch.randn(*shape, outputs) * 0.01 / math.sqrt(curves))
        self._shapes = ShapeFunctions(self.a, self.b)
        self._wide: WideCurves | None = None
        self.damping, self.wave_height = curves, math.sqrt(2 / config.frequencies)

    @property
    def w(self) -> Tensor:
        """`free_w`, with each curve's value at 0 divided by `damping`, which is K.

        All K curves can carry the same constant. Adam would move them in unison, and that swing
        drowns what they learn: Cora stays near 35%.
        """
        return self._damped(1)

    @property
    def bias(self) -> Tensor:
        """What is added to the curves."""
        return self.a.new_zeros(self.free_w.shape[2])

    def reading(self) -> Reading:
        raise NotImplementedError

    def scaled_w(self) -> Tensor:
        """Return √(2/M) w, as `sum_of_curves` takes it."""
        return self._damped(self.wave_height)

    def _damped(self, scale: float) -> Tensor:
        at_zero = nn.functional.normalize(self.b.cos(), dim=1)
        return stretch(self.free_w, at_zero, scale / self.damping, scale)

    def sum_of_curves(self, z: Tensor, scaled_w: Tensor) -> Tensor:
        return self._current_shapes()(z, scaled_w)

    def _from_hops(self, hops: Tensor, coefficients: Tensor, scaled_w: Tensor) -> Tensor:
        return self._current_shapes().of_mixture(coefficients, hops, scaled_w)

    def sum_of_wide_curves(
        self, terms: Sequence[Term], weights: Tensor, scales: Tensor, scaled_w: Tensor
    ) -> Tensor:
        """Do the same for z = scales × a weighted sum of `wide_hops`, without forming z."""
        shapes = self._current_shapes()
        if not (self._wide and self._wide.shapes is shapes):
            self._wide = WideCurves(shapes)
        return self._wide(terms, weights, scales, scaled_w)

    def wide_hops(self, hops: Hops, ids: Array, order: int) -> list[Term]:
        """Return these nodes' hops as they are stored, if the path for sparse features serves."""
        if not (hops.sparse and is_wide(*hops.features.shape) and uses_numba(self.a)):
            return []
        terms = [hops.stored("symmetric", hop, ids) for hop in range(order + 1)]
        return [] if any(table.dtype == np.float16 for table, _ in terms) else terms

    def _current_shapes(self) -> ShapeFunctions:
        if not self._shapes.are_for(self.a, self.b):  # the model was moved, cast or loaded
            self._shapes = ShapeFunctions(self.a, self.b)
        return self._shapes


class Gnamrff(Curves):
    """The paper's form: yᵢ = Σₖ Φₖ(x̃ᵢₖ)ᵀ wₖ, where X̃ = Σₕ αₕ Sʰ X.  [n, D] → [n, C]

    S is the normalised adjacency with self-loops or, for the Laplacian filter, I minus that.
    """

    in_hops: Tensor

    def __init__(self, config: "GnamrffConfig", inputs: int, outputs: int) -> None:
        super().__init__(config, inputs, outputs)
        self.order = config.order
        self.register_buffer("in_hops", _filter_in_hops(config), persistent=False)
        self.alpha = nn.Parameter(torch.full((self.order + 1,), 1 / (self.order + 1)))
        laplacian = config.filter == "laplacian"
        self.start_order = min(self.order, _MOST_LAPLACIAN_START) if laplacian else self.order

    def initialize(self, graph: Graph, labels: Array, training: Array) -> None:
        self.start_at(first_filter(graph, self.start_order, labels, training), len(training))

    @torch.no_grad()
    def start_at(self, hops: Tensor, labelled: int) -> None:
        """Set α to the filter with these coefficients for the first hops.

        With few labels for each feature, α's gradient only helps to memorise them, so it is slowed.
        """
        # Either change of basis is its own inverse.
        self.alpha.copy_(hops.to(self.in_hops) @ self.in_hops[: len(hops)])
        vars(self.alpha)["lr_scale"] = label_supply(labelled, len(self.a))

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        coefficients, w = self.alpha @ self.in_hops, self.scaled_w()
        if x is FEATURES and graph.hops.has("symmetric", self.order):
            if terms := self.wide_hops(graph.hops, graph.host_ids, self.order):
                weights = coefficients[:, None].expand(-1, len(graph.ids))
                return self.sum_of_wide_curves(terms, weights, w.new_ones(len(w)), w)
            return graph.map_hops(self.order, self._from_hops, coefficients, w)
        return self.sum_of_curves(self._filtered(graph, x, coefficients), w)

    def outputs_and_vectors(self, graph: Graph, *x: Signal) -> tuple[Tensor, Tensor]:
        """Return the outputs, and X̃."""
        coefficients = self.alpha @ self.in_hops
        if not x and graph.hops.has("symmetric", self.order):
            z = graph.map_hops(self.order, lambda hops: weighted_sum(coefficients, hops))
        else:
            z = self._filtered(graph, x[0] if x else FEATURES, coefficients)
        return self(graph, *x), z

    def reading(self) -> Reading:
        hops, zeros = self.alpha @ self.in_hops, self.a.new_zeros(len(self.a))
        return Reading(hops[None], zeros, zeros[None] + 1, False, self.alpha)

    def _filtered(self, graph: Graph, x: Signal, coefficients: Tensor) -> Tensor:
        """Compute X̃ for a signal whose hops are not cached."""
        hop = graph.whole.select(x)
        filtered = coefficients[0] * hop
        for coefficient in coefficients[1:]:
            hop = graph.whole.aggregate(hop, "symmetric")
            filtered = filtered.addcmul(coefficient, hop)
        return graph.select(filtered)


class Pooled(Model):
    """c + Σᵢ yᵢ, or c + the mean of yᵢ, over a graph's nodes.  [n, D] → [graphs, C]

    Without the intercept c, a sum could not tell a large graph from a small one of the same kind.
    """

    def __init__(self, config: "GnamrffConfig", inputs: int, outputs: int) -> None:
        super().__init__()
        self.pool, summed = config.pool, config.pool == "sum"
        self.model = config.build(inputs, outputs)
        self.model.damping *= _SLOWER_CONSTANTS if summed else 1
        self.free_intercept = nn.Parameter(torch.zeros(outputs))
        self.gain = _FASTER_INTERCEPT if summed else 1

    def initialize_on_batch(self, graph: Graph, labels: Array) -> None:
        self.model.initialize_on_batch(graph, labels)

    def forward(self, batch: Batch) -> Tensor:
        return batch.pool(self.model(batch), self.pool) + self.free_intercept * self.gain

    def outputs_and_vectors(self, graph: Graph, *_: Signal) -> tuple[Tensor, Tensor]:
        z = self.model.outputs_and_vectors(graph)[1]
        return self(graph), cast(Batch, graph).pool(z, self.pool)


def label_supply(labelled: int, features: int) -> float:
    """Rate the number of labels from 0 to 1, which means enough for so many features."""
    return min(1, labelled / (_LABELS_PER_FEATURE * features))


def _filter_in_hops(config: "GnamrffConfig") -> Tensor:
    """Row h writes the filter's h-th power in adjacency hops, so both filters share one cache."""
    powers = range(config.order + 1)
    if config.filter == "adjacency":
        return torch.eye(len(powers))
    return torch.tensor([[(-1.0) ** j * math.comb(h, j) for j in powers] for h in powers])
