"""From plain settings to a job. Each component's dataclass says what its keys and types are."""

import json
import math
import reprlib
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import TypeAdapter, ValidationError

from distgnn.cache.store import default_cache_dir
from distgnn.config.files import suggestion
from distgnn.config.job import AutoJob, ClusterConfig, Job, TrainConfig
from distgnn.config.keys import PLAIN_KEYS, SECTIONS, either, own_model_hint, refuse_unknown_keys
from distgnn.data.config import DataConfig
from distgnn.errors import JobError
from distgnn.models.auto import AutoConfig
from distgnn.models.base import ModelConfig
from distgnn.models.registry import MODELS, config_type, config_types
from distgnn.progress import Progress
from distgnn.storage.address import absolute
from distgnn.tasks.registry import TASKS

Config = TypeVar("Config")

_LONGEST_ARGUMENT = 1 << 16
_TYPE_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def validate(settings: Mapping[str, Any], progress: Progress) -> Job:
    """Check the settings, and return their job, with absolute paths."""
    refuse_unknown_keys(settings, known_keys())
    sections = {name: dict(settings.get(name) or {}) for name in SECTIONS}
    hints: dict[str, Any] = dict.fromkeys(PLAIN_KEYS, str | None)
    hints["task"] = Literal[tuple(TASKS)] | None
    task, cache_dir, run_dir = (_checked(key, settings.get(key), hints[key]) for key in hints)
    data = checked_config(DataConfig, "data", sections["data"])
    paths: dict[str, Any] = {
        key: absolute(f"data.{key}", path) for key, path in data.paths().items()
    }
    model = model_config(sections["model"])
    train = checked_config(TrainConfig, "train", {**model.train_defaults, **sections["train"]})
    if train.init_from:
        train = replace(train, init_from=absolute("train.init_from", train.init_from))
    job = Job(
        task=task,
        data=replace(data, **paths),
        model=model,
        train=train,
        cluster=checked_config(ClusterConfig, "cluster", sections["cluster"]),
        cache_dir=absolute("cache_dir", cache_dir or default_cache_dir()),
        run_dir=absolute("run_dir", run_dir) if run_dir else None,
    )
    if isinstance(model, AutoConfig):
        return AutoJob(**vars(job), given=_given_to_candidates(sections, job))
    # Not an error, so that model.name alone can turn one job into another.
    if unused := [f"model.{key}" for key in sections["model"] if key not in vars(model)]:
        hint = own_model_hint(model.name, unused[0].removeprefix("model."))
        progress.note(f"Ignoring {', '.join(unused)}: {model.name} has no such setting.{hint}")
    return job


def model_config(section: Mapping[str, Any]) -> ModelConfig:
    """Validate a job's `model` section."""
    name = "auto" if section.get("name") is None else section["name"]
    if not (kind := config_type(name)):
        raise JobError(
            f"model.name is {reprlib.repr(name)}, which is not a model.{suggestion(name, MODELS)} "
            f"Use {', '.join(MODELS)}, or my_module:MyModel for a class of your own."
        )
    return checked_config(kind, "model", {**section, "name": name})


def _given_to_candidates(sections: Mapping[str, Mapping[str, Any]], job: Job) -> dict[str, Any]:
    given = {f"train.{key}": getattr(job.train, key) for key in sections["train"]}
    for key in sections["model"].keys() - vars(job.model):
        kind = next(kind for kind in config_types() if key in (f.name for f in fields(kind)))
        hint = get_type_hints(kind)[key]
        given[f"model.{key}"] = _checked(f"model.{key}", sections["model"][key], hint)
    return dict(sorted(given.items()))


def known_keys() -> dict[str, list[str]]:
    """Name the keys of each section. `make keys` copies them to `key_names.py`."""
    types: list[Any] = [[DataConfig], config_types(), [TrainConfig], [ClusterConfig]]
    return {
        section: list(dict.fromkeys(field.name for kind in kinds for field in fields(kind)))
        for section, kinds in zip(SECTIONS, types, strict=True)
    }


def checked_config(kind: type[Config], section: str, given: Mapping[str, Any]) -> Config:
    """Build a section's dataclass from those of the given keys that are its fields."""
    hints, names = get_type_hints(kind), {field.name for field in fields(kind)}  # type: ignore[arg-type]
    mine = (key for key in given if key in names)
    return kind(**{key: _checked(f"{section}.{key}", given[key], hints[key]) for key in mine})


def _checked(key: str, value: Any, hint: Any) -> Any:
    if get_origin(hint) is dict:
        return _arguments(key, value)
    plain = _plain(value)
    try:
        checked = TypeAdapter(hint).validate_python(plain, strict=True)
    except ValidationError:
        words = in_words(hint)
        nearest = (
            suggestion(value, words)
            if isinstance(value, str) and get_origin(hint) is Literal
            else ""
        )
        items = value if isinstance(value, list) and "a list of names" in words else [value]
        unquoted = "text" in words and any(isinstance(item, int | float) for item in items)
        quote = " Put it in quotes." if unquoted else ""
        raise JobError(
            f"{key} is {reprlib.repr(value)}, but must be {either(words)}.{nearest}{quote}"
        ) from None
    if isinstance(checked, float) and not math.isfinite(checked):
        raise JobError(f"{key} is {value}, but must be a finite number.")
    return checked


def _plain(value: Any) -> Any:
    """Convert what Python callers may give: lists, paths and NumPy scalars."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, Mapping):  # whose keys may be classes, such as 1 and true
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, Path) else value


def _arguments(key: str, value: Any) -> dict[str, Any]:
    """Check `model.args`, and return it as it will read back from the run folder."""
    value = {} if value is None else value
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise JobError(
            f"{key} is {reprlib.repr(value)}, but must be a section of keys, such as {key}.heads."
        )
    checked = {}
    for name, argument in sorted(value.items()):
        text = ""
        try:
            # In pieces, since a few lines of YAML aliases can stand for a huge value.
            for piece in json.JSONEncoder(allow_nan=False).iterencode(argument):
                text += piece
                if len(text) > _LONGEST_ARGUMENT:
                    raise JobError(f"{key}.{name} is over 64 KB. Pass a file's name instead.")
            checked[name] = json.loads(text)
        except (TypeError, ValueError, RecursionError):
            raise JobError(
                f"{key}.{name} is {reprlib.repr(argument)}, but must be a finite number, text, "
                "true, false, null, or a list or section of those."
            ) from None
    return checked


def in_words(hint: Any) -> list[str]:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return [word for kind in arguments if kind is not NoneType for word in in_words(kind)]
    if origin is dict:
        return ["a number for each name, such as {fraud: 10}"]
    if origin is Literal:
        return list(arguments)
    if origin is tuple and get_origin(arguments[0]) is UnionType:
        return ["a list of those"]
    if origin is tuple:
        return ["a list of names" if str in arguments else f"a list of {len(arguments)} numbers"]
    return [_TYPE_WORDS[hint]]
