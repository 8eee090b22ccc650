"""The portfolio for links, with estimates of one core's seconds for an epoch of each recipe."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from distgnn.cache.entry import Entry
from distgnn.cache.matrices import is_sparse
from distgnn.data.link_split import DEFAULT_FRACTIONS
from distgnn.models.base import DataInfo
from distgnn.models.links.heuristics import HEURISTICS
from distgnn.tasks.portfolios.base import Portfolio, Recipe

if TYPE_CHECKING:
    from distgnn.config.job import Job

# Seconds for a forward pass over one unit of each kind of work. Backward takes twice that.
_MULTIPLY_ADD, _NEIGHBOUR_VALUE, _VALUE, _CURVE = 2e-11, 1e-10, 1e-9, 1.2e-8
_PAIR, _STEP = 5e-7, 4e-3
_SPARSE_ENTRY = 8  # costs as much as so many dense features
_LEAST_SECONDS, _SECONDS_PER_EDGE = 200, 2e-4
# A recipe or an option must leave room in the budget for so many epochs.
_FEWEST_EPOCHS, _AMPLE_EPOCHS = 12, 50
_FEW_EDGES_PER_FEATURE, _SPARSE_EDGES_PER_NODE = 10, 8
_LARGEST_BATCH = 65_536


@dataclass(frozen=True)
class LinkSize:
    nodes: int
    edges: float
    """For training."""
    features: int
    width: float
    """The dense features that cost a linear map as much as these, which may be sparse."""
    neighbour_degree: float
    """The mean degree at the end of an edge."""

    def batch(self, steps: int) -> int:
        """Return a power of two that gives an epoch about so many steps."""
        return min(_LARGEST_BATCH, max(1024, 2 ** round(math.log2(max(1, self.edges / steps)))))

    def three_steps(self) -> float:
        return self.edges * (self.edges / self.nodes) * self.neighbour_degree * _VALUE

    def heuristic(self, job: "Job") -> float:
        return self.edges * _PAIR + _STEP

    def sign(self, job: "Job") -> float:
        model: Any = job.model
        return self.on_hops(model.order, model.hidden, self._steps(job)) + self._decoder(job)

    def on_hops(self, order: int, hidden: int, steps: float) -> float:
        distinct = self.nodes * -math.expm1(-4 * self.edges / steps / self.nodes)
        inputs, layers = self.width + order * self.features, 3 * hidden * (order + 1)
        row = (2 * inputs + layers) * hidden * _MULTIPLY_ADD + (inputs + layers) * _VALUE
        return row * (steps * distinct + self.nodes / 2)

    def additive(self, job: "Job") -> float:
        return self.curves() + self._pairs(job)

    def curves(self) -> float:
        return 5 * self.edges * (3 * self.features + 6) * _CURVE

    def whole_graph(self, job: "Job") -> float:
        model: Any = job.model
        inputs, hidden = self.width + model.embedding, model.hidden
        row = (2 * inputs + 3 * (model.layers - 1) * hidden) * hidden * _MULTIPLY_ADD
        row += (inputs + 4 * model.embedding + 3 * model.layers * hidden) * _VALUE
        neighbours = 2 * self.edges * (2 * model.layers * hidden * _NEIGHBOUR_VALUE + 5 * _VALUE)
        return (self._steps(job) + 0.5) * (self.nodes * row + neighbours) + self._decoder(job)

    def _steps(self, job: "Job") -> int:
        return max(1, math.ceil(self.edges / (job.train.batch_size or _LARGEST_BATCH)))

    def _decoder(self, job: "Job") -> float:
        model: Any = job.model
        layers = model.decoder_layers + 2 * (model.decoder == "ncn")
        pair = model.hidden * ((layers - 1) * model.hidden * _MULTIPLY_ADD + layers * _VALUE / 2)
        return self.edges * (4 + 3 * job.train.negatives) * pair + self._pairs(job)

    def _pairs(self, job: "Job") -> float:
        paths = self.three_steps() * getattr(job.model, "three_step_paths", False)
        return job.train.negatives * (2 * self.edges * _PAIR + paths) + self._steps(job) * _STEP


def link_portfolio(job: "Job", data: DataInfo, graph: Entry) -> Portfolio:
    size = link_size(job, data, graph)
    seconds = max(_LEAST_SECONDS, _SECONDS_PER_EDGE * size.edges)
    affordable = size.three_steps() < seconds / _AMPLE_EPOCHS
    paths: dict[str, Any] = {"pair_features": True, "three_step_paths": affordable}

    def until_stale(steps: int, lr: float, patience: int) -> dict[str, Any]:
        return {"epochs": 500, "batch_size": size.batch(steps), "lr": lr, "patience": patience}

    recipes, sparse = [], size.edges < _SPARSE_EDGES_PER_NODE * size.nodes
    if size.curves() < seconds / _FEWEST_EPOCHS:
        additive = {"name": "gnamrff", "form": "pairs", "frequencies": 30} | paths
        recipes.append(
            Recipe("gnamrff", additive, until_stale(32, 0.02, 5), size.additive, trial_epochs=3)
        )
    if data.features:
        steps = max(1, size.edges / size.batch(32))
        # Cached hops hold the training edge that is scored. Among few others, it gives itself away.
        orders = () if sparse else (2, 1)
        fits = (h for h in orders if size.on_hops(h, 64, steps) < seconds / _AMPLE_EPOCHS)
        sign = {"name": "sign", "order": next(fits, 0), "hidden": 64, "dropout": 0.1} | paths
        recipes.append(Recipe("sign", sign, until_stale(32, 0.005, 5), size.sign, trial_epochs=4))
    # The others run the whole graph in each step, so an epoch must not have many.
    if size.edges <= _AMPLE_EPOCHS * _LARGEST_BATCH:
        # Where common neighbours are many, their sum drowns the decoder's other inputs.
        if data.features and sparse:
            ncn = {"name": "gcn", "layers": 1, "hidden": 128, "input_dropout": 0.5, "dropout": 0.2}
            ncn |= {"decoder": "ncn", "decoder_layers": 2} | paths
            schedule = until_stale(6, 0.01, 25)
            if size.edges < _FEW_EDGES_PER_FEATURE * data.features:  # it would soon memorise them
                ncn |= {"input_dropout": 0.7, "dropout": 0.3}
                schedule = until_stale(6, 0.005, 40)
            recipes.append(Recipe("ncn", ncn, schedule, size.whole_graph, trial_epochs=12))
        gae = {"name": "gae", "hidden": 64, "embedding": 64} | paths
        recipes.append(
            Recipe("gae", gae, until_stale(16, 0.005, 10), size.whole_graph, trial_epochs=4)
        )
    recipes += (Recipe(name, {"name": name}, {}, size.heuristic, True) for name in HEURISTICS)
    return Portfolio(tuple(recipes), seconds)


def link_size(job: "Job", data: DataInfo, graph: Entry) -> LinkSize:
    split = job.data.split
    share = split[0] if isinstance(split, tuple) else 1 if data.link_set else DEFAULT_FRACTIONS[0]
    degrees = share * np.diff(graph["indptr"])
    # A hub's list is searched and not read, so it costs no more than a long one.
    around = degrees @ degrees.clip(max=32 * degrees.mean()) / max(1, degrees.sum())
    width: float = data.features
    if is_sparse(graph, "features"):
        entries = graph.info["sparse"]["features"]["entries"] / len(degrees)
        width = min(width, _SPARSE_ENTRY * entries)
    return LinkSize(len(degrees), degrees.sum() / 2, data.features, width, float(around))
