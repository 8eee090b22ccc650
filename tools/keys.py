"""Write the reference of job keys, and the list of their names, from the configs: make keys

A key's meaning is the docstring below its field. A model's field that has none takes the meaning
of the field that it overrides, or else of the first field of that name in another model.
"""

import ast
import inspect
import json
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from distgnn.config.files import as_typed
from distgnn.config.job import ClusterConfig, Job, TrainConfig
from distgnn.config.keys import PLAIN_KEYS, either
from distgnn.config.search import SearchConfig, known_search_keys
from distgnn.config.validate import in_words, known_keys
from distgnn.data.config import DataConfig
from distgnn.models.base import ModelConfig
from distgnn.models.custom.config import CustomConfig
from distgnn.models.layers import LAYERS
from distgnn.models.registry import MODELS
from distgnn.models.trained import TrainedConfig

ROOT = Path(__file__).parents[1]
_MODELS: dict[str, type[ModelConfig]] = {**MODELS, "module:Class": CustomConfig}
_GROUPS = {
    "all": list(_MODELS),
    "networks": [name for name, kind in _MODELS.items() if issubclass(kind, TrainedConfig)],
    "layer models": list(LAYERS),
}

_PAGE = """<!-- Written by `make keys`. Edit the docstrings of the configs' fields instead. -->
# Job keys

These are all the keys that a [job](jobs.md) can have. Write them under their section in a job file,
or in full on the command line, as in `train.lr=0.001`. A key without a default is unset, and `null`
unsets it again.

{plain}

## `data`

See [Your own graph](tables.md), [Labels and splits](labels.md), [Features](features.md) and
[Many small graphs](collections.md).

{data}

## `model`

See [Models](models.md), [G-NAMRFF](gnamrff.md), [Links](links.md) and
[Recommendations](recommendations.md). `model.name` is {names}.

- The **layer models** are {layers}.
- The **networks** are {networks}.

With `auto`, every candidate takes the keys that you set. Any other model ignores a key that is not
its own, with a note.

{model}

## `train`

See [Training](training.md).

{train}

## `cluster`

These keys change the speed, and change the result [only by rounding](jobs.md#workers-and-rounding).
They may differ when a run resumes. See [Clusters](cluster.md).

{cluster}

## `search`

Only [`distgnn tune`](tuning.md) reads these.

{search}
"""


def generated() -> dict[Path, str]:
    """Return what each generated file should hold."""
    return {ROOT / "docs/keys.md": _page(), ROOT / "distgnn/config/key_names.py": _names()}


def _names() -> str:
    lines = ['"""The names of the keys, without importing the configs. Written by `make keys`."""']
    lines += ["", "KEY_NAMES = {"]
    for section, keys in (known_keys() | {"search": known_search_keys()}).items():
        lines += [f'    "{section}": (', *(f"        {json.dumps(key)}," for key in keys), "    ),"]
    return "\n".join([*lines, "}", ""])


def _page() -> str:
    header = "Key", "Type", "Default", "Meaning"
    sections = {"data": DataConfig, "train": TrainConfig, "cluster": ClusterConfig}
    tables = {
        section: _table(header, (_row(f"{section}.", kind, field) for field in fields(kind)))
        for section, kind in (sections | {"search": SearchConfig}).items()
    }
    plain = (_row("", Job, field) for field in fields(Job) if field.name in PLAIN_KEYS)
    return _PAGE.format(
        plain=_table(header, plain),
        model=_table(("Key", "Models", *header[1:]), _model_rows()),
        names=either([f"`{name}`" for name in _MODELS]),
        layers=_listed(_GROUPS["layer models"], {}),
        networks="the " + _listed(_GROUPS["networks"], {"layer models": list(LAYERS)}),
        **tables,
    )


def _row(prefix: str, kind: type, field: Field[Any]) -> list[str]:
    default = _default(field)
    if kind is TrainConfig:
        own = {name: model.train_defaults for name, model in _MODELS.items()}
        default = _by_model(
            {name: _typed(keys.get(field.name, field.default)) for name, keys in own.items()}
        )
    key = prefix + field.name
    return [f"`{key}`", _type(kind, field.name), default, meaning_of(key, [kind])]


def _model_rows() -> Iterable[list[str]]:
    """Give a key one row for each meaning that it has."""
    for key in known_keys()["model"]:
        having = {name: kind for name, kind in _MODELS.items() if key in kind.__dataclass_fields__}
        defaults: dict[str, dict[str, str]] = {}
        for name, kind in having.items():
            meaning = meaning_of(f"model.{key}", [kind, *having.values()])
            defaults.setdefault(meaning, {})[name] = _default(kind.__dataclass_fields__[key])
        for meaning, of_models in defaults.items():
            models, in_words = _listed(of_models, _GROUPS), _type(having[min(of_models)], key)
            yield [f"`model.{key}`", models, in_words, _by_model(of_models), meaning]


def meaning_of(key: str, kinds: Iterable[type]) -> str:
    """Find the first docstring for the key's field, in these configs or their bases."""
    name = key.rpartition(".")[2]
    for base in (base for kind in kinds for base in kind.__mro__ if is_dataclass(base)):
        if meaning := _docstrings(base).get(name):
            return meaning
    raise LookupError(f"{key} has no meaning. Write a docstring below its field.")


@cache
def _docstrings(kind: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.cleandoc("\n" + inspect.getsource(kind))).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _type(kind: type, key: str) -> str:
    hint = get_type_hints(kind)[key]
    if hint is Any or get_origin(hint) is dict:
        return "a section of keys"
    literals = (part for part in (hint, *get_args(hint)) if get_origin(part) is Literal)
    choices = {choice for literal in literals for choice in get_args(literal)}
    words = dict.fromkeys(in_words(hint))
    return either([f"`{word}`" if word in choices else word for word in words])


def _default(field: Field[Any]) -> str:
    return _typed(None if field.default is MISSING else field.default)


def _typed(value: Any) -> str:
    if isinstance(value, str):
        return f"`{value}`"
    return "" if value is None else as_typed(value).removesuffix(".0")


def _by_model(defaults: Mapping[str, str]) -> str:
    """Give the first model's default, and then those that differ from it."""
    usual = next(iter(defaults.values()))
    others = (f"`{name}`: {own or 'unset'}" for name, own in defaults.items() if own != usual)
    return "; ".join([usual, *others]).removeprefix("; ")


def _listed(names: Iterable[str], groups: Mapping[str, list[str]]) -> str:
    left, words = list(names), []
    for group, members in groups.items():
        if set(members) <= set(left):
            left = [name for name in left if name not in members]
            words.append(group)
    return ", ".join([*words, *(f"`{name}`" for name in left)])


def _table(header: tuple[str, ...], rows: Iterable[list[str]]) -> str:
    first, *lines = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, "|---" * len(header) + "|", *lines])


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
