"""Many small graphs as their files or generators give them, on the way to one `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.checks import encode_labels
from distgnn.data.dataset import TEST, TRAIN, UNLABELLED, VALID, Collection, Dataset, Level
from distgnn.data.features import feature_names
from distgnn.data.fields import Field, encode, fit
from distgnn.data.labels import Labels, no_labels
from distgnn.errors import DataError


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
    metric: str | None = None
    balanced: bool = False
    directed: bool = False
    notes: list[str] = field(default_factory=list)


def to_dataset(where: object, graphs: GraphList, encoding: Mapping[str, Any] | None) -> Dataset:
    """With the `encoding` of a trained model, the features follow it."""
    nodes, notes = int(graphs.starts[-1]), list(graphs.notes)
    if encoding is None:
        columns = [fit(where, field) for field in graphs.nodes]
        edge_columns = [fit(where, field) for field in graphs.edge_fields]
    else:
        columns, edge_columns = encoding["columns"], encoding["edge_columns"]
    collection = Collection(
        starts=graphs.starts,
        level=graphs.level,
        edge_features=encode(where, graphs.edge_fields, edge_columns, len(graphs.edges), notes),
        edge_columns=edge_columns,
        ids=graphs.ids,
        metric=graphs.metric,
        balanced=graphs.balanced,
        directed=graphs.directed,
    )
    no_splits = np.empty((0, collection.graphs), np.int8)
    return Dataset(
        nodes=nodes,
        edges=graphs.edges,
        features=encode(where, graphs.nodes, columns, nodes, notes),
        feature_names=[name for column in columns for name in feature_names(column)],
        columns=columns,
        splits=no_splits if graphs.splits is None else graphs.splits,
        collection=collection,
        notes=notes,
        **(graphs.target or no_labels(collection.rows(len(graphs.edges))))._asdict(),
    )


def starts_of(sizes: NDArray[Any] | Sequence[int]) -> NDArray[Any]:
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def owners(starts: NDArray[Any]) -> NDArray[Any]:
    """int32 [nodes]: each node's graph."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def consecutive_split(sizes: Sequence[int]) -> NDArray[Any]:
    """int8 [1, graphs], for a set that lists its train, valid and test graphs in turn."""
    return np.repeat(np.array([TRAIN, VALID, TEST], np.int8), sizes)[None]


def shares(sizes: Sequence[int], most: int | None) -> list[int]:
    """How many graphs each part keeps, in proportion, so that about `most` remain."""
    kept = min(1.0, most / max(1, sum(sizes))) if most else 1.0
    return [min(size, max(1, round(size * kept))) for size in sizes]


def class_labels(
    where: object, values: NDArray[Any], names: Mapping[int, str] | None = None
) -> Labels:
    """From whole numbers, with NaN for no label."""
    labels, classes = encode_labels(values)
    if not classes:
        raise DataError(f"{where} holds no label. Give each graph's class as a whole number.")
    named = [names[code] for code in classes] if names and set(classes) <= set(names) else classes
    return Labels("binary" if len(classes) == 2 else "multiclass", labels, list(named))


def quantity_labels(name: str, values: NDArray[Any]) -> Labels:
    """From [rows, 1], with NaN for no label."""
    labels = np.where(np.isnan(values[:, 0]), UNLABELLED, 0).astype(np.int32)
    return Labels("regression", labels, [name], values.astype(np.float64))


def first_graphs(data: Dataset, most: int) -> Dataset:
    """About `most` graphs: the first of each part of the first split, or else evenly spaced."""
    whole = data.collection
    assert whole is not None
    if whole.graphs <= most:
        return data
    kept = np.zeros(whole.graphs, bool)
    if len(data.splits):
        parts = [np.flatnonzero(data.splits[0] == code) for code in (TRAIN, VALID, TEST)]
        for part, count in zip(parts, shares(list(map(len, parts)), most), strict=True):
            kept[part[:count]] = True
    else:  # such sets are often in order of class
        kept[np.arange(most) * whole.graphs // most] = True
    nodes = np.repeat(kept, np.diff(whole.starts))
    edges = nodes[data.edges[:, 0]]
    rows = {"graph": kept, "node": nodes, "edge": edges}[whole.level]
    numbers = np.flatnonzero(kept)
    collection = replace(
        whole,
        starts=starts_of(np.diff(whole.starts)[kept]),
        edge_features=whole.edge_features[edges],
        ids=pa.array(numbers) if whole.ids is None else whole.ids.take(numbers),
    )
    return replace(
        data,
        nodes=int(nodes.sum()),
        edges=(np.cumsum(nodes, dtype=np.int32) - 1)[data.edges[edges]],
        features=data.features[nodes],
        labels=data.labels[rows],
        label_values=None if data.label_values is None else data.label_values[rows],
        splits=data.splits[:, kept],
        weights=None if data.weights is None else data.weights[edges],
        ids=None if data.ids is None else data.ids.take(np.flatnonzero(nodes)),
        collection=collection,
        notes=[*data.notes, f"Only {len(numbers):,} of the {whole.graphs:,} graphs are used."],
    )
