"""The user's features: which of the model's inputs each one is, and its values in its own units."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from distgnn.data.layout import Group, Layout
from distgnn.data.tables.rows import listed, quoted
from distgnn.errors import JobError
from distgnn.kernels.adjacency import Array

MISSING = "(missing)"
Texts = list[str | None]
_LEVELS_SHOWN, _DAY = 3, 86_400


class Features:
    """A column is one feature, with all of its categories. Each word of a text is one, too."""

    def __init__(self, info: Mapping[str, Any], learned: int, degree: bool) -> None:
        """The inputs end with so many `learned` ones, or with the log of 1 + the `degree`."""
        self.inputs: list[str] = [*info["feature_names"]]
        self.inputs += [f"embedding {index}" for index in range(learned)]
        self._degree = len(self.inputs) if degree else None
        self.inputs += ["degree in the graph" if "degree" in self.inputs else "degree"] * degree
        self._layout = Layout(info["encoding"], self.inputs)
        self.groups: list[Group] = []
        for group in self._layout.groups:
            words = (Group(self.inputs[at], "raw", range(at, at + 1)) for at in group.features)
            self.groups += words if group.kind == "words" else [group]
        self.names = [group.name for group in self.groups]
        self.starts = np.array([group.features.start for group in self.groups])

    def inputs_named(self, names: Sequence[str] | None) -> Array:
        """Look up the inputs of the named columns or features, or list all."""
        if names is None:
            return np.arange(len(self.inputs))
        known: dict[str, set[int]] = {}
        for number, name in enumerate(self.inputs):
            known.setdefault(name, set()).add(number)
        for group in self._layout.groups:
            known.setdefault(group.name, set()).update(group.features)
        for name in names:
            if name not in known:
                starting = [other for other in known if other.startswith(name)]
                close = starting or get_close_matches(name, known)
                hint = (
                    f"The nearest are {listed(close)}" if close else f"It has {listed(self.names)}"
                )
                raise JobError(f"The model has no feature {quoted(name)}. {hint}.")
        return np.array(list(dict.fromkeys(at for name in names for at in sorted(known[name]))))

    def numbered(self, names: Sequence[str] | None) -> Array:
        """Look up the named features, or list all. Several may have the same name."""
        numbers = np.searchsorted(self.starts, self.inputs_named(names), side="right") - 1
        return np.array(list(dict.fromkeys(numbers)))

    def decode(self, number: int, values: Array) -> Array:
        """Map an input's values to the user's units."""
        if number == self._degree:
            return np.expm1(values, dtype=np.float64).clip(0).round(9)
        return self._layout.decode(number, values)

    def describe(self, group: Group, inputs: Array) -> tuple[Array, Texts]:
        """Give each column of `inputs` a number or NaN and, where that reads better, a text."""
        rows = inputs[group.features.start : group.features.stop]
        if group.kind == "category":
            texts = [_shares(levels(group), shares) for shares in rows.T]
            return np.full(len(texts), np.nan), texts
        values = self.decode(group.features[0], rows[0])
        texts = [None] * len(values)
        if group.kind == "flag":
            values = values.round(6) + 0.0
            texts = [_flag(levels(group), share) for share in values]
        elif group.kind == "date":
            # Inputs are float32, so a midnight comes back some seconds off.
            low, high = (self.decode(group.features[0], rows[0] + e) for e in (-1e-6, 1e-6))
            midnights = (values / _DAY).round() * _DAY
            values = np.where((low <= midnights) & (midnights <= high), midnights, values)
            texts = [*dates(values)]
        if group.missing is not None:
            missing = np.isclose(rows[-1], 1)
            values = np.where(missing, np.nan, values)
            texts = [MISSING if gone else text for gone, text in zip(missing, texts, strict=True)]
        return values, texts


def levels(group: Group) -> list[str]:
    """Name a flag's two values or a category's, and then the empty cell if there is one."""
    return [*map(str, group.levels or ("false", "true")), *[MISSING] * (group.missing is not None)]


def dates(seconds: Array) -> list[str]:
    """Write seconds since 1970 as dates, with the time of day unless it is midnight."""
    moments = np.datetime_as_string(seconds.round().astype("datetime64[s]"))
    return [str(moment).removesuffix("T00:00:00").replace("T", " ") for moment in moments]


def title(feature: str, hop: int | None) -> str:
    """Say in words which value of a feature a curve reads."""
    if hop is None:
        return feature
    near = [f"its own {feature}", f"its neighbours' {feature}"]
    return near[hop] if hop < len(near) else f"{feature} within {hop} hops"


def _flag(names: list[str], share: float) -> str:
    pure = np.isclose(share, round(share), atol=1e-5) and 0 <= round(share) <= 1
    return names[round(share)] if pure else f"{share:.0%} {names[1]}"


def _shares(names: list[str], amounts: Array) -> str | None:
    """Name the only category, or the largest ones with their shares."""
    amounts = np.where(amounts > 1e-5, amounts, 0)
    present = np.argsort(-amounts, kind="stable")[: min(_LEVELS_SHOWN, np.count_nonzero(amounts))]
    if len(present) < 2:
        return names[present[0]] if len(present) else None
    return ", ".join(f"{amounts[level] / amounts.sum():.0%} {names[level]}" for level in present)
