"""What the report reads from a run folder, finished or not."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from distgnn.config.validate import model_config
from distgnn.kernels.adjacency import Array
from distgnn.metrics import merit
from distgnn.runs.folder import RunFolder
from distgnn.tasks.registry import TASKS

_ACRONYMS = ("auc", "ap", "f1", "mrr", "mae", "rmse")


@dataclass(frozen=True)
class Record:
    folder: RunFolder
    job: dict[str, Any]
    chosen: dict[str, Any]
    """The settings that shape the result and are not defaults, by dotted key."""
    history: list[dict[str, Any]]
    metrics: dict[str, Any]
    """Empty, if the run has not finished."""

    @property
    def title(self) -> str:
        return title_of(self.job)

    @property
    def ranks_pairs(self) -> bool:
        task = TASKS.get(str(self.job.get("task")))
        return bool(task and task.ranks_pairs)

    @property
    def has_explanations(self) -> bool:
        tables = model_config(self.job["model"]).explanations(self.job.get("task"))
        return bool(self.metrics) and ("filter" in tables or "importance" in tables)

    @property
    def metric(self) -> str:
        # job.yaml omits the metric if it is accuracy, or the one that a link set comes with.
        default = "score" if self.ranks_pairs else "accuracy"
        return str(self.metrics.get("metric") or self.job["train"].get("metric") or default)

    @property
    def has_trained(self) -> bool:
        """False for a baseline without parameters, whose one epoch has no loss."""
        return any(line["loss"] is not None for line in self.history)

    @property
    def best(self) -> dict[str, Any]:
        """The run and epoch with the best validation score so far. Empty before the first."""
        if self.metrics:
            return self.metrics | {
                "run": self.metrics["best_run"],
                "epoch": self.metrics["best_epoch"],
            }
        scored = (line for line in self.history if "valid" in line)
        return max(scored, key=lambda line: merit(self.metric, line["valid"]), default={})

    def runs(self) -> list[int]:
        return sorted({line["run"] for line in self.history})

    def column(self, key: str, run: int) -> Array:
        """A value for each epoch of the run, or NaN."""
        return np.array([line.get(key) for line in self.history if line["run"] == run], float)


def read_record(run_dir: str) -> Record:
    folder = RunFolder.open(run_dir)
    with folder.explaining():
        chosen, metrics = folder.identity()["settings"], folder.metrics() or {}
        job, lines = folder.settings(), folder.history()
    if metrics:  # leave out an extension that has not finished
        lines = [line for line in lines if line["epoch"] <= metrics["epochs"]]
    return Record(folder, job, chosen, lines, metrics)


def title_of(job: dict[str, Any]) -> str:
    return f"{model_config(job['model']).title} on {_data_name(job['data'])}"


def _data_name(data: dict[str, Any]) -> str:
    """Tables win over a path, and a path over a name."""
    if edges := data.get("edges"):
        return PurePath(str(edges)).parent.name or "tables"
    path = PurePath(str(data.get("path") or data.get("name")))
    return (path.parent if path.name == "raw" else path).stem


def metric_name(metric: str) -> str:
    name = metric.upper() if metric in _ACRONYMS else metric
    return name.replace("_", " ").replace("hits@", "Hits@")
