"""`distgnn.Run`: a finished run, with its predictions and explanations as DataFrames."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from distgnn.api import inference
from distgnn.api.given_graph import as_data
from distgnn.config.files import overridden
from distgnn.errors import DataError, JobError
from distgnn.explain.request import ExplainRequest
from distgnn.models.custom.notebook import Builder, known_as
from distgnn.progress import LoggedProgress
from distgnn.runs.module import open_module
from distgnn.runs.saved import open_run
from distgnn.tasks.base import PredictRequest

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn


@dataclass(frozen=True)
class Run:
    """A finished run, from `train` or `load`."""

    run_dir: str
    metrics: dict[str, Any] = field(repr=False)
    """As in `metrics.json`."""
    _trusted: bool = field(repr=False)
    _builders: Mapping[str, Builder] = field(default_factory=dict, repr=False)
    """The class that `train` was given, by the name that the job has for it."""

    @property
    def path(self) -> Path:
        """The run folder, if it is on this machine."""
        return Path(self.run_dir)

    def predictions(self) -> pd.DataFrame:
        """Read the run's own `predictions.parquet`."""
        return open_run(self.run_dir).folder.read_table("predictions.parquet").to_pandas()

    def model(self) -> nn.Module:
        """Return your own module with the run's weights, on the CPU and in evaluation mode."""
        with known_as(self._builders):
            return open_module(open_run(self.run_dir), self._trusted, LoggedProgress())

    def predict(
        self,
        graph: Any = None,
        *,
        ids: Any = None,
        probabilities: bool = False,
        threshold: float | None = None,
        vectors: bool = False,
        pairs: Any = None,
        top: int | None = None,
        near: bool = False,
        all_edges: bool = False,
        exact: bool = False,
        sources: Any = None,
        **overrides: Any,
    ) -> pd.DataFrame:
        """Return what `distgnn predict` writes, for the training graph or for a new one.

        A new graph is `graph`, of any kind that `train` takes, or files: `data={"edges": ...}`.
        `pairs` is a file, a DataFrame or a sequence of pairs of ids.
        `ids` and `sources` are one id or several.
        """
        with tempfile.TemporaryDirectory() as scratch, self._with(graph, overrides) as settings:
            out, file = f"{scratch}/answer.parquet", _as_file(pairs, Path(scratch))
            request = PredictRequest(
                probabilities,
                vectors,
                file,
                _as_int(top),
                near,
                all_edges,
                threshold,
                exact,
                as_texts(sources),
                as_texts(ids),
            )
            inference.predict(self.run_dir, out, request, settings, self._trusted, LoggedProgress())
            return pyarrow.parquet.read_table(out).to_pandas()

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
        """Return what `distgnn explain` writes. `ids` and `features` are one value or several.

        With `ids`, `table` is contributions, neighbours, shares or attention. For the whole model
        it is importance, shapes, filter, response or robustness. A new graph is as in `predict`.
        """
        request = ExplainRequest(table, as_texts(ids), as_texts(features), _as_int(top))
        with self._with(graph, overrides) as settings:
            pieces = inference.explain(self.run_dir, request, settings, LoggedProgress())
            # As objects, integer ids stay exact beside a null.
            return pa.concat_tables(pieces).to_pandas(integer_object_nulls=True)

    @contextmanager
    def _with(self, graph: Any, overrides: Any) -> Iterator[Mapping[str, Any]]:
        given, job = overridden({}, overrides), open_run(self.run_dir).job
        data = as_data(graph, given, given.get("cache_dir", job.cache_dir), job)
        with known_as(self._builders), data as settings:
            yield settings


def _as_int(value: int | None) -> int | None:
    return int(value) if isinstance(value, np.integer) else value


def as_texts(values: Any) -> tuple[str, ...] | None:
    if values is None:
        return None
    values = values.tolist() if hasattr(values, "tolist") else values
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(map(str, values if several else [values]))


def _as_file(pairs: Any, scratch: Path) -> str | None:
    import pandas as pd  # which the command line does not wait for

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
