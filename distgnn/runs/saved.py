"""A finished run, opened again. Opening it runs none of its code and reads none of its data."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from distgnn.config.files import overridden
from distgnn.config.job import Job
from distgnn.config.validate import validate
from distgnn.errors import JobError, StorageError
from distgnn.progress import Progress
from distgnn.runs.folder import RunFolder
from distgnn.storage.address import is_remote

_SOURCES = ("name", "path", "edges")
_TABLE_KEYS = (
    "nodes",
    "target_nodes",
    "graphs",
    "feature_file",
    "graph_id",
    "id",
    "source",
    "target",
)
_TEXT_KEYS = ("header", "decimal", "day_first")
_LABEL_KEYS = ("label", "split_column", "time", "sample_weight")
_COLUMN_KEYS = (*_LABEL_KEYS, "features", "edge_features", "weight")
# These say where data lies and how it is written. All else is part of what the model learned.
_OPEN_KEYS = (*_SOURCES, *_TABLE_KEYS, *_TEXT_KEYS, "weight", "features")


@dataclass(frozen=True)
class SavedRun:
    folder: RunFolder
    job: Job
    """The job as it was trained, but for one worker on this machine."""
    metrics: dict[str, Any]
    content: str
    """The key of the training data."""
    code: str | None
    """The digest of a user's own model, as it was when training began."""

    def job_with(self, overrides: Mapping[str, Any]) -> Job:
        """Return the job on other workers, with another cache, or with its data elsewhere."""
        given = overridden({}, overrides)
        data = given.get("data")
        data = data if isinstance(data, Mapping) else {}
        fixed = [key for key in given if key not in ("data", "cluster", "cache_dir")]
        settings = overridden(self.job.settings(), {"data": replaced_by(data, self.job)})
        job = validate(overridden(settings, given), Progress())  # first, since it spots typos
        if fixed := fixed + [f"data.{key}" for key in data if key not in _OPEN_KEYS]:
            raise JobError(
                f"{fixed[0]} was fixed in training, and cannot change now. You may set "
                f"cluster.*, cache_dir and data.{{{', '.join(_OPEN_KEYS)}}}."
            )
        return job

    def check_code(self, trusted: bool, progress: Progress) -> None:
        """Refuse untrusted code. Call it before building the model, which imports that code."""
        if not self.job.model.is_user_code:
            return
        name = self.job.model.name
        if not trusted:
            raise JobError(
                f"The run in {self.folder.address} uses the model {name}, and loading it runs that "
                "module's code. If you trust it, add --trust-code (in Python, trust_code=True)."
            )
        if self.job.model.code_digest() != self.code:
            progress.note(f"The code of {name} is not as it was when this run began.")


def open_run(run_dir: str | Path) -> SavedRun:
    folder = RunFolder.open(run_dir)
    with folder.explaining():
        identity, metrics = folder.identity(), folder.metrics()
    if not metrics:
        raise StorageError(
            f"The run in {folder.address} has not finished: it has no metrics.json. Run its "
            "training command again, which resumes it."
        )
    settings = folder.settings()
    # The run may come from another machine, whose cluster and cache are not this user's.
    cache = str(settings.get("cache_dir"))
    settings["cache_dir"] = cache if is_remote(cache) or os.path.isdir(cache) else None  # noqa: PTH112
    try:
        job = validate(settings | {"cluster": None}, Progress())
    except JobError as error:
        raise StorageError(f"{folder.address}/job.yaml: {error}") from error
    job = replace(job, run_dir=folder.address)
    return SavedRun(folder, job, metrics, identity["data"], identity.get("code"))


def replaced_by(given: Mapping[str, Any], job: Job) -> dict[str, None]:
    """Unset the training data's keys that do not carry over to the data that is given."""
    if "path" in given or "name" in given:
        columns = _COLUMN_KEYS if job.data.edges or "name" in given else ()
        return dict.fromkeys(("path", "edges", *_TABLE_KEYS, *_TEXT_KEYS, *columns, "bipartite"))
    if "edges" in given and not job.data.edges:
        return dict.fromkeys(("name", "path", *_COLUMN_KEYS))
    if "nodes" in given and not given["nodes"]:
        return dict.fromkeys(("feature_file", "id", *_LABEL_KEYS, "features"))
    # A matrix of features may be in the order of the node table's rows.
    return {"feature_file": None} if "nodes" in given else {}
