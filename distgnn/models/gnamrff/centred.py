"""G-NAMRFF on centred averages, so that a curve carries its own feature and nothing else."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.adjacency import Array
from distgnn.kernels.dense import weighted_sum
from distgnn.models.gnamrff.averages import Averages, SideBySide, measure
from distgnn.models.gnamrff.first_filter import first_filter
from distgnn.models.gnamrff.model import Curves, Reading, label_supply

if TYPE_CHECKING:
    from distgnn.models.gnamrff.config import GnamrffConfig

# The penalty is quadratic for curves smaller than this, so that it has a gradient at 0.
_SMOOTHING = 0.01
# With fewer labels for each feature, many weak features look like noise, so the penalty eases.
_LABELS_TO_SELECT = 64


class Centred(Curves):
    """yᵢ = c + Σₖ Φₖ(zᵢₖ)ᵀ wₖ, where z comes from the `Averages` of X and the degree.

    Training adds λ Σₖ log(1 + ‖wₖ‖) to the loss. It flattens a curve that fits only noise, and
    hardly shrinks a strong one.
    """

    centre: Tensor
    scales: Tensor
    reader = Averages

    def __init__(self, config: "GnamrffConfig", inputs: int, outputs: int, each: int) -> None:
        """`each` is the number of curves for each feature."""
        super().__init__(config, each * (inputs + 1), outputs)
        self.order, self._each, self._sparsity = config.order, each, config.sparsity
        self.register_buffer("centre", torch.zeros(inputs + 1))
        self.register_buffer("scales", torch.ones(self.order + 1, inputs + 1))
        self.free_bias = nn.Parameter(torch.zeros(outputs))
        self.penalty = 0.0
        self._views: WeakKeyDictionary[Graph, Graph] = WeakKeyDictionary()
        self._standardise(self.centre, self.scales)
        self.register_load_state_dict_post_hook(_take_loaded)

    def initialize(self, graph: Graph, labels: Array, training: Array) -> None:
        self.initialize_on_batch(graph, labels[training])
        self.free_bias.data.copy_(torch.from_numpy(_prior(labels[training], len(self.bias))[0]))

    @torch.no_grad()
    def initialize_on_batch(self, graph: Graph, labels: Array) -> None:
        self._standardise(*measure(graph, self._each))
        _, spread = _prior(labels, len(self.bias))
        # Noise pulls at a curve in proportion to spread / √n.
        supply = min(1, len(labels) / (_LABELS_TO_SELECT * len(self.centre)))
        self.penalty = self._sparsity * supply * spread / math.sqrt(len(labels))

    def _standardise(self, centre: Tensor, scales: Tensor) -> None:
        self.centre.copy_(centre)
        self.scales.copy_(scales)
        # Hops that are streamed to a GPU are read on the host.
        both = centre, scales.expand_as(self.scales)
        self._on_host = [x.to("cpu", self.centre.dtype, copy=True) for x in both]
        self._views.clear()

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        w = self.scaled_w()
        if self.penalty and w.requires_grad:  # the workers' gradients are summed
            strength, unit = self.penalty / graph.comm.world_size, self.wave_height
            w.register_hook(partial(_penalised, w.detach(), unit, strength))
        return self._terms(self._view(graph), w) + self.bias

    def outputs_and_vectors(self, graph: Graph, *_: Signal) -> tuple[Tensor, Tensor]:
        """Return the outputs, and z."""
        return self(graph), self._readings(self._view(graph))

    @property
    def bias(self) -> Tensor:
        """c is one more constant, so pooling slows it as it does the curves' own."""
        return self.free_bias * (len(self.a) / self.damping)

    def _view(self, graph: Graph) -> Graph:
        """Return the view of the same targets that reads the averages, and keeps them."""
        if graph not in self._views:
            averages = self.reader.of(graph.hops, *self._on_host)
            self._views[graph] = Graph(averages, graph.host_ids, graph.comm, graph.dtype)
        return self._views[graph]

    def _terms(self, view: Graph, w: Tensor) -> Tensor:
        raise NotImplementedError

    def _readings(self, view: Graph) -> Tensor:
        raise NotImplementedError


class Filtered(Centred):
    """One curve for each feature, read at z = Σₕ αₕ (mₕ − centre) × scale.  [n, D] → [n, C]"""

    def __init__(self, config: "GnamrffConfig", inputs: int, outputs: int) -> None:
        super().__init__(config, inputs, outputs, 1)
        self.alpha = nn.Parameter(torch.full((self.order + 1,), 1 / (self.order + 1)))

    @torch.no_grad()
    def initialize(self, graph: Graph, labels: Array, training: Array) -> None:
        super().initialize(graph, labels, training)
        # Near hops average few nodes, so at equal weights their noise would drown the far ones.
        self.alpha.copy_(first_filter(self._view(graph), self.order, labels, training, growth=1))
        vars(self.alpha)["lr_scale"] = label_supply(len(training), len(self.centre))

    def reading(self) -> Reading:
        return Reading(self.alpha[None], self.centre, self.scales[:1], True, self.alpha)

    def _terms(self, view: Graph, w: Tensor) -> Tensor:
        averages, ids = cast(Averages, view.hops), view.host_ids
        if hops := self.wide_hops(averages.source, ids, self.order):
            return self.sum_of_wide_curves(
                *averages.mixed(hops, ids, self.alpha), self.scales[0], w
            )
        return view.map_hops(self.order, self._from_hops, self.alpha, w)

    def _readings(self, view: Graph) -> Tensor:
        return view.map_hops(self.order, partial(weighted_sum, self.alpha))


class ByHop(Centred):
    """One curve for each feature and hop, read at z = (mₕ − centre) × scaleₕ.  [n, D] → [n, C]"""

    reader = SideBySide

    def __init__(self, config: "GnamrffConfig", inputs: int, outputs: int) -> None:
        super().__init__(config, inputs, outputs, config.order + 1)

    def reading(self) -> Reading:
        return Reading(torch.eye(self.order + 1).to(self.a), self.centre, self.scales, True, None)

    def _terms(self, view: Graph, w: Tensor) -> Tensor:
        return view.map_hops(0, lambda hops, w: self.sum_of_curves(hops[0], w), w)

    def _readings(self, view: Graph) -> Tensor:
        return view.select(FEATURES)


def _take_loaded(model: Centred, *_: Any) -> None:
    model._standardise(model.centre, model.scales)


def _prior(labels: Array, outputs: int) -> tuple[Array, float]:
    """Return the best constant outputs, and the spread of a row's gradient at them."""
    if labels.ndim == 1:
        shares = (np.bincount(labels, minlength=outputs) + 1) / (len(labels) + outputs)
        return np.log(shares * outputs), math.sqrt(shares @ (1 - shares))
    if outputs == 1:  # a regression's labels are standardised
        return np.zeros(1), 1.0
    shares = (np.nansum(labels, 0) + 1) / (np.isfinite(labels).sum(0) + 2)
    return np.log(shares / (1 - shares)), math.sqrt(shares @ (1 - shares)) / outputs


def _penalised(scaled_w: Tensor, unit: float, strength: float, grad: Tensor) -> Tensor:
    """Add the penalty's gradient to that of w × unit. Like weight decay, it is in no loss."""
    sizes = torch.linalg.vector_norm(scaled_w, dim=(1, 2), keepdim=True) / unit
    return grad.addcmul(scaled_w, strength / unit**2 / ((sizes + _SMOOTHING) * (1 + sizes)))
