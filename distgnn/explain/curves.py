"""The whole model over a sample of the data: each feature's curves, and how much they matter."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch

from distgnn.data.layout import Group
from distgnn.explain.additive import Additive
from distgnn.explain.features import MISSING, dates, levels
from distgnn.kernels.additive import ShapeFunctions
from distgnn.kernels.adjacency import Array

_MOST_NODES, _FEWEST_NODES, _SAMPLED_VALUES = 10_000, 1_000, 1 << 24
_FEWEST_GROUPS, _WAVES = 64, 1 << 25
_FEATURES_AT_ONCE = 256
_TAIL = 0.001


@dataclass(frozen=True)
class Curve:
    """What a feature adds, at some points."""

    feature: int
    hop: int | None
    values: Array
    """In the user's units, or NaN for categories."""
    terms: Array
    """[classes, points]"""
    density: Array
    texts: Sequence[str | None] | None = None
    """The points' names, if they are categories or dates."""
    share_of: str | None = None
    """The category that the values are shares of."""
    separate: bool = False
    """Whether there is nothing between the points."""


def sample(model: Additive) -> Array:
    """Filter a seeded sample of the nodes, into [curves, nodes]."""
    labelled = model.inputs.prepared.labelled
    nodes = len(labelled["rows"]) if labelled else model.entry.info["nodes"]
    size = min(nodes, _MOST_NODES, max(_FEWEST_NODES, _SAMPLED_VALUES // len(model.a)))
    chosen = np.sort(np.random.default_rng(0).choice(nodes, size, replace=False))
    return model.filtered(labelled["rows"][chosen] if labelled else chosen, torch.float32)


def importance(model: Additive, sampled: Array) -> pa.Table:
    order, sizes = ranking(model, sampled)
    columns = {"feature": pa.array(model.features.names).take(order), "importance": sizes[:, 0]}
    by_hop = {f"hop_{hop}": sizes[:, 1 + hop] for hop in model.hops if hop is not None}
    return pa.table(columns | by_hop)


def ranking(model: Additive, sampled: Array) -> tuple[Array, Array]:
    """Return the features' numbers, the most important first, and their importance.

    That is the mean absolute deviation over the nodes, averaged over the classes: first of the sum
    of a feature's terms, and then of each hop's.
    """
    features = model.features
    sizes = np.empty((len(features.groups), 1 + len(model.hops)))
    alone = np.array([len(group.features) * len(model.hops) == 1 for group in features.groups])
    if alone.any():
        sizes[alone] = _of_single_curves(model, sampled, features.starts[alone])[:, None]
    for number in np.flatnonzero(~alone):
        hops = model.curves_of(features.groups[number].features)
        terms = np.stack([_summed(model, sampled, curves) for curves in hops])
        terms = np.concatenate([terms.sum(0, keepdims=True), terms])
        sizes[number] = _deviations(model, terms, np.full(terms.shape[1], 1 / terms.shape[1]))
    order = np.argsort(-sizes[:, 0], kind="stable")
    return order, sizes[order]


def _of_single_curves(model: Additive, sampled: Array, curves: Array) -> Array:
    """A wide model's curves are evaluated at the means of groups of adjacent values."""
    size, values = sampled.shape[1], sampled[curves]
    values.sort(axis=1)
    groups = min(size, max(_FEWEST_GROUPS, _WAVES // model.a.numel()))
    bounds = np.arange(groups + 1) * size // groups
    counts = np.diff(bounds).astype(np.float32)
    means = np.add.reduceat(values, bounds[:-1], axis=1) / counts
    return np.concatenate(
        [_deviations(model, terms, counts / size) for terms in model.terms(means, curves)]
    )


def _summed(model: Additive, sampled: Array, curves: Array) -> Array:
    a, b, w = (part[curves].float() for part in (model.a, model.weights.b, model.weights.w))
    return ShapeFunctions(a, b)(torch.from_numpy(sampled[curves].T.copy()), w).numpy()


def _deviations(model: Additive, terms: Array, shares: Array) -> Array:
    if model.exclusive:  # what a feature adds to every class changes no prediction
        terms = terms - terms.mean(2, keepdims=True)
    return (shares @ np.abs(terms - (shares @ terms)[:, None])).mean(1)


def curves(model: Additive, sampled: Array, numbers: Array, points: int = 64) -> Iterator[Curve]:
    """Yield the curves of these features, by feature and then by hop."""
    for some in np.split(numbers, range(_FEATURES_AT_ONCE, len(numbers), _FEATURES_AT_ONCE)):
        groups = [model.features.groups[number] for number in some]
        rows = np.concatenate([model.curves_of(group.features).ravel() for group in groups])
        values, centre = sampled[rows].astype(np.float64), model.centre[rows % len(model.centre)]
        values.sort(axis=1)
        low, high = _span(values)
        grid = np.linspace(low, high, points, axis=1)
        nearest = np.rint((values - low[:, None]) / (high - low)[:, None] * (points - 1))
        terms = np.concatenate(list(model.terms(grid, rows))).transpose(0, 2, 1)
        drawn = zip(grid + centre[:, None], terms, nearest, strict=True)
        for number, group in zip(some, groups, strict=True):
            for hop in model.hops:
                lines = []
                for at, (inputs, heights, places) in zip(group.features, drawn, strict=False):
                    inside = places[(places >= 0) & (places < points)].astype(np.int64)
                    density = np.bincount(inside, minlength=points) / len(places)
                    decoded = model.features.decode(at, inputs)
                    lines.append(Curve(number, hop, decoded, heights, density))
                yield from _named(model, sampled, group, lines)


def _named(model: Additive, sampled: Array, group: Group, lines: list[Curve]) -> list[Curve]:
    """Say what the lines of one feature and hop mean. A node's own categories become points."""
    first, *rest = lines
    if group.kind in ("category", "flag") and first.hop == 0:
        return [_categories(model, sampled, group, first.feature)]
    if group.kind in ("category", "flag"):
        names = levels(group)[group.kind == "flag" :]
        return [replace(line, share_of=name) for line, name in zip(lines, names, strict=True)]
    first = replace(first, texts=dates(first.values)) if group.kind == "date" else first
    return [first, *(replace(line, share_of=MISSING) for line in rest)]


def _categories(model: Additive, sampled: Array, group: Group, number: int) -> Curve:
    """Give a point to each of the feature's own values that the sample has."""
    rows = np.array(group.features)
    patterns, counts = np.unique(sampled[rows], axis=1, return_counts=True)
    inputs = np.zeros((rows[-1] + 1, len(counts)))
    inputs[rows] = patterns + model.centre[rows, None]
    values, texts = model.features.describe(group, inputs)
    names = np.array([text or "(unknown)" for text in texts])
    terms = sum(part.sum(0) for part in model.terms(patterns.astype(np.float64), rows))
    order, density = names.argsort(), counts / counts.sum()
    points = values[order], np.asarray(terms)[order].T, density[order]
    return Curve(number, 0, *points, texts=names[order].tolist(), separate=True)


def shapes(model: Additive, drawn: Iterable[Curve]) -> pa.Table:
    """Tabulate curves, in the order curves × classes × points."""
    drawn, classes = list(drawn), len(model.classes)
    owner = np.repeat(np.arange(len(drawn)), [curve.terms.size for curve in drawn])
    labels = np.concatenate([np.arange(classes).repeat(len(curve.values)) for curve in drawn])
    texts = [[*(curve.texts or [curve.share_of] * len(curve.values))] * classes for curve in drawn]
    values, density = (
        np.concatenate([np.tile(getattr(curve, name), classes) for curve in drawn])
        for name in ("values", "density")
    )
    return pa.table(
        {
            "feature": pa.array([model.features.names[c.feature] for c in drawn]).take(owner),
            "hop": pa.array([curve.hop for curve in drawn], pa.int64()).take(owner),
            "class": pa.array(model.classes).take(labels),
            "value": pa.array(values, from_pandas=True),
            "text": pa.concat_arrays([pa.array(some, pa.string()) for some in texts]),
            "contribution": np.concatenate([curve.terms.ravel() for curve in drawn]),
            "density": density,
        }
    )


def _span(values: Array) -> tuple[Array, Array]:
    """Find the range of each sorted row, without outliers that would squeeze its curve."""
    tail = int(values.shape[1] * _TAIL)
    low, high = values[:, tail], values[:, -1 - tail]
    rare = low == high
    low, high = np.where(rare, values[:, 0], low), np.where(rare, values[:, -1], high)
    return low, np.where(low == high, low + 1, high)
