"""The outputs for one node or graph, split by feature or by the graph's nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgnn.explain.additive import Additive
from distgnn.explain.ids import find_ids
from distgnn.kernels.adjacency import Array
from distgnn.prepare.formats import graph_ids, user_ids
from distgnn.runs.tables import as_table

INTERCEPT, OTHERS = "(intercept)", "(others)"
_MOST_DRAWN_NODES = 60


def contributions(model: Additive, numbers: Array, top: int | None = None) -> pa.Table:
    """Split outputs by feature. With `top`, one row sums all but a class's largest terms."""
    return pa.concat_tables(_contributions(model, number, top) for number in numbers)


def _contributions(model: Additive, number: int, top: int | None) -> pa.Table:
    nodes, weight = model.members(number)
    filtered, count = model.filtered(nodes), len(model.names)
    terms = weight * np.concatenate([part.sum(1) for part in model.terms(filtered)])
    intercept = model.weights.shift + weight * len(nodes) * model.constant
    features = np.broadcast_to(np.arange(count)[:, None], terms.shape)
    if top:
        features = np.argsort(-np.abs(terms), axis=0, kind="stable")
        terms = np.take_along_axis(terms, features, axis=0)
    if top and top < count:
        terms = np.vstack([terms[:top], terms[top:].sum(0)])
        features = np.insert(features[:top], top, count + 1, axis=0)
    terms, feature = np.vstack([intercept, terms]), np.insert(features, 0, count, axis=0).T.ravel()
    values = model.in_units(filtered.sum(1, keepdims=True) / max(1, len(nodes)))[:, 0]
    columns = {
        "id": np.full(terms.size, number),
        "class": (np.arange(terms.size) // len(terms), model.classes),
        "feature": (feature, [*model.names, INTERCEPT, OTHERS]),
        "value": (np.where(feature < count, feature, -1), values),
        "contribution": terms.T.ravel(),
    }
    return as_table(columns, model.entry)


def shares(model: Additive, numbers: Array) -> pa.Table:
    """Split each graph's outputs by node."""
    pieces = []
    for number in numbers:
        nodes, parts = _shares(model, number)
        label, node = np.indices(parts.T.shape).reshape(2, -1)
        columns = {
            "id": np.full(parts.size, number),
            "class": (label, model.classes),
            "node": (node, user_ids(model.entry, nodes)),
            "name": (node, pa.array(_names(model, nodes), pa.string())),
            "share": parts.T.ravel(),
        }
        pieces.append(as_table(columns, model.entry))
    return pa.concat_tables(pieces)


def _shares(model: Additive, number: int) -> tuple[Array, Array]:
    nodes, weight = model.members(number)
    outputs = sum(part.sum(0) for part in model.terms(model.filtered(nodes))) + model.constant
    return nodes, weight * outputs + model.weights.shift / max(1, len(nodes))


def _names(model: Additive, nodes: Array) -> list[str | None]:
    """Name the nodes by the first column of categories, such as a molecule's atoms."""
    for start, column in model.columns():
        if column["kind"] == "category":
            flags = model.hop(0, nodes)[:, start : start + len(column["values"])]
            return [str(column["values"][row.argmax()]) if row.any() else None for row in flags]
    return [None] * len(nodes)


@dataclass(frozen=True)
class Example:
    """A graph to draw."""

    id: Any
    label: Any
    prediction: Any
    towards: Any
    """The class that a positive share speaks for, against the mean of the classes."""
    names: list[str]
    shares: Array
    edges: Array


def examples(model: Additive, count: int = 12) -> list[Example]:
    """Small test graphs, in a seeded order that takes the predicted classes in turn."""
    entry, table = model.entry, model.inputs.saved.folder.read_table("predictions.parquet")
    if len(tested := table.filter(pc.equal(table["split"], "test"))):
        table = tested
    numbers = find_ids(entry, [str(value) for value in table["id"].to_pylist()])
    sizes = np.diff(entry["starts"])[numbers]
    rows = np.random.default_rng(0).permutation(
        np.flatnonzero((sizes > 0) & (sizes <= _MOST_DRAWN_NODES))
    )
    if model.exclusive:
        predicted = table.take(rows).select(["prediction"]).to_pandas()
        rows = rows[predicted.groupby("prediction").cumcount().to_numpy().argsort(kind="stable")]
    rows = rows[:count]
    pairs = zip(numbers[rows], table.take(rows).to_pylist(), strict=True)
    return [_example(model, number, row) for number, row in pairs]


def _example(model: Additive, number: int, row: dict[str, Any]) -> Example:
    entry, (nodes, parts) = model.entry, _shares(model, number)
    best = int(parts.sum(0).argmax())
    towards = model.classes[best]
    indptr = entry["indptr"][nodes[0] : nodes[-1] + 2]
    sources = entry["indices"][indptr[0] : indptr[-1]]
    edges = np.column_stack([sources, np.repeat(nodes, np.diff(indptr))]) - nodes[0]
    suffix = "" if "prediction" in row else f"_{towards}"  # one of several labels
    return Example(
        id=graph_ids(entry, np.array([number]))[0].as_py(),
        label=row[f"label{suffix}"],
        prediction=row[f"prediction{suffix}"],
        towards=towards,
        names=[name or "" for name in _names(model, nodes)],
        shares=parts[:, best] - (parts.mean(1) if model.exclusive else 0),
        edges=np.unique(np.sort(edges, axis=1), axis=0),
    )
