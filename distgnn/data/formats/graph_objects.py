"""Converts DGL, PyG, SciPy and NumPy graphs to `Arrays`, and reads DGL's file format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from distgnn.data.checks import MAX_ISOLATED_NODES, damaged
from distgnn.data.config import DataConfig
from distgnn.data.dataset import Dataset
from distgnn.data.formats.arrays import MASKS, Arrays, from_adjacency, to_dataset
from distgnn.data.formats.base import Request, Source
from distgnn.data.tables.rows import listed
from distgnn.dgl_import import import_dgl
from distgnn.errors import DataError

DESCRIPTION = "a file of dgl.save_graphs"
_DGL_MAGIC = (0xDD2E4FF046B4A13F).to_bytes(8, "little")
_FEATURES, _LABELS = ("feat", "features", "feature", "x"), ("label", "labels", "y")


def recognise(path: Path, request: Request) -> Source | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if file.read(len(_DGL_MAGIC)) != _DGL_MAGIC:
            return None
    keys = ("label_kind", "unlabelled", "label", "features", "weight", "time")
    return Source(
        path.stem, "dgl", (path,), "node", partial(_read_dgl, path, request.config), keys=keys
    )


def _read_dgl(path: Path, config: DataConfig) -> Dataset:
    if _is_truncated(path):
        raise damaged(path, "its end is missing")
    dgl = import_dgl()
    try:
        graphs, _ = dgl.load_graphs(str(path))
    except dgl.DGLError as error:
        raise damaged(path, "DGL cannot load it") from error
    if len(graphs) != 1:
        raise DataError(f"{path} holds {len(graphs):,} graphs. Save one graph to a file.")
    return to_dataset(str(path), _from_dgl(str(path), graphs[0], config), config)


def _is_truncated(path: Path) -> bool:
    """DGL loads truncated files. Its format 2 ends in an index, with its size on each side."""
    content = np.memmap(path, np.uint8, "r")
    version, size = (int.from_bytes(word, "little") for word in (content[8:16], content[-8:]))
    start = len(content) - size - 16
    whole = size > 0 and start > 0 and int.from_bytes(content[start : start + 8], "little") == size
    return version == 2 and not whole


def to_arrays(graph: Any, config: DataConfig) -> Arrays:
    """Convert a DGLGraph, a PyG Data, a SciPy adjacency matrix, or a mapping of arrays."""
    if _is_from("dgl", graph) and hasattr(graph, "ndata"):
        return _from_dgl("The DGL graph", graph, config)
    if is_pyg(graph):
        where, fields = "The PyG graph", graph.to_dict()
        if "adj_t" in fields and "edge_index" not in fields:
            raise DataError(f"{where} has adj_t, but no edge_index. Leave out ToSparseTensor.")
        edges = _array(where, graph.edge_index if "edge_index" in fields else np.empty(0)).T
        return _with_fields(where, Arrays(graph.num_nodes or 0, edges), fields, fields, config)
    if _is_from("torch_geometric", graph) and hasattr(graph, "indices"):
        raise DataError(f"{type(graph).__name__} is a PyG dataset. Give its graph: dataset[0].")
    if scipy.sparse.issparse(graph):
        return from_adjacency("The matrix", graph)
    if isinstance(graph, Mapping) and "edges" in graph:
        given = {key: value for key, value in graph.items() if value is not None or key == "edges"}
        return _from_mapping("The graph", given, config)
    raise DataError(
        f"A {type(graph).__name__} cannot be read as a graph. Give a DGLGraph, a PyG Data with "
        "edge_index, a networkx graph, DataFrames of edges and nodes, a SciPy matrix, or "
        "a dictionary with edges and optionally features, labels, "
        f"{', '.join(MASKS)}."
    )


def is_pyg(graph: Any) -> bool:
    has_parts = hasattr(graph, "edge_index") and hasattr(graph, "to_dict")
    return has_parts and _is_from("torch_geometric", graph)


def pyg_weights(graph: Any) -> str | None:
    """Name the field of a PyG Data that a PyG model would get beside `edge_index`."""
    name = next((name for name in ("edge_weight", "edge_attr") if name in graph), None)
    if name and (width := graph[name].shape[1:].numel()) > 1:
        raise DataError(
            f"The PyG graph's {name} has {width} columns, and a model gets at most one number for "
            "each edge. Name such a field as data.weight, or set that to None to do without."
        )
    return name


def is_directed(arrays: Arrays) -> bool:
    """Whether some edge lacks a reverse of the same weight."""
    if arrays.edges.shape[1:] != (2,):  # which reading them refuses
        return False
    sources, targets = arrays.edges.astype(np.int64).T
    forth, back = sources << 32 | targets, targets << 32 | sources
    if not np.array_equal(np.sort(forth), np.sort(back)):
        return True
    if arrays.weights is None or len(weights := arrays.weights.ravel()) != len(forth):
        return False
    there, again = (weights[np.lexsort((weights, keys))] for keys in (forth, back))
    return not np.allclose(there, again)


def _is_from(library: str, graph: Any) -> bool:
    """Importing the library for an isinstance check would take seconds."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(graph).__mro__)


