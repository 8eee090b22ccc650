"""Fits the scales of a ready matrix, whose columns may belong together, as a word vector's do.

Ordinary columns stay as they are, within bounds. Any other is scaled by itself: it becomes sparse
if it is mostly one value, and normal quantiles if not.

The result is a dictionary that JSON can hold: the distinct `scales`, each column's index among
them in `scale_of`, and the `longest` that a row may be.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.scales import (
    FEW_VALUES,
    Scale,
    described,
    drift,
    fit_scale,
    normal_quantiles,
    resting_value,
    scaled,
    trimmed,
)
from distgnn.data.sparsity import Matrix, dense

_SAMPLE_ROWS, _COLUMNS_AT_ONCE = 1 << 14, 256
_FAR = 16
"""Sizes that differ by more than this factor are not of one kind."""
_LARGEST_SIZE, _SHORTEST_ROW, _LARGEST_OFFSET, _HEAVY_COUNTS = 8, 0.1, 3, 64
_LONGEST_ROW = 3
"""In lengths of the row at the 99th percentile."""
_NORMAL_RANGE = 4.65
"""Standard deviations from the 1st to the 99th percentile."""


@dataclass(frozen=True)
class _Profile:
    """What a column is like, without its outliers."""

    rest: float | None
    centre: float
    size: float
    """The typical distance from `centre` of the values that are not at rest. 0 for a constant."""
    count: int
    """How many values are not at rest."""
    reach: tuple[float, float]
    """A value beyond this is an outlier."""
    heavy_tailed: bool

    @classmethod
    def of(cls, ordered: NDArray[Any]) -> "_Profile":
        if (rest := resting_value(ordered)) is None:
            (low, high), (lower, upper) = trimmed(ordered), trimmed(ordered, 0.25)
            width, centre = high - low, float(ordered[len(ordered) // 2])
            reach, heavy = (low - width, high + width), width > _FAR * (upper - lower)
            return cls(None, centre, width / _NORMAL_RANGE, len(ordered), reach, heavy)
        away = np.sort(np.abs(ordered[ordered != rest] - rest))
        if not len(away):
            return cls(rest, rest, 0, 0, (rest, rest), False)
        size = float(away[(len(away) - 1) // 2])
        large = trimmed(away)[1] if len(away) >= FEW_VALUES else size
        most, heavy = max(_FAR * size, 2 * large), large > _HEAVY_COUNTS * size
        return cls(rest, rest, size, len(away), (rest - most, rest + most), heavy)


def fit_matrix(x: Matrix, config: DataConfig) -> dict[str, Any]:
    if config.scaling == "standard":
        return _packed([fit_scale(column, config) for column in _sorted_columns(x)])
    profiles = [_Profile.of(column) for column in _sorted_columns(x)]
    ordinary = _are_ordinary(profiles, min(x.shape[0], _SAMPLE_ROWS))
    return _packed(list(map(_scale, _sorted_columns(x), profiles, ordinary)))


def _are_ordinary(profiles: Sequence[_Profile], rows: int) -> NDArray[Any]:
    """Mark the columns that share one moderate scale and have little offset, if most do."""
    sizes, centres, counts = np.array([(p.size, abs(p.centre), p.count) for p in profiles]).T
    odd = np.array([p.heavy_tailed or p.rest not in (None, 0) for p in profiles])
    if not counts.any():  # such as the column of ones of a graph without features
        return np.ones(len(profiles), bool)
    size = np.median(sizes[counts > 0])
    alike = (np.maximum(sizes, centres) <= _FAR * size) & ~odd
    alike &= (sizes * _FAR >= size) | (counts == 0)
    length = np.linalg.norm((sizes * np.sqrt(counts / rows))[alike])
    moderate = size <= _LARGEST_SIZE and length >= _SHORTEST_ROW
    centred = np.linalg.norm(centres[alike]) <= _LARGEST_OFFSET * length
    return np.asarray(alike & (moderate and centred and alike.mean() > 0.5))


def _scale(ordered: NDArray[Any], profile: _Profile, ordinary: bool) -> Scale:
    if not ordinary and (profile.rest is None or profile.heavy_tailed):
        return normal_quantiles(ordered, profile.rest)
    start = np.searchsorted(ordered, profile.reach[0])
    inliers = ordered[start : np.searchsorted(ordered, profile.reach[1], "right")]
    mean, scale = (0.0, 1.0) if ordinary else (profile.centre, profile.size or 1.0)
    return described(inliers) | {"mean": mean, "scale": scale, "bounded": True}


def _packed(scales: Sequence[Scale]) -> dict[str, Any]:
    """Store equal scales once, since a bag of words has thousands."""
    places: dict[str, int] = {}
    scale_of = [places.setdefault(json.dumps(scale), len(places)) for scale in scales]
    return {"scales": [json.loads(scale) for scale in places], "scale_of": scale_of}


def scales_of(matrix: Mapping[str, Any]) -> list[Scale]:
    return [matrix["scales"][place] for place in matrix["scale_of"]]


def _sorted_columns(x: Matrix) -> Iterator[NDArray[Any]]:
    """Yield a sample of each column, sorted, with the ends of the whole column."""
    rows: Any = slice(None)
    if (count := x.shape[0]) > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(count, _SAMPLE_ROWS, replace=False))
    if not isinstance(x, np.ndarray):
        sample = x[rows].tocsc()
        for values, ends in zip(
            np.split(sample.data, sample.indptr[1:-1]), _ends(x).T, strict=True
        ):
            column, below = np.zeros(sample.shape[0]), np.count_nonzero(values < 0)
            values.sort()
            column[:below], column[len(column) - len(values) + below :] = np.split(values, [below])
            column[[0, -1]] = ends
            yield column
        return
    for start in range(0, x.shape[1], _COLUMNS_AT_ONCE):
        block = x[:, start : start + _COLUMNS_AT_ONCE]
        columns = np.ascontiguousarray(block[rows]).T.copy()
        columns.sort()
        columns[:, 0], columns[:, -1] = block.min(0), block.max(0)
        yield from (column.astype(np.float64) for column in columns)


def _ends(x: Matrix) -> NDArray[Any]:
    """Return each column's least and greatest value.  [2, width]"""
    return np.stack([dense(end).ravel() for end in (x.min(0), x.max(0))]).astype(np.float64)


def matrix_drift(x: Matrix, matrix: Mapping[str, Any]) -> list[str | None]:
    return [drift(*pair) for pair in zip(scales_of(matrix), _sorted_columns(x), strict=True)]


def columns_to_scale(x: Matrix, matrix: Mapping[str, Any]) -> list[int]:
    """List the columns that their scales would change."""
    ends = _ends(x)
    return [
        number
        for number, (scale, end) in enumerate(zip(scales_of(matrix), ends.T, strict=True))
        if "knots" in scale or (scaled(scale, end) != end).any()
    ]


def row_lengths(x: Matrix) -> NDArray[Any]:
    squares = np.einsum("ij,ij->i", x, x) if isinstance(x, np.ndarray) else x.power(2).sum(1)
    return np.asarray(np.sqrt(squares))


def longest_row(lengths: NDArray[Any]) -> float:
    """Bound a row's length too, since one with every word of a bag has no extreme value."""
    filled = np.sort(lengths[lengths > 0])
    return _LONGEST_ROW * trimmed(filled)[1] if len(filled) else 0.0
