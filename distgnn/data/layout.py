"""Which features each of the user's columns became, and the way back to the user's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from distgnn.data.features import feature_names

Kind = Literal["number", "flag", "category", "words", "date", "raw"]


@dataclass(frozen=True)
class Group:
    """The features of one column. Each column of a matrix or a vector is a raw group of its own."""

    name: str
    kind: Kind
    features: range
    missing: int | None = None
    """The last of `features`, if that marks the column's empty cells."""
    levels: Sequence[str] = ()
    """The categories or words, one for each of the other features."""


class Layout:
    def __init__(self, encoding: Mapping[str, Any], names: Sequence[str]) -> None:
        """`names` are those of all features. Those beyond the encoded columns are raw."""
        self.groups: list[Group] = []
        self._scales: dict[int, Mapping[str, Any]] = {}
        start = 0
        for column in encoding["columns"]:
            features = range(start, start := start + len(feature_names(column)))
            if column["kind"] == "vector":
                self.groups += _raw(names, features)
                continue
            kind: Kind = "words" if column["kind"] == "parts" else column["kind"]
            missing = features[-1] if column["flag"] else None
            levels = column.get("values", ())
            self.groups.append(Group(column["name"], kind, features, missing, levels))
            if kind in ("number", "flag", "date"):
                self._scales[features[0]] = column
        self.groups += _raw(names, range(start, len(names)))

    def decode(self, feature: int, values: NDArray[Any]) -> NDArray[Any]:
        """Map a feature's values to the user's units, in float64. It never descends.

        A date is in seconds since 1970, and a flag from 0 to 1.
        """
        values, scale = np.asarray(values, np.float64), self._scales.get(feature)
        return values if scale is None else scale["mean"] + scale["scale"] * values


def _raw(names: Sequence[str], features: range) -> list[Group]:
    return [Group(names[feature], "raw", range(feature, feature + 1)) for feature in features]