def _from_dgl(where: str, graph: Any, config: DataConfig) -> Arrays:
    if not graph.is_homogeneous:
        raise DataError(f"{where} has several types of nodes or edges. Use dgl.to_homogeneous.")
    edges = np.column_stack([_array(where, ends) for ends in graph.edges()])
    return _with_fields(where, Arrays(graph.num_nodes(), edges), graph.ndata, graph.edata, config)


def _from_mapping(where: str, fields: Mapping[str, Any], config: DataConfig) -> Arrays:
    known = {"edges", *_FEATURES, *_LABELS, *MASKS, config.weight, config.time}
    named_fields = config.labels or config.feature_columns is not None
    if not named_fields and (unused := [name for name in fields if name not in known]):
        raise DataError(
            f"{where} has {listed(unused)}, which would go unused. Use the keys edges, features, "
            f"labels and {', '.join(MASKS)}, or name others in data.features, data.label or "
            "data.weight."
        )
    edges = _array(where, fields["edges"])
    if scipy.sparse.issparse(edges):
        return _with_fields(where, from_adjacency(where, edges), fields, {}, config)
    edges = edges.T if edges.ndim == 2 and edges.shape[1] != 2 else edges
    arrays = _with_fields(where, Arrays(0, edges), fields, fields, config)
    sizes = [a.shape[0] for a in (arrays.features, arrays.labels) if a is not None and a.ndim]
    named = int(edges.max(initial=-1)) + 1 if edges.dtype.kind in "iu" else 1
    if not sizes and named > edges.size + MAX_ISOLATED_NODES:
        raise DataError(
            f"{where} has only {len(edges):,} edges, but names node {named - 1:,}. Number the "
            "nodes from 0, or give ids in a table, as data.edges."
        )
    return replace(arrays, nodes=sizes[0] if sizes else named)


def _with_fields(
    where: str,
    arrays: Arrays,
    nodes: Mapping[str, Any],
    edges: Mapping[str, Any],
    config: DataConfig,
) -> Arrays:
    def named(fields: Mapping[str, Any], names: Sequence[str], key: str) -> Any:
        if absent := [name for name in names if name not in fields]:
            raise DataError(
                f"{where} has no {absent[0]!r}. Set {key} to one of: {listed(list(fields))}."
            )
        found = [_array(where, fields[name]) for name in names]
        if len(found) < 2:
            return found[0] if found else None
        try:
            return np.column_stack(found)
        except ValueError:
            raise DataError(f"{where}: {key} must name dense arrays of one length.") from None

    labels = config.labels or [name for name in _LABELS if name in nodes][:1]
    features = config.feature_columns
    if features is None:
        features = tuple(name for name in _FEATURES if name in nodes and name not in labels)[:1]
    if taken := [name for name in features if name in (*labels, *MASKS)]:
        raise DataError(f"{where}: {taken[0]!r} is the label or the split. Check data.features.")
    weights = named(edges, [config.weight], "data.weight") if config.weight else arrays.weights
    return replace(
        arrays,
        weights=weights,
        features=named(nodes, features, "data.features"),
        labels=named(nodes, labels, "data.label"),
        times=named(nodes, [config.time] if config.time else [], "data.time"),
        masks={name: _array(where, nodes[name]) for name in MASKS if name in nodes},
    )


def _array(where: str, value: Any) -> Any:
    if scipy.sparse.issparse(value):
        return value
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense()
        half = value.is_floating_point() and value.element_size() < 4  # NumPy has no bfloat16
        return (value.float() if half else value).numpy()
    try:
        return np.asarray(value)
    except ValueError as error:
        raise DataError(f"{where}: one of its arrays has rows of different lengths.") from error
