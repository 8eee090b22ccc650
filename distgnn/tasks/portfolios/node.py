"""The portfolio for the nodes of one graph."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from distgnn.cache.entry import Entry
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, VALID
from distgnn.models.auto import ConstantConfig
from distgnn.models.base import DataInfo
from distgnn.models.stack import StackConfig
from distgnn.prepare.split import run_split
from distgnn.tasks.portfolios.base import Portfolio, Recipe
from distgnn.tasks.portfolios.costs import Size

if TYPE_CHECKING:
    from distgnn.config.job import Job

_GCN_EPOCHS, _LEAST_SECONDS = 1200, 40
_UNTIL_STALE = {"epochs": 2000, "patience": 100}


def node_portfolio(job: "Job", data: DataInfo, graph: Entry) -> Portfolio:
    parts = np.bincount(run_split(graph, job.data, 0), minlength=len(SPLIT_NAMES)).tolist()
    counts = graph.info["nodes"], graph.info["edges"], data.features, data.classes
    size = Size(*counts, parts[TRAIN], parts[VALID] + parts[TEST])
    narrow, decayed = {"layers": 2, "hidden": 64}, _UNTIL_STALE | {"weight_decay": 5e-4}
    deep = {"name": "sage", "layers": 8, "hidden": 64, "dropout": 0.2, "residual": True}
    recipes = (
        Recipe("plain gcn", {"name": "gcn", **narrow, "norm": "none"}, decayed, size.stack),
        Recipe("shallow sage", {"name": "sage", "hidden": 128}, _UNTIL_STALE, size.stack),
        Recipe("deep sage", deep, _UNTIL_STALE, size.stack),
        Recipe("sign", {"name": "sign", "hidden": 64}, _UNTIL_STALE, size.sign),
        Recipe("gnamrff", {"name": "gnamrff"}, _UNTIL_STALE, size.gnamrff),
        Recipe("mlp", {"name": "mlp", **narrow, "norm": "none"}, decayed, size.stack, True),
    )
    guess = "mean label" if data.label_kind == "regression" else "majority class"
    constant = ConstantConfig(name=guess, label_kind=data.label_kind)
    return Portfolio(recipes, budget(job, size), constant)


def budget(job: "Job", size: Size) -> float:
    """Return the seconds of some epochs of the default `gcn`, or more on a small graph."""
    gcn = replace(job, model=StackConfig(name="gcn"), train=type(job.train)())
    return max(_LEAST_SECONDS, _GCN_EPOCHS * size.stack(gcn))
