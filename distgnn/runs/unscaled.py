"""Runs and searches of format 1 have no `model.rescale`, and go on with raw features."""

from collections.abc import Mapping
from typing import Any

from distgnn.config.job import Job
from distgnn.errors import JobError

KEY = "model.rescale"


def comparable(settings: Mapping[str, Any], first_format: int) -> dict[str, Any]:
    """Return the settings to compare with those that a folder's record holds."""
    return {key: value for key, value in settings.items() if first_format > 1 or key != KEY}


def is_unscaled(job: Job) -> bool:
    return getattr(job.model, "rescale", None) is False


def refuse_rescaling(settings: Mapping[str, Any], address: str) -> None:
    if settings["model"].get("rescale", False) is not False:
        raise JobError(
            f"{address} was begun by a release that did not rescale features. To go on with it, "
            f"set {KEY}=false. To rescale them, set a new run_dir."
        )
