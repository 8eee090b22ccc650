"""Which features each of the user's columns became, and the way back to the user's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from distgnn.data.features import SCALED_KINDS, feature_names
from distgnn.data.matrices import scales_of
from distgnn.data.scales import unscaled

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
                self._add_raw(names, features, column.get("matrix"))
                continue
            kind: Kind = "words" if column["kind"] == "parts" else column["kind"]
            missing = features[-1] if column["flag"] else None
            levels = column.get("values", ())
            self.groups.append(Group(column["name"], kind, features, missing, levels))
            if kind in SCALED_KINDS:
                self._scales[features[0]] = column
        self._add_raw(names, range(start, len(names)), encoding.get("matrix"))

    def _add_raw(self, names: Sequence[str], features: range, matrix: Any) -> None:
        self.groups += [Group(names[each], "raw", range(each, each + 1)) for each in features]
        self._scales.update(zip(features, scales_of(matrix) if matrix else (), strict=False))

    def decode(self, feature: int, values: NDArray[Any]) -> NDArray[Any]:
        """Map a feature's values to the user's units, in float64. It never descends.

        A date is in seconds since 1970, and a flag from 0 to 1.
        """
        values, scale = np.asarray(values, np.float64), self._scales.get(feature)
        return values if scale is None else unscaled(scale, values)
