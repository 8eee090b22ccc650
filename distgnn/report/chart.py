"""A plot as data. `assets/chart.js` draws it, at whatever width the screen has."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from distgnn.report.page import data, tag

_MAX_POINTS = 1000


@dataclass(frozen=True)
class Axis:
    label: str
    kind: Literal["linear", "whole", "percent", "log"] = "linear"
    from_zero: bool = False


@dataclass(frozen=True)
class Series:
    """A line or set of points. Unnamed series have no legend, and NaN points are skipped."""

    name: str
    x: ArrayLike
    y: ArrayLike
    colour: int = 0
    style: Literal["line", "faint", "guide", "dots", "bars"] = "line"


def chart(x: Axis, y: Axis, *series: Series, mark: tuple[float, str] | None = None) -> Markup:
    """A plot of the series. `mark` is a position on the x axis, and its label."""
    drawn = [points for points in map(_points, series) if points["x"]]
    return tag("div.chart", data({"x": asdict(x), "y": asdict(y), "series": drawn, "mark": mark}))


def rounded(values: ArrayLike) -> list[float]:
    return [float(f"{value:.6g}") for value in np.asarray(values).tolist()]


def _points(series: Series) -> dict[str, Any]:
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    kept = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(kept) > _MAX_POINTS:
        even = kept[np.linspace(0, len(kept) - 1, _MAX_POINTS).astype(int)]
        kept = np.union1d(even, kept[[y[kept].argmin(), y[kept].argmax()]])
    return vars(series) | {"x": rounded(x[kept]), "y": rounded(y[kept])}
