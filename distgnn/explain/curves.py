"""The whole model over a sample of the data: each feature's curves, and how much they matter."""

import numpy as np
import pyarrow as pa

from distgnn.explain.additive import Additive
from distgnn.kernels.adjacency import Array

_MOST_NODES, _FEWEST_NODES, _SAMPLED_VALUES = 10_000, 1_000, 1 << 24
_FEWEST_GROUPS, _WAVES = 64, 1 << 25
_TAIL = 0.001


def sample(model: Additive) -> Array:
    """Filter a seeded sample of the nodes, into [features, nodes] with each row sorted."""
    nodes = model.entry.info["nodes"]
    size = min(nodes, _MOST_NODES, max(_FEWEST_NODES, _SAMPLED_VALUES // len(model.names)))
    chosen = np.sort(np.random.default_rng(0).choice(nodes, size, replace=False))
    values = model.filtered(chosen, np.float32)
    values.sort(axis=1)
    return values


def importance(model: Additive, sampled: Array) -> pa.Table:
    order, sizes = ranking(model, sampled)
    return pa.table({"feature": pa.array(model.names).take(order), "importance": sizes})


def ranking(model: Additive, sampled: Array) -> tuple[Array, Array]:
    """Return the features' numbers, the most important first, and their importance.

    That is a term's mean absolute deviation over the nodes, averaged over the classes.
    A wide model's curves are evaluated at the means of groups of adjacent values.
    """
    size = sampled.shape[1]
    groups = min(size, max(_FEWEST_GROUPS, _WAVES // model.weights.a.numel()))
    bounds = np.arange(groups + 1) * size // groups
    counts = np.diff(bounds).astype(np.float32)
    means, shares = np.add.reduceat(sampled, bounds[:-1], axis=1) / counts, counts / size
    parts = []
    for terms in model.terms(means):
        if model.exclusive:  # what a feature adds to every class changes no prediction
            terms -= terms.mean(2, keepdims=True)
        parts.append((shares @ np.abs(terms - (shares @ terms)[:, None])).mean(1))
    sizes = np.concatenate(parts).astype(np.float64)
    order = np.argsort(-sizes, kind="stable")
    return order, sizes[order]


def shapes(model: Additive, sampled: Array, numbers: Array, points: int = 64) -> pa.Table:
    """Tabulate the features' curves, in the order features × classes × points."""
    values = sampled[numbers].astype(np.float64)
    low, high = _span(values)
    if model.filter.gain < 0:  # so that values in the user's units ascend
        low, high = high, low
    grid = np.linspace(low, high, points, axis=1)
    nearest = np.rint((values - low[:, None]) / (high - low)[:, None] * (points - 1))
    counts = [
        np.bincount(row[(row >= 0) & (row < points)].astype(np.int64), minlength=points)
        for row in nearest
    ]
    terms = np.concatenate(list(model.terms(grid, numbers))).transpose(0, 2, 1)
    feature, label, point = np.indices(terms.shape).reshape(3, -1)
    return pa.table(
        {
            "feature": pa.array(model.names).take(numbers[feature]),
            "class": pa.array(model.classes).take(label),
            "value": model.in_units(grid, numbers)[feature, point],
            "contribution": terms.reshape(-1),
            "density": np.array(counts)[feature, point] / values.shape[1],
        }
    )


def _span(values: Array) -> tuple[Array, Array]:
    """Find the range of each sorted row, without outliers that would squeeze its curve."""
    tail = int(values.shape[1] * _TAIL)
    low, high = values[:, tail], values[:, -1 - tail]
    rare = low == high
    low, high = np.where(rare, values[:, 0], low), np.where(rare, values[:, -1], high)
    return low, np.where(low == high, low + 1, high)
