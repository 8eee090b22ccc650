"""Estimates of one core's seconds for an epoch on nodes, with its evaluation.

They read sizes and no clock, so that a race takes the same course on any machine and any number of
workers. `python -m benchmarks.auto --costs` compares them with measured times.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distgnn.config.job import Job

# Seconds for a forward pass over one unit of each kind of work. Backward takes twice that.
_MULTIPLY_ADD, _NEIGHBOUR_VALUE, _ACTIVATION, _SHAPE_VALUE, _LAYER = 2e-11, 1e-10, 1e-9, 1e-9, 2e-4


@dataclass(frozen=True)
class Size:
    nodes: int
    edges: int
    features: int
    outputs: int
    training: int
    scored: int
    """Validation and test nodes."""

    def stack(self, job: "Job") -> float:
        model: Any = job.model
        widths = [self.features + model.embedding, *[model.hidden] * model.layers]
        products = sum(a * b for a, b in pairwise(widths)) * (2 if model.name == "sage" else 1)
        neighbours = 2 * self.edges * sum(widths[2:]) if model.uses_edges else 0
        forward = self.nodes * (products * _MULTIPLY_ADD + sum(widths[1:]) * _ACTIVATION)
        forward += neighbours * _NEIGHBOUR_VALUE + model.layers * _LAYER
        return forward * (3 + 1 / job.train.eval_every)

    def sign(self, job: "Job") -> float:
        model: Any = job.model
        products = (self.features + model.layers * model.hidden) * model.hidden
        row = (model.order + 1) * (products * _MULTIPLY_ADD + model.hidden * _ACTIVATION)
        return self._rows(job) * row + 4 * (model.order + 2) * _LAYER

    def gnamrff(self, job: "Job") -> float:
        return self._rows(job) * self.features * self.outputs * _SHAPE_VALUE + 20 * _LAYER

    def _rows(self, job: "Job") -> float:
        return 3 * self.training + self.scored / job.train.eval_every
