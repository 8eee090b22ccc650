"""A run's identity: the settings that decide whether two jobs are the same run."""

from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from distgnn.cache.digests import key_of
from distgnn.config.job import AutoJob, Job
from distgnn.config.released import comparable

# These say where and how long a run goes on, not what it computes. Data is known by its content.
_NOT_IN_IDENTITY = (
    "cluster.",
    "data.name",
    "train.epochs",
    "train.checkpoint_every",
    "train.tensorboard",
    "train.init_from",  # its weights are in the key of the data
)


def changed_settings(job: Job) -> dict[str, Any]:
    """Return the settings that shape the result, where they depart from their defaults.

    Leaving defaults out keeps a run's identity when a later version adds a key.
    """
    changed: dict[str, Any] = {"task": job.task}
    ignored = (*_NOT_IN_IDENTITY, *(f"data.{key}" for key in job.data.paths()))
    for section, config in vars(job).items():
        for field in fields(config) if is_dataclass(config) else ():
            value = getattr(config, field.name)
            if field.default is MISSING or value != field.default:
                changed[f"{section}.{field.name}"] = value
    if isinstance(job, AutoJob):  # whose defaults are the recipes', so any given value counts
        changed = {key: changed[key] for key in changed if not key.startswith("train.")}
        changed |= job.given
    kept = (item for item in changed.items() if not item[0].startswith(ignored))
    return {key: list(value) if isinstance(value, tuple) else value for key, value in kept}


def default_run_dir(job: Job, data_name: str, content: str, first_format: int = 2) -> str:
    """Name a run folder by its identity, which for a user's own model or loss includes the code."""
    code = filter(None, [job.model.code_digest(), job.train.loss_digest()])
    # A race of a few epochs, to try a command out, must not choose for a full one.
    limit = [job.given.get("train.epochs")] if isinstance(job, AutoJob) else []
    key = key_of(comparable(changed_settings(job), first_format), content, *code, *limit)
    return f"runs/{data_name}-{job.model.slug}-{key[:8]}"
