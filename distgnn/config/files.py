"""Job files and `key=value` overrides, as plain nested settings."""

import os
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from distgnn.config.released import kept, was_written_out
from distgnn.errors import JobError

_LARGEST_FILE = 1 << 20
_DEEPEST, _MOST_VALUES = 20, 100_000

JobSource = str | Path | Mapping[str, Any]
"""A job file, the name of a shipped job, or the settings themselves."""


class _Loader(yaml.SafeLoader):
    """Limits depth and size with aliases expanded, since a few lines can mean billions."""

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._depth = self._values = 0
        self._extents: dict[int, tuple[int, int]] = {}
        """By a finished node's id: how many values it holds, and how deep they go."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self._values
        self._depth += 1
        self._check(event, 0)
        node: Any = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            # An alias of an unfinished node is inside that node, and so endlessly deep.
            count, height = self._extents.get(id(node), (0, _DEEPEST))
            self._values += count
        else:
            inside = [] if isinstance(node, yaml.ScalarNode) else node.value
            inside = chain(*inside) if isinstance(node, yaml.MappingNode) else inside
            height = max((self._extents[id(child)][1] + 1 for child in inside), default=0)
            self._values += 1
            self._extents[id(node)] = self._values - before, height
        self._check(event, height)
        self._depth -= 1
        return node

    def _check(self, event: Any, height: int) -> None:
        if self._depth + height > _DEEPEST:
            problem = f"it is nested over {_DEEPEST} levels deep"
        elif self._values > _MOST_VALUES:
            problem = f"it holds over {_MOST_VALUES:,} values, counting those of aliases"
        else:
            return
        raise yaml.MarkedYAMLError(None, None, problem, event.start_mark)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"{key.value} is set twice", key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    pass


# YAML 1.1 reads 1e-3 as text, and a folder called 2026-01-31 as a date.
for _kind in (_Loader, _Dumper):
    _kind.add_implicit_resolver(
        "tag:yaml.org,2002:float",
        re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
        "-+.0123456789",
    )
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def shipped_jobs() -> dict[str, Path]:
    folder = Path(__file__).parent / "shipped"
    if not folder.is_dir():  # a checkout, not an installed package
        folder = Path(__file__).parents[2] / "jobs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_job(name: str | Path) -> dict[str, Any]:
    """Read the settings in a job file, or in the shipped job of that name."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib raises on an unknown user
    if not path.is_file():
        shipped = shipped_jobs()
        bare = str(name).removeprefix("jobs/").removesuffix(".yaml")
        if bare not in shipped:
            raise JobError(
                f"There is no job file {name}.{suggestion(bare, shipped)} "
                f"Give the path of a YAML file, or a shipped job: {', '.join(shipped)}."
            )
        path = shipped[bare]
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise JobError(f"{path} is over 1 MB, so it is not a job file. Give data as data.path.")
        settings = _parse(path.read_bytes(), str(path))
    except OSError as error:
        raise JobError(f"Cannot read {path}: {error.strerror}.") from error
    if not isinstance(settings, dict):
        raise JobError(f"{path} must hold keys and values, such as 'model: {{name: gcn}}'.")
    return settings


def settings_of(job: JobSource, overrides: Mapping[str, Any]) -> dict[str, Any]:
    settings = job if isinstance(job, Mapping) else read_job(job)
    # Applied to nothing first, so that a job file may use dotted keys too.
    settings = overridden({}, settings)
    if was_written_out(settings):
        settings = overridden(settings, kept(settings))
    return overridden(settings, overrides)


def parse_overrides(texts: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals or not key:
            raise JobError(f"The override {text!r} must be key=value, such as train.lr=0.01.")
        overrides[key.strip()] = _parse(value, f"the value of {key}")
    return overrides


def overridden(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with each dotted key replaced. A mapping adds to its section."""
    result = dict(settings)
    for key, value in overrides.items():
        if str(key).count(".") >= _DEEPEST:
            raise JobError(f"The key {str(key)[:40]}… is nested over {_DEEPEST} levels deep.")
        head, _, rest = str(key).partition(".")
        if rest or (isinstance(value, Mapping) and isinstance(result.get(head), Mapping)):
            section = result.get(head)
            inner = {rest: value} if rest else value
            value = overridden(section if isinstance(section, Mapping) else {}, inner)
        result[head] = value
    return result


def to_yaml(settings: Mapping[str, Any]) -> str:
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def as_typed(value: Any) -> str:
    """One value, as a job file spells it."""
    if isinstance(value, list):
        return f"[{', '.join(map(as_typed, value))}]"
    return {"None": "null", "True": "true", "False": "false"}.get(repr(value), str(value))


def suggestion(word: object, choices: Iterable[str]) -> str:
    nearest = get_close_matches(str(word).lower(), list(choices), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def _parse(text: str | bytes, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise JobError(f"Invalid YAML in {where}{line}: {error.problem}.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise JobError(f"Cannot read {where} as YAML. Save it as UTF-8 text.") from error
