"""OGB's raw layout, for node sets (ogbn-*), link sets (ogbl-*) and collections (ogbg-*)."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import (
    RESTORE,
    check_count,
    check_node_ids,
    check_nodes,
    require_files,
)
from distgnn.data.collection import (
    from_fields,
    no_label_error,
    starts_of,
    trained_kinds,
    value_labels,
)
from distgnn.data.dataset import Collection, Dataset, LinkSplit
from distgnn.data.fields import Field
from distgnn.data.formats import ogb_binary
from distgnn.data.formats.base import Request, Source
from distgnn.data.formats.numeric_text import (
    read_integers,
    read_optional_floats,
)
from distgnn.data.formats.ogb_files import (
    PARTS,
    arrays_of,
    checked_labels,
    read_count,
    read_features,
    read_splits,
    split_files,
    stand_in_files,
    stand_in_notes,
    table_of,
)
from distgnn.data.formats.ogb_nodes import NODE_TABLES, binary_source, table_source
from distgnn.data.formats.vocabularies import OGB_ATOMS, OGB_BONDS
from distgnn.data.labels import no_labels
from distgnn.data.link_split import DEFAULT_METRIC
from distgnn.data.tables.rows import first
from distgnn.data.tables.text_blocks import utf8_blocks
from distgnn.errors import DataError

DESCRIPTION = "OGB (raw/data.npz, or raw/edge.csv.gz, raw/num-node-list.csv.gz, ...)"
# A set's folder may have any name, but OGB names each link set's split folder differently.
_LINK_METRICS = {"throughput": ["hits@100"], "time": ["hits@50", "hits@10"], "target": ["hits@20"]}
_PUBLISHED_WITH_FEATURES = ("throughput", "time")
_METRICS = {"binary": "auc", "multilabel": "auc", "multiclass": "accuracy", "regression": "rmse"}
_SCORED_BY_PRECISION = ("ogbg-molmuv", "ogbg-molpcba")
_MAX_ISOLATED_NODES, _MAX_CODE = 10_000_000, 2**24


def recognise(raw: Path, request: Request) -> Source | None:
    has_tables = any(table_of(raw, stem).exists() for stem in NODE_TABLES)
    binary = [raw / ogb_binary.GRAPH, raw / ogb_binary.LABELS]
    if raw.name != "raw" or not (has_tables or any(map(Path.exists, binary))):
        return None
    name = raw.parent.name
    if name.startswith(("ogbn_", "ogbl_", "ogbg_")):  # as OGB's own loader names the folder
        name = name.replace("_", "-", 1)
    splits = sorted(folder for folder in (raw.parent / "split").glob("[!.]*") if folder.is_dir())
    if not has_tables:
        source = binary_source(name, binary, splits, request.training)
    elif links := [s for s in splits if any((s / f"{part}.pt").exists() for part in PARTS)]:
        source = _link_source(name, raw, links)
    elif _holds_collection(raw, request):
        source = _collection_source(name, raw, splits, request)
    else:
        source = table_source(name, raw, splits if request.training else [], request.training)
    return replace(source, files=(*source.files, *stand_in_files(raw)))


def _holds_collection(raw: Path, request: Request) -> bool:
    if table_of(raw, "graph-label").exists():
        return True
    if table_of(raw, "node-label").exists():
        return False
    # Without labels, a collection of one graph looks like one graph: the trained model decides.
    if "level" in (request.encoding or ()):
        return True
    counts = table_of(raw, "num-node-list")
    return counts.is_file() and len(next(utf8_blocks(counts, []), b"").split()) > 1


def _link_source(name: str, raw: Path, splits: list[Path]) -> Source:
    split, features = splits[0], table_of(raw, "node-feat")
    if len(splits) > 1:
        names = ", ".join(folder.name for folder in splits)
        raise DataError(f"{split.parent} holds several link splits ({names}). Keep one.")
    # raw/edge is not read: train.pt lists the same edges.
    files = (table_of(raw, "num-node-list"), *(split / f"{part}.pt" for part in PARTS))
    files += (features,) if features.exists() else ()
    require_files(files)
    return Source(name, f"ogb-link-{split.name}", files, "link", partial(_read_links, raw, split))


def _collection_source(name: str, raw: Path, splits: list[Path], request: Request) -> Source:
    optional = [s for s in ("node-feat", "edge-feat", "graph-label") if table_of(raw, s).exists()]
    required = [table_of(raw, stem) for stem in ("num-node-list", "num-edge-list", "edge")]
    parts = split_files(splits)
    require_files([*required, *parts], may_be_empty=table_of(raw, "edge"))
    files = (*required, *(table_of(raw, stem) for stem in optional), *parts)
    format, read = (
        f"ogb-graphs-{name}-{optional}",
        partial(_read_graphs, name, raw, splits, request),
    )
    return Source(name, format, files, "graph", read, collection=True, keys=("label_kind",))


def _read_links(raw: Path, split: Path) -> Dataset:
    nodes_in, feature_file = table_of(raw, "num-node-list"), table_of(raw, "node-feat")
    nodes, notes = read_count(nodes_in), stand_in_notes(raw)
    edges, _, weights = _read_part(split / "train.pt", nodes, negatives=False)
    valid, valid_negatives, valid_weights = _read_part(split / "valid.pt", nodes, negatives=True)
    test, test_negatives, _ = _read_part(split / "test.pt", nodes, negatives=True)
    if not feature_file.exists():
        # Without features nothing confirms the count, and a false one would exhaust memory.
        if nodes - (last := int(edges.max())) > _MAX_ISOLATED_NODES:
            raise DataError(
                f"{nodes_in}, row 1: it declares {nodes:,} nodes, but no training edge goes beyond "
                f"node {last}. Correct the count."
            )
        if split.name in _PUBLISHED_WITH_FEATURES:
            notes.append("The set has no raw/node-feat file, so its nodes have no features.")
    metrics = list(_LINK_METRICS.get(split.name, [DEFAULT_METRIC]))
    return Dataset(
        nodes=nodes,
        edges=edges,
        features=read_features(feature_file, nodes, nodes_in),
        splits=np.empty((0, nodes), np.int8),
        notes=notes,
        weights=weights,
        links=LinkSplit(valid, valid_negatives, test, test_negatives, valid_weights, metrics),
        **no_labels(nodes)._asdict(),
    )


def _read_part(
    path: Path, nodes: int, negatives: bool
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]:
    """One file's edges, negatives (no rows unless asked for) and weights."""
    arrays = arrays_of(path)
    edges = _pairs(path, arrays, "edge", nodes)
    return (
        edges,
        _pairs(path, arrays, "edge_neg", nodes) if negatives else edges[:0],
        _weights(path, arrays["weight"], len(edges)) if "weight" in arrays else None,
    )


