"""A model given as its class, which a job then knows by name."""

from collections.abc import Mapping
from typing import Any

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
