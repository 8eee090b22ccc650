"""What release 0.1.0 stored goes on with that release's values for the keys that it lacked.

Its run and search folders are those of format 1.
"""

from collections.abc import Mapping
from typing import Any

from distgnn.errors import JobError

KEPT = {"data.version": 1, "model.form": "paper", "model.pair_features": False}
"""A key of `model` applies only to the models that have it."""
_WRITTEN_OUT = {"name", "path", "edges", "header", "decimal", "max_graphs", "valid_edges_at_test"}


def kept(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the overrides under which this job runs as it did in that release."""
    from distgnn.models.registry import config_type  # it imports torch, which --help need not

    model = settings.get("model")
    kind = config_type(model.get("name")) if isinstance(model, Mapping) else None
    return {
        key: value
        for key, value in KEPT.items()
        if not key.startswith("model.") or hasattr(kind, key.removeprefix("model."))
    }


def was_written_out(settings: Mapping[str, Any]) -> bool:
    """Whether this is a `job.yaml` or `best.yaml` of that release, which lists all of its keys."""
    data = settings.get("data")
    return isinstance(data, Mapping) and data.keys() >= _WRITTEN_OUT and "version" not in data


def comparable(settings: Mapping[str, Any], first_format: int) -> dict[str, Any]:
    """Return the dotted settings to compare with those that a folder's record holds."""
    return {key: value for key, value in settings.items() if first_format > 1 or key not in KEPT}


def resuming(settings: Mapping[str, Any], address: str) -> dict[str, Any]:
    """Return the overrides that go on with such a folder. Refuse a job that contradicts them."""
    for key, value in kept(settings).items():
        section, _, name = key.partition(".")
        if settings[section].get(name) not in (None, value):
            raise JobError(
                f"{address} was begun by release 0.1.0, and goes on only with {key}={value}. Set "
                "that, or set a new run_dir."
            )
    return kept(settings) | {"run_dir": address}
