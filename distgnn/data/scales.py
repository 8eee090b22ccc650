"""The scale of one numeric feature: fitted in training, saved as JSON, and applied to any data.

A scale interpolates from `knots` to `levels`, and is flat beyond them. Or it subtracts `mean` and
divides by `scale`, after clipping to `range` if it is `bounded`. `range`, `usual` and `rest`
describe the training values, so that `drift` can tell when new ones have moved.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from distgnn.data.config import DataConfig
from distgnn.data.tables.rows import quoted

Scale = dict[str, Any]

# Evenly spaced in the result, so that the tails have as many knots as the middle.
_LEVELS = np.linspace(-3, 3, 49)
FEW_VALUES = 20
MOVED = "Far from training, so check the units"
_FAR_SPREAD, _MOST_NAMED = 10, 8


def fit_scale(values: NDArray[Any], config: DataConfig) -> Scale:
    """Fit the scale that `data.scaling` asks for. There must be a value, and no NaN."""
    ordered = np.sort(values).astype(np.float64)
    if config.scaling == "none":
        return described(ordered) | {"mean": 0.0, "scale": 1.0}
    varies = ordered[0] < ordered[-1]
    if config.version == 1 or (config.scaling == "standard" and varies):
        # A constant's deviation may come out as rounding error, not as 0.
        deviation = float(values.std(dtype=np.float64)) if varies else 1.0
        mean = float(values.mean(dtype=np.float64))
        return described(ordered) | {"mean": mean, "scale": deviation or 1.0}
    return normal_quantiles(ordered)


def normal_quantiles(ordered: NDArray[Any], zero: float | None = None) -> Scale:
    """Map sorted values to the normal quantiles of their ranks. Ties share their middle rank.

    The result has mean 0, or else is 0 at the value `zero`.
    """
    knots = np.quantile(ordered, scipy.special.ndtr(_LEVELS), method="nearest")
    knots = np.unique([ordered[0], *knots, ordered[-1], *([] if zero is None else [zero])])
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    levels = scipy.special.ndtri(ranks / (2 * len(ordered)))
    levels -= np.interp(ordered if zero is None else [zero], knots, levels).mean()
    return described(ordered) | {"knots": knots.tolist(), "levels": levels.round(12).tolist()}


def scaled(scale: Mapping[str, Any], values: NDArray[Any]) -> NDArray[Any]:
    if "knots" in scale:
        return np.asarray(np.interp(values, scale["knots"], scale["levels"]))
    values = values.clip(*scale["range"]) if scale.get("bounded") else values
    return np.asarray((values - scale["mean"]) / scale["scale"])


def unscaled(scale: Mapping[str, Any], values: NDArray[Any]) -> NDArray[Any]:
    if "knots" in scale:
        return np.asarray(np.interp(values, scale["levels"], scale["knots"]))
    return np.asarray(scale["mean"] + scale["scale"] * values)


def resting_value(ordered: NDArray[Any]) -> float | None:
    """The value that stands for "nothing": 0 in a flag, or else one that most rows have."""
    middle = float(ordered[len(ordered) // 2])
    start, end = np.searchsorted(ordered, middle), np.searchsorted(ordered, middle, "right")
    if start and ordered[0] == ordered[start - 1] == 0 and trimmed(ordered[start:])[1] == middle:
        return 0.0
    return middle if 2 * (end - start) > len(ordered) else None


def trimmed(ordered: NDArray[Any], share: float = 0.01) -> tuple[float, float]:
    """The range of sorted values without this share at each end, or without one if they allow."""
    cut = max(int(share * len(ordered)), int(len(ordered) >= FEW_VALUES))
    return float(ordered[cut]), float(ordered[-1 - cut])


def described(ordered: NDArray[Any]) -> Scale:
    """Summarise sorted values. `usual` leaves out the resting ones, and needs enough others."""
    rest = resting_value(ordered)
    others = ordered if rest is None else ordered[ordered != rest]
    usual = list(trimmed(others, 0.05)) if len(others) >= FEW_VALUES else None
    return {"range": [float(ordered[0]), float(ordered[-1])], "rest": rest, "usual": usual}


def drift(
    scale: Mapping[str, Any], values: NDArray[Any], show: Callable[[float], str] = "{:.3g}".format
) -> str | None:
    """Say how these values have moved far from those of training, if they have."""
    if "range" not in scale or not len(values):  # release 0.1.0 saved no range
        return None

    def span(low: float, high: float) -> str:
        return show(low) if show(low) == show(high) else f"{show(low)} to {show(high)}"

    (low, high), usual = scale["range"], scale["usual"]
    others = values if scale["rest"] is None else values[values != scale["rest"]]
    if usual and len(others) >= FEW_VALUES:
        others = np.sort(others)
        now, middle = trimmed(others, 0.05), others[len(others) // 2]
        spreads = sorted([now[1] - now[0], usual[1] - usual[0]])
        if not usual[0] <= middle <= usual[1] or 0 < spreads[0] * _FAR_SPREAD < spreads[1]:
            return f"is mostly {span(*now)}, and was mostly {span(*usual)}"
    extreme = float(max(values.min(), values.max(), key=lambda end: max(low - end, end - high)))
    # A few values say little about how far the next may lie.
    if max(low - extreme, extreme - high) > (high - low) * (1 if usual else _FAR_SPREAD):
        return f"reaches {show(extreme)}, and was {span(low, high)}"
    return None


def drift_notes(found: Sequence[tuple[str, str | None]]) -> list[str]:
    """One note for all the features that have moved, given each name with its `drift`."""
    moved = [f"{quoted(name)} {how}" for name, how in found if how]
    if moved[_MOST_NAMED:]:
        moved[_MOST_NAMED:] = [f"and {len(moved) - _MOST_NAMED:,} more"]
    return [f"{MOVED}: {'; '.join(moved)}."] * bool(moved)
