"""The Benchmarking GNNs files that PyG distributes, such as MNIST_v2.pt.

A file is a list of the train, valid and test graphs. Each graph is a dictionary of the tensors that
PyG's `Data` takes: `edge_index`, and some of `x`, `pos`, `edge_attr` and `y`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distgnn.data.checks import check_finite, check_nodes
from distgnn.data.collection import (
    consecutive_split,
    from_fields,
    no_label_error,
    starts_of,
    trained_kinds,
    value_labels,
)
from distgnn.data.dataset import SPLIT_NAMES, Collection, Dataset, Level
from distgnn.data.fields import Field, each_column
from distgnn.data.formats.base import Request, Source
from distgnn.data.formats.torch_file import load
from distgnn.data.formats.vocabularies import numbered
from distgnn.data.labels import Labels
from distgnn.errors import DataError

DESCRIPTION = "Benchmarking GNNs (NAME_v2.pt)"
LEVELS: dict[str, Level] = {"PATTERN": "node", "CLUSTER": "node", "TSP": "edge"}
_TENSORS = ("edge_index", "x", "pos", "edge_attr")
_METRICS = {"graph": "accuracy", "node": "balanced_accuracy", "edge": "f1"}


@dataclass(frozen=True)
class _Graph:
    where: str
    nodes: int
    arrays: dict[str, NDArray[Any]]

    @property
    def edges(self) -> int:
        return self.arrays["edge_index"].shape[1]

    def rows(self, level: Level) -> int:
        return {"graph": 1, "node": self.nodes, "edge": self.edges}[level]


def recognise(path: Path, request: Request) -> Source | None:
    is_one = path.suffix == ".pt" and path.is_file()
    files = (path,) if is_one else tuple(sorted(path.glob("[!.]*_v2.pt")))
    if not files:
        return None
    if len(files) > 1:
        raise DataError(f"data.path: {path} holds several sets. Set it to one, such as {files[0]}.")
    name, read = files[0].stem.removesuffix("_v2"), partial(_read, files[0], request)
    level, keys = LEVELS.get(name, "graph"), ("label_kind",)
    return Source(name, "benchmarking-gnns", files, level, read, collection=True, keys=keys)


def _read(path: Path, request: Request) -> Dataset:
    parts = load(path)
    listed = isinstance(parts, list | tuple) and all(isinstance(p, list | tuple) for p in parts)
    if not (listed and len(parts) == 3 and any(parts)):
        raise DataError(
            f"{path} must hold a list of three lists: the train, valid and test graphs, each a "
            "dictionary of tensors. Set data.path to a file such as PyG's raw/MNIST_v2.pt."
        )
    keys = (*_TENSORS, "y") if request.training else _TENSORS
    graphs = [
        _checked(f"{path}, {name} graph {index}", graph, keys)
        for name, part in zip(SPLIT_NAMES[1:], parts, strict=True)
        for index, graph in enumerate(part)
    ]
    for graph in graphs:
        if odd := sorted(graph.arrays.keys() ^ graphs[0].arrays.keys()):
            raise DataError(
                f"{graph.where} and the first graph differ in having {odd[0]}. Give it to all "
                "graphs, or to none."
            )
    check_nodes(path, sum(graph.nodes for graph in graphs))
    starts = starts_of([graph.nodes for graph in graphs])
    pairs = (
        g.arrays["edge_index"].T.astype(np.int32) + int(s)
        for g, s in zip(graphs, starts, strict=False)
    )
    level: Level = "graph"
    target, notes = None, []
    if request.training:
        level, target = _target(path, graphs)
        if not all(parts):
            notes.append("One of the file's three parts is empty, so its split is not used.")
    metric = _metric(level, target) if target else None
    collection = Collection(
        starts, level, metric=metric, directed=not all(map(_is_symmetric, graphs))
    )
    edges = np.ascontiguousarray(np.concatenate(list(pairs)))
    nodes = [*_fields(graphs, "x", "node", request), *_fields(graphs, "pos", "node", request)]
    edge_fields = _fields(graphs, "edge_attr", "edge", request)
    splits = consecutive_split([len(part) for part in parts]) if all(parts) else None
    return from_fields(path, request, collection, edges, nodes, edge_fields, target, splits, notes)


def _checked(where: str, graph: Any, keys: Sequence[str]) -> _Graph:
    if not isinstance(graph, dict) or graph.get("edge_index") is None:
        raise DataError(f"{where} must be a dictionary of tensors, with an edge_index.")
    arrays = {key: _array(where, key, graph[key]) for key in keys if graph.get(key) is not None}
    ends = arrays["edge_index"]
    if ends.ndim != 2 or len(ends) != 2 or (ends.size and ends.dtype.kind not in "iu"):
        raise DataError(f"{where}: edge_index must be whole numbers, of shape [2, edges].")
    counts = (len(arrays[key]) for key in ("x", "pos") if key in arrays)
    nodes = next(counts, graph.get("num_nodes", int(ends.max(initial=0)) + 1))
    if not isinstance(nodes, int) or nodes < 1:
        raise DataError(f"{where} must have a node or more. Remove it, or correct num_nodes.")
    if ends.size and not 0 <= ends.min() <= ends.max() < nodes:
        raise DataError(
            f"{where}: an edge leaves the graph, whose nodes are numbered from 0 to {nodes - 1}. "
            "Correct edge_index."
        )
    return _Graph(where, nodes, arrays)


def _array(where: str, key: str, value: Any) -> NDArray[Any]:
    try:
        array = np.atleast_1d(value.detach().numpy() if hasattr(value, "detach") else value)
        if array.dtype.kind in "biuf" and array.ndim <= 2:
            return array
    except (TypeError, ValueError, RuntimeError):
        pass
    raise DataError(f"{where}: {key} must be a dense vector or matrix of plain numbers.")


def _concatenated(graphs: Sequence[_Graph], key: str, level: Level) -> NDArray[Any]:
    """Concatenate one array of all graphs, to [rows, width]."""
    like = next((graph for graph in graphs if graph.rows(level)), graphs[0])
    tail, pieces = like.arrays[key].shape[1:], []
    for graph in graphs:
        array, expected = graph.arrays[key], (graph.rows(level), *tail)
        if array.shape != expected and (array.size or graph.rows(level)):
            raise DataError(
                f"{graph.where}: {key} has the shape {list(array.shape)}, not {list(expected)}. "
                f"Give a row for each {level}, as wide in every graph."
            )
        pieces.append(array.reshape(expected[0], tail[0] if tail else 1))
    return np.concatenate(pieces)


def _fields(graphs: Sequence[_Graph], key: str, level: Level, request: Request) -> list[Field]:
    if key not in graphs[0].arrays:
        return []
    values = _concatenated(graphs, key, level)
    if values.dtype.kind == "f" and not np.abs(values).max(initial=0) <= np.finfo(np.float32).max:
        for graph in graphs:
            with np.errstate(over="ignore"):
                rows = graph.arrays[key].astype(np.float32)
            check_finite(f"{graph.where}, {key}", rows if rows.ndim == 2 else rows[:, None])
    if key == "pos" or trained_kinds(request).get(key) == "vector":
        return [Field(key, key, "vector", values)]
    if key == "x" and values.shape[1] > 1 and _is_one_hot(values):
        return [Field(key, key, "category", values.argmax(1), numbered(values.shape[1]))]
    if values.dtype.kind in "iu":
        return each_column(key, key, "category", values)
    return [Field(key, key, "vector", values)]


def _is_one_hot(values: NDArray[Any]) -> bool:
    return bool(((values == 0) | (values == 1)).all() and (values.sum(1) == 1).all())


def _target(path: Path, graphs: Sequence[_Graph]) -> tuple[Level, Labels]:
    if "y" not in graphs[0].arrays:
        raise no_label_error(f"{path}, y")
    levels: tuple[Level, ...] = ("graph", "node", "edge")
    level = max(levels, key=lambda level: sum(len(g.arrays["y"]) == g.rows(level) for g in graphs))
    return level, value_labels(f"{path}, y", _concatenated(graphs, "y", level))


def _metric(level: Level, target: Labels) -> str | None:
    if target.label_values is not None:
        return "mae" if target.label_kind == "regression" else None
    metric = _METRICS[level]
    return None if metric == "f1" and target.label_kind != "binary" else metric


def _is_symmetric(graph: _Graph) -> bool:
    u, v = graph.arrays["edge_index"].astype(np.int64)
    return np.array_equal(np.sort(u * graph.nodes + v), np.sort(v * graph.nodes + u))
