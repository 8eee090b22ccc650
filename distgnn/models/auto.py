"""`model.name: auto`, which stands for the best of a task's portfolio, and a constant baseline."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from distgnn.data.config import LabelKind
from distgnn.errors import require
from distgnn.graph.view import Graph
from distgnn.kernels.adjacency import Array
from distgnn.models.base import Model, ModelConfig
from distgnn.models.trained import TrainedConfig


@dataclass(frozen=True, kw_only=True)
class AutoConfig(ModelConfig):
    """It builds no model: resolving its job gives the candidates' jobs."""

    time_budget: float | None = None
    """The seconds, by the clock, for the race and all the winner's runs, without preparing the
    data. The choice then depends on the machine's speed. If unset, a cost model sets the budget."""

    tasks = ("node", "link")
    collection_tasks = ("graph", "node", "edge")
    trainable = True
    search_space = TrainedConfig.search_space  # until the model is chosen

    def __post_init__(self) -> None:
        seconds = self.time_budget
        require(seconds is None or seconds > 0, "model.time_budget", seconds, "above 0 seconds")


@dataclass(frozen=True, kw_only=True)
class ConstantConfig(ModelConfig):
    """Gives every node the majority class of the training nodes, or their mean."""

    label_kind: LabelKind

    tasks = ("node",)

    @property
    def uses_edges(self) -> bool:
        return False

    def node_model(self, graph: Graph, classes: int, labels: Array, is_training: Array) -> Model:
        return Constant(classes, self.label_kind)


class Constant(Model):
    def __init__(self, outputs: int, label_kind: LabelKind) -> None:
        super().__init__()
        self._label_kind, self.outputs = label_kind, nn.Parameter(torch.zeros(outputs))

    @torch.no_grad()
    def initialize(self, graph: Graph, labels: Array, training: Array) -> None:
        known = labels[training]
        if self._label_kind == "multilabel":
            self.outputs.copy_(torch.from_numpy(np.sign(np.nansum(known - 0.5, axis=0))))
        elif self._label_kind != "regression":  # whose labels are centred, so that 0 is their mean
            counts = np.bincount(known, minlength=len(self.outputs))
            self.outputs.copy_(torch.from_numpy(np.log1p(counts)))

    def forward(self, graph: Graph) -> Tensor:
        return self.outputs.repeat(len(graph.ids), 1)
