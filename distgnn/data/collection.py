"""Joins many small graphs into one `Dataset`, and takes subsets of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distgnn.data.checks import MAX_CATEGORIES, encode_labels
from distgnn.data.config import LabelKind
from distgnn.data.dataset import TEST, TRAIN, UNLABELLED, UNUSED, VALID, Collection, Dataset
from distgnn.data.features import all_feature_names
from distgnn.data.fields import Field, encode, fit
from distgnn.data.formats.base import Request
from distgnn.data.labels import Labels, from_values, no_labels
from distgnn.data.tables.rows import first
from distgnn.errors import DataError

_LARGEST_CLASS, _FEW_CLASSES = 2**53, 10


def from_fields(
    where: object,
    request: Request,
    collection: Collection,
    edges: NDArray[Any],
    node_fields: Sequence[Field],
    edge_fields: Sequence[Field],
    target: Labels | None,
    splits: NDArray[Any] | None,
    notes: list[str],
) -> Dataset:
    """Encode a collection's fields as features, following the request's encoding if it has one.

    `edges` is int32 [edges, 2], with nodes numbered across all graphs. `target` has a row for each
    graph, node or edge, as `collection.level` says. `splits` is int8 [splits, graphs].
    """
    if request.training:
        assert target is not None
        found, target = target, _as_kind(where, target, request.config.label_kind, notes)
        if target.label_kind != found.label_kind:
            collection = replace(collection, metric=None)
    if request.encoding is None:
        columns = [fit(where, field, request.config) for field in node_fields]
        edge_columns = [fit(where, field, request.config) for field in edge_fields]
    else:
        columns, edge_columns = request.encoding["columns"], request.encoding["edge_columns"]
    if len(edges):
        edge_features = encode(where, edge_fields, edge_columns, len(edges), notes)
    else:  # an empty file does not show its columns
        edge_features = np.empty((0, len(all_feature_names(edge_columns))), np.float32)
    if splits is None or target is None:
        splits = np.empty((0, collection.graphs), np.int8)
    else:  # a batch of unlabelled graphs would have no loss
        splits = np.where(is_labelled(collection, edges, target.labels), splits, UNUSED).astype(
            np.int8
        )
    nodes = int(collection.starts[-1])
    return Dataset(
        nodes=nodes,
        edges=edges,
        features=encode(where, node_fields, columns, nodes, notes),
        feature_names=all_feature_names(columns),
        columns=columns,
        splits=splits,
        ids=pa.array(
            np.arange(nodes) - np.repeat(collection.starts[:-1], np.diff(collection.starts))
        ),
        collection=replace(collection, edge_features=edge_features, edge_columns=edge_columns),
        notes=notes,
        **(target or no_labels(collection.rows(len(edges))))._asdict(),
    )


def is_labelled(collection: Collection, edges: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """For each graph, whether it has any label."""
    known = labels != UNLABELLED
    if collection.level == "graph":
        return known
    graph_of = np.repeat(np.arange(collection.graphs, dtype=np.int32), np.diff(collection.starts))
    graph_of = graph_of[edges[:, 0]] if collection.has_edge_labels else graph_of
    return np.bincount(graph_of[known], minlength=collection.graphs) > 0


def trained_kinds(request: Request) -> dict[str, str]:
    """The kind of each field that the trained model takes, so that a reader need not guess it."""
    encoding = request.encoding or {}
    columns = [*encoding.get("columns", ()), *encoding.get("edge_columns", ())]
    return {column["field"]: column["kind"] for column in columns if "field" in column}


def no_label_error(where: object) -> DataError:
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
    """Class labels from whole numbers, with NaN for no label."""
    labels, classes = encode_labels(values)
    named = [names[code] for code in classes] if names and set(classes) <= set(names) else classes
    return Labels("binary" if len(classes) == 2 else "multiclass", labels, list(named))


def quantity_labels(values: NDArray[Any]) -> Labels:
    """Regression targets from [rows, 1], with NaN for no label."""
    return from_values("regression", ["target"], values.astype(np.float64))


def value_labels(where: object, values: NDArray[Any]) -> Labels:
    """Labels from [rows, width]: multi-label if wide, classes if whole, and else regression."""
    known = ~np.isnan(values)
    if not known.any():
        raise no_label_error(where)
    if np.isinf(values).any():
        row = np.isinf(values).any(1).argmax()
        raise DataError(f"{where}, row {row + 1}: the label is infinite. Give a finite number.")
    if values.shape[1] == 1:
        given = values[known]
        small = float(np.abs(given).max()) < _LARGEST_CLASS  # a larger float is always whole
        whole = values.dtype.kind != "f" or (small and not (given % 1).any())
        return class_labels(values[:, 0]) if whole else quantity_labels(values)
    if (row := first((known & (values != 0) & (values != 1)).any(1))) is not None:
        raise DataError(
            f"{where}, row {row + 1}: each of several labels must be 0, 1 or empty. Correct the "
            "row or, for regression, keep one column."
        )
    names = [str(task) for task in range(values.shape[1])]
    return from_values("multilabel", names, values.astype(np.float32))


def _as_kind(where: object, target: Labels, kind: LabelKind | None, notes: list[str]) -> Labels:
    """Convert the labels to `data.label_kind`, and check that a model can train on them."""
    if kind is None and target.label_kind == "multiclass" and len(target.classes) > _FEW_CLASSES:
        notes.append(
            f"The labels are whole numbers, and are taken as {len(target.classes):,} classes. If "
            "they are quantities, set data.label_kind to regression."
        )
    kind, classes = kind or target.label_kind, target.classes
    if target.label_values is None and kind == "regression" and not isinstance(classes[0], str):
        return quantity_labels(np.append(classes, np.nan)[target.labels, None])
    if target.label_values is None and not 2 <= len(classes) <= MAX_CATEGORIES:
        raise DataError(
            f"{where} has {len(classes):,} class(es), but needs from 2 to {MAX_CATEGORIES:,}. "
            "Check the labels or, if they are quantities, set data.label_kind to regression."
        )
    if target.label_values is not None and np.isnan(target.label_values[:, -1]).all():
        raise DataError(f"{where}: the last label is always empty. Remove each row's last comma.")
    if (target.label_kind, kind) == ("binary", "multiclass"):
        return target._replace(label_kind=kind)
    if kind != target.label_kind:
        raise DataError(
            f"data.label_kind is {kind}, but the labels of {where} are {target.label_kind}. Leave "
            "it out."
        )
    return target


def part_sizes(sizes: Sequence[int], most: int | None) -> list[int]:
    """Scale the sizes of the train, valid and test parts down to a total of at most `most`."""
    kept = min(1.0, most / max(1, sum(sizes))) if most else 1.0
    held_out = [min(size, max(1, int(size * kept))) for size in sizes[1:]]
    return [min(sizes[0], max(1, (most or sum(sizes)) - sum(held_out))), *held_out]


def at_most(data: Dataset, most: int) -> Dataset:
    """Keep the first graphs of each part of split 0 or, without a split, evenly spaced ones."""
    graphs = data.splits.shape[1]
    if graphs <= most:
        return data
    if len(data.splits):
        sizes = np.bincount(data.splits[0], minlength=TEST + 1)[TRAIN:]
        return first_of_each_part(data, part_sizes(sizes.tolist(), most))
    return _select(data, np.arange(most) * graphs // most)  # they are often in order of class


def first_of_each_part(data: Dataset, counts: Sequence[int]) -> Dataset:
    parts = zip((TRAIN, VALID, TEST), counts, strict=True)
    numbers = [np.flatnonzero(data.splits[0] == code)[:count] for code, count in parts]
    return _select(data, np.sort(np.concatenate(numbers)))


def _select(data: Dataset, numbers: NDArray[Any]) -> Dataset:
    whole = data.collection
    assert whole is not None
    if len(numbers) == whole.graphs:
        return data
    kept = np.zeros(whole.graphs, bool)
    kept[numbers] = True
    nodes = np.repeat(kept, np.diff(whole.starts))
    edges = nodes[data.edges[:, 0]]
    rows = {"graph": kept, "node": nodes, "edge": edges}[whole.level]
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
        sample_weights=None if data.sample_weights is None else data.sample_weights[rows],
        splits=data.splits[:, kept],
        weights=None if data.weights is None else data.weights[edges],
        ids=None if data.ids is None else data.ids.take(np.flatnonzero(nodes)),
        collection=collection,
        notes=[*data.notes, f"Only {len(numbers):,} of the {whole.graphs:,} graphs are used."],
    )
