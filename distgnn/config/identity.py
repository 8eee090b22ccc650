"""When two jobs are the same run."""

from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from distgnn.cache.digests import key_of
from distgnn.config.job import Job
from distgnn.models.custom.config import CustomConfig

# These say where and how long a run goes on, not what it computes. Data is known by its content.
_FREE = ("cluster.", "data.name", "train.epochs", "train.checkpoint_every", "train.tensorboard")


def changed_settings(job: Job) -> dict[str, Any]:
    """The settings that shape the result, where they depart from their defaults.

    Leaving defaults out keeps a run's identity when a later version adds a key.
    """
    changed: dict[str, Any] = {"task": job.task}
    free = (*_FREE, *(f"data.{key}" for key in job.data.paths()))
    for section, options in vars(job).items():
        for field in fields(options) if is_dataclass(options) else ():
            key, value = f"{section}.{field.name}", getattr(options, field.name)
            if not key.startswith(free) and (field.default is MISSING or value != field.default):
                changed[key] = list(value) if isinstance(value, tuple) else value
    return changed


def code_digest(job: Job) -> str | None:
    return job.model.code_digest() if isinstance(job.model, CustomConfig) else None


def default_run_dir(job: Job, data_name: str, content: str) -> str:
    """An edit to a user's own model starts a new run, as a changed setting does."""
    code = [digest] if (digest := code_digest(job)) else []
    key = key_of(changed_settings(job), content, *code)
    return f"runs/{data_name}-{model_label(job)}-{key[:8]}"


def model_label(job: Job) -> str:
    lrga = "-lrga" if getattr(job.model, "lrga_rank", 0) else ""
    return job.model.name.rpartition(":")[2] + lrga
