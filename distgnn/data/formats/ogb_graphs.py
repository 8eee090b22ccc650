"""OGB's raw layout for collections, as in ogbg-molhiv."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import (
    RESTORE,
    Part,
    check_count,
    check_finite,
    encode_split,
    require_files,
)
from distgnn.data.fields import Field
from distgnn.data.formats import ogb_layout
from distgnn.data.formats.numeric_text import (
    blocks,
    read_floats,
    read_integers,
    read_optional_floats,
)
from distgnn.data.formats.ogb_layout import PARTS, table
from distgnn.data.formats.vocabularies import OGB_ATOMS, OGB_BONDS
from distgnn.data.graph_list import GraphList, Trained, starts_of, unlabelled, value_labels
from distgnn.data.labels import Labels
from distgnn.data.limits import check_nodes
from distgnn.data.tables.rows import first
from distgnn.errors import DataError

OPTIONAL = ("node-feat", "edge-feat", "graph-label")
_LARGEST_CODE = 2**24
_BY_PRECISION = ("ogbg-molmuv", "ogbg-molpcba")
_METRICS = {"binary": "auc", "multilabel": "auc", "multiclass": "accuracy", "regression": "rmse"}


def holds_collection(raw: Path) -> bool:
    if table(raw, "graph-label").exists():
        return True
    counts = table(raw, "num-node-list")
    unlabelled = counts.is_file() and not table(raw, "node-label").exists()
    return unlabelled and len(next(blocks(counts), b"").split()) > 1


def files(raw: Path) -> tuple[Path, ...]:
    counts = [table(raw, "num-node-list"), table(raw, "num-edge-list")]
    splits = [table(folder, part) for folder in ogb_layout.split_folders(raw) for part in PARTS]
    edges = table(raw, "edge")
    require_files([*counts, *splits, *[edges] * (not edges.is_file())])
    optional = [path for stem in OPTIONAL if (path := table(raw, stem)).exists()]
    return (*counts, edges, *optional, *splits, *ogb_layout.stand_in_files(raw))


def read(raw: Path, name: str, trained: Trained | None) -> GraphList:
    nodes_in, edges_in = table(raw, "num-node-list"), table(raw, "num-edge-list")
    sizes, edge_counts = _read_counts(nodes_in, 1), _read_counts(edges_in, 0)
    check_count(edges_in, len(edge_counts), len(sizes), nodes_in)
    starts = starts_of(sizes)
    check_nodes(nodes_in, int(starts[-1]))
    target, splits, metric = None, [], None
    if trained is None:
        target = _read_labels(table(raw, "graph-label"), len(sizes), nodes_in)
        splits = [_read_split(folder, len(sizes)) for folder in ogb_layout.split_folders(raw)]
        metric = "ap" if name in _BY_PRECISION else _METRICS[target.label_kind]
    edges = _read_edges(raw, starts, edge_counts)
    node_values = _read_features(table(raw, "node-feat"), int(starts[-1]), nodes_in)
    edge_values = _read_features(table(raw, "edge-feat"), len(edges), edges_in)
    return GraphList(
        starts=starts,
        edges=edges,
        nodes=_fields("node-feat", node_values, OGB_ATOMS, trained),
        edge_fields=_fields("edge-feat", edge_values, OGB_BONDS, trained),
        target=target,
        splits=np.array(splits, np.int8).reshape(len(splits), len(sizes)),
        metric=metric,
        notes=ogb_layout.stand_in_notes(raw),
    )


def _read_counts(path: Path, least: int) -> NDArray[Any]:
    counts = read_integers(path, width=1)[:, 0]
    if (row := first(counts < least)) is not None:
        raise DataError(f"{path}, row {row + 1}: expected a count of {least} or more. {RESTORE}")
    return counts


def _read_labels(path: Path, graphs: int, counted_in: Path) -> Labels:
    if not path.exists():
        raise unlabelled(path)
    values = read_optional_floats(path)
    # A blank line is a graph without a label, except after the last graph.
    if np.isnan(values[graphs:]).all():
        values = values[:graphs]
    check_count(path, len(values), graphs, counted_in)
    return value_labels(path, values)


def _read_split(folder: Path, graphs: int) -> NDArray[Any]:
    paths = [table(folder, part) for part in PARTS]
    parts = [Part(path, read_integers(path, width=1)[:, 0], unit="graph") for path in paths]
    return encode_split(parts, np.zeros(graphs, np.int32))  # they may list unlabelled graphs


def _read_edges(raw: Path, starts: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """In the file, each graph counts its nodes from 0."""
    path, total = table(raw, "edge"), int(counts.sum())
    edges = read_integers(path, width=2, expected_rows=total)
    check_count(path, len(edges), total, table(raw, "num-edge-list"))
    graph = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    sizes = np.diff(starts).astype(np.int32)[graph]
    if (row := first((edges.min(1) < 0) | (edges.max(1) >= sizes))) is not None:
        raise DataError(
            f"{path}, row {row + 1}: the edge {edges[row, 0]}, {edges[row, 1]} leaves graph "
            f"{graph[row]}, whose nodes are numbered from 0 to {sizes[row] - 1}. Correct the row, "
            "or the counts of nodes and edges."
        )
    edges += starts.astype(np.int32)[graph, None]
    return edges


def _read_features(path: Path, rows: int, counted_in: Path) -> NDArray[Any]:
    if not path.exists():
        return np.empty((rows, 0), np.float32)
    values = read_floats(path, rows)
    check_count(path, len(values), rows, counted_in)
    check_finite(path, values)
    return values


def _fields(
    key: str, values: NDArray[Any], codes: dict[str, dict[int, str]], trained: Trained | None
) -> list[Field]:
    """OGB's codes for molecules are categories. Any other numbers are kept as they are."""
    sizes = [len(known) for known in codes.values()]
    limits = sizes if trained is None else _LARGEST_CODE  # a model takes a new code as none
    if (
        values.shape[1] == len(codes)
        and key not in (trained or ())
        and ((values >= 0) & (values < limits) & (values % 1 == 0)).all()
    ):
        return [
            Field(f"{key}[{index}]", name, "category", values[:, index].astype(np.int32), known)
            for index, (name, known) in enumerate(codes.items())
        ]
    return [Field(key, key, "vector", values)] if values.shape[1] else []
