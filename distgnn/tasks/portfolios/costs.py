"""Estimates of one core's seconds for an epoch on nodes, with its evaluation.

They read sizes and no clock, so that a race takes the same course on any machine and any number of
workers. The constants were fitted to measured epochs.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from distgnn.kernels.wide.curves import is_wide

if TYPE_CHECKING:
    from distgnn.config.job import Job

# Seconds in one pass. A step has three, or two for a first layer, and an evaluation has one.
_MULTIPLY_ADD = 3.2e-11
_NEIGHBOUR_VALUE = 1.2e-10
_HIDDEN_VALUE = 2.5e-9
_HIDDEN_ROW = 1.5e-7
_CURVE_VALUE = 6e-10
_POLYNOMIAL_VALUE = 2e-10
# Seconds in one step.
_LAYER = 1.2e-3
_PARAMETER = 1.5e-8


@dataclass(frozen=True)
class Size:
    nodes: int
    edges: int
    features: int
    outputs: int
    training: int
    scored: int
    """Validation and test nodes."""
    entries: int | None = None
    """The features' non-zero values, if they are sparse."""

    def stack(self, job: "Job") -> float:
        model: Any = job.model
        maps = 2 if model.skip or model.name == "sage" else 1
        hidden = model.layers - (not model.linear_head)
        first, sparse = maps * self._inputs(job) * model.hidden, self._stays_sparse(job)
        later = maps * max(0, hidden - 1) * model.hidden**2 + model.hidden * self.outputs
        row = later * _MULTIPLY_ADD + hidden * model.hidden * _HIDDEN_VALUE
        row += max(0, hidden - 1) * _HIDDEN_ROW
        if model.input_dropout:
            row += self.features * self._cost_share(job, 0) * _HIDDEN_VALUE / 4
        if model.uses_edges:
            spread = hidden - bool(model.hops and not sparse)
            row += 2 * self.edges / self.nodes * spread * model.hidden * _NEIGHBOUR_VALUE
        training = self.training if job.train.batch_size else self.nodes
        products = first * self._cost_share(job, 0) * _MULTIPLY_ADD
        work = self._passes(job, training, self.nodes, products, row)
        return work + self._steps(job, model.layers + 1, first + later)

    def sign(self, job: "Job") -> float:
        model: Any = job.model
        hops = model.order + 1
        first = hops * self._inputs(job) * model.hidden
        later = hops * model.hidden * (model.hidden * (model.layers - 1) + self.outputs)
        values = hops * (model.layers + model.hop_attention) * model.hidden
        row = later * _MULTIPLY_ADD + values * _HIDDEN_VALUE
        share = sum(self._cost_share(job, hop) for hop in range(hops)) / hops
        work = self._passes(job, self.training, self.scored, first * share * _MULTIPLY_ADD, row)
        return work + self._steps(job, hops * model.layers + 1, first + later)

    def gnamrff(self, job: "Job") -> float:
        model: Any = job.model
        curves = self._inputs(job) * (model.order + 1 if model.form == "hops" else 1)
        row = curves * (self.outputs + 4) * _CURVE_VALUE
        if self._stays_sparse(job) and is_wide(self.nodes, self.features) and model.form != "hops":
            row = curves * (self.outputs + 4) * _POLYNOMIAL_VALUE
        work = self._passes(job, self.training, self.scored, 0, row)
        return work + self._steps(job, 4, 2 * curves * model.frequencies * self.outputs)

    def _stays_sparse(self, job: "Job") -> bool:
        joined = (getattr(job.model, key, False) for key in ("embedding", "label_inputs"))
        return self.entries is not None and not any(joined)

    def _cost_share(self, job: "Job", hop: int) -> float:
        """Return what a linear map of this hop costs, beside one of a dense hop."""
        if not self._stays_sparse(job):
            return 1
        # About half of the neighbours' entries are new.
        entries = (self.entries or 0) / self.nodes * (1 + self.edges / self.nodes) ** hop
        return float(min(1, entries * _NEIGHBOUR_VALUE / (self.features * _MULTIPLY_ADD)))

    def _inputs(self, job: "Job") -> int:
        return self.features + int(getattr(job.model, "embedding", 0))

    def _passes(self, job: "Job", training: int, scored: int, first: float, later: float) -> float:
        """`first` and `later` are a row's seconds in one pass of the first and the other layers."""
        return training * (2 * first + 3 * later) + scored * (first + later) / job.train.eval_every

    def _steps(self, job: "Job", layers: int, parameters: int) -> float:
        steps = -(-self.training // (job.train.batch_size or self.training or 1))
        parameters += self.nodes * (self._inputs(job) - self.features)
        return max(1, steps) * (layers * _LAYER + parameters * _PARAMETER)
