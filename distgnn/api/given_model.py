"""A model given as its class, or a loss as its function, which a job then knows by name."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

from distgnn.errors import JobError
from distgnn.models.custom.code import name_of
from distgnn.models.custom.notebook import Builder


def with_model_section(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Read `model=MyModel` as `model={"name": MyModel}`."""
    model = settings.get("model")
    return {**settings, "model": {"name": model}} if callable(model) else dict(settings)


def with_model_named(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Builder]]:
    """Return the settings with a name in place of a class, and the class by that name."""
    settings = with_model_section(settings)
    section = settings.get("model")
    if not isinstance(section, Mapping) or not callable(builder := section.get("name")):
        return settings, {}
    name = name_of(builder)
    return settings | {"model": {**section, "name": name}}, {name: builder}


def with_loss_named(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Builder]]:
    """Do as `with_model_named` does, for `train.loss`."""
    section = settings.get("train")
    if not isinstance(section, Mapping) or not callable(loss := section.get("loss")):
        return dict(settings), {}
    if not isinstance(loss, FunctionType):  # whose settings the run's identity would not cover
        raise JobError(
            f"train.loss is a {type(loss).__name__}, but must be a function. Write one that makes "
            "it and calls it: def loss(outputs, labels): ..."
        )
    name = name_of(loss, "loss")
    return {**settings, "train": {**section, "loss": name}}, {name: loss}
