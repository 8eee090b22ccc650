"""Geom-GCN's layout (Cornell and the other WebKB sets): two tab-separated files and split masks."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import (
    RESTORE,
    Part,
    check_finite,
    check_node_ids,
    damaged,
    encode_labels,
    encode_split,
    require_files,
)
from distgnn.data.dataset import Dataset
from distgnn.data.formats.arrays import MASKS
from distgnn.data.formats.base import Request, Source, set_name
from distgnn.data.formats.numeric_text import check_whole, parse_numbers
from distgnn.data.tables.text_blocks import utf8_blocks
from distgnn.errors import DataError

NODES, EDGES = "out1_node_feature_label.txt", "out1_graph_edges.txt"
DESCRIPTION = f"Geom-GCN ({NODES}, {EDGES})"
_SPLIT_FILE = re.compile(r"(.+_split_[\d.]+_[\d.]+_)(\d+)\.npz")
_USUAL_SPLITS = 10


def recognise(folder: Path, request: Request) -> Source | None:
    if not ((folder / NODES).exists() or (folder / EDGES).exists()):
        return None
    found = [m for path in folder.glob("[!.]*.npz") if (m := _SPLIT_FILE.fullmatch(path.name))]
    prefixes = sorted({match[1] for match in found})
    if len(prefixes) > 1:
        raise DataError(
            f"{folder} holds the splits of several sets ({'*, '.join(prefixes)}*). Keep one set's."
        )
    # A gap in the numbering then shows up as a missing file.
    splits = [folder / f"{prefixes[0]}{index}.npz" for index in range(len(found))]
    paths = (folder / NODES, folder / EDGES, *splits)
    require_files(paths)
    return Source(set_name(folder), "geom-gcn", paths, "node", partial(_read, *paths))


def _read(node_file: Path, edge_file: Path, *split_files: Path) -> Dataset:
    features, values = _read_nodes(node_file)
    labels, classes = encode_labels(values)
    splits = [_read_split(path, labels) for path in split_files]
    notes = []
    if not splits:
        notes.append("The set has no split files, so its nodes are split at random.")
    elif len(splits) < _USUAL_SPLITS:
        notes.append(f"The set has {len(splits)} split files; Geom-GCN publishes {_USUAL_SPLITS}.")
    return Dataset(
        nodes=len(labels),
        edges=_read_edges(edge_file, len(labels)),
        features=features,
        labels=labels,
        classes=classes,
        splits=np.array(splits, np.int8).reshape(len(splits), len(labels)),
        notes=notes,
    )


def _read_rows(path: Path, columns: tuple[str, ...]) -> tuple[list[list[bytes]], int]:
    """The fields of each row below the header, and the number of the first such row."""
    lines = [line for block in utf8_blocks(path, []) for line in block.splitlines() if line.strip()]
    if not lines:
        raise DataError(f"{path} is empty. {RESTORE}")
    rows = [line.split(b"\t") for line in lines]
    for number, fields in enumerate(rows, 1):
        while len(fields) > len(columns) and not fields[-1].strip():
            fields.pop()
        if len(fields) != len(columns):
            raise DataError(
                f"{path}, row {number}: expected {len(columns)} tab-separated fields "
                f"({', '.join(columns)}) but found {len(fields)}. Correct the row, unless the "
                f"file was cut short. {RESTORE}"
            )
    has_header = all(field.strip(b' "')[:1].isalpha() for field in rows[0])
    return (rows[1:], 2) if has_header else (rows, 1)


def _parse_column(path: Path, fields: list[bytes], first_row: int, width: int) -> NDArray[Any]:
    if not fields:
        return np.empty((0, width))
    lines = b"".join(field.strip(b' "') + b"\n" for field in fields)
    return parse_numbers(path, lines, width, first_row)


def _parse_ids(path: Path, fields: list[bytes], first_row: int) -> NDArray[Any]:
    values = _parse_column(path, fields, first_row, width=1)
    check_whole(path, values, first_row)
    return values[:, 0].astype(np.int32)


def _read_nodes(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """Features and raw labels, in node order."""
    rows, first_row = _read_rows(path, ("node id", "features", "label"))
    if not rows:
        raise DataError(f"{path} lists no node. {RESTORE}")
    ids = _parse_ids(path, [row[0] for row in rows], first_row)
    width = rows[0][1].count(b",") + 1
    features = _parse_column(path, [row[1] for row in rows], first_row, width)
    with np.errstate(over="ignore"):
        features = features.astype(np.float32)
    check_finite(path, features, first_row)
    values = _parse_column(path, [row[2] for row in rows], first_row, width=1)
    check_whole(path, np.where(np.isnan(values), 0, values), first_row)

    check_node_ids(path, ids, len(rows), first_row)
    order = np.argsort(ids, kind="stable")
    if (repeated := np.diff(ids[order]) == 0).any():
        index = order[repeated.argmax() + 1]
        raise DataError(
            f"{path}, row {first_row + index}: node {ids[index]} is listed twice. "
            "Give each node one row."
        )
    return features[order], values[order, 0]


def _read_edges(path: Path, nodes: int) -> NDArray[Any]:
    rows, first_row = _read_rows(path, ("node id", "node id"))
    if not rows:
        raise DataError(f"{path} lists no edge. {RESTORE}")
    ends = [_parse_ids(path, [row[side] for row in rows], first_row) for side in (0, 1)]
    edges = np.column_stack(ends)
    check_node_ids(path, edges, nodes, first_row)
    return edges


def _read_split(path: Path, labels: NDArray[Any]) -> NDArray[Any]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            masks = {name: np.asarray(archive[name]) for name in MASKS}
    except Exception as error:  # zipfile, zlib and numpy each have errors of their own
        raise damaged(path, error) from error
    parts = []
    for name, mask in masks.items():
        if mask.shape != labels.shape:
            raise DataError(
                f"{path}: {name} has shape {mask.shape}, but {NODES} lists {len(labels):,} nodes. "
                f"One of them is truncated or belongs to another set. {RESTORE}"
            )
        if mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
            raise DataError(f"{path}: {name} is not a mask. Give a 0 or a 1 for each node.")
        parts.append(Part(f"{path}, {name}", np.flatnonzero(mask), listed=False))
    return encode_split(parts, labels)