def _pairs(path: Path, arrays: dict[str, NDArray[Any]], key: str, nodes: int) -> NDArray[Any]:
    if key not in arrays:
        raise DataError(
            f"{path} has no array {key!r}. Link sets must be laid out like ogbl-ppa, ogbl-collab "
            "or ogbl-ddi."
        )
    pairs = arrays[key]
    if pairs.size == 0:
        raise DataError(f"{path}: {key!r} is empty. Give it at least one pair.")
    if pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,):
        raise DataError(
            f"{path}: {key!r} is {pairs.dtype} of shape {list(pairs.shape)}. Save it as integers "
            "of shape [pairs, 2]."
        )
    check_node_ids(f"{path}, {key!r}", pairs, nodes)
    return np.ascontiguousarray(pairs, np.int32)


def _weights(path: Path, values: NDArray[Any], edges: int) -> NDArray[Any]:
    if values.dtype.kind not in "iuf" or values.shape not in ((edges,), (edges, 1)):
        raise DataError(
            f"{path}: 'weight' is {values.dtype} of shape {list(values.shape)}. Save one number "
            f"for each of the {edges:,} edges."
        )
    with np.errstate(over="ignore"):
        weights = values.reshape(edges).astype(np.float32)
    if not (sound := np.isfinite(weights) & (weights > 0)).all():
        raise DataError(
            f"{path}, 'weight', row {sound.argmin() + 1}: found {weights[sound.argmin()]}. "
            "Give a finite, positive weight."
        )
    return weights


def _read_graphs(name: str, raw: Path, folders: list[Path], request: Request) -> Dataset:
    nodes_in, edges_in = table_of(raw, "num-node-list"), table_of(raw, "num-edge-list")
    sizes, edge_counts = _read_counts(nodes_in, 1), _read_counts(edges_in, 0)
    check_count(edges_in, len(edge_counts), len(sizes), nodes_in)
    starts = starts_of(sizes)
    check_nodes(nodes_in, int(starts[-1]))
    target = splits = metric = None
    if request.training:
        if not (path := table_of(raw, "graph-label")).exists():
            raise no_label_error(path)
        values = checked_labels(path, read_optional_floats(path), len(sizes), nodes_in)
        target = value_labels(path, values)
        # A split may list unlabelled graphs.
        splits = read_splits(folders, np.zeros(len(sizes), np.int32), "graph")
        metric = "ap" if name in _SCORED_BY_PRECISION else _METRICS[target.label_kind]
    edges = _read_edges(raw, starts, edge_counts)
    node_values = read_features(table_of(raw, "node-feat"), int(starts[-1]), nodes_in)
    edge_values = read_features(table_of(raw, "edge-feat"), len(edges), edges_in)
    atoms = _fields("node-feat", node_values, OGB_ATOMS, request)
    bonds = _fields("edge-feat", edge_values, OGB_BONDS, request)
    collection, notes = Collection(starts, metric=metric), stand_in_notes(raw)
    return from_fields(name, request, collection, edges, atoms, bonds, target, splits, notes)


def _read_counts(path: Path, least: int) -> NDArray[Any]:
    counts = read_integers(path, width=1)[:, 0]
    if (row := first(counts < least)) is not None:
        raise DataError(f"{path}, row {row + 1}: expected a count of {least} or more. {RESTORE}")
    return counts


def _read_edges(raw: Path, starts: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """Read a collection's edges. In the file, each graph counts its nodes from 0."""
    path, total = table_of(raw, "edge"), int(counts.sum())
    edges = read_integers(path, width=2)
    check_count(path, len(edges), total, table_of(raw, "num-edge-list"))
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


def _fields(
    key: str, values: NDArray[Any], codes: dict[str, dict[int, str]], request: Request
) -> list[Field]:
    """OGB's codes for molecules are categories. Any other numbers are kept as they are."""
    sizes = [len(known) for known in codes.values()]
    limits = sizes if request.training else _MAX_CODE  # a trained model ignores unknown codes
    if (
        values.shape[1] == len(codes)
        and key not in trained_kinds(request)
        and ((values >= 0) & (values < limits) & (values % 1 == 0)).all()
    ):
        return [
            Field(f"{key}[{index}]", name, "category", values[:, index].astype(np.int32), known)
            for index, (name, known) in enumerate(codes.items())
        ]
    return [Field(key, key, "vector", values)] if values.shape[1] else []
