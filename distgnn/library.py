"""distgnn from Python. It prints nothing: its notes go to the logger `distgnn`, as INFO."""

import logging
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distgnn import api
from distgnn.config.files import overridden, settings_of
from distgnn.errors import DataError, JobError
from distgnn.explain.inquiry import Inquiry
from distgnn.predict.question import Question
from distgnn.progress import Progress
from distgnn.training.given_graph import as_data
from distgnn.training.saved import open_run

_LOGGER = logging.getLogger("distgnn")


@dataclass(frozen=True)
class Run:
    """A finished run, from `train` or `load`."""

    run_dir: str
    metrics: dict[str, Any] = field(repr=False)
    """As in `metrics.json`."""
    _trusted: bool = field(repr=False)

    def predictions(self) -> pd.DataFrame:
        """The run's own `predictions.parquet`."""
        return open_run(self.run_dir).folder.read_table("predictions.parquet").to_pandas()

    def predict(
        self,
        graph: Any = None,
        *,
        probabilities: bool = False,
        vectors: bool = False,
        pairs: Any = None,
        top: int | None = None,
        near: bool = False,
        all_edges: bool = False,
        **overrides: Any,
    ) -> pd.DataFrame:
        """What `distgnn predict` writes, for the training graph or for a new one.

        A new graph is `graph`, of any kind that `train` takes, or files: `data={"edges": ...}`.
        `pairs` is a file, a DataFrame or a sequence of pairs of ids.
        """
        given, saved = overridden({}, overrides), open_run(self.run_dir)
        cache_dir = given.get("cache_dir", saved.job.cache_dir)
        with (
            tempfile.TemporaryDirectory() as scratch,
            as_data(graph, given, cache_dir, saved.job.data) as settings,
        ):
            out, file = f"{scratch}/answer.parquet", _as_file(pairs, Path(scratch))
            question = Question(probabilities, vectors, file, _as_int(top), near, all_edges)
            api.predict(self.run_dir, out, question, settings, self._trusted, _Logged())
            return pd.read_parquet(out)

    def explain(
        self,
        table: str | None = None,
        *,
        ids: Any = None,
        features: Any = None,
        top: int | None = None,
        graph: Any = None,
        **overrides: Any,
    ) -> pd.DataFrame:
        """What `distgnn explain` writes. `ids` and `features` are one value or several.

        With `ids`, `table` is contributions, neighbours, shares or attention. For the whole model
        it is importance, shapes, filter, response or robustness. A new graph is as in `predict`.
        """
        inquiry = Inquiry(table, _as_texts(ids), _as_texts(features), _as_int(top))
        given, saved = overridden({}, overrides), open_run(self.run_dir)
        cache_dir = given.get("cache_dir", saved.job.cache_dir)
        with as_data(graph, given, cache_dir, saved.job.data) as settings:
            pieces = api.explain(self.run_dir, inquiry, settings, _Logged())
            # As objects, integer ids stay exact beside a null.
            return pa.concat_tables(pieces).to_pandas(integer_object_nulls=True)


def train(
    job: str | Path | Mapping[str, Any] | None = None, /, *, graph: Any = None, **overrides: Any
) -> Run:
    """Train a job, or resume it, as `distgnn train` does.

    `job` is a YAML file, a shipped job's name, or the settings. Each override adds to a section,
    as in `train={"epochs": 50}`, or sets a plain key, as in `run_dir="runs/first"`.

    `graph` takes the place of data files. It is a DGLGraph, a PyG Data, a SciPy adjacency matrix,
    or a dictionary of arrays: `edges`, and optionally `features`, `labels` and the three masks.
    """
    if not isinstance(job, str | os.PathLike | Mapping | None):
        raise JobError(f"A {type(job).__name__} is not a job. Give a graph as graph=...")
    given = settings_of({} if job is None else job, overrides)
    with as_data(graph, given, given.get("cache_dir")) as settings:
        run = api.train(settings, {}, _Logged())
    return Run(run.address, run.metrics, True)


def load(run_dir: str | Path, *, trust_code: bool = False) -> Run:
    """Open a finished run. A user's own model is imported, to predict, only with `trust_code`."""
    saved = open_run(run_dir)
    return Run(saved.folder.address, saved.metrics, trust_code)


def _as_int(value: int | None) -> int | None:
    return int(value) if isinstance(value, np.integer) else value


def _as_texts(values: Any) -> tuple[str, ...] | None:
    if values is None:
        return None
    values = values.tolist() if hasattr(values, "tolist") else values
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(map(str, values if several else [values]))


def _as_file(pairs: Any, scratch: Path) -> str | None:
    if pairs is None or isinstance(pairs, str | os.PathLike):
        return None if pairs is None else os.fspath(pairs)
    if not isinstance(pairs, pd.DataFrame):
        ends = np.asarray(pairs, dtype=object)
        if ends.ndim != 2 or ends.shape[1] != 2:
            raise JobError(f"pairs has shape {ends.shape}. Give a row of two ids for each pair.")
        pairs = pd.DataFrame(ends.astype(str), columns=["source", "target"])
    try:
        pairs.rename(columns=str).to_parquet(scratch / "pairs.parquet", index=False)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"pairs must hold ids that are all text or all integers: {error}"
        ) from error
    return str(scratch / "pairs.parquet")


class _Logged(Progress):
    def note(self, message: str) -> None:
        _LOGGER.info("%s", message)

    def epoch(self, record: Mapping[str, Any]) -> None:
        _LOGGER.debug("%s", record)
