"""The outputs for one node or graph, split by feature or by the graph's nodes."""

import math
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

INTERCEPT, SIZE, OTHERS = "(intercept)", "(number of nodes)", "(others)"
_VALUES = pa.schema(
    {
        "hop": pa.int64(),
        "value": pa.float64(),
        "text": pa.string(),
        "filtered": pa.float64(),
        "filtered_text": pa.string(),
    }
)
_MOST_DRAWN_NODES = 60


def contributions(model: Additive, numbers: Array, top: int | None = None) -> pa.Table:
    """Split outputs by feature and hop. With `top`, a row sums all but the largest terms."""
    return pa.concat_tables(_contributions(model, number, top) for number in numbers)


def _contributions(model: Additive, number: int, top: int | None) -> pa.Table:
    (nodes, weight), features, hops = model.members(number), model.features, len(model.hops)
    filtered = model.filtered(nodes)
    terms = weight * np.concatenate([part.sum(1) for part in model.terms(filtered)])
    terms = np.add.reduceat(terms.reshape(hops, len(model.centre), -1), features.starts, axis=1)
    terms = terms.transpose(1, 0, 2).reshape(-1, len(model.classes))
    count, fixed = len(terms), _fixed_terms(model, len(nodes), weight)
    rows = np.broadcast_to(np.arange(count)[:, None], terms.shape)
    if top:
        rows = np.argsort(-np.abs(terms), axis=0, kind="stable")
        terms = np.take_along_axis(terms, rows, axis=0)
    if top and top < count:
        terms = np.vstack([terms[:top], terms[top:].sum(0)])
        rows = np.insert(rows[:top], top, count + len(fixed), axis=0)
    leading = np.broadcast_to(count + np.arange(len(fixed))[:, None], (len(fixed), terms.shape[1]))
    terms, row = np.vstack([*fixed.values(), terms]), np.vstack([leading, rows]).T.ravel()
    names = [*np.repeat(features.names, hops).tolist(), *fixed, OTHERS]
    shown, place = np.unique(row, return_inverse=True)
    described = _values(model, nodes, filtered, shown[shown < count])
    described += [
        {"value": len(nodes)} if names[at] == SIZE else {} for at in shown[shown >= count]
    ]
    values = pa.Table.from_pylist(described, _VALUES)
    columns = {
        "id": np.full(terms.size, number),
        "class": (np.arange(terms.size) // len(terms), model.classes),
        "feature": (row, names),
        **{name: (place, values[name].combine_chunks()) for name in _VALUES.names},
        "contribution": terms.T.ravel(),
    }
    return as_table(columns, model.entry)


def _fixed_terms(model: Additive, nodes: int, weight: float) -> dict[str, Array]:
    """Return the terms of no feature. In a sum, what every node adds is the graph's size."""
    if model.pooled and model.weights.config.pool == "sum":
        return {INTERCEPT: model.weights.shift, SIZE: nodes * model.constant}
    return {INTERCEPT: model.weights.shift + weight * nodes * model.constant}


def _values(model: Additive, nodes: Array, filtered: Array, rows: Array) -> list[dict[str, Any]]:
    """Describe each row's own and filtered value. For a graph, those are means over its nodes."""
    size, features = max(1, len(nodes)), model.features
    around = filtered.sum(1).reshape(len(model.hops), -1) / size + model.centre
    inputs = np.vstack([model.own(nodes).sum(0, np.float64) / size, around]).T
    absent = [hop == 0 or model.is_empty(hop, nodes).all() for hop in model.hops]
    described = []
    for number, curve in zip(*np.divmod(rows, len(model.hops)), strict=True):
        values, texts = features.describe(features.groups[number], inputs)
        numbers = [None if math.isnan(value) else value for value in values.tolist()]
        row = {"hop": model.hops[curve], "value": numbers[0], "text": texts[0]}
        if not absent[curve]:
            row |= {"filtered": numbers[1 + curve], "filtered_text": texts[1 + curve]}
        described.append(row)
    return described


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
    for group in model.features.groups:
        if group.kind == "category":
            return model.features.describe(group, model.own(nodes).T)[1]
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
