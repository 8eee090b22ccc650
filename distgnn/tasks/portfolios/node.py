"""The portfolio for the nodes of one graph. It depends on the graph's sizes alone."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from distgnn.cache.entry import Entry
from distgnn.cache.matrices import is_sparse
from distgnn.data.dataset import SPLIT_NAMES, TEST, TRAIN, VALID
from distgnn.models.auto import ConstantConfig
from distgnn.models.base import DataInfo
from distgnn.models.stack import StackConfig
from distgnn.prepare.split import run_split
from distgnn.tasks.portfolios.base import Portfolio, Recipe
from distgnn.tasks.portfolios.costs import Size

if TYPE_CHECKING:
    from distgnn.config.job import Job

_GCN_EPOCHS, _LEAST_SECONDS = 1100, 36
# With more training nodes than this, the models that can do so train in batches.
_MANY_LABELS, _STEPS, _LEAST_BATCH = 16_384, 48, 2048
# A far hop is a dense copy of the features, even of sparse ones.
_WIDE = 4096
# From this many features on, a model can spare half of them in each step.
_REDUNDANT = 128
_UNTIL_STALE = {"epochs": 2000, "patience": 100}
_ANNEALED = {"epochs": 2000, "plateau": 50, "patience": 125}


def node_portfolio(job: "Job", data: DataInfo, graph: Entry) -> Portfolio:
    first, runs = run_split(graph, job.data, 0), job.train.runs
    differ = any((run_split(graph, job.data, run) != first).any() for run in range(1, runs))
    splits = runs if differ else 1
    parts = np.bincount(first, minlength=len(SPLIT_NAMES)).tolist()
    counts = graph.info["nodes"], graph.info["edges"], data.features, data.classes
    entries = graph.info["sparse"]["features"]["entries"] if is_sparse(graph, "features") else None
    size = Size(*counts, max(1, parts[TRAIN]), parts[VALID] + parts[TEST], entries)
    guess = "mean label" if data.label_kind == "regression" else "majority class"
    if job.train.metric == "f1":  # whose threshold may give every node the rare class
        guess = "constant guess"
    constant = ConstantConfig(name=guess, label_kind=data.label_kind)
    recipes = *_message_passing(size), *_on_rows(size)
    return Portfolio(recipes, budget(job, size, splits), constant, parts[VALID], splits)


def budget(job: "Job", size: Size, races: int = 1) -> float:
    """Return the seconds of some epochs of the default `gcn`, or more on a small graph."""
    gcn = replace(job, model=StackConfig(name="gcn"), train=type(job.train)())
    return max(_LEAST_SECONDS / races, _GCN_EPOCHS * size.stack(gcn))


def _message_passing(size: Size) -> list[Recipe]:
    plain = {"name": "gcn", "layers": 2, "hidden": 64, "norm": "none", "dropout": 0.6}
    plain["input_dropout"] = 0.6 if size.features > size.training else 0.0
    blocks = {"hidden": 128, "linear_head": True}
    gcn = blocks | {"name": "gcn", "layers": 3, "dropout": 0.5}
    sage = blocks | {"name": "sage", "layers": 3, "residual": True, "dropout": 0.4}
    deep = sage | {"layers": 12, "hidden": 32, "dropout": 0.2}
    noisy = gcn | {"norm": "layer", "skip": True, "input_dropout": 0.5, "dropout": 0.3}
    slow = Recipe(
        "dropout gcn blocks", noisy, _ANNEALED | {"lr": 0.005}, size.stack, trial_epochs=150
    )
    return [
        Recipe("gcn blocks", gcn, _ANNEALED, size.stack),
        Recipe("plain gcn", plain, _UNTIL_STALE | _decay(size), size.stack),
        *[slow] * (size.features >= _REDUNDANT),
        Recipe("sage blocks", sage, _ANNEALED, size.stack),
        Recipe("deep sage blocks", deep, _ANNEALED | {"lr": 0.03}, size.stack),
    ]


def _on_rows(size: Size) -> list[Recipe]:
    """Return the models that read only a node's own features, or its cached hops."""
    order = 2 if size.features > _WIDE else 4
    sign = {"name": "sign", "order": order, "hidden": 64}
    gnamrff = {"name": "gnamrff", "order": order, "frequencies": 30}
    mlp = {"name": "mlp", "layers": 2, "hidden": 64, "norm": "none"}
    train: dict[str, Any] = dict(_UNTIL_STALE)
    decay, rate, trial = _decay(size), {"lr": 0.03}, 50
    if size.training > _MANY_LABELS:
        sign |= {"layers": 2, "hidden": 128, "hop_attention": True, "dropout": 0.3}
        train = {"epochs": 300, "lr": 0.003, "plateau": 6, "patience": 20}
        train["batch_size"] = max(_LEAST_BATCH, size.training // _STEPS)
        train["eval_every"] = min(4, max(1, size.scored // (3 * size.training)))
        decay, rate, trial = {}, {}, 8
    return [
        Recipe("sign", sign, train | decay, size.sign, trial_epochs=trial),
        Recipe("gnamrff", gnamrff, train | rate, size.gnamrff, trial_epochs=trial),
        Recipe("mlp", mlp, train | decay, size.stack, baseline=True, trial_epochs=trial),
    ]


def _decay(size: Size) -> dict[str, float]:
    """Against the summed loss this is a fixed prior, which more labels outweigh."""
    return {"weight_decay": float(f"{min(5e-3, 0.5 / size.training):.1g}")}
