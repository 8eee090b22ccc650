"""OGB's raw layout for node classification, as in ogbn-arxiv and ogbn-products."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import (
    Part,
    check_count,
    check_node_ids,
    encode_labels,
    encode_split,
    require_files,
)
from distgnn.data.dataset import Dataset
from distgnn.data.formats import ogb_layout
from distgnn.data.formats.numeric_text import read_integers, read_optional_integers
from distgnn.data.formats.ogb_layout import PARTS, table
from distgnn.errors import DataError

_TABLES = ("num-node-list", "num-edge-list", "edge", "node-feat")


def files(raw: Path, labelled: bool) -> tuple[Path, ...]:
    paths = [table(raw, stem) for stem in _TABLES]
    if labelled:
        paths.append(table(raw, "node-label"))
        paths += [table(folder, part) for folder in ogb_layout.split_folders(raw) for part in PARTS]
    # A graph may have no edges; the declared count tells whether this one should.
    require_files(path for path in paths if path != table(raw, "edge") or not path.is_file())
    return (*paths, *ogb_layout.stand_in_files(raw))


def read(raw: Path, labelled: bool) -> Dataset:
    nodes = ogb_layout.read_count(table(raw, "num-node-list"))
    notes = ogb_layout.stand_in_notes(raw)
    # Small files first, so that most mistakes are reported before the long reads.
    labels, classes = encode_labels(
        _read_labels(raw, nodes) if labelled else np.full(nodes, np.nan)
    )
    if classes and classes[0] < 0:
        notes.append(f"The label {classes[0]} counts as a class. An empty line means no label.")
    folders = ogb_layout.split_folders(raw) if labelled else []
    splits = [_read_split(folder, labels) for folder in folders]
    if labelled and not splits:
        notes.append("The set has no split folder, so its nodes are split at random.")
    return Dataset(
        nodes=nodes,
        edges=_read_edges(raw, nodes),
        features=ogb_layout.read_features(raw, nodes),
        labels=labels,
        classes=classes,
        splits=np.array(splits, np.int8).reshape(len(splits), nodes),
        notes=notes,
    )


def _read_labels(raw: Path, nodes: int) -> NDArray[Any]:
    path = table(raw, "node-label")
    values = read_optional_integers(path)
    # A blank line is a node without a label, except after the last node.
    if np.isnan(values[nodes:]).all():
        values = values[:nodes]
    check_count(path, len(values), nodes, table(raw, "num-node-list"))
    if np.isnan(values).all():
        raise DataError(f"{path} holds no label. Give one whole number a line, in node order.")
    return values


def _read_split(folder: Path, labels: NDArray[Any]) -> NDArray[Any]:
    paths = [table(folder, part) for part in PARTS]
    return encode_split([Part(path, read_integers(path, width=1)[:, 0]) for path in paths], labels)


def _read_edges(raw: Path, nodes: int) -> NDArray[Any]:
    path, counted_in = table(raw, "edge"), table(raw, "num-edge-list")
    count = ogb_layout.read_count(counted_in)
    edges = read_integers(path, width=2, expected_rows=count)
    check_node_ids(path, edges, nodes)
    check_count(path, len(edges), count, counted_in)
    return edges
