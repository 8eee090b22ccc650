"""What the report reads from a run folder, finished or not."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from distgnn.config.files import read_job
from distgnn.errors import StorageError
from distgnn.kernels.adjacency import Array
from distgnn.metrics import merit
from distgnn.storage.address import absolute
from distgnn.storage.folder import open_folder
from distgnn.training.folder import RunFolder
from distgnn.training.history import History

_MODELS = {
    "gnamrff": "G-NAMRFF",
    "sage": "GraphSAGE",
    "gatedgcn": "GatedGCN",
    "labelprop": "Label propagation",
}
_MODEL_ACRONYMS = ("gcn", "gat", "gin", "mlp", "sign", "cn", "aa", "ra")
_ACRONYMS = (*_MODEL_ACRONYMS, "auc", "ap", "f1", "mrr", "mae", "rmse")
_SECTIONS = ("data", "model", "train", "cluster")
_IN_A_LINE = {"run", "epoch", "loss", "seconds"}
_IN_METRICS = {"metric", "valid", "test", "runs", "best_run", "best_epoch", "epoch_seconds"}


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
    def metric(self) -> str:
        # The saved job leaves out only these. A link set's own metric is known from its data.
        default = "score" if self.job.get("task") == "link" else "accuracy"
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
    folder = RunFolder(open_folder(absolute("run_dir", run_dir)))
    with folder.explaining():
        if not (folder.files.has("run.json") and folder.files.has("job.yaml")):
            raise StorageError(
                f"{folder.address} is not a run folder. Give the one that `distgnn train` named."
            )
        chosen, metrics = folder.identity()["settings"], folder.metrics() or {}
        with folder.files.reading("job.yaml") as path:
            job = read_job(path)
        lines = History(folder.files).records
    sound = {
        "job.yaml": all(isinstance(job.get(section), dict) for section in _SECTIONS),
        "metrics.json": not metrics or metrics.keys() >= _IN_METRICS,
        "history.jsonl": all(
            isinstance(line, dict) and line.keys() >= _IN_A_LINE for line in lines
        ),
    }
    for name, is_sound in sound.items():
        if not is_sound:
            raise StorageError(
                f"{folder.address}/{name} is not as training wrote it. Undo the edit."
            )
    return Record(folder, job, chosen, lines, metrics)


def title_of(job: dict[str, Any]) -> str:
    model = job["model"]
    name = _spelled(str(model.get("name")).rpartition(":")[2])
    lrga = " + LRGA" if model.get("lrga_rank") else ""
    corrected = " + Correct & Smooth" if model.get("correct_and_smooth") else ""
    return f"{_MODELS.get(name, name)}{lrga}{corrected} on {_data_name(job['data'])}"


def _data_name(data: dict[str, Any]) -> str:
    """Tables win over a path, and a path over a name."""
    if edges := data.get("edges"):
        return PurePath(str(edges)).parent.name or "tables"
    path = PurePath(str(data.get("path") or data.get("name")))
    return (path.parent if path.name == "raw" else path).stem


def metric_name(metric: str) -> str:
    return _spelled(metric).replace("_", " ").replace("hits@", "Hits@")


def _spelled(name: str) -> str:
    return name.upper() if name in _ACRONYMS else name
