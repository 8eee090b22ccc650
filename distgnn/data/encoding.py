"""How a graph's features and labels became numbers: a value to keep with a model, as JSON."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.dataset import Dataset
from distgnn.data.features import feature_names
from distgnn.data.tables.rows import listed
from distgnn.errors import DataError

VERSION = 1
_DEGREE_BANDS = 16


def encoding_of(data: Dataset, directed: bool, degrees: bool) -> dict[str, Any]:
    """Features are those of `columns`, then `file_width` as they came, then any from degrees."""
    from_columns = sum(len(feature_names(column)) for column in data.columns)
    many = data.collection
    return {
        **({"level": many.level, "edge_columns": many.edge_columns} if many else {}),
        "version": VERSION,
        "columns": data.columns,
        "file_width": data.features.shape[1] - from_columns,
        "degrees": degrees,
        "directed": directed,
        "label_kind": data.label_kind,
        "classes": data.classes,
    }


def check_version(encoding: Mapping[str, Any]) -> None:
    if encoding.get("version") != VERSION:
        raise DataError("The model's features were encoded by a newer distgnn. Upgrade to use it.")


def check_collection(name: str, is_collection: bool, encoding: Mapping[str, Any]) -> None:
    if is_collection != ("level" in encoding):
        kinds = ["one graph", "a collection of graphs"]
        raise DataError(
            f"{name} is {kinds[is_collection]}, but the model was trained on "
            f"{kinds[not is_collection]}. Give data of the kind that it was trained on."
        )


def as_trained(name: str, data: Dataset, encoding: Mapping[str, Any]) -> Dataset:
    """A new graph, without labels or a split, for the model that has this encoding."""
    encoded = [column["name"] for column in encoding["columns"] if column["kind"] != "vector"]
    if encoded and not data.columns and not data.collection:
        raise DataError(
            f"{name} has a plain matrix of features, but the model encodes the columns "
            f"{listed(encoded)}. Give the graph as tables, with data.edges and data.nodes."
        )
    width = sum(len(feature_names(column)) for column in encoding["columns"])
    width += encoding["file_width"]
    if data.features.shape[1] != width:
        raise DataError(
            f"{name} has {data.features.shape[1]:,} features, but the model was trained on "
            f"{width:,}. Give a graph whose features were made in the same way."
        )
    several = encoding["label_kind"] in ("multilabel", "regression")
    rows, parted, many = data.nodes, data.nodes, data.collection
    if many:
        many = replace(many, level=encoding["level"], directed=encoding["directed"])
        rows, parted = many.rows(len(data.edges)), many.graphs
    return replace(
        data,
        collection=many,
        columns=encoding["columns"],
        label_kind=encoding["label_kind"],
        classes=encoding["classes"],
        labels=np.full(rows, -1, np.int32),
        label_values=np.full((rows, len(encoding["classes"])), np.nan) if several else None,
        splits=np.empty((0, parted), np.int8),
    )


def degree_features(degrees: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
    """log(1 + degree), and a flag for its band: 0, 1, 2 to 3, 4 to 7 and so on."""
    band = np.clip(np.frexp(degrees)[1], 0, _DEGREE_BANDS - 1)
    values = np.zeros((len(degrees), 1 + _DEGREE_BANDS), np.float32)
    values[:, 0] = np.log1p(degrees)
    values[np.arange(len(degrees)), 1 + band] = 1
    return values, ["log degree", *(f"degree from {2**b // 2}" for b in range(_DEGREE_BANDS))]
