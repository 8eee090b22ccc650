"""Many small graphs as their files or generators give them, on the way to one `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.checks import encode_labels
from distgnn.data.config import LabelKind
from distgnn.data.dataset import TEST, TRAIN, UNLABELLED, UNUSED, VALID, Collection, Dataset, Level
from distgnn.data.features import feature_names
from distgnn.data.fields import Field, encode, fit
from distgnn.data.labels import Labels, no_labels
from distgnn.data.limits import MOST_CATEGORIES
from distgnn.data.tables.rows import first
from distgnn.errors import DataError

Trained = Mapping[str, str]
"""The kind of each field that a trained model takes, by its key.

A reader that is given this reads no labels, and does not guess a kind from the new values.
"""
_LARGEST_CLASS, _FEW_CLASSES = 2**53, 10


@dataclass(frozen=True)
class GraphList:
    starts: NDArray[Any]
    """int64 [graphs + 1]: where each graph's nodes begin."""
    edges: NDArray[Any]
    """int32 [edges, 2], between the nodes of all graphs, counted from 0."""
    nodes: Sequence[Field]
    edge_fields: Sequence[Field] = ()
    level: Level = "graph"
    target: Labels | None = None
    """A row for each graph, node or edge, as `level` says."""
    splits: NDArray[Any] | None = None
    """int8 [splits, graphs]."""
    ids: Any = None
    node_ids: Any = None
    """An Arrow array, unless each graph counts its nodes from 0."""
    metric: str | None = None
    directed: bool = False
    notes: list[str] = field(default_factory=list)


def to_dataset(
    where: object, graphs: GraphList, kind: LabelKind | None, encoding: Mapping[str, Any] | None
) -> Dataset:
    """With the `encoding` of a trained model, the features follow it."""
    if encoding is None:
        graphs = _as_kind(where, graphs, kind)
        columns = [fit(where, field) for field in graphs.nodes]
        edge_columns = [fit(where, field) for field in graphs.edge_fields]
    else:
        columns, edge_columns = encoding["columns"], encoding["edge_columns"]
    nodes, notes = int(graphs.starts[-1]), list(graphs.notes)
    if len(graphs.edges):
        edge_features = encode(where, graphs.edge_fields, edge_columns, len(graphs.edges), notes)
    else:  # files without a row do not show their columns
        width = sum(len(feature_names(column)) for column in edge_columns)
        edge_features = np.empty((0, width), np.float32)
    collection = Collection(
        starts=graphs.starts,
        level=graphs.level,
        edge_features=edge_features,
        edge_columns=edge_columns,
        ids=graphs.ids,
        metric=graphs.metric,
        directed=graphs.directed,
    )
    within = np.arange(nodes) - np.repeat(graphs.starts[:-1], np.diff(graphs.starts))
    return Dataset(
        nodes=nodes,
        edges=graphs.edges,
        features=encode(where, graphs.nodes, columns, nodes, notes),
        feature_names=[name for column in columns for name in feature_names(column)],
        columns=columns,
        splits=_labelled_splits(graphs),
        ids=pa.array(within) if graphs.node_ids is None else graphs.node_ids,
        collection=collection,
        notes=notes,
        **(graphs.target or no_labels(collection.rows(len(graphs.edges))))._asdict(),
    )


def _labelled_splits(graphs: GraphList) -> NDArray[Any]:
    """A graph without a label is in no part, since a batch of such graphs would have no loss."""
    count = len(graphs.starts) - 1
    if graphs.splits is None or graphs.target is None:
        return np.empty((0, count), np.int8)
    labelled = np.zeros(count, bool)
    known = graphs.target.labels != UNLABELLED
    if graphs.level == "graph":
        labelled = known
    else:
        graph_of = np.repeat(np.arange(count, dtype=np.int32), np.diff(graphs.starts))
        if graphs.level == "edge":
            graph_of = graph_of[graphs.edges[:, 0]]
        labelled[graph_of[known]] = True
    return np.where(labelled, graphs.splits, UNUSED).astype(np.int8)


