"""Refined GAE, after Ma et al., *Reconsidering the Performance of GAE in Link Prediction*."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn

from distgnn.errors import require
from distgnn.graph.view import FEATURES, Graph, Signal
from distgnn.kernels.dense import Linear
from distgnn.models.base import DataInfo, Model
from distgnn.models.embedding import sharded_parameters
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
        return _OrthogonalStart(self._encoder(graph, self.hidden), self)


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
        whole = graph.whole
        h = start = self.input_map(whole.operand(x))
        for weight, bias in zip(self.weights, self.biases, strict=True):
            h = whole.convolve(h, "symmetric", weight, bias).add(start, alpha=self._share)
        return graph.select(h)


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
