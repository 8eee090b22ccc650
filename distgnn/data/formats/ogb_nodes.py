"""OGB's node sets (ogbn-*), as tables or in the binary layout."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import (
    check_count,
    check_node_ids,
    encode_labels,
    require_files,
)
from distgnn.data.collection import (
    value_labels,
)
from distgnn.data.dataset import Dataset
from distgnn.data.formats import ogb_binary
from distgnn.data.formats.base import Source
from distgnn.data.formats.numeric_text import (
    check_whole,
    read_integers,
    read_optional_floats,
)
from distgnn.data.formats.ogb_files import (
    checked_labels,
    read_count,
    read_features,
    read_splits,
    split_files,
    stand_in_notes,
    table_of,
)
from distgnn.data.labels import Labels, no_labels
from distgnn.errors import DataError

NODE_TABLES = ("num-node-list", "num-edge-list", "edge", "node-feat", "node-label")
_EDGES_AT_ONCE = 1 << 20


def table_source(name: str, raw: Path, splits: list[Path], labelled: bool) -> Source:
    tables = _node_tables(raw)
    files = (*(tables if labelled else tables[:-1]), *split_files(splits))
    require_files(files, may_be_empty=table_of(raw, "edge"))
    return Source(name, "ogb", files, "node", partial(_read_nodes, raw, splits, labelled))


def _node_tables(raw: Path) -> list[Path]:
    """A set with features only on its edges, such as ogbn-proteins, has those in their place."""
    on_edges = table_of(raw, "edge-feat").exists() and not table_of(raw, "node-feat").exists()
    return [table_of(raw, "edge-feat" if on_edges and s == "node-feat" else s) for s in NODE_TABLES]


def binary_source(name: str, archives: list[Path], splits: list[Path], labelled: bool) -> Source:
    graph, labels = archives
    if not labels.exists() and (labelled or graph.with_name("graph-label.npz").exists()):
        raise DataError(
            f"{labels} is missing, and OGB's binary layout is read only for labelled nodes. Copy "
            "the file again or, for links or a collection, use the layout of .csv.gz tables."
        )
    files = (graph, labels, *split_files(splits)) if labelled else (graph,)
    require_files(files)
    read = partial(_read_binary, graph, labels if labelled else None, splits if labelled else [])
    return Source(name, "ogb-binary", files, "node", read)


def _read_nodes(raw: Path, folders: list[Path], labelled: bool) -> Dataset:
    nodes_in, edges_in, edge_file, feature_file, label_file = _node_tables(raw)
    nodes = read_count(nodes_in)
    # Small files first, so that most mistakes are reported before the long reads.
    values = None
    if labelled:
        values = checked_labels(label_file, read_optional_floats(label_file), nodes, nodes_in)
    data = _labelled_nodes(nodes, label_file, values, folders)
    count = read_count(edges_in)
    edges = read_integers(edge_file, width=2)
    check_node_ids(edge_file, edges, nodes)
    check_count(edge_file, len(edges), count, edges_in)
    if feature_file == table_of(raw, "edge-feat"):
        return _with_edge_means(data, edges, read_features(feature_file, count, edges_in))
    return replace(data, edges=edges, features=read_features(feature_file, nodes, nodes_in))


def _read_binary(path: Path, label_file: Path | None, folders: list[Path]) -> Dataset:
    nodes, count = ogb_binary.read_sizes(path)
    values = ogb_binary.read_labels(label_file, nodes) if label_file else None
    data = _labelled_nodes(nodes, label_file or path, values, folders)
    edges = ogb_binary.read_edges(path, nodes, count)
    if (features := ogb_binary.read_features(path, "node_feat", nodes)) is not None:
        return replace(data, edges=edges, features=features)
    if (features := ogb_binary.read_features(path, "edge_feat", count)) is not None:
        return _with_edge_means(data, edges, features)
    return replace(data, edges=edges)


def _labelled_nodes(
    nodes: int, path: Path, values: NDArray[Any] | None, folders: list[Path]
) -> Dataset:
    """A node set with its labels, which `path` holds, and splits, but no edges or features yet."""
    target, metric, notes = no_labels(nodes), None, stand_in_notes(path.parent)
    if values is not None and values.shape[1] > 1:
        target, metric = value_labels(path, values), "auc"
    elif values is not None:
        check_whole(path, np.where(np.isnan(values), 0, values), first_row=1)
        target = Labels("multiclass", *encode_labels(values[:, 0]))
        if not target.classes:
            raise DataError(f"{path} holds no label. Give one whole number a node, in their order.")
    if values is not None and not folders:
        notes.append("The set has no split folder, so its nodes are split at random.")
    edges, features = np.empty((0, 2), np.int32), np.empty((nodes, 0), np.float32)
    splits = read_splits(folders, target.labels, "node")
    return Dataset(
        nodes, edges, features, splits=splits, notes=notes, metric=metric, **target._asdict()
    )


def _with_edge_means(data: Dataset, edges: NDArray[Any], values: NDArray[Any]) -> Dataset:
    """Give each node the mean of its edges' features, as OGB's own baselines do."""
    sums, counts = np.zeros((data.nodes, values.shape[1])), np.zeros((data.nodes, 1))
    for start in range(0, len(edges), _EDGES_AT_ONCE):
        some = slice(start, start + _EDGES_AT_ONCE)
        for ends in edges[some].T:
            np.add.at(counts[:, 0], ends, 1)
            for total, column in zip(sums.T, values[some].T, strict=True):
                np.add.at(total, ends, column.astype(np.float64))
    data.notes.append("The nodes have no features, so each takes the mean of its edges' features.")
    return replace(data, edges=edges, features=(sums / counts.clip(1)).astype(np.float32))
