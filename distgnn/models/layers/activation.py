"""Norm, ReLU and dropout between two layers, with the same result on any number of workers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from distgnn.graph.edges import Edges
from distgnn.graph.pairs import Pairs
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.norm import drop, layer_norm_relu_dropout, norm_relu_dropout, relu_dropout
from distgnn.kernels.population import BatchNorm, Moments
from distgnn.kernels.random import Dropout

NormKind = Literal["batch", "layer", "none"]
Rows = Graph | Edges | Pairs


class Masks(nn.Module):
    """dropout(X), with masks that depend only on the seed, the step and each row's id."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        # Drawn like a weight, so it follows from the seed and is the same on every worker.
        self.salt = int(torch.randint(2**62, ()))
        self.device_keys: Tensor | None = None
        """Those of `Dropout`, while a step is captured."""

    def mask(self, rows: Rows) -> Dropout:
        if self.rate and self.training:
            mask, keys = rows.dropout(self.rate, self.salt), self.device_keys
            return mask if keys is None else replace(mask, device_keys=keys)
        return Dropout(0.0, 0, rows.ids)

    def forward(self, rows: Rows, x: Tensor) -> Tensor:
        mask = self.mask(rows)
        return drop(x, mask) if mask.rate else x


class InputDropout(Masks):
    """dropout(X). With no mask it returns `FEATURES` itself, whose aggregation is cached."""

    def forward(self, graph: Graph, x: Signal) -> Signal:  # type: ignore[override]
        mask = self.mask(graph)
        if mask.rate and x is FEATURES and graph.hops.sparse:
            return mask
        return drop(graph.select(x), mask) if mask.rate else x


class ReluDropout(Masks):
    """dropout(relu(X))"""

    def forward(self, rows: Rows, x: Tensor) -> Tensor:
        return relu_dropout(x, self.mask(rows))


class LayerNormReluDropout(Masks):
    """dropout(relu(norm(X))), or dropout(norm(relu(X))), where each row is normalised alone."""

    def __init__(self, width: int, rate: float, relu_first: bool) -> None:
        super().__init__(rate)
        self.relu_first = relu_first
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, rows: Rows, x: Tensor) -> Tensor:
        return layer_norm_relu_dropout(x, self.weight, self.bias, self.mask(rows), self.relu_first)


class NormReluDropout(Masks):
    """dropout(relu(norm(X))), or dropout(norm(relu(X))), fused into one pass.

    The norm is a SyncBatchNorm: its statistics cover the rows of all workers.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int, rate: float, relu_first: bool) -> None:
        super().__init__(rate)
        self.relu_first = relu_first
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))
        self.momentum = 0.1
        self.measured: int | None = None
        """During `PreciseBatchNorm.update`, the number of batches averaged so far."""
        self.settling = False
        """Within `settling_norms`."""

    def forward(self, rows: Graph | Edges, x: Tensor) -> Tensor:  # type: ignore[override]
        weight, bias, statistics, record = self.on(rows)
        mask = self.mask(rows)
        y, moments = norm_relu_dropout(x, weight, bias, statistics, mask, self.relu_first)
        record(moments)
        return y

    def on(self, rows: Graph | Edges) -> BatchNorm:
        """Return the norm of one pass over these rows."""
        running, population = (self.running_mean, self.running_var), rows.population
        # A batch may have no edges.
        fresh = self.training or self.settling or self.measured is not None
        measuring = fresh and population.count > 0

        def record(moments: Moments) -> None:
            mean, variance = moments
            if self.settling:
                self.running_mean.copy_(mean)
                self.running_var.copy_(variance)
                return
            if measuring and self.measured is not None:
                self.measured += 1
            share = 1 / self.measured if self.measured else self.momentum
            if measuring and share and not rows.recomputing:
                unbiased = variance * (population.count / max(population.count - 1, 1))
                for average, now in zip(running, (mean, unbiased), strict=True):
                    average.lerp_(now.to(average.dtype), share)

        return BatchNorm(self.weight, self.bias, population if measuring else running, record)


@contextmanager
def settling_norms(model: nn.Module) -> Iterator[None]:
    """Let a pass over the whole graph use, and keep, its own statistics, which do not lag."""
    norms = [part for part in model.modules() if isinstance(part, NormReluDropout)]
    for norm in norms:
        norm.settling = True
    try:
        yield
    finally:
        for norm in norms:
            norm.settling = False


class PreciseBatchNorm:
    """Replaces a model's running statistics by ones measured at the weights that are evaluated.

    Running averages lag behind the weights. Where rows differ little, that is many deviations.
    """

    def __init__(self, model: nn.Module) -> None:
        self._model, parts = model, list(model.train().modules())
        self._fused = [part for part in parts if isinstance(part, NormReluDropout)]
        # Those of a user's model, unless it keeps them frozen.
        self._torch = [part for part in parts if isinstance(part, _BatchNorm) and part.training]
        norms: list[NormReluDropout | _BatchNorm] = [*self._fused, *self._torch]
        for norm in norms:
            norm.momentum = 0

    def update(self, batches: Iterable[Graph]) -> None:
        """Set the statistics to their mean over the batches. The model must be in evaluation."""
        for fused in self._fused:
            fused.measured = 0
        for count, batch in enumerate(batches if self._fused or self._torch else (), 1):
            for norm in self._torch:
                norm.train().momentum = 1 / count
            self._model(batch)
        for fused in self._fused:
            fused.measured = None
        for norm in self._torch:
            norm.eval().momentum = 0


def activation(norm: NormKind, width: int, rate: float = 0.0, relu_first: bool = False) -> Masks:
    if norm == "none":
        return ReluDropout(rate)
    return (NormReluDropout if norm == "batch" else LayerNormReluDropout)(width, rate, relu_first)
