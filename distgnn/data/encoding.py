"""The encoding: how features and labels became numbers. It is saved with a model, as JSON."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.dataset import Dataset
from distgnn.data.features import all_feature_names
from distgnn.data.tables.rows import listed
from distgnn.errors import DataError

VERSION = 2
_BUCKETS = 16


def encoding_of(data: Dataset, directed: bool, degrees: bool) -> dict[str, Any]:
    """Describe the features: encoded `columns`, then `file_width` raw ones, then the degrees."""
    graphs = data.collection
    return {
        **({"level": graphs.level, "edge_columns": graphs.edge_columns} if graphs else {}),
        **({} if data.sides is None else {"bipartite": True}),
        "version": VERSION,
        "columns": data.columns,
        "file_width": data.features.shape[1] - len(all_feature_names(data.columns)),
        **data.scales,
        "degrees": degrees,
        "directed": directed,
        "label_kind": data.label_kind,
        "classes": data.classes,
    }


def check_encoding(name: str, is_collection: bool, encoding: Mapping[str, Any]) -> None:
    """Check that a model with this encoding can read the data called `name`."""
    if encoding["version"] > VERSION:
        raise DataError("The model's features were encoded by a newer distgnn. Upgrade to use it.")
    if is_collection != ("level" in encoding):
        kinds = ["one graph", "a collection of graphs"]
        raise DataError(
            f"{name} is {kinds[is_collection]}, but the model was trained on "
            f"{kinds[not is_collection]}. Give data of the kind that it was trained on."
        )


def check_features(name: str, data: Dataset, encoding: Mapping[str, Any]) -> None:
    """Check a graph that has been read with a trained model's encoding."""
    encoded = [column["name"] for column in encoding["columns"] if column["kind"] != "vector"]
    if encoded and not data.columns and not data.collection:
        raise DataError(
            f"{name} has a plain matrix of features, but the model encodes the columns "
            f"{listed(encoded)}. Give the graph as tables, with data.edges and data.nodes."
        )
    if encoding.get("bipartite") and data.sides is None and not encoding["classes"]:
        raise DataError(
            f"The model links two kinds of node, and {name} does not tell them apart. Give the "
            "graph as tables, with data.edges."
        )
    width = len(all_feature_names(encoding["columns"])) + encoding["file_width"]
    if data.features.shape[1] != width:
        raise DataError(
            f"{name} has {data.features.shape[1]:,} features, but the model was trained on "
            f"{width:,}. Give a graph whose features were made in the same way."
        )


def as_trained(name: str, data: Dataset, encoding: Mapping[str, Any]) -> Dataset:
    """Check a new graph against a trained model's encoding, and drop its labels and split."""
    check_features(name, data, encoding)
    has_values = encoding["label_kind"] in ("multilabel", "regression")
    rows, split_size, collection = data.nodes, data.nodes, data.collection
    if collection:
        collection = replace(collection, level=encoding["level"], directed=encoding["directed"])
        rows, split_size = collection.rows(len(data.edges)), collection.graphs
    return replace(
        data,
        collection=collection,
        columns=encoding["columns"],
        label_kind=encoding["label_kind"],
        classes=encoding["classes"],
        labels=np.full(rows, -1, np.int32),
        label_values=np.full((rows, len(encoding["classes"])), np.nan) if has_values else None,
        splits=np.empty((0, split_size), np.int8),
    )


def degree_features(degrees: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
    """Features and their names: log(1 + degree), and its one-hot bucket: 0, 1, 2-3, 4-7, …"""
    bucket = np.clip(np.frexp(degrees)[1], 0, _BUCKETS - 1)
    values = np.zeros((len(degrees), 1 + _BUCKETS), np.float32)
    values[:, 0] = np.log1p(degrees)
    values[np.arange(len(degrees)), 1 + bucket] = 1
    return values, ["log degree", *(f"degree from {2**b // 2}" for b in range(_BUCKETS))]