def trained_on(encoding: Mapping[str, Any] | None) -> Trained | None:
    if encoding is None:
        return None
    columns = [*encoding["columns"], *encoding["edge_columns"]]
    return {column["field"]: column["kind"] for column in columns if "field" in column}


def unlabelled(where: object) -> DataError:
    return DataError(
        f"There is no label to train on in {where}. Give the labels there or, to predict them "
        "with a finished run, use distgnn predict."
    )


def starts_of(sizes: NDArray[Any] | Sequence[int]) -> NDArray[Any]:
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def consecutive_split(sizes: Sequence[int]) -> NDArray[Any]:
    """int8 [1, graphs], for a set that lists its train, valid and test graphs in turn."""
    return np.repeat(np.array([TRAIN, VALID, TEST], np.int8), sizes)[None]


def class_labels(values: NDArray[Any], names: Mapping[int, str] | None = None) -> Labels:
    """From whole numbers, with NaN for no label."""
    labels, classes = encode_labels(values)
    named = [names[code] for code in classes] if names and set(classes) <= set(names) else classes
    return Labels("binary" if len(classes) == 2 else "multiclass", labels, list(named))


def quantity_labels(name: str, values: NDArray[Any]) -> Labels:
    """From [rows, 1], with NaN for no label."""
    labels = np.where(np.isnan(values[:, 0]), UNLABELLED, 0).astype(np.int32)
    return Labels("regression", labels, [name], values.astype(np.float64))


def value_labels(where: object, values: NDArray[Any]) -> Labels:
    """From [rows, width]: classes if they are whole, a quantity if not, or else several flags."""
    known = ~np.isnan(values)
    if not known.any():
        raise unlabelled(where)
    if np.isinf(values).any():
        row = np.isinf(values).any(1).argmax()
        raise DataError(f"{where}, row {row + 1}: the label is infinite. Give a finite number.")
    if values.shape[1] == 1:
        given = values[known]
        small = float(np.abs(given).max()) < _LARGEST_CLASS  # a larger float is always whole
        whole = values.dtype.kind != "f" or (small and not (given % 1).any())
        return class_labels(values[:, 0]) if whole else quantity_labels("target", values)
    if (row := first((known & (values != 0) & (values != 1)).any(1))) is not None:
        raise DataError(
            f"{where}, row {row + 1}: each of several labels must be 0, 1 or empty. Correct the "
            "row or, for regression, keep one column."
        )
    labels = np.where(known.any(1), 0, UNLABELLED).astype(np.int32)
    names = [str(task) for task in range(values.shape[1])]
    return Labels("multilabel", labels, list(names), values.astype(np.float32))


def _as_kind(where: object, graphs: GraphList, kind: LabelKind | None) -> GraphList:
    """With the labels as `data.label_kind` asks, and checked to be fit for training."""
    target = graphs.target
    assert target is not None
    if kind is None and target.label_kind == "multiclass" and len(target.classes) > _FEW_CLASSES:
        note = (
            f"The labels are whole numbers, and are taken as {len(target.classes):,} classes. If "
            "they are quantities, set data.label_kind to regression."
        )
        graphs = replace(graphs, notes=[*graphs.notes, note])
    kind, classes = kind or target.label_kind, target.classes
    if target.label_values is None and kind == "regression" and not isinstance(classes[0], str):
        values = np.append(classes, np.nan)[target.labels, None]
        return replace(graphs, target=quantity_labels("target", values), metric=None)
    if target.label_values is None and not 2 <= len(classes) <= MOST_CATEGORIES:
        raise DataError(
            f"{where} has {len(classes):,} class(es), but needs from 2 to {MOST_CATEGORIES:,}. "
            "Check the labels or, if they are quantities, set data.label_kind to regression."
        )
    if target.label_values is not None and np.isnan(target.label_values[:, -1]).all():
        raise DataError(f"{where}: the last label is always empty. Remove each row's last comma.")
    if (target.label_kind, kind) == ("binary", "multiclass"):
        return replace(graphs, target=target._replace(label_kind=kind), metric=None)
    if kind != target.label_kind:
        raise DataError(
            f"data.label_kind is {kind}, but the labels of {where} are {target.label_kind}. Leave "
            "it out."
        )
    return graphs
