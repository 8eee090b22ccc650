"""distgnn from Python. Its notes and warnings go to the logger `distgnn`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from distgnn import api
from distgnn.api import Run
from distgnn.api.callbacks import Callback
from distgnn.api.export import features
from distgnn.api.given_graph import as_data
from distgnn.api.given_model import with_loss_named, with_model_named, with_model_section
from distgnn.config.files import settings_of
from distgnn.errors import JobError
from distgnn.models.custom.notebook import known_as
from distgnn.progress import LoggedProgress
from distgnn.runs.saved import open_run

__all__ = ["Run", "features", "load", "train"]


def train(
    job: str | Path | Mapping[str, Any] | None = None,
    /,
    *,
    graph: Any = None,
    callbacks: Sequence[Callback] = (),
    **overrides: Any,
) -> Run:
    """Train a job, or resume it, as `distgnn train` does.

    `job` is a YAML file, a shipped job's name, or the settings. Each override adds to a section,
    as in `train={"epochs": 50}`, or sets a plain key, as in `run_dir="runs/first"`.

    `model`, or its `name`, may be your module's class, or a function that builds the module.
    `train.loss` may be your function. Each of the `callbacks` is called here with each epoch's line
    of `history.jsonl`, and may return True to end that run.

    `graph` takes the place of data files. It is a DGLGraph, a PyG Data, a networkx graph, a SciPy
    adjacency matrix, a DataFrame of edges, a dictionary of the DataFrames `edges` and `nodes`, or
    one of arrays: `edges`, and optionally `features`, `labels` and the three masks.
    """
    if not isinstance(job, str | os.PathLike | Mapping | None):
        raise JobError(f"A {type(job).__name__} is not a job. Give a graph as graph=...")
    given = settings_of({} if job is None else job, with_model_section(overrides))
    given, builders = with_model_named(given)
    given, loss = with_loss_named(given)
    with known_as(builders | loss), as_data(graph, given, given.get("cache_dir")) as settings:
        return replace(api.train(settings, {}, LoggedProgress(), callbacks), _builders=builders)


def load(run_dir: str | Path, *, trust_code: bool = False) -> Run:
    """Open a finished run. A user's own model is imported, to predict, only with `trust_code`."""
    saved = open_run(run_dir)
    return Run(saved.folder.address, saved.metrics, trust_code)
