"""Refined GAE, after Ma et al., *Reconsidering the Performance of GAE in Link Prediction*."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn

from distgnn.errors import require
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.dense import Linear, add_linear, linear
from distgnn.models.base import DataInfo, Model
from distgnn.models.embedding import Embedded, sharded_parameters
from distgnn.models.links.model import LinkModel
from distgnn.models.trained import TrainedConfig
from distgnn.progress import Progress

if TYPE_CHECKING:
    from distgnn.config.job import Job

_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True, kw_only=True)
class GaeConfig(TrainedConfig):
    layers: int = 2
    initial_residual: float = 0.1
    """The factor r with which each layer adds the first node vectors."""
    dropout: float = 0.2
    decoder: Literal["mlp", "dot", "ncn", "residual"] = "residual"

    tasks = ("link",)  # type: ignore[assignment]
    collection_tasks = ()
    network_title = "Refined GAE"
    train_defaults = {"lr": 0.001, "clip": 1.0}  # noqa: RUF012

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.layers >= 1, "model.layers", self.layers, "at least 1")
        share = self.initial_residual
        require(share >= 0, "model.initial_residual", share, "0 or more")

    @property
    def hides_edges(self) -> bool:
        return True

    def resolve(self, job: "Job", data: DataInfo, progress: Progress) -> "Job":
        if data.features or self.embedding:
            return super().resolve(job, data, progress)
        job = job.with_values("model", embedding=self.hidden)
        return job.model.resolve(job, data, progress)

    def build(self, inputs: int, outputs: int) -> Model:
        return Gae(self, inputs, outputs)

    def link_model(self, graph: Graph) -> LinkModel:
        if not (graph.hops.width and self.embedding):
            return _OrthogonalStart(self._encoder(graph, self.hidden), self)
        gae = Gae(self, graph.hops.width + self.embedding, self.hidden)
        return _OrthogonalStart(_BesideFeatures(gae, graph, self.embedding), self)


class Gae(Model):
    """H ← S H Wᵀ + b + r H₀ in each layer, with no activation.  [n, D] → [n, d]

    H₀ is the input or, unless that is an embedding of width d, a linear map of it.
    """

    def __init__(self, config: GaeConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self._share = config.initial_residual
        as_it_is = inputs == config.embedding == outputs
        self.input_map = nn.Identity() if as_it_is else Linear(inputs, outputs)
        self.weights = nn.ParameterList(
            nn.init.xavier_uniform_(torch.empty(outputs, outputs)) for _ in range(config.layers)
        )
        self.biases = nn.ParameterList(torch.zeros(outputs) for _ in range(config.layers))

    def forward(self, graph: Graph, x: Signal = FEATURES) -> Tensor:
        return self.propagate(graph, self.input_map(graph.whole.operand(x)))

    def propagate(self, graph: Graph, start: Tensor) -> Tensor:
        whole, h = graph.whole, start
        for weight, bias in zip(self.weights, self.biases, strict=True):
            h = whole.convolve(h, "symmetric", weight, bias).add(start, alpha=self._share)
        return graph.select(h)


class _BesideFeatures(Embedded):
    """Maps X and E apart, so that X is not copied, gets no gradient, and may stay sparse."""

    model: Gae

    def forward(self, graph: Graph, *x: Signal) -> Tensor:
        both = self.model.input_map
        assert isinstance(both, Linear)
        of_x, of_embedding = both.weight.tensor_split([graph.hops.width], dim=1)
        start = linear(graph.whole.operand(*x or [FEATURES]), of_x, both.bias)
        return self.model.propagate(graph, add_linear(start, self.embedding, of_embedding))


class _OrthogonalStart(LinkModel):
    @torch.no_grad()
    def start(self, graph: Graph) -> None:
        """Replace the embedding E by the nearest orthogonal matrix, E (EᵀE)^-½."""
        for module in sharded_parameters(self).values():
            blocks = module.embedding.split(_ROWS_AT_ONCE)
            gram = sum(block.double().T @ block.double() for block in blocks)
            values, vectors = torch.linalg.eigh(graph.total(torch.as_tensor(gram)))
            values, vectors = values[-graph.nodes :], vectors[:, -graph.nodes :]  # E may be wide
            root = (vectors * values.rsqrt() @ vectors.T).to(module.embedding.dtype)
            for block in blocks:
                block.copy_(block @ root)
