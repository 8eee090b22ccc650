"""The values that a search may give each key, as a job spells them."""

import math
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from distgnn.errors import JobError

_SECTIONS = ("data", "model", "train")
_FIXED = ("train.metric", "train.checkpoint_every", "train.tensorboard")
_FORMS = "a list of choices, {range: [low, high]} or {log: [low, high]}"


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]

    @property
    def size(self) -> float:
        return len(self.values)

    @property
    def extremes(self) -> tuple[Any, ...]:
        """The values to validate before the search. The last needs the most from the cache."""
        return tuple(sorted(self.values)) if all(map(is_number, self.values)) else self.values

    def holds(self, value: Any) -> bool:
        return value in self.values

    def spelled(self) -> Any:
        return list(self.values)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    whole: bool = False

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.whole else math.inf

    @property
    def extremes(self) -> tuple[Any, ...]:
        return self.low, self.high

    def holds(self, value: Any) -> bool:
        fits = isinstance(value, int) if self.whole else True
        return is_number(value) and fits and self.low <= value <= self.high

    def spelled(self) -> Any:
        return {"log" if self.log else "range": [self.low, self.high]}


Space = dict[str, Choices | Range]
"""The values of each dotted key."""


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


def read_space(where: str, given: Any) -> Space:
    """Read a space of dotted or nested keys. A later key replaces an earlier; null removes it."""
    if not isinstance(given, Mapping):
        raise JobError(
            f"{where} is {reprlib.repr(given)}, but must be a section of job keys, such as "
            "{train.lr: [0.001, 0.01]}."
        )
    flat = {key: values for key, values in dict(_dotted("", given)).items() if values is not None}
    if not flat:
        raise JobError(f"{where} is empty. Give it a job key, such as train.lr: [0.001, 0.01].")
    return {key: _values(where, key, values) for key, values in flat.items()}


def _dotted(prefix: str, section: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        key = f"{prefix}{name}"
        # These have keys below them. Any other mapping is meant as a range, even if misspelt.
        if isinstance(value, Mapping) and key in (*_SECTIONS, "cluster", "model.args"):
            yield from _dotted(f"{key}.", value)
        else:
            yield key, value


def _values(where: str, key: str, given: Any) -> Choices | Range:
    section, _, rest = key.partition(".")
    if key in _FIXED:
        raise JobError(f"{where} has {key}, which is the same for all trials. Set it in the job.")
    if section not in _SECTIONS or not rest:
        raise JobError(
            f"{where} has {key}, but can search only keys of data, model and train, such as "
            "train.lr."
        )
    problem = f"{where}.{key} is {reprlib.repr(given)}, but"
    if isinstance(given, list | tuple) and given:
        if len(set(map(repr, given))) < len(given):
            raise JobError(f"{problem} must give each choice once.")
        return Choices(tuple(given))
    if not isinstance(given, Mapping) or list(given) not in (["range"], ["log"]):
        raise JobError(f"{problem} must be {_FORMS}.")
    log, (ends,) = "log" in given, given.values()
    if not isinstance(ends, list | tuple) or len(ends) != 2 or not all(map(is_number, ends)):
        raise JobError(f"{problem} needs two finite numbers: the lowest and the highest.")
    if ends[0] >= ends[1]:
        raise JobError(f"{problem} its first number must be below its second.")
    if log and ends[0] <= 0:
        raise JobError(f"{problem} a log range must start above 0. Raise it, or use range.")
    return Range(ends[0], ends[1], log)
